"""Threads that walk along different rows in step would all ask one bank of shared memory."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, kernel
from rosec.dialects.base import body_of
from rosec.dialects.interface import entry_function
from rosec.dialects.types import dtype_of, shape_of
from rosec.passes import rewriting
from rosec.passes.levels import Level

_BANKS_BYTES = 128
_WIDEST_LOAD_BYTES = 16


@dataclass(frozen=True)
class PadRows(ModulePass):
    """Lengthen the rows that reductions run along, so that each starts in another bank."""

    name = "pad-rows"
    takes = (Level.NN, Level.KERNEL)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in rewriting.kernels(body_of(entry_function(op))):
            tensor, width = each.result, dtype_of(each.result).itemsize
            if each.into is None and rewriting.is_only_loaded(tensor) and _has_conflicts(tensor):
                *rows, length = shape_of(tensor)
                rewriting.rearrange(tensor, (*rows, length + _WIDEST_LOAD_BYTES // width), tuple)


def _has_conflicts(tensor: SSAValue) -> bool:
    *rows, length = shape_of(tensor) or (1,)
    if index.product(rows) == 1 or length * dtype_of(tensor).itemsize % _BANKS_BYTES != 0:
        return False
    return any(map(_runs_along_a_row, rewriting.readers(tensor)))


def _runs_along_a_row(load: kernel.LoadOp) -> bool:
    axes = rewriting.index_values(load.indices[-1])
    reduction = load.parent_op()
    return isinstance(reduction, kernel.ReduceOp) and bool(axes) and {*axes} <= {*reduction.axes}
