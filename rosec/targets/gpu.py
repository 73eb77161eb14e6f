"""The target for CUDA and HIP. A network gets two schedules, and the library keeps the better."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rosec.errors import UsageError
from rosec.machine import GPU, KIB
from rosec.targets.base import Target
from rosec.targets.host import Host

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass

    from rosec.backends.library import Library

_CROP_BYTES = 512 * KIB
"""Smaller crops would be mostly margin, and larger ones too few to fill a GPU."""


class Gpu(Host):
    """Its own passes give a block of threads a tile of samples."""

    name, suffix, default_cpu, loops_in_lanes = "gpu", ".cu", GPU.cpu, 0
    cpus, own_options = (GPU.cpu,), ()
    # nvcc parses every number, twice.
    most_embedded = 2**19

    @property
    def allocates(self) -> bool:
        return False

    def check_processor(self) -> None:
        if self.machine != GPU:
            raise UsageError("the gpu target takes no --cpu; `make ARCH=...` names the GPU")

    def check(self) -> None:
        if self.options.train:
            raise UsageError(
                "--train has no optimiser that runs on a GPU; take --derivatives=gradient, update "
                "the parameters yourself, and pass them to NAME_weights_set"
            )
        super().check()
        if self.options.self_test:
            raise UsageError("--self-test would have to allocate on the GPU; use `rosec verify`")

    def has_sample_form(self, module: ModuleOp) -> bool:
        from rosec.passes.gpu.choose_gpu_schedule import may_fit_a_thread

        return may_fit_a_thread(module)

    def for_network(self, function: str) -> Target:
        from rosec.passes.gpu.choose_gpu_schedule import SAMPLE

        return _Thread(self.options) if function.endswith(SAMPLE) else self

    def schedule(self) -> tuple[ModulePass, ...]:
        from rosec import passes

        return (
            passes.FusePools(self.options.reproducible),
            passes.InsertCopies(),
            *self.tiling(),
            passes.PackWeights(GPU.cpu),
        )

    def tiling(self) -> tuple[ModulePass, ...]:
        from rosec import passes

        return passes.TileGrid(), passes.PadRows(), passes.TileThreads()

    def cropping(self, is_bf16: bool) -> ModulePass:
        from rosec import passes

        return passes.TileFields(_CROP_BYTES, is_bf16, on_grid=True)

    def network_passes(self) -> tuple[ModulePass, ...]:
        from rosec import passes

        # Winograd's form is blocked for a processor's caches, and a block's tile is not packed.
        left_out = passes.Winograd | passes.SkipUnselected
        *others, last = (x for x in super().network_passes() if not isinstance(x, left_out))
        return *others, passes.GuardTails(), last

    def library_passes(self) -> tuple[ModulePass, ...]:
        from rosec import passes

        return (
            passes.FormFunctions(self.options.name or "net"),
            passes.AllocateScratch(),
            passes.ChooseGpuSchedule(),
            passes.PlaceBlockScratch(),
            passes.AddBarriers(),
            passes.FormWeights(on_device=True),
            passes.ShareConstants(),
            passes.AddGpuEntries(self.options.reproducible),
            passes.RemoveDeadCode(),
            passes.MergeFunctions(),
            passes.InferEffects(),
        )

    def sources(self, library: Library) -> dict[str, str | bytes]:
        from rosec.backends.fortran import device
        from rosec.backends.gpu import builds, source

        return {
            **source.sources(library),
            f"{library.name}.f90": device.source(library),
            "Makefile": builds.makefile(library),
            "CMakeLists.txt": builds.cmake_lists(library),
        }


class _Thread(Gpu):
    """Gives one thread one sample."""

    def tiling(self) -> tuple[ModulePass, ...]:
        from rosec import passes

        return passes.TileBatch(GPU.cpu, sizes=(1,)), passes.TileRegisters(GPU.cpu)
