"""The compilers of the matrix, and how a user would call each."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rosec.harness.build import Place
from rosec.harness.tools import MissingToolError, find_tool, run_tool

FOLDER = os.environ.get("ROSEC_COMPILERS")
"""Where `make compilers` has put those from conda-forge. Without it, only the quick rows run."""


@dataclass(frozen=True)
class Toolchain:
    target: str
    variable: str
    """Through which the harness takes it."""
    command: Callable[[], list[str]]
    spelling: str = "gfortran"
    place: Place = Place.TARGET


def _program(name, *words):
    def command():
        if found := shutil.which(name):
            return [str(found), *words]
        raise MissingToolError(f"{name} is not installed")

    return command


def _from_conda(prefix, name, *words):
    return _program(Path(FOLDER or "", prefix, "bin", name).absolute(), *words)


def _usual(tool, *words):
    return lambda: [find_tool(tool), *words]


def _clang_for(cpu, abi):
    """With GCC's newlib and linker, which is how it is used where LLVM's are not installed."""

    def command():
        gcc = [find_tool("arm-none-eabi-gcc"), f"-mcpu={cpu}", f"-mfloat-abi={abi}"]
        libc, libgcc, linker = (
            Path(run_tool("gcc", [*gcc, question]).decode().strip()).resolve()
            for question in (
                "-print-file-name=libc.a",
                "-print-libgcc-file-name",
                "-print-prog-name=ld",
            )
        )
        newlib = next(each for each in libc.parents if (each / "include" / "math.h").exists())
        return [
            *(find_tool("clang"), "--target=arm-none-eabi", f"--sysroot={newlib}"),
            *(f"-L{libc.parent}", f"-L{libgcc.parent}", f"--ld-path={linker}", "-rtlib=libgcc"),
            *("-fshort-enums", "-Wno-unused-command-line-argument"),
        ]

    return command


_INTELS_LIBRARIES = f"-Wl,-rpath,{Path(FOLDER or '', 'ifx', 'lib').absolute()}"
TOOLCHAINS = {
    "gfortran": Toolchain("fortran", "FC", _usual("gfortran")),
    "gfortran-16": Toolchain("fortran", "FC", _from_conda("gfortran-16", "gfortran")),
    "flang": Toolchain("fortran", "FLANG", _usual("flang"), "flang"),
    "flang-22": Toolchain("fortran", "FLANG", _program("flang-22"), "flang"),
    "ifx": Toolchain(
        "fortran", "FC", _from_conda("ifx", "ifx", "-static-intel", _INTELS_LIBRARIES)
    ),
    "aarch64-gfortran": Toolchain("fortran", "FC", _usual("aarch64-gfortran")),
    "aarch64-flang": Toolchain(
        "fortran", "FLANG", _usual("flang", "--target=aarch64-linux-gnu"), "flang"
    ),
    "gcc": Toolchain("mcu", "CC", _program("gcc"), place=Place.HOST),
    "gcc-16": Toolchain("mcu", "CC", _from_conda("gfortran-16", "gcc"), place=Place.HOST),
    "clang": Toolchain("mcu", "CC", _usual("clang"), place=Place.HOST),
    "clang-22": Toolchain("mcu", "CC", _program("clang-22"), place=Place.HOST),
    "arm-gcc": Toolchain("mcu", "ARM_CC", _usual("arm-none-eabi-gcc")),
    "arm-clang": Toolchain("mcu", "ARM_CC", _clang_for("cortex-m4", "hard")),
    "arm-clang-m55": Toolchain("mcu", "ARM_CC", _clang_for("cortex-m55", "hard")),
    "c-gcc": Toolchain("c", "CC", _program("gcc")),
    "c-gcc-16": Toolchain("c", "CC", _from_conda("gfortran-16", "gcc")),
    "c-clang": Toolchain("c", "CC", _usual("clang")),
    "clang-on-ll": Toolchain("llvm", "CLANG", _usual("clang")),
}


@dataclass(frozen=True)
class Build:
    """A compiler and its flags, as in a user's own build. `options` are rosec's."""

    toolchain: Toolchain
    flags: tuple[str, ...] | None
    """None leaves them to rosec's Makefile."""
    options: dict[str, object]

    @property
    def flushes_denormals(self):
        """Such a link sets the processor's mode for the whole program."""
        return bool(
            {"-Ofast", "-ffast-math", "-funsafe-math-optimizations"} & {*(self.flags or ())}
        )
