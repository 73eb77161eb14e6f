"""Runs the whole network on one tile of samples after another.

Scratch then has a fixed size and stays in cache. The network is copied for each tile size, down
to one sample. No tile is ever partly filled: the last one overlaps its neighbour, and computes
some samples twice, or the remainder is left to the next smaller size. Where an output is summed
over the batch, each tile adds to it, and none overlaps.
"""

from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, kernel, nn, scalar
from rosec.dialects.base import Spread, body_of, index_block, yielded
from rosec.dialects.index import Dim, Shape
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.types import (
    expression,
    shape_of,
    tensor_type_of,
)
from rosec.machine import machine_for
from rosec.passes import rewriting
from rosec.passes.kernel.aliases import Aliases
from rosec.passes.kernel.body import Body, copy_of
from rosec.passes.kernel.footprint import nominal
from rosec.passes.kernel.rebuild import Rebuilder
from rosec.passes.remarks import remark
from rosec.passes.schedule import sums
from rosec.passes.schedule.batch import Batch, batches_of
from rosec.passes.schedule.batch_sizes import TileSize, choose_block, choose_sizes, packing_sizes
from rosec.passes.schedule.layouts import tensors
from rosec.passes.schedule.selected_rows import pack_rows, selects_samples

_LARGE = 2**20
"""Elements of an output."""


