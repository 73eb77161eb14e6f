"""`--reproducible`: tiles the batch only in ways that leave every sample's arithmetic the same.

A sum over one axis takes its terms in rising order under every schedule, so tiles of any size
agree, given that no reduction is split and no multiply-add is fused. A sum over several axes
follows the layouts, which differ from one size of tile to the next, and float16 is rounded where a
schedule stores it. A network with either runs one sample at a time.

A sum over the batch does depend on the size of the tiles, so every processor then gets the same.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from rosec.dialects import kernel
from rosec.dialects.interface import Interface
from rosec.dialects.types import dtype_of, extent_of
from rosec.machine import machine_for
from rosec.passes.remarks import remark
from rosec.passes.schedule.batch import batches_of
from rosec.passes.schedule.tile_batch import TileBatch

_ANY_HOST = "x86-64-v3"


@dataclass(frozen=True)
class TileBatchReproducibly(ModulePass):
    """Like tile-batch, but with tiles of one sample where their size would change a sum's order."""

    name = "tile-batch-reproducibly"

    cpu: str = "native"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        reductions = [each for each in op.walk() if isinstance(each, kernel.ReduceOp)]
        cpu = self.cpu
        for batch in (each for each in batches_of(Interface.of(op)) if each.sums):
            reductions = [each for each in reductions if batch.summed_axis(each) is None]
            cpu = _ANY_HOST if machine_for(cpu).vector_bytes else cpu
        if fragile := next(filter(_depends_on_schedule, reductions), None):
            remark(fragile, "one sample at a time: a tile's size would change how this rounds")
        TileBatch(cpu, (1,) if fragile else ()).apply(ctx, op)


def _depends_on_schedule(op: kernel.ReduceOp) -> bool:
    dtype, axes = dtype_of(op.result), sum(extent_of(axis) != 1 for axis in op.axes)
    return dtype == np.float16 or (dtype.kind == "f" and axes > 1)
