"""Generated code under other people's compilers and flags.

A row is a compiler, its flags, and what to build. Flags are all that the compiler gets, as in a
user's own build; `MAKEFILE` takes rosec's. CI runs the quick rows, and `make compilers` all.
"""

import platform
import shlex

import pytest

from tests.compilers.subjects import (
    conversions,
    convolutions,
    every_cpu,
    functions,
    inline_functions,
    network,
    quantized,
    refuses_other_bits,
    same_bits,
    solver,
    traps,
)
from tests.compilers.toolchains import FOLDER, TOOLCHAINS, Build

MAKEFILE = None
MATH = (functions, conversions, network)
LAYERS = (convolutions, quantized)
EVERYTHING = (*MATH, *LAYERS)
IS_X86 = platform.machine() == "x86_64"
NATIVE = "-march=native" if IS_X86 else "-mcpu=native"
UNMASKED = "-march=x86-64-v3" if IS_X86 else NATIVE
"""AVX-512 masks the lanes that are not chosen, which hides what they would raise."""


def rows(toolchains, flags, *subjects, **options):
    """A row for each of the compilers and each of the flags. `options` are rosec's."""
    for name in toolchains.split():
        for text in flags if isinstance(flags, list) else [flags]:
            words = None if text is MAKEFILE else tuple(shlex.split(text))
            label = ["Makefile" if text is MAKEFILE else text, *map(str, options.values())]
            for subject in subjects:
                title = " ".join(filter(None, [name, *label, subject.__name__]))
                yield pytest.param(Build(TOOLCHAINS[name], words, options), subject, id=title)


FORTRAN = "gfortran gfortran-16 flang flang-22" + " ifx" * IS_X86
GFORTRAN, FLANG, IFX = "gfortran gfortran-16", "flang flang-22", "ifx" * IS_X86
HOST_C, ARM_C = "gcc gcc-16 clang clang-22", "arm-gcc arm-clang"
LEVELS = ["-O0", "-O1", "-O2", f"-O3 {NATIVE}"]

QUICK = [
    *rows("gfortran flang", f"-Ofast {NATIVE}", *MATH),
    *rows("gfortran", f"-Ofast {UNMASKED}", traps),
    *rows("gfortran flang", "-Ofast -flto", solver),
    *rows("gfortran flang", f"-O2 {NATIVE}", refuses_other_bits),
    *rows("c-gcc c-clang", f"-O3 {NATIVE}", same_bits),
    *rows("c-gcc c-clang", "-O2 -ffast-math", refuses_other_bits),
    *rows("gcc", f"-Ofast -flto {NATIVE}", *MATH),
    *rows("clang", "-O2 -ffast-math", *MATH),
    *rows("arm-gcc", "-Ofast -flto", network, *LAYERS),
    *rows("arm-clang", "-O2 -ffast-math", network, *LAYERS),
    *rows("arm-gcc", "-O0 -fstack-protector-all -finstrument-functions -ffixed-r9", *LAYERS),
    *rows("clang-on-ll", "-Ofast", network),
    *rows("arm-clang-m55", "-O2", network, cpu="cortex-m55"),
    *rows("c-gcc c-clang", f"-O3 -ffast-math {NATIVE}", network),
    *rows("gfortran flang", "-O1 -fdefault-integer-8 -fconvert=big-endian", solver),
    *rows("gfortran", "-O3", network, fortran_compiler="flang"),
]

