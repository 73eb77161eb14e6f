"""The targets for processors with an operating system. They differ in their language."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar

from rosec.errors import UsageError
from rosec.machine import GPU_THREAD, Machine
from rosec.targets.base import Target

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

    from rosec.backends.library import Library


class Host(Target):
    default_cpu, has_open_shapes = "native", True
    own_options: ClassVar[tuple[str, ...]] = ("parallel",)

    def check(self) -> None:
        super().check()
        self.check_processor()
        if self.options.train and (self.options.offload or self.options.weights != "file"):
            option = "--offload" if self.options.offload else "--weights=embed"
            raise UsageError(f"--train changes the weights, and {option} makes them constants")
        if self.options.offload and self.options.weights == "file":
            raise UsageError("--offload needs embedded weights, and not --weights=file")

    def check_processor(self) -> None:
        if self.machine.is_microcontroller or self.machine.arch == "gpu":
            raise UsageError(
                f"the {self.name} target needs a host processor, not '{self.options.cpu}'"
            )

    @property
    def scheduled_machine(self) -> Machine:
        return GPU_THREAD if self.options.offload else self.machine

    @property
    def allocates(self) -> bool:
        return not self.options.offload

    @property
    @abstractmethod
    def loops_in_lanes(self) -> int:
        """How many its compiler vectorises around. See `LowerToLoops`."""

    @property
    def derivatives(self) -> tuple[str, ...]:
        return *super().derivatives, *self.options.chosen_losses

    def network_passes(self) -> tuple[ModulePass, ...]:
        from rosec import passes

        options, cpu = self.options, self.scheduled_machine.cpu
        # Its bits depend on whether a pixel's position is odd or even.
        may_use_winograd = options.winograd and not (options.offload or options.reproducible)
        # It would multiply sums of the operands, which bfloat16 does not hold.
        may_use_winograd &= not (is_bf16 := options.precision == "bf16")
        return (
            passes.StackTwins(),
            passes.UseIntegers(),
            passes.RemoveDeadChannels(),
            passes.FoldConstants(),
            passes.ShortenRequantize(),
            *[passes.SumInFloats(is_bf16)] * (not self.dot_products),
            passes.Canonicalize(),
            passes.MultiplyBeforeGather(),
            passes.GuardOperands(),
            self.cropping(is_bf16),
            passes.SkipUnselected(),
            passes.LowerToKernels(is_bf16),
            passes.FoldViews(),
            passes.SplitAxes(),
            passes.UseDotProducts(self.dot_products),
            passes.Fuse(),
            passes.DropClamps(),
            passes.ShrinkSequences(cpu),
            *[passes.Winograd(cpu)] * may_use_winograd,
            *self.schedule(),
            passes.LowerToLoops(self.loops_in_lanes, reproducible=options.reproducible),
            passes.KeepState(),
            passes.LegalizeTypes(),
            passes.ExpandMath(kept=self.dot_products),
            passes.PlanMemory(),
        )

    def cropping(self, is_bf16: bool) -> ModulePass:
        from rosec import passes

        return passes.TileFields(bf16=is_bf16)

    def library_passes(self) -> tuple[ModulePass, ...]:
        from rosec import passes

        options = self.options
        return (
            passes.FormFunctions(options.name or "net"),
            *[passes.DispatchByCpu()] * bool(self.machine.members),
            passes.AllocateScratch(),
            passes.FormState(options.stateless),
            self.weights(),
            passes.ShareConstants(),
            passes.GrowRooms(),
            self.entries(),
            *[passes.AddSelfTest()] * options.self_test,
            *self.last_passes(),
            passes.MergeFunctions(),
            passes.InferEffects(),
        )

    def weights(self) -> ModulePass:
        from rosec import passes

        if not self.options.train:
            return passes.FormWeights()
        return passes.FormWeights(train=True, cpu=self.machine.cpu)

    def entries(self) -> ModulePass:
        from rosec import passes

        return passes.AddEntries(self.options.parallel, bool(self.options.offload))

    def last_passes(self) -> tuple[ModulePass, ...]:
        from rosec import passes

        return (passes.RemoveDeadCode(),)


class Fortran(Host):
    name, suffix, own_options = "fortran", ".f90", ("parallel", "compat", "offload")
    # gfortran parses every number.
    most_embedded = 2**19

    def check(self) -> None:
        super().check()
        compiler = self.options.fortran_compiler
        if self.options.offload == "openacc" and compiler in ("flang", "ifx"):
            raise UsageError(
                f"{compiler} has no OpenACC, and would run --offload=openacc on the host; "
                "use --offload=openmp, or another --fortran-compiler"
            )

    @property
    def reads_columns(self) -> bool:
        return self.options.layout == "onnx" and not self.options.offload

    @property
    def loops_in_lanes(self) -> int:
        return 1 if self.options.fortran_compiler == "gfortran" else 0

    def entries(self) -> ModulePass:
        from rosec import passes

        options = self.options
        return passes.AddEntries(
            options.parallel, bool(options.offload), options.layout, bool(options.compat)
        )

    def last_passes(self) -> tuple[ModulePass, ...]:
        from rosec import passes

        return (passes.RemoveDeadCode(keep_bounds=True),)

    def sources(self, library: Library) -> dict[str, str | bytes]:
        from rosec.backends import packaging
        from rosec.backends.fortran import builds, module, rosenna

        files, compiler = module.sources(library), self.options.fortran_compiler
        if self.options.compat:
            files["rosenna.f90"] = rosenna.source(library)
        # flang's runtime lies where only its own driver looks, so that has to link.
        runtime = [] if compiler == "flang" else ["-lgfortran"]
        return {
            **files,
            "Makefile": builds.makefile(library, compiler),
            "CMakeLists.txt": builds.cmake_lists(library, [f for f in files if f.endswith(".f90")]),
            "fpm.toml": builds.fpm_manifest(library),
            f"{library.name}.pc": packaging.pkg_config(library, runtime),
        }


class Llvm(Host):
    name, suffix, loops_in_lanes = "llvm", ".ll", 15
    # LLVM takes a string of bytes.
    most_embedded, chooses_processor = 2**22, True

    @property
    def dot_products(self) -> tuple[str, ...]:
        return self.machine.dot_products

    def last_passes(self) -> tuple[ModulePass, ...]:
        from rosec import passes

        return (passes.RemoveDeadCode(), passes.StageTransposes())

    def sources(self, library: Library) -> dict[str, str | bytes]:
        from rosec.backends import packaging
        from rosec.backends.llvm import builds, module, target

        generator = target.Target.of(self.machine)
        text = module.module_text(library, generator)
        return {
            f"{library.name}.ll": text,
            f"{library.name}.o": generator.object_file(text),
            "Makefile": builds.makefile(library),
            "CMakeLists.txt": builds.cmake_lists(library),
            f"{library.name}.pc": packaging.pkg_config(library),
        }


class C(Host):
    name, suffix, loops_in_lanes = "c", ".c", 1
    own_options = ("parallel", "offload")
    # As many as for `llvm`, so that one program serves both.
    most_embedded = Llvm.most_embedded

    def sources(self, library: Library) -> dict[str, str | bytes]:
        from rosec.backends import packaging
        from rosec.backends.c import builds, source
        from rosec.backends.c.printer import Style

        return {
            **source.sources(library, Style(has_vectors=True)),
            "Makefile": builds.makefile(library),
            "CMakeLists.txt": builds.cmake_lists(library),
            f"{library.name}.pc": packaging.pkg_config(library),
        }
