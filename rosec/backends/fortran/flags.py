"""What each Fortran compiler is told, by the Makefile and by CMake alike."""

from dataclasses import dataclass

from rosec.backends.fortran.generic import has_many_arguments
from rosec.backends.library import Library
from rosec.backends.tuning import (
    AGAINST_FAST_MATH,
    FULL_WIDTH,
    GCC_BLENDS,
    gcc_flags,
    optimised_for,
)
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
    needs_device: bool = False
    """Whether it offloads only to a device that the user names."""

    def safeguards(self, library: Library) -> list[str]:
        """What the results depend on. They follow the user's own flags, and so outrank them."""
        return [*self.against_bugs, *[self.reproducible] * library.options.reproducible]


_FOR_MANY_ARGUMENTS = {
    "Each argument would get its own copy of the loops that convert it.": "-fno-inline-functions",
    "GCC would compare each argument's descriptor with every other's.": (
        "--param=sccvn-max-alias-queries-per-access=30 --param=dse-max-alias-queries-per-store=16"
    ),
    "These would take minutes over procedures that only pass the arguments on.": (
        "-fno-gcse -fno-gcse-after-reload -fno-code-hoisting -fno-dse -fno-schedule-insns2 "
        "--param=ira-max-conflict-table-size=1 --param=max-cselib-memory-locations=20"
    ),
}


def compilers(library: Library) -> list[Compiler]:
    machine, is_long = library.machine, any(map(has_many_arguments, library.ways.values()))
    untested = "The flags for this compiler have not been tested."
    return [
        Compiler(
            "GNU Fortran",
            "GNU",
            gcc_flags(machine) | (_FOR_MANY_ARGUMENTS if is_long else {}),
            "-fopenmp",
            # The standard include is what declares glibc's vector forms of sin, cos and pow.
            f"-fno-fast-math {GCC_BLENDS} -ffp-contract=off -nostdinc",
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
            needs_device=True,
        ),
        Compiler(
            "ifx",
            "IntelLLVM",
            _ifx_flags(machine),
            "-qopenmp",
            "-fp-model=consistent -assume minus0",
            # 5470 says that a device does not check the size of a transfer, which is fixed here.
            {"openmp": "-qopenmp -fopenmp-targets=spir64 -diag-disable=5470"},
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


def _flang_flags(machine: Machine) -> dict[str, str]:
    flags = {
        "": optimised_for(machine.arch, machine.cpu),
        AGAINST_FAST_MATH: "-fno-fast-math",
        "Unrolled first, a loop over lanes would never reach the vectoriser.": (
            "-mllvm -unroll-full-max-count=1"
        ),
    }
    if machine.vector_bytes == 64:
        flags[FULL_WIDTH] = "-Xflang -target-feature -Xflang -prefer-256-bit"
    return flags


def _ifx_flags(machine: Machine) -> dict[str, str]:
    flags = {
        "": optimised_for(machine.arch, machine.cpu),
        "Fast-math is its default, and has no negative zero.": "-fp-model=precise -assume minus0",
    }
    if machine.vector_bytes == 64:
        flags[FULL_WIDTH] = "-mprefer-vector-width=512"
    return flags
