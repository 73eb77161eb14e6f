"""The passes, one a file, and the order in which a compilation runs them."""

from xdsl.passes import ModulePass

from rosec.machine import GPU_THREAD
from rosec.options import Options
from rosec.passes.kernel.fold_views import FoldViews
from rosec.passes.kernel.fuse import Fuse
from rosec.passes.kernel.fuse_pools import FusePools
from rosec.passes.kernel.insert_copies import InsertCopies
from rosec.passes.kernel.lower_to_kernels import LowerToKernels
from rosec.passes.kernel.shrink_sequences import ShrinkSequences
from rosec.passes.kernel.split_axes import SplitAxes
from rosec.passes.kernel.winograd import Winograd
from rosec.passes.loop.expand_math import ExpandMath
from rosec.passes.loop.externalize_weights import MOST_EMBEDDED, ExternalizeWeights
from rosec.passes.loop.keep_state import KeepState
from rosec.passes.loop.legalize_types import LegalizeTypes
from rosec.passes.loop.lower_to_loops import LowerToLoops
from rosec.passes.loop.plan_memory import PlanMemory
from rosec.passes.mcu.check_memory import CheckMemory
from rosec.passes.mcu.choose_dense_microkernels import ChooseDenseMicrokernels
from rosec.passes.mcu.choose_float_microkernels import ChooseFloatMicrokernels
from rosec.passes.mcu.choose_microkernels import ChooseMicrokernels
from rosec.passes.mcu.run_by_rows import RunByRows
from rosec.passes.mcu.update_in_place import UpdateInPlace
from rosec.passes.mcu.use_ranges import UseRanges
from rosec.passes.nn.canonicalize import Canonicalize
from rosec.passes.nn.differentiate import Differentiate
from rosec.passes.nn.fold_constants import FoldConstants
from rosec.passes.nn.guard_operands import GuardOperands
from rosec.passes.nn.mark_weights import MarkWeights
from rosec.passes.nn.remove_dead_channels import RemoveDeadChannels
from rosec.passes.nn.use_integers import UseIntegers
from rosec.passes.schedule.choose_layouts import ChooseLayouts
from rosec.passes.schedule.narrow_weights import NarrowWeights
from rosec.passes.schedule.pack_weights import PackWeights
from rosec.passes.schedule.split_reductions import SplitReductions
from rosec.passes.schedule.tile_batch import TileBatch
from rosec.passes.schedule.tile_batch_reproducibly import TileBatchReproducibly
from rosec.passes.schedule.tile_registers import TileRegisters

_LOWERINGS = {
    "llvm": LowerToLoops(),
    "mcu": LowerToLoops(most_unrolled=0),
    "gfortran": LowerToLoops(loops_in_lanes=1),
    "flang": LowerToLoops(loops_in_lanes=0),
    "generic": LowerToLoops(loops_in_lanes=0),
}


def _scheduled_cpu(options: Options) -> str:
    return GPU_THREAD.cpu if options.offload else options.machine.cpu


def differentiation(function: str, options: Options) -> Differentiate:
    """What comes before the pipeline of a derivative."""
    of, by = options.derivatives_of, options.derivatives_by
    return Differentiate(function, of, by, _scheduled_cpu(options))


def default_pipeline(options: Options) -> tuple[ModulePass, ...]:
    target, is_mcu = options.target, options.is_mcu
    cpu = _scheduled_cpu(options)
    has_little_memory = is_mcu or options.offload is not None
    # Its bits depend on whether a pixel's position is odd or even.
    may_use_winograd = options.winograd and not (has_little_memory or options.reproducible)
    return (
        *([MarkWeights()] if options.weights == "file" else []),
        UseIntegers(),
        RemoveDeadChannels(),
        *([ChooseMicrokernels(cpu)] if is_mcu else []),
        FoldConstants(keep_bytes=is_mcu),
        *([ChooseFloatMicrokernels()] if is_mcu else []),
        Canonicalize(),
        GuardOperands(),
        LowerToKernels(),
        FoldViews(),
        SplitAxes(),
        Fuse(store_masks=is_mcu),
        ShrinkSequences(cpu, fuse_reductions=is_mcu),
        *([ChooseDenseMicrokernels(cpu), Fuse(store_masks=True)] if is_mcu else []),
        *([Winograd(cpu)] if may_use_winograd else []),
        FusePools(options.reproducible),
        InsertCopies(),
        *(
            [TileBatchReproducibly(cpu)]
            if options.reproducible
            else [TileBatch(cpu), SplitReductions(cpu)]
        ),
        NarrowWeights(cpu),
        ChooseLayouts(cpu),
        TileRegisters(cpu, options.reproducible),
        PackWeights(cpu),
        _LOWERINGS[options.fortran_compiler if target == "fortran" else target],
        *([UpdateInPlace()] if is_mcu else []),
        KeepState(),
        LegalizeTypes(),
        *([UseRanges()] if is_mcu else []),
        ExpandMath(inline_pow=not is_mcu),
        *([RunByRows()] if is_mcu else []),
        PlanMemory(alignment=4, arena=True) if is_mcu else PlanMemory(),
        *([CheckMemory(options.max_ram)] if is_mcu else []),
        ExternalizeWeights("embed")
        if is_mcu or options.offload
        else ExternalizeWeights(options.weights, MOST_EMBEDDED[target]),
    )


PASSES: dict[str, type[ModulePass]] = {
    each.name: type(each)
    for each in (
        *default_pipeline(Options("llvm", cpu="x86-64")),
        TileBatchReproducibly(),
        ChooseMicrokernels(),
        ChooseFloatMicrokernels(),
        ChooseDenseMicrokernels(),
        UpdateInPlace(),
        UseRanges(),
        RunByRows(),
        CheckMemory(),
        MarkWeights(),
        Differentiate(),
    )
}
