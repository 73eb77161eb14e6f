"""The passes: one a file, in a folder for each stage. A target puts them in their order."""

from xdsl.passes import ModulePass

from rosec.passes.gpu.add_barriers import AddBarriers as AddBarriers
from rosec.passes.gpu.add_gpu_entries import AddGpuEntries as AddGpuEntries
from rosec.passes.gpu.choose_gpu_schedule import ChooseGpuSchedule as ChooseGpuSchedule
from rosec.passes.gpu.guard_tails import GuardTails as GuardTails
from rosec.passes.gpu.pad_rows import PadRows as PadRows
from rosec.passes.gpu.place_block_scratch import PlaceBlockScratch as PlaceBlockScratch
from rosec.passes.gpu.tile_grid import TileGrid as TileGrid
from rosec.passes.gpu.tile_threads import TileThreads as TileThreads
from rosec.passes.kernel.drop_clamps import DropClamps as DropClamps
from rosec.passes.kernel.fold_views import FoldViews as FoldViews
from rosec.passes.kernel.fuse import Fuse as Fuse
from rosec.passes.kernel.fuse_pools import FusePools as FusePools
from rosec.passes.kernel.insert_copies import InsertCopies as InsertCopies
from rosec.passes.kernel.lower_to_kernels import LowerToKernels as LowerToKernels
from rosec.passes.kernel.shrink_sequences import ShrinkSequences as ShrinkSequences
from rosec.passes.kernel.split_axes import SplitAxes as SplitAxes
from rosec.passes.kernel.use_dot_products import UseDotProducts as UseDotProducts
from rosec.passes.kernel.winograd import Winograd as Winograd
from rosec.passes.library.add_entries import AddEntries as AddEntries
from rosec.passes.library.add_firmware_entries import AddFirmwareEntries as AddFirmwareEntries
from rosec.passes.library.add_firmware_optimizers import (
    AddFirmwareOptimizers as AddFirmwareOptimizers,
)
from rosec.passes.library.add_image_entries import AddImageEntries as AddImageEntries
from rosec.passes.library.add_layer_hooks import AddLayerHooks as AddLayerHooks
from rosec.passes.library.add_self_test import AddSelfTest as AddSelfTest
from rosec.passes.library.allocate_scratch import AllocateScratch as AllocateScratch
from rosec.passes.library.bound_stack import BoundStack as BoundStack
from rosec.passes.library.dispatch_by_cpu import DispatchByCpu as DispatchByCpu
from rosec.passes.library.form_functions import FormFunctions as FormFunctions
from rosec.passes.library.form_image import FormImage as FormImage
from rosec.passes.library.form_parameters import FormParameters as FormParameters
from rosec.passes.library.form_state import FormState as FormState
from rosec.passes.library.form_weights import FormWeights as FormWeights
from rosec.passes.library.grow_rooms import GrowRooms as GrowRooms
from rosec.passes.library.infer_effects import InferEffects as InferEffects
from rosec.passes.library.merge_functions import MergeFunctions as MergeFunctions
from rosec.passes.library.remove_dead_code import RemoveDeadCode as RemoveDeadCode
from rosec.passes.library.share_constants import ShareConstants as ShareConstants
from rosec.passes.library.stage_transposes import StageTransposes as StageTransposes
from rosec.passes.loop.expand_math import ExpandMath as ExpandMath
from rosec.passes.loop.keep_state import KeepState as KeepState
from rosec.passes.loop.legalize_types import LegalizeTypes as LegalizeTypes
from rosec.passes.loop.lower_to_loops import LowerToLoops as LowerToLoops
from rosec.passes.loop.plan_memory import PlanMemory as PlanMemory
from rosec.passes.mcu.check_memory import CheckMemory as CheckMemory
from rosec.passes.mcu.choose_dense_microkernels import (
    ChooseDenseMicrokernels as ChooseDenseMicrokernels,
)
from rosec.passes.mcu.choose_float_microkernels import (
    ChooseFloatMicrokernels as ChooseFloatMicrokernels,
)
from rosec.passes.mcu.choose_microkernels import ChooseMicrokernels as ChooseMicrokernels
from rosec.passes.mcu.expose_layers import ExposeLayers as ExposeLayers
from rosec.passes.mcu.join_overlaps import JoinOverlaps as JoinOverlaps
from rosec.passes.mcu.keep_parameters import KeepParameters as KeepParameters
from rosec.passes.mcu.run_by_rows import RunByRows as RunByRows
from rosec.passes.mcu.sum_gradient import SumGradient as SumGradient
from rosec.passes.mcu.update_in_place import UpdateInPlace as UpdateInPlace
from rosec.passes.mcu.use_ranges import UseRanges as UseRanges
from rosec.passes.mcu.widen_recurrent_weights import (
    WidenRecurrentWeights as WidenRecurrentWeights,
)
from rosec.passes.nn.canonicalize import Canonicalize as Canonicalize
from rosec.passes.nn.differentiate import Differentiate as Differentiate
from rosec.passes.nn.differentiate_loss import DifferentiateLoss as DifferentiateLoss
from rosec.passes.nn.fold_constants import FoldConstants as FoldConstants
from rosec.passes.nn.guard_operands import GuardOperands as GuardOperands
from rosec.passes.nn.multiply_before_gather import MultiplyBeforeGather as MultiplyBeforeGather
from rosec.passes.nn.remove_dead_channels import RemoveDeadChannels as RemoveDeadChannels
from rosec.passes.nn.shorten_requantize import ShortenRequantize as ShortenRequantize
from rosec.passes.nn.skip_unselected import SkipUnselected as SkipUnselected
from rosec.passes.nn.stack_twins import StackTwins as StackTwins
from rosec.passes.nn.sum_in_floats import SumInFloats as SumInFloats
from rosec.passes.nn.tile_fields import TileFields as TileFields
from rosec.passes.nn.use_integers import UseIntegers as UseIntegers
from rosec.passes.schedule.choose_layouts import ChooseLayouts as ChooseLayouts
from rosec.passes.schedule.narrow_weights import NarrowWeights as NarrowWeights
from rosec.passes.schedule.pack_weights import PackWeights as PackWeights
from rosec.passes.schedule.split_reductions import SplitReductions as SplitReductions
from rosec.passes.schedule.tile_batch import TileBatch as TileBatch
from rosec.passes.schedule.tile_batch_reproducibly import (
    TileBatchReproducibly as TileBatchReproducibly,
)
from rosec.passes.schedule.tile_registers import TileRegisters as TileRegisters

PASSES: dict[str, type[ModulePass]] = {
    each.name: each
    for each in list(globals().values())
    if isinstance(each, type) and issubclass(each, ModulePass) and each is not ModulePass
}
"""By name: every pass that is imported above."""
