"""From IR to a position-independent object file, through llvmlite."""

import sys
from dataclasses import dataclass, replace

import llvmlite.binding as llvm

from rosec.errors import UsageError
from rosec.machine import Machine, host_architecture

_X86_LEVELS = {
    "x86-64-v2": "cx16 popcnt sahf sse3 sse4.1 sse4.2 ssse3",
    "x86-64-v3": "avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave",
    "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
}
_LINUX_TRIPLES = {"x86_64": "x86_64-pc-linux-gnu", "aarch64": "aarch64-unknown-linux-gnu"}

_PASSES = (
    *("simplify_cfg", "loop_unroll", "sroa", "instruction_combine", "simplify_cfg"),
    "tail_call_elimination",
)
"""The loops come scheduled, so these give the speed of `-O2` in half the time."""


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    vector_bits: int
    features: tuple[str, ...] = ()
    """Those that the name in `cpu` does not imply."""
    tuning: str | None = None

    @classmethod
    def of(cls, machine: Machine) -> "Target":
        if machine.arch not in _LINUX_TRIPLES:
            raise UsageError(
                f"the llvm target is for x86-64 and AArch64, and this machine is {machine.arch}; "
                "use --target=fortran, or name another machine's processor with --cpu"
            )
        cpu = _native_level(machine) if machine.cpu == "native" else machine.cpu
        if machine.members:
            cpu = _baseline(machine)
        triple = _LINUX_TRIPLES[machine.arch]
        if sys.platform != "linux":
            triple = f"{machine.arch}-{llvm.get_process_triple().partition('-')[2]}"
        features = machine.dot_features if machine.cpu == "native" else ()
        return cls(triple, cpu, 8 * machine.vector_bytes, features)

    @classmethod
    def among_others(cls, machine: Machine) -> "Target":
        """It uses only what a library can test for, and is tuned for the processor."""
        level = {64: "x86-64-v4", 32: "x86-64-v3"}.get(machine.vector_bytes, machine.cpu)
        cpu = level if machine.arch == "x86_64" else "generic"
        return replace(cls.of(machine), cpu=cpu, features=machine.dot_features, tuning=machine.cpu)

    @property
    def needs(self) -> list[str]:
        """The extensions of the baseline that `among_others` may use."""
        levels = (
            [*_X86_LEVELS][: 1 + [*_X86_LEVELS].index(self.cpu)] if self.cpu in _X86_LEVELS else []
        )
        return [*(name for level in levels for name in _X86_LEVELS[level].split()), *self.features]

    @property
    def attributes(self) -> str:
        """Without the widths, LLVM splits 512-bit vectors in two on most processors."""
        widths = (f'"{key}-vector-width"="{self.vector_bits}"' for key in ("min-legal", "prefer"))
        added = ",".join(f"+{feature}" for feature in self.features)
        features = [f'"target-features"="{added}"'] * bool(added)
        features += [f'"tune-cpu"="{self.tuning}"'] * bool(self.tuning)
        return " ".join(["nounwind", "uwtable", f'"target-cpu"="{self.cpu}"', *features, *widths])

    def object_file(self, text: str) -> bytes:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        llvm.initialize_native_asmparser()
        machine = llvm.Target.from_triple(self.triple).create_target_machine(
            self.cpu, opt=2, reloc="pic", codemodel="small"
        )
        # A context of its own, so that the module's constants are freed with it.
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.data_layout = str(machine.target_data)
            module.verify()
            builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2))
            passes = llvm.create_new_module_pass_manager()
            for name in _PASSES:
                getattr(passes, f"add_{name}_pass")()
            passes.run(module, builder)
            return bytes(machine.emit_object(module))


def _baseline(cluster: Machine) -> str:
    if cluster.arch == "x86_64" != host_architecture():
        # llvmlite reads inline assembly only in its own machine's language.
        raise UsageError("a library for several x86-64 processors has to be compiled on one")
    return "x86-64" if cluster.arch == "x86_64" else "generic"


def _native_level(machine: Machine) -> str:
    """A level of the instruction set, since an older clang may not know this processor's name."""
    if machine.arch != "x86_64":
        return "generic"
    features, reached = llvm.get_host_cpu_features(), "x86-64"
    for level, needed in _X86_LEVELS.items():
        if not all(map(features.get, needed.split())):
            break
        reached = level
    return reached
