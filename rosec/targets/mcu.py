"""The target for microcontrollers: fixed shapes, microkernels, and one static arena."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rosec.errors import UsageError
from rosec.machine import MICROCONTROLLERS
from rosec.options import LOSSES, Options
from rosec.targets.base import Target

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

    from rosec.backends.library import Library

_LEARNING = {
    "mse": "mse",
    "weighted_mse": "mse",
    "cross_entropy": "cross_entropy",
    "backward": "gradient",
}
"""The calls that add to the sum of gradients, each with the hosts' network that it starts as."""


class Mcu(Target):
    name, suffix, default_cpu, own_options = "mcu", ".c", "cortex-m4", ("max_ram",)
    has_open_shapes, most_embedded, has_images = False, None, True
    cpus = MICROCONTROLLERS

    def check(self) -> None:
        super().check()
        if not self.machine.is_microcontroller:
            raise UsageError(
                f"the mcu target needs a Cortex-M or RISC-V core, not '{self.options.cpu}'; "
                f"choose from {', '.join(self.cpus)}"
            )
        if self.options.precision == "bf16":
            raise UsageError("--precision=bf16 is for hosts: no microcontroller has its products")
        if self.options.train and self.options.weights == "file":
            raise UsageError(
                "--train does not combine with a weights image (--weights=file), which would hold "
                "the frozen layers once more for each loss"
            )

    @property
    def derivatives(self) -> tuple[str, ...]:
        wanted = ("gradient", *self.options.chosen_losses) if self.options.train else ()
        return *super().derivatives, *(call for call, each in _LEARNING.items() if each in wanted)

    def differentiation(self, function: str) -> ModulePass:
        return super().differentiation(_LEARNING.get(function, function))

    def for_network(self, function: str) -> Target:
        return _Learning(self.options, function) if function in _LEARNING else self

    @property
    def dot_products(self) -> tuple[str, ...]:
        return "mul_high", "mul_q31"

    def network_passes(self) -> tuple[ModulePass, ...]:
        from rosec import passes

        cpu = self.machine.cpu
        return (
            *[passes.KeepParameters(self.options.freeze)] * self.options.train,
            passes.StackTwins(),
            passes.UseIntegers(),
            passes.ExposeLayers(),
            passes.RemoveDeadChannels(),
            passes.ChooseMicrokernels(cpu),
            passes.WidenRecurrentWeights(),
            passes.FoldConstants(keep_bytes=True),
            passes.ChooseFloatMicrokernels(),
            passes.Canonicalize(),
            passes.GuardOperands(),
            passes.LowerToKernels(guard_padding=True),
            passes.FoldViews(),
            passes.SplitAxes(),
            passes.Fuse(saves_memory=True),
            passes.ShrinkSequences(cpu, fuse_reductions=True),
            passes.ChooseDenseMicrokernels(cpu),
            passes.Fuse(saves_memory=True),
            *self.schedule(),
            passes.LowerToLoops(
                most_unrolled=0, most_integer_terms=16, reproducible=self.options.reproducible
            ),
            passes.UpdateInPlace(),
            passes.KeepState(),
            passes.LegalizeTypes(),
            passes.UseRanges(),
            passes.ExpandMath(inline_pow=False, kept=self.dot_products),
            passes.RunByRows(),
            passes.PlanMemory(alignment=4, arena=True),
            passes.CheckMemory(self.options.max_ram),
            passes.JoinOverlaps(),
        )

    def library_passes(self) -> tuple[ModulePass, ...]:
        from rosec import passes

        options = self.options
        return (
            passes.FormFunctions(options.name or "net"),
            passes.AllocateScratch(arena=True),
            *[passes.FormParameters()] * options.train,
            passes.FormState(options.stateless),
            passes.FormImage(),
            passes.ShareConstants(),
            passes.AddLayerHooks(),
            passes.AddFirmwareEntries(options.max_ram),
            passes.AddImageEntries(),
            *[passes.AddFirmwareOptimizers()] * options.train,
            *[passes.AddSelfTest()] * options.self_test,
            passes.RemoveDeadCode(),
            passes.MergeFunctions(),
            passes.InferEffects(),
            passes.BoundStack(),
        )

    def sources(self, library: Library) -> dict[str, str | bytes]:
        from rosec import weights_image
        from rosec.backends.c import microkernels, source
        from rosec.backends.c.printer import Style

        # Firmware that does not link the self-test does not pay for its data.
        apart = [*filter(None, [library.roles.get("C self_test")])]
        files: dict[str, str | bytes] = {
            **source.sources(library, Style(), apart),
            **microkernels.headers(library),
        }
        if library.image:
            files[f"{library.name}.weights"] = weights_image.encoded(library.image)
        return files

    def optional_files(self, library: Library) -> dict[str, str]:
        from rosec.backends.c.firmware_builds import build_files

        return build_files(library)


class _Learning(Mcu):
    def __init__(self, options: Options, call: str) -> None:
        super().__init__(options)
        self._loss = call if _LEARNING[call] in LOSSES else ""

    def network_passes(self) -> tuple[ModulePass, ...]:
        from rosec import passes

        return passes.SumGradient(self._loss, self.options.freeze), *super().network_passes()
