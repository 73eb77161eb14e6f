"""Finds a model's batch, by the proof that `tile-batch` will make for the model itself."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from rosec.dialects import index
from rosec.dialects.base import body_of
from rosec.dialects.interface import Interface, entry_function
from rosec.passes.kernel.fold_views import FoldViews
from rosec.passes.kernel.fuse import Fuse
from rosec.passes.kernel.insert_copies import InsertCopies
from rosec.passes.kernel.lower_to_kernels import LowerToKernels
from rosec.passes.kernel.split_axes import SplitAxes
from rosec.passes.nn.canonicalize import Canonicalize
from rosec.passes.nn.fold_constants import FoldConstants
from rosec.passes.schedule.batch import Batch

_TO_KERNELS = FoldConstants, Canonicalize, LowerToKernels, FoldViews, SplitAxes, Fuse, InsertCopies


def batch_of(context: Context, module: ModuleOp) -> str | None:
    interface = Interface.of(module)
    if interface.batch or not interface.dims:
        return interface.batch
    lowered = module.clone()
    for step in _TO_KERNELS:
        step().apply(context, lowered)
    block = body_of(entry_function(lowered))
    proven = (n for n in interface.dims if Batch(index.size(n)).per_sample_ops(block) is not None)
    return next(proven, None)
