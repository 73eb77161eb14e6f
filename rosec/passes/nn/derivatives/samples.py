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
from rosec.passes.schedule.batch import Batch, batches_of

_TO_KERNELS = FoldConstants, Canonicalize, LowerToKernels, FoldViews, SplitAxes, Fuse, InsertCopies


def batch_of(context: Context, module: ModuleOp) -> str | None:
    interface = Interface.of(module)
    if interface.batch or not interface.dims:
        return interface.batch
    batch = _proven(context, module)
    return None if batch is None else index.render(batch.extent)


def has_fixed_batch(context: Context, module: ModuleOp) -> bool:
    return not Interface.of(module).dims and _proven(context, module) is not None


def _proven(context: Context, module: ModuleOp) -> Batch | None:
    if not (candidates := batches_of(Interface.of(module))):
        return None
    lowered = module.clone()
    for step in _TO_KERNELS:
        step().apply(context, lowered)
    block = body_of(entry_function(lowered))
    return next((each for each in candidates if each.per_sample_ops(block) is not None), None)
