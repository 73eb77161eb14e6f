"""Finding and running the system's compilers and emulators."""

import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from rosec import progress
from rosec.errors import RosecError, UsageError
from rosec.harness.program import Checks, ExecutionError

RUNTIME = Path(__file__).resolve().parents[1] / "runtime"

STRICT_C = ("-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror")


def _for_riscv(tool: str) -> tuple[str, ...]:
    return f"riscv64-unknown-elf-{tool}", f"riscv32-unknown-elf-{tool}", f"riscv-none-elf-{tool}"


# For each tool: the variable that overrides it, its Debian package, and the names it goes by.
_TOOLS: dict[str, tuple[str, str, tuple[str, ...]]] = {
    "make": ("MAKE", "make", ("make",)),
    "cc": ("CC", "gcc", ("cc", "gcc", "clang")),
    "c++": ("CXX", "g++", ("g++", "c++", "clang++")),
    "nvcc": ("NVCC", "", ("nvcc",)),
    "gfortran": ("FC", "gfortran", ("gfortran",)),
    "flang": ("FLANG", "flang-19", ("flang", "flang-new", "flang-new-19")),
    "ifx": ("IFX", "", ("ifx",)),
    "clang": ("CLANG", "clang-19", ("clang-19", "clang")),
    "arm-none-eabi-gcc": ("ARM_CC", "gcc-arm-none-eabi", ("arm-none-eabi-gcc",)),
    "arm-none-eabi-size": ("ARM_SIZE", "binutils-arm-none-eabi", ("arm-none-eabi-size",)),
    "arm-none-eabi-objdump": ("ARM_OBJDUMP", "binutils-arm-none-eabi", ("arm-none-eabi-objdump",)),
    "qemu-system-arm": ("QEMU_ARM", "qemu-system-arm", ("qemu-system-arm",)),
    "riscv-gcc": ("RISCV_CC", "gcc-riscv64-unknown-elf", _for_riscv("gcc")),
    "riscv-size": ("RISCV_SIZE", "binutils-riscv64-unknown-elf", _for_riscv("size")),
    "riscv-objdump": ("RISCV_OBJDUMP", "binutils-riscv64-unknown-elf", _for_riscv("objdump")),
    "qemu-system-riscv32": ("QEMU_RISCV", "qemu-system-misc", ("qemu-system-riscv32",)),
    "aarch64-cc": ("AARCH64_CC", "gcc-aarch64-linux-gnu", ("aarch64-linux-gnu-gcc",)),
    "aarch64-gfortran": (
        "AARCH64_FC",
        "gfortran-aarch64-linux-gnu",
        ("aarch64-linux-gnu-gfortran",),
    ),
    "qemu-aarch64": ("QEMU_AARCH64", "qemu-user", ("qemu-aarch64",)),
}
_MESSAGE_LINES = 40


class MissingToolError(RosecError):
    """A program that the job needs is not installed."""


def find_command(tool: str, fallback_variable: str = "") -> list[str]:
    """The program and any words after it: as in make, `FC="mpifort -g"` is a compiler."""
    own_variable, package, names = _TOOLS[tool]
    for variable in (own_variable, fallback_variable):
        if chosen := os.environ.get(variable, "").strip():
            program, *words = [chosen] if shutil.which(chosen) else _words_of(variable)
            if found := shutil.which(program):
                return [str(Path(found).absolute()), *words]
            raise MissingToolError(f"{variable} is set to '{chosen}', which is not a program")
    for name in names:
        if found := shutil.which(name):
            return [found]
    advice = f" (Debian: apt-get install {package})" if package else ""
    raise MissingToolError(f"{tool} is not installed{advice}")


def find_tool(tool: str) -> str:
    return find_command(tool)[0]


def make_command(variables: Mapping[str, Sequence[str]]) -> list[str]:
    """Each variable's words reach the shell as they are."""
    settings = (f"{key}={shlex.join(words).replace('$', '$$')}" for key, words in variables.items())
    return [*find_command("make"), *settings]


def users_flags(checks: Checks, variable: str) -> list[str] | None:
    """None if the user has chosen none. As in make, an empty variable is a choice."""
    if checks.flags is not None:
        return [*checks.flags]
    return _words_of(variable) if variable in os.environ else None


def _words_of(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ[variable])
    except ValueError as error:
        raise UsageError(f"{variable} is not a list of words: {str(error).lower()}") from error


def built_by(compiler: Sequence[str], flags: Sequence[str] | None) -> str:
    """For a report."""
    return f"built by {shlex.join([Path(compiler[0]).name, *compiler[1:], *(flags or ())])}"


def run_tool(
    what: str,
    command: Sequence[str | Path],
    folder: Path | None = None,
    stdin: bytes = b"",
    timeout: float | None = None,
) -> bytes:
    """The standard output of `command`. `what` names it in the message if it fails."""
    # Messages are searched, so they must be in English; an enclosing make must not steer ours.
    environment = {**os.environ, "LC_ALL": "C", "MAKEFLAGS": ""}
    progress.report(f"running {what}")
    try:
        result = subprocess.run(
            command, cwd=folder, env=environment, input=stdin, capture_output=True, timeout=timeout
        )
    except subprocess.TimeoutExpired as error:
        raise ExecutionError(f"{what} hung: it was stopped after {timeout:g} s") from error
    progress.report("working")
    if result.returncode == 0:
        return result.stdout
    lines = result.stderr.decode(errors="replace").strip().splitlines()
    if len(lines) > _MESSAGE_LINES:
        lines[_MESSAGE_LINES - 5 : -5] = ["..."]
    killed = result.returncode < 0
    cause = f"was killed by {signal.Signals(-result.returncode).name}" if killed else "failed"
    raise ExecutionError("\n".join([f"{what} {cause}", *lines]))
