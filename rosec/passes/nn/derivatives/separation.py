"""Splits each loop and branch that computes both values and tangents into two.

The first is the model's, and also hands on what the second needs of its values: a loop stacks
them. The second computes tangents alone, so it can run backwards, or in many directions.
"""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from rosec.building.builder import current
from rosec.building.tensor import Tensor
from rosec.dialects import functions, index, nn
from rosec.dialects.base import Op, body_of, index_block, source_name, values_read, yielded
from rosec.dialects.types import expression, extent_of, type_of
from rosec.passes.nn.derivatives.flow import Flow, carriers
from rosec.passes.nn.derivatives.replay import operations, row_of, zeros_like
from rosec.passes.rewriting import erase, insert_before, tensor_ops

_FREE = (nn.IndexOp, nn.ConstantOp, nn.IotaOp)
_MOVEMENT = (nn.ReshapeOp, nn.TransposeOp, nn.BroadcastOp, nn.SliceOp, nn.GatherOp)


def separate(block: Block, tangents: Sequence[SSAValue]) -> set[SSAValue]:
    """Split in place, inner regions first. Gives the values that are linear in `tangents`."""
    linear = Flow(block, carriers).after(tangents)
    for op in tensor_ops(block):
        if op.regions and not linear.isdisjoint(values_read(op)):
            with current().located(source_name(op)):
                _Split(op, linear).apply()
    return linear


class _Split:
    def __init__(self, op: Operation, linear: set[SSAValue]) -> None:
        self._op, self._linear = op, linear
        self._is_linear = [result in linear for result in op.results]

    def apply(self) -> None:
        op = self._op
        parts: tuple[Op, Op]
        if isinstance(op, nn.ScanOp):
            _hoist_invariants(op)
            parts = self._loops(op)
        else:
            assert isinstance(op, nn.IfOp)
            parts = self._branches(op)
        self._linear.update(parts[1].results)
        for part, is_linear in zip(parts, (False, True), strict=True):
            insert_before(op, part.at(op))
            for old, new in zip(self._part(op.results, is_linear), part.results, strict=False):
                old.replace_all_uses_with(new)
        erase(op)

    def _part(self, values: Sequence[SSAValue], is_linear: bool) -> list[SSAValue]:
        """Those of some values that belong to the linear results, or to the others."""
        return [v for v, own in zip(values, self._is_linear, strict=False) if own == is_linear]

    def _loops(self, op: nn.ScanOp) -> tuple[nn.ScanOp, nn.ScanOp]:
        body = body_of(op)
        repeated, kept = self._needs(body)

        def begin(is_linear: bool) -> tuple[Block, dict[SSAValue, SSAValue]]:
            block = index_block([extent_of(op.index)], [op.index.name_hint])
            copies: dict[SSAValue, SSAValue] = {op.index: block.args[0]}
            for value in self._part(op.carried, is_linear):
                copies[value] = block.insert_arg(value.type, len(block.args))
            return block, copies

        block, copies = begin(False)
        self._fill(block, self._primal(body), copies, [*self._part(yielded(body), False), *kept])
        first = nn.ScanOp(self._part(op.operands, False), block)
        block, copies = begin(True)
        with current().inside(block):
            for value, stack in zip(kept, _last(first.results, len(kept)), strict=True):
                copies[value] = row_of(Tensor(stack), expression(block.args[0])).value
        self._fill(block, repeated, copies, self._part(yielded(body), True))
        return first, nn.ScanOp(self._part(op.operands, True), block)

    def _branches(self, op: nn.IfOp) -> tuple[nn.IfOp, nn.IfOp]:
        needs = {region.block: self._needs(region.block) for region in op.regions}
        kept = [value for _, own in needs.values() for value in own]
        blocks = Block(), Block()
        for block, (body, (_, own)) in zip(blocks, needs.items(), strict=True):
            with current().inside(block):
                handed = [value if value in own else zeros_like(value).value for value in kept]
            self._fill(block, self._primal(body), {}, [*self._part(yielded(body), False), *handed])
        first = nn.IfOp(op.condition, *blocks)
        blocks = Block(), Block()
        for block, (body, (repeated, _)) in zip(blocks, needs.items(), strict=True):
            copies = dict(zip(kept, _last(first.results, len(kept)), strict=True))
            self._fill(block, repeated, copies, self._part(yielded(body), True))
        return first, nn.IfOp(op.condition, *blocks)

    def _primal(self, body: Block) -> list[Operation]:
        return [op for op in operations(body) if self._linear.isdisjoint(values_read(op))]

    def _needs(self, body: Block) -> tuple[list[Operation], list[SSAValue]]:
        """The operations of the linear part, and the model's values that must be kept for it."""
        needed = dict.fromkeys(self._part(yielded(body), True))
        repeated: list[Operation] = []
        for op in reversed(operations(body)):
            if any(result in needed for result in op.results) and (
                op.results[0] in self._linear or _is_cheaper_to_repeat(op)
            ):
                repeated.append(op)
                needed.update(dict.fromkeys(values_read(op)))
        own = [*body.args[1:], *(value for op in body.ops for value in op.results)]
        made = {value for op in repeated for value in op.results}
        kept = [v for v in own if v in needed and v not in made and v not in self._linear]
        return repeated[::-1], kept

    def _fill(
        self,
        block: Block,
        ops: Sequence[Operation],
        copies: dict[SSAValue, SSAValue],
        results: Sequence[SSAValue],
    ) -> None:
        block.add_ops([op.clone(copies) for op in ops])
        block.add_op(nn.YieldOp(*(copies.get(value, value) for value in results)))
        self._linear.update([copy for value, copy in copies.items() if value in self._linear])


def _last(values: Sequence[SSAValue], count: int) -> Sequence[SSAValue]:
    return values[len(values) - count :]


def _hoist_invariants(loop: nn.ScanOp) -> None:
    """They are then kept once, and their rows are seen to be rows of a tensor from outside."""
    body = body_of(loop)
    varying: set[SSAValue] = set(body.args)
    for op in operations(body):
        if varying.isdisjoint(values_read(op)):
            insert_before(loop, body.detach_op(op))
        else:
            varying.update(op.results)


def _is_cheaper_to_repeat(op: Operation) -> bool:
    """Than to keep: it takes next to no work, and needs nothing larger kept in its place."""
    is_light = isinstance(op, nn.MapOp) and functions.FUNCTIONS[op.function.data].cost == 1
    if not (is_light or isinstance(op, _MOVEMENT)):
        return isinstance(op, _FREE)
    size = type_of(op.results[0]).size
    inner = (x for x in op.operands if op.parent in (x.owner, x.owner.parent))
    return all(index.at_most(type_of(x).size, size) for x in inner)
