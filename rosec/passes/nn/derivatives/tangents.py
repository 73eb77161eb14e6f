"""Forward differentiation: a function's operations, each followed by its tangent."""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from rosec.building.control import Tensors, branch, scan
from rosec.building.tensor import Tensor
from rosec.dialects import nn
from rosec.dialects.base import body_of, yielded
from rosec.dialects.index import Dim
from rosec.dialects.types import extent_of, shape_of
from rosec.passes.nn.derivatives.activity import active_values
from rosec.passes.nn.derivatives.replay import Replay, trace, types_of, zeros_like
from rosec.passes.nn.derivatives.rules import tangent_of


def with_tangents(
    block: Block, by: Sequence[int], of: Sequence[int], is_second: bool = False
) -> Block:
    """The function with a tangent after its arguments for each of `by`, and likewise for `of`."""
    varied, wanted = [block.args[i] for i in by], [yielded(block)[i] for i in of]
    forward, count = _Forward(active_values(block, varied, wanted, is_second)), len(block.args)

    def function(arguments: Tensors) -> Tensors:
        forward.tangents.update(zip(varied, arguments[count:], strict=True))
        return [*forward.run(block, arguments[:count]), *map(forward.tangent, wanted)]

    return trace(types_of([*block.args, *varied]), function)


class _Forward(Replay):
    def __init__(self, active: set[SSAValue]) -> None:
        super().__init__()
        self._active = active
        self.tangents: dict[SSAValue, Tensor] = {}
        """Those that are missing are zero."""

    def tangent(self, value: SSAValue) -> Tensor:
        return self.tangents[value] if value in self.tangents else zeros_like(value)

    def step(self, op: Operation) -> None:
        if isinstance(op, nn.ScanOp):
            self._scan(op)
        elif isinstance(op, nn.IfOp):
            self._branch(op)
        else:
            super().step(op)
            if isinstance(op, nn.TensorOp) and op.result in self._active:
                self._add_tangent(op)

    def _add_tangent(self, op: nn.TensorOp) -> None:
        given = [self.tangents.get(value) for value in op.operands]
        if 0 not in op.type.shape and any(t is not None for t in given):
            t = tangent_of(op, [self[value] for value in op.operands], self[op.result], given)
            if t is not None:
                self.tangents[op.result] = t.expand(shape_of(op.result))

    def _positions(self, values: Sequence[SSAValue]) -> list[int]:
        return [position for position, value in enumerate(values) if value in self._active]

    def _scan(self, op: nn.ScanOp) -> None:
        """It carries values and then tangents, and stacks values and then tangents."""
        count, following = len(op.operands), yielded(body_of(op))
        carried = self._positions(op.carried)
        stacked = [count + position for position in self._positions(op.results[count:])]

        def trip(counter: Dim, given: Tensors) -> Tensors:
            self.bind_counter(op, counter)
            self.tangents.update(zip((op.carried[i] for i in carried), given[count:], strict=True))
            results = self.run(body_of(op), given[:count])
            ts = [self.tangent(following[i]) for i in (*carried, *stacked)]
            return [*results[:count], *ts[: len(carried)], *results[count:], *ts[len(carried) :]]

        initial = [self[value] for value in op.operands]
        initial += [self.tangent(op.operands[i]) for i in carried]
        results = scan(extent_of(op.index), initial, trip)
        end = len(results) - len(stacked)
        self.bind(op.results, [*results[:count], *results[len(initial) : end]])
        tangents = [*results[count : len(initial)], *results[end:]]
        self.tangents.update(zip((op.results[i] for i in carried + stacked), tangents, strict=True))

    def _branch(self, op: nn.IfOp) -> None:
        active, count = self._positions(op.results), len(op.results)

        def run(block: Block) -> Tensors:
            return [*self.run(block), *(self.tangent(yielded(block)[i]) for i in active)]

        then, otherwise = op.then.block, op.otherwise.block
        results = branch(self[op.condition], lambda: run(then), lambda: run(otherwise))
        self.bind(op.results, results[:count])
        self.tangents.update(zip((op.results[i] for i in active), results[count:], strict=True))