THE_REST = [
    *rows(FORTRAN, [MAKEFILE, *LEVELS, "-Ofast"], *EVERYTHING),
    *rows(f"{GFORTRAN} {FLANG}", f"-Ofast -flto {UNMASKED}", *EVERYTHING),
    *rows(f"{GFORTRAN} {IFX} {HOST_C}", "-Os", *EVERYTHING),
    *rows("gfortran-16 flang-22", f"-Ofast {NATIVE}", *MATH),
    *rows(IFX, ["", "-Ofast -xHost", "-Ofast -ipo"], *MATH),
    *rows(IFX, ["-fp-model=precise", "-fp-model=fast=2", "-fno-fast-math -assume minus0"], *MATH),
    *rows(IFX, "-fp-model=consistent -assume minus0", *MATH),
    # Parts of fast-math, and a flag that takes it back.
    *rows(GFORTRAN, f"-O3 {NATIVE} -funsafe-math-optimizations -fno-protect-parens", *MATH),
    *rows(FLANG, f"-O3 {NATIVE} -fassociative-math -freciprocal-math -fno-signed-zeros", *MATH),
    *rows(f"{GFORTRAN} {FLANG}", f"-Ofast {NATIVE} -O3 -fno-fast-math", *MATH),
    *rows("gfortran", ["-O2 -ffinite-math-only", "-O2 -fno-sign-zero"], *MATH),
    *rows(FORTRAN, [MAKEFILE, f"-O3 {UNMASKED}", "-Ofast"], traps),
    *rows(GFORTRAN, f"-O3 {UNMASKED} -fno-trapping-math", traps),
    *rows(IFX, ["", "-fpe0"], traps),
    *rows(FORTRAN, ["-O0", f"-Ofast {NATIVE}"], solver),
    *rows(GFORTRAN, ["-Ofast -ffpe-trap=invalid,zero,overflow", "-O2 -fdefault-real-8"], solver),
    *rows(IFX, ["", "-fpe0 -check all,nouninit", "-r8"], solver),
    *rows(FORTRAN, MAKEFILE, same_bits, every_cpu),
    *rows("aarch64-gfortran aarch64-flang", MAKEFILE, every_cpu),
    *rows(GFORTRAN, f"-O3 {NATIVE} -ffp-contract=off -nostdinc", same_bits),
    *rows(FORTRAN, [f"-O3 {NATIVE}", "-Ofast -ffp-contract=off"], refuses_other_bits),
    # Each spelling under the other compilers.
    *rows(f"{FLANG} {IFX}", "-O3", network, fortran_compiler="gfortran"),
    *rows(FORTRAN, ["-O3", "-Ofast"], network, fortran_compiler="generic"),
    *rows(f"{GFORTRAN} {IFX}", ["-O3", "-Ofast"], *MATH, fortran_compiler="flang"),
    *rows(IFX, [MAKEFILE, "-Ofast"], *MATH, fortran_compiler="ifx"),
    *rows(IFX, "-O2 -fpe0", solver, fortran_compiler="ifx"),
    *rows(FORTRAN, "-O3 -fopenmp", network, fortran_compiler="ifx"),
    *rows(HOST_C, [*LEVELS, f"-O3 -ffast-math {NATIVE}", "-O2 -ffast-math -flto"], *EVERYTHING),
    *rows(HOST_C, ["-O2 -funsafe-math-optimizations", "-O2 -ffinite-math-only"], *MATH),
    *rows(ARM_C, ["-O0", "-O1", "-Os", "-O2", "-O3 -ffast-math"], *EVERYTHING),
    *rows("arm-gcc", "-Ofast -flto", functions, conversions),
    *rows("arm-gcc", ["-O0", "-Ofast -flto"], inline_functions, *EVERYTHING[1:], cpu="cortex-m0"),
    *rows("arm-gcc", ["-O0", "-Ofast -flto"], *EVERYTHING, cpu="cortex-m55"),
    *rows(ARM_C, ["-O2 -fstack-protector-all", "-O2 -finstrument-functions"], *LAYERS),
    *rows(ARM_C, ["-O2 -ffixed-r9", "-O2 -fstack-usage", "-O2 -x c++ -fno-exceptions"], *LAYERS),
    *rows("gcc clang clang-22", "-O2 -x c++", *EVERYTHING),
    *rows("clang-on-ll", ["-O0", f"-Ofast -flto {NATIVE}"], *EVERYTHING),
    *rows("c-gcc c-gcc-16 c-clang", [MAKEFILE, "-O0", f"-Ofast -flto {NATIVE}"], *EVERYTHING),
    *rows("arm-clang-m55", ["-O3", "-O3 -ffast-math"], *EVERYTHING, cpu="cortex-m55"),
    *rows("gfortran-16 flang-22", "-O2 -fdefault-integer-8 -fconvert=big-endian", solver),
    *rows(IFX, ["-i8", "-convert big_endian"], solver),
    *rows(f"{IFX} flang-22 c-gcc c-clang", MAKEFILE, network, offload="openmp"),
]


@pytest.mark.parametrize(("build", "subject"), QUICK + THE_REST * bool(FOLDER))
def test_row(build, subject, tmp_path, monkeypatch):
    for variable in ("FFLAGS", "CFLAGS"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv(build.toolchain.variable, shlex.join(build.toolchain.command()))
    subject(build, tmp_path)
