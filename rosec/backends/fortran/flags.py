"""What each Fortran compiler is told, by the Makefile and by CMake alike."""

from dataclasses import dataclass

from rosec.backends.program import Program
from rosec.machine import Machine


@dataclass(frozen=True)
class Compiler:
    signature: str
    """What its `--version` says."""
    cmake_id: str
    tuning: dict[str, str]
    """Flags for speed, by the reason that is given for them."""
    openmp: str
    reproducible: str
    """No sum is reordered, no multiply-add is fused, and no function has a form for vectors."""
    offload: dict[str, str]
    pic: str = "-fPIC"
    against_bugs: tuple[str, ...] = ()

    def safeguards(self, program: Program) -> list[str]:
        """What the results depend on. They follow the user's own flags, and so outrank them."""
        return [*self.against_bugs, *[self.reproducible] * program.features.reproducible]


_NEWER_THAN_GCC_12 = {"znver4": "x86-64-v4", "neoverse-v2": "neoverse-n2"}
"""Processors that it has no name for, each with one whose instructions it has too."""


def compilers(machine: Machine) -> list[Compiler]:
    untested = "The flags for this compiler have not been tested."
    return [
        Compiler(
            "GNU Fortran",
            "GNU",
            _gfortran_flags(machine),
            "-fopenmp",
            # The standard include is what declares glibc's vector forms of sin, cos and pow.
            "-fno-fast-math -fno-trapping-math -ffp-contract=off -nostdinc",
            {"openmp": "-fopenmp", "openacc": "-fopenacc"},
            # GCC 12 may base a loop's store on address 0, and then drop the whole call.
            against_bugs=("-fno-delete-null-pointer-checks",),
        ),
        Compiler(
            "flang",
            "LLVMFlang",
            _flang_flags(machine),
            "-fopenmp",
            "-fno-fast-math -ffp-contract=off",
            {"openmp": "-fopenmp"},
        ),
        Compiler(
            "ifx",
            "IntelLLVM",
            _ifx_flags(machine),
            "-qopenmp",
            "-fp-model=consistent",
            {"openmp": "-qopenmp -fopenmp-targets=spir64"},
        ),
        Compiler(
            "nvfortran",
            "NVHPC",
            {"": "-O3", untested: "-Kieee"},
            "-mp",
            "-Mnofma",
            {"openmp": "-mp=gpu", "openacc": "-acc=gpu"},
        ),
        Compiler(
            "Cray",
            "Cray",
            {"": "-O2", untested: "-hfp1"},
            "-homp",
            "-hnofma -hflex_mp=intolerant",
            {"openmp": "-homp", "openacc": "-hacc"},
            "-hpic",
        ),
    ]


_AGAINST_FAST_MATH = "Under a solver's fast-math, the module would take its slower, guarded forms."


def _optimised_for(arch: str, cpu: str) -> str:
    """Other architectures do not agree on a flag, and get the compiler's default processor."""
    return {"x86_64": f"-O3 -march={cpu}", "aarch64": f"-O3 -mcpu={cpu}"}.get(arch, "-O3")


def _gfortran_flags(machine: Machine) -> dict[str, str]:
    """Flags, by the reason that the Makefile gives for them. None relaxes arithmetic."""
    flags = {
        "": _optimised_for(machine.arch, _NEWER_THAN_GCC_12.get(machine.cpu, machine.cpu)),
        _AGAINST_FAST_MATH: "-fno-fast-math",
    }
    if machine.arch == "x86_64":
        flags["Tuned for other cores, GCC loads an operand again for each multiply-add."] = (
            f"-mtune=skylake-avx512 -mprefer-vector-width={8 * machine.vector_bytes} "
            "-malign-data=cacheline"
        )
    if machine.registers <= 16:
        flags["A tile of accumulators leaves no register to spare."] = (
            "-fschedule-insns -fsched-pressure"
        )
    return flags | {
        "Choices become vector blends, and stay before the arithmetic that they guard.": (
            "-fno-trapping-math -fno-tree-pre -fno-thread-jumps -fno-split-paths"
        ),
        "Short copies stay vector moves, and layers stay apart so that the build is quick.": (
            "-fno-tree-loop-distribute-patterns -fno-inline-functions-called-once"
        ),
    }


def _flang_flags(machine: Machine) -> dict[str, str]:
    flags = {
        "": _optimised_for(machine.arch, machine.cpu),
        _AGAINST_FAST_MATH: "-fno-fast-math",
        "Unrolled first, a loop over lanes would never reach the vectoriser.": (
            "-mllvm -unroll-full-max-count=1"
        ),
    }
    if machine.vector_bytes == 64:
        flags["Intel's cores would get half the vector width."] = (
            "-Xflang -target-feature -Xflang -prefer-256-bit"
        )
    return flags


def _ifx_flags(machine: Machine) -> dict[str, str]:
    flags = {
        "": _optimised_for(machine.arch, machine.cpu),
        "Fast-math is its default, and has no negative zero.": "-fp-model=precise -assume minus0",
    }
    if machine.vector_bytes == 64:
        flags["Intel's cores would get half the vector width."] = "-mprefer-vector-width=512"
    return flags
