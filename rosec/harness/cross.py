"""The cross compiler, its flags and the emulator for each kind of microcontroller."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rosec.harness.tools import MissingToolError, run_tool
from rosec.machine import Machine


@dataclass(frozen=True)
class Toolchain:
    """By the names that `find_tool` takes."""

    compiler: str
    size: str
    objdump: str
    emulator: str
    listing_flags: tuple[str, ...] = ()


ARM = Toolchain(
    *("arm-none-eabi-gcc", "arm-none-eabi-size", "arm-none-eabi-objdump", "qemu-system-arm"),
    listing_flags=("-marmv8.1-m.main", "-Mreg-names-raw"),
)
RISCV = Toolchain("riscv-gcc", "riscv-size", "riscv-objdump", "qemu-system-riscv32")


def compiled_as(machine: Machine) -> str:
    """GCC 12 lacks the Cortex-M85, which adds only pointer authentication to the M55."""
    return machine.cpu.replace("cortex-m85", "cortex-m55").replace("+nopacbti", "")


def core_flags(machine: Machine) -> list[str]:
    if machine.arch == "riscv32":
        return [f"-march={machine.cpu}", f"-mabi=ilp32{'f' * machine.has_fpu}"]
    # Helium uses the FPU's registers, and the soft ABI would turn it off.
    abi = "hard" if machine.has_fpu or machine.has_helium else "soft"
    return [f"-mcpu={compiled_as(machine)}", "-mthumb", f"-mfloat-abi={abi}"]


def library_flags(machine: Machine, compiler: Sequence[str]) -> list[str]:
    """Debian's compiler for RISC-V has no C library of its own, and those of others have."""

    def finds(name: str) -> bool:
        path = run_tool(Path(compiler[0]).name, [*compiler, f"-print-file-name={name}"])
        return Path(path.decode().strip()).is_absolute()

    if machine.arch != "riscv32" or finds("libc.a"):
        return []
    if finds("picolibc.specs"):
        return ["--specs=picolibc.specs"]
    raise MissingToolError(
        "the compiler for RISC-V has no C library "
        "(Debian: apt-get install picolibc-riscv64-unknown-elf)"
    )