@dataclass(frozen=True)
class TileBatch(ModulePass):
    """Tile the whole network over the batch, where samples are provably independent.

    It runs after `insert-copies`, so that only loads see the inputs.
    """

    name = "tile-batch"

    cpu: str = "native"
    sizes: tuple[int, ...] = ()
    """Tile sizes above 1, largest first. By default they suit the machine."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block, interface = body_of(entry_function(op)), Interface.of(op)
        if not (candidates := batches_of(interface)):
            remark(None, "no tiles: the model takes one sample; --batch gives it more")
        for batch in candidates:
            if (per_sample := batch.per_sample_ops(block)) is None:
                continue
            if isinstance(symbol := index.as_atom(batch.extent), index.Size):
                replace(interface, batch=symbol.name).attach(op)
            plan = [TileSize(size, (size + 1) // 2) for size in (*self.sizes, 1)]
            if not self.sizes:
                plan = choose_sizes(block, batch, per_sample, machine_for(self.cpu))
            if batch.sums:
                plan = [TileSize(size, size) for size in dict.fromkeys(x.samples for x in plan)]
                samples = choose_block(block, batch, per_sample, plan[0].samples)
                replace(Interface.of(op), summed_block=samples).attach(op)
            elif any(selects_samples(each, batch) for each in per_sample):
                plan = [*packing_sizes(batch, per_sample, plan[0], machine_for(self.cpu)), *plan]
            if not index.at_most(batch.extent, plan[0].samples) or plan[0].packed:
                if plan[0].samples == 1 and not self.sizes:
                    remark(None, "one sample at a time: larger tiles are estimated to gain little")
                tile_network(block, batch, per_sample, plan)
            else:
                remark(None, f"no tiles: a batch of {batch.extent} fits in one")
            return
        if interface.dims:
            obstacles = (batch.obstacle(block) for batch in candidates)
            replace(interface, obstacles=tuple(filter(None, obstacles))).attach(op)


def tile_network(
    block: Block, batch: Batch, ops: list[Operation], plan: list[TileSize], on_grid: bool = False
) -> None:
    """`on_grid`, tiles run at once, so none overlaps: the last repeats the last sample instead.

    A summed output starts as zeros, and kernels with `store add` bring it each sample once.
    """
    end = block.last_op
    assert end is not None
    totals: dict[int, SSAValue] = {}
    for i in batch.sums:
        chain = sums.as_additions(end.operands[i], end)
        totals[i], end.operands[i] = chain[0].result, chain[-1].result
        ops = [*ops, *chain]
    if totals:
        rewriting.remove_dead(block)
        ops = [*filter(set(ops).__contains__, block.ops)]
    ops = _with_own_buffers(ops)
    positions = [i for i, value in enumerate(yielded(block)) if batch.axis(value) is not None]
    for i in positions:
        # A tile of an output goes straight to the caller's array, so nothing else may read it.
        value = end.operands[i]
        if not ((_is_whole_kernel(value) or _filled_in_loop(value)) and value.has_one_use()):
            ops.append(rewriting.insert_before(end, copy_of(value)))
            end.operands[i] = ops[-1].results[0]
    starts: list[Operation] = [kernel.EmptyOp(tensor_type_of(end.operands[i])) for i in positions]
    starts += (sums.zeros(tensor_type_of(total)) for total in totals.values())
    outputs: list[SSAValue] = [rewriting.insert_before(end, op).results[0] for op in starts]
    positions += totals
    tiles = [end.operands[i] for i in positions]
    total: Dim = batch.extent
    done: Dim = 0
    for size, fewest, packed in plan:
        overlaps = fewest < size and not on_grid
        # The whole tiles, and one more if at least `fewest` samples are then left.
        count = (total - done + size - fewest) // size
        # A tile that moves back needs a batch of at least its size: this factor is 1 or 0.
        count *= index.minimum(1, total // size) if overlaps else 1
        if count != 0:
            body = index_block([count], ["tile"])
            first = done + size * expression(body.args[0])
            first = index.minimum(first, total - size) if overlaps else first
            _Tile(batch, size, body, first, on_grid).fill(ops, tiles, packed)
            loop = kernel.LoopOp(outputs, body).spread_over(Spread.BLOCKS if on_grid else None)
            outputs = list(rewriting.insert_before(end, loop).results)
            done += count * size
            done = index.minimum(done, total) if overlaps else done
    for i, output in zip(positions, outputs, strict=True):
        end.operands[i] = output
    for op in ops:
        if isinstance(op, kernel.RequireOp):
            rewriting.erase(op)
    rewriting.remove_dead(block)


def _with_own_buffers(ops: list[Operation]) -> list[Operation]:
    """What a tile overwrites, such as the counter of a loop, starts afresh in each tile."""
    inside, result = set(ops), list[Operation]()
    for op in ops:
        if isinstance(op, kernel.GenericOp | kernel.LoopOp | nn.WhileOp):
            for position, value in enumerate(op.operands):
                if value.owner not in inside:
                    is_empty = isinstance(value.owner, kernel.EmptyOp)
                    own = kernel.EmptyOp(tensor_type_of(value)) if is_empty else copy_of(value)
                    result.append(rewriting.insert_before(op, own.at(op)))
                    op.operands[position] = result[-1].results[0]
        result.append(op)
    return result


def _first_form(value: SSAValue) -> SSAValue:
    while isinstance(value.owner, kernel.GenericOp) and value.owner.into is not None:
        value = value.owner.into
    return value


def _is_whole_kernel(value: SSAValue) -> bool:
    return isinstance(value.owner, kernel.GenericOp) and value.owner.into is None


def _filled_in_loop(value: SSAValue) -> list[SSAValue]:
    """The forms of a field that a loop stores crop by crop, the empty one first. Otherwise none.

    A tile of it would be scratch as large as the field.
    """
    loop = value.owner
    if not isinstance(loop, kernel.LoopOp) or not loop.parent or not _is_large(value):
        return []
    aliases = Aliases(loop.parent)
    forms = [x for x in tensors(loop.parent) if aliases.leader(x) is aliases.leader(value)]
    made = [x for x in forms if isinstance(x.owner, kernel.EmptyOp) or _is_whole_kernel(x)]
    is_only_stored = not any(map(rewriting.readers, forms))
    is_empty = made == forms[:1] and isinstance(forms[0].owner, kernel.EmptyOp)
    return forms if is_only_stored and is_empty and forms[0].owner in loop.parent.ops else []


def _is_large(value: SSAValue) -> bool:
    size = index.product(shape_of(value))
    return len(index.symbols(size)) > 1 or nominal(size) > _LARGE


class _Tile(Rebuilder):
    """Fills a loop's body with a copy of the network for `size` samples."""

    def __init__(self, batch: Batch, size: int, block: Block, first: Dim, is_ragged: bool) -> None:
        self._batch, self._size, self._block, self._is_ragged = batch, size, block, is_ragged
        if not isinstance(first, int):
            block.add_op(let := scalar.LetOp(first, batch.extent - (size - 1) * (not is_ragged)))
            let.result.name_hint = "first"
            first = expression(let.result)
        self._first = first
        self._outputs: dict[Operation, SSAValue] = {}
        self._whole: set[SSAValue] = set()
        self._in_place: set[SSAValue] = set()

    def fill(self, ops: list[Operation], outputs: list[SSAValue], packed: int | None) -> None:
        copies: dict[SSAValue, SSAValue] = {}
        clones = [op.clone(copies) for op in ops]
        self._block.add_ops(clones)
        in_place = {y: [copies[form] for form in _filled_in_loop(y)] for y in outputs}
        self._in_place = {form for forms in in_place.values() for form in forms}
        for op in clones:
            if packed and isinstance(op, nn.IfOp) and selects_samples(op, self._batch):
                pack_rows(op, self._batch, packed)
        in_place |= {y: [copies[_first_form(y)]] for y in outputs if self._batch.axis(y) is None}
        nested = (inner for op in clones for inner in op.walk())
        summing = {op: axis for op in nested if (axis := self._batch.summed_axis(op)) is not None}
        positions = {op: body_of(op).args.index(axis) for op, axis in summing.items()}
        own = {x: self._shrunk(x) for op in clones for x in rewriting.values_of(op)}
        copies = {y: own[copies[y]] for y in outputs}
        self._whole = {load.tensor for op in clones for load in rewriting.loads(op)}
        self._whole -= set(own.values())
        for op, at in positions.items():
            op = sums.narrowed(op) if isinstance(op, kernel.ReduceOp) else op
            if self._is_ragged:
                # The repeats of the last sample add nothing.
                sample = self._first + expression(body_of(op).args[at])
                sums.count_only(op, [self._batch.extent - 1 - sample])
        for output in outputs:
            whole = self._block.insert_arg(output.type, len(self._block.args))
            owner = (in_place[output] or [copies[output]])[0].owner
            assert isinstance(owner, Operation)
            if in_place[output]:
                rewriting.forward(owner, [whole])
            else:
                self._outputs[owner] = whole
        # Nothing adds to a total that stays 0.
        results = zip(map(copies.__getitem__, outputs), self._block.args[1:], strict=True)
        self._block.add_op(
            kernel.YieldOp(*(x if isinstance(y.owner, kernel.EmptyOp) else y for y, x in results))
        )
        for op in rewriting.kernels(self._block):
            rewriting.replace(op, self.build(op, self._outputs.get(op)))

    def _shrunk(self, value: SSAValue) -> SSAValue:
        return value if value in self._in_place else self._batch.resized(value, self._size)

    def _shifted(self, whole: SSAValue, indices: Shape) -> Shape:
        """From a tile's space, whose samples count from 0, to that of the caller's array."""
        at = self._batch.axis(whole)
        return tuple(self._sample(i) if axis == at else i for axis, i in enumerate(indices))

    def _sample(self, in_tile: Dim) -> Dim:
        sample = in_tile + self._first
        return index.minimum(sample, self._batch.extent - 1) if self._is_ragged else sample

    def load(self, body: Body, op: kernel.LoadOp, indices: Shape) -> SSAValue:
        is_whole = op.tensor in self._whole
        return body.load(op.tensor, self._shifted(op.tensor, indices) if is_whole else indices)

    def store(self, op: kernel.GenericOp, indices: Shape) -> Shape:
        whole = op.result if op.result in self._in_place else self._outputs.get(op)
        return indices if whole is None else self._shifted(whole, indices)
