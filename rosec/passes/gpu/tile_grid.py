"""Gives each block of a GPU a tile of samples, which it takes through the whole network.

A tile's inputs are copied in and its outputs out, by neighbouring threads from neighbouring
addresses. Between those copies, no kernel depends on the batch.
"""

from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, kernel, nn
from rosec.dialects.base import body_of, values_read, yielded
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.types import TensorType, dtype_of, shape_of
from rosec.machine import BLOCK_SHARED_BYTES
from rosec.passes import rewriting
from rosec.passes.kernel.aliases import Aliases
from rosec.passes.kernel.body import copy_of
from rosec.passes.kernel.footprint import nominal
from rosec.passes.levels import Level
from rosec.passes.remarks import remark
from rosec.passes.schedule.batch import Batch, batches_of
from rosec.passes.schedule.batch_sizes import TileSize
from rosec.passes.schedule.tile_batch import tile_network

_SIZES = (128, 64, 32, 16, 8, 4, 2)
_ROOM = BLOCK_SHARED_BYTES * 3 // 4
"""The rest is for padding, and for the gaps that a plan of memory leaves."""


@dataclass(frozen=True)
class TileGrid(ModulePass):
    """Spread a batch over blocks, in the largest tiles that fit their shared memory.

    It leaves a field alone whose crops are the blocks already.
    """

    name = "tile-grid"
    takes = (Level.NN, Level.KERNEL)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block, interface = body_of(entry_function(op)), Interface.of(op)
        if any(isinstance(each, kernel.LoopOp) and each.spread for each in block.ops):
            return
        separable = (x for x in batches_of(interface) if x.per_sample_ops(block) is not None)
        if (batch := next(separable, None)) is None:
            remark(None, "one block: the model has no batch of independent samples")
            return
        if isinstance(symbol := index.as_atom(batch.extent), index.Size):
            replace(interface, batch=symbol.name).attach(op)
        _stage(block, batch)
        size = next((n for n in _SIZES if _peak_bytes(block, batch, n) <= _ROOM), 1)
        if not index.at_most(batch.extent, size):
            ops = batch.per_sample_ops(block)
            assert ops is not None
            tile_network(block, batch, ops, [TileSize(size, 1)], on_grid=True)


def _stage(block: Block, batch: Batch) -> None:
    """Every block computes an output without a batch, so that too is only stored once finished."""
    for argument in block.args:
        if batch.axis(argument) is not None and (uses := list(argument.uses)):
            reader = next(op for op in block.ops if argument in values_read(op))
            copy = rewriting.insert_before(reader, copy_of(argument).at(reader))
            for use in uses:
                use.operation.operands[use.index] = copy.result
    assert block.last_op is not None
    for position, value in enumerate(yielded(block)):
        assert isinstance(value.owner, Operation)
        if 0 not in shape_of(value) and position not in batch.sums:
            copy = rewriting.insert_before(rewriting.first_after(value), copy_of(value))
            block.last_op.operands[position] = copy.at(value.owner).result


def _peak_bytes(block: Block, batch: Batch, size: int) -> int:
    """What a loop or a branch makes is taken to live as long as that runs."""
    aliases, lives = Aliases(block), dict[SSAValue, range]()
    for time, op in enumerate(block.ops):
        made = (value for inner in op.walk() for value in inner.results)
        for value in (*made, *values_read(op)):
            if isinstance(value.type, TensorType) and not isinstance(value.owner, nn.ConstantOp):
                leader = aliases.leader(value)
                lives[leader] = range(lives[leader].start if leader in lives else time, time + 1)
    totals = [0] * len(block.ops)
    for value in lives.keys() - {*map(aliases.leader, (*block.args, *yielded(block)))}:
        shape = (size if extent == batch.extent else extent for extent in shape_of(value))
        length = nominal(index.product(shape)) * dtype_of(value).itemsize
        for time in lives[value]:
            totals[time] += length
    return max(totals)
