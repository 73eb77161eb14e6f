"""Building `mcu` output as firmware, and running it on one of QEMU's boards."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rosec.harness import driver
from rosec.harness.arrays import Array
from rosec.harness.cross import ARM, RISCV, Toolchain, compiled_as, core_flags, library_flags
from rosec.harness.disassembly import instructions_in
from rosec.harness.manifest import Manifest
from rosec.harness.program import Checks, ExecutionError, Program
from rosec.harness.tools import (
    RUNTIME,
    STRICT_C,
    built_by,
    find_command,
    find_tool,
    run_tool,
    users_flags,
)
from rosec.harness.trace import Trace, plugin_options, read_trace
from rosec.machine import Machine, machine_for

MIB = 1 << 20
NANOSECONDS_AN_INSTRUCTION = 128  # what `-icount shift=7` makes the emulated clock do
_COUNTED = ("-icount", "shift=7,align=off,sleep=off")


class TooLargeError(ExecutionError):
    """The firmware does not fit in the board's memory."""


@dataclass(frozen=True)
class Board:
    machine: str
    core: str
    vectors: int
    code: int
    code_bytes: int
    ram: int
    ram_bytes: int
    counters: int
    """The address of the registers that `runtime/board/core.h` reads."""
    megahertz: int
    coarse_period: int
    """In ticks of the exact counter."""
    toolchain: Toolchain = ARM
    emulator_options: tuple[str, ...] = ()

    @property
    def link_flags(self) -> list[str]:
        memory = ("vectors", "code", "code_bytes", "ram", "ram_bytes", "counters")
        symbols = (f"-Wl,--defsym=board_{field}={getattr(self, field)}" for field in memory)
        return ["-nostartfiles", *symbols, "-T", str(RUNTIME / "board" / "memory.ld")]


def _mps2(machine: str, core: str) -> Board:
    memory = (0, 0x400, 4 * MIB - 0x400, 0x2000_0000, 4 * MIB)
    return Board(machine, core, *memory, 0x4002_8000, megahertz=25, coarse_period=250_000)


def _virt(core: str, absent: str) -> Board:
    """The extensions that the core lacks are turned off, so that their instructions fault."""
    memory = (0x8000_0000, 0x8000_0400, 4 * MIB - 0x400, 0x8040_0000, 4 * MIB)
    cpu = ",".join(["rv32", *(f"{extension}=off" for extension in absent.split())])
    options = ("-bios", "none", "-cpu", cpu)
    return Board("virt", core, *memory, 0x0200_BFF8, 10, 1 << 16, RISCV, options)


_M3 = _mps2("mps2-an385", "cortex-m3")
_M33 = Board(
    machine="mps2-an505",
    core="cortex-m33",
    vectors=0x1000_0000,
    code=0x1000_0400,
    code_bytes=4 * MIB - 0x400,
    ram=0x3800_0000,
    ram_bytes=4 * MIB,
    counters=0x5030_2000,
    megahertz=20,
    coarse_period=200_000,
)
_M55 = Board(
    machine="mps3-an547",
    core="cortex-m55",
    vectors=0,
    code=0x0100_0000,
    code_bytes=2 * MIB,
    ram=0x2100_0000,
    ram_bytes=4 * MIB,
    counters=0x5930_2000,
    megahertz=20,
    coarse_period=200_000,
)
BOARDS = {
    # QEMU's only Cortex-M0 has 16 KiB of RAM.
    "cortex-m0": _M3,
    "cortex-m0plus": _M3,
    "cortex-m3": _M3,
    "cortex-m4": _mps2("mps2-an386", "cortex-m4"),
    "cortex-m7": _mps2("mps2-an500", "cortex-m7"),
    "cortex-m23": _M33,
    "cortex-m33": _M33,
    "cortex-m55": _M55,
    "cortex-m85": _M55,
    "rv32imc": _virt("rv32imc", absent="a f d"),
    "rv32imafc": _virt("rv32imafc", absent="d"),
}
"""For each core, one that runs its instructions."""


@dataclass(frozen=True)
class Cost:
    instructions: int
    stack_bytes: int


@dataclass(frozen=True)
class BoardProgram(Program):
    """Firmware made from `runtime/board/`."""

    manifest: Manifest
    description: str
    board: Board
    image: Path
    timeout: float = 300.0

    def stream(self, calls: Sequence[Sequence[Array]]) -> list[list[Array]]:
        return self._exchange(calls)[0]

    def measure(self, inputs: Sequence[Array]) -> tuple[list[Array], Cost]:
        (outputs,), cost = self._exchange([inputs])
        return outputs, cost

    @property
    def has_timings(self) -> bool:
        """Whether `trace` estimates cycles."""
        return self.board.core == "cortex-m4"

    def trace(self, inputs: Sequence[Array]) -> Trace:
        """The instructions of one call, and on a Cortex-M4 an estimate of their cycles."""
        tools = self.board.toolchain
        objdump: list[str | Path] = [
            find_tool(tools.objdump),
            "-d",
            *tools.listing_flags,
            self.image,
        ]
        program = instructions_in(run_tool("objdump", objdump).decode())
        folder = self.image.parent
        self._exchange([inputs], plugin_options(find_tool(tools.emulator), program, folder))
        return read_trace(program, folder, self.has_timings)

    def _exchange(
        self, inputs: Sequence[Sequence[Array]], options: Sequence[str] = _COUNTED
    ) -> tuple[list[list[Array]], Cost]:
        calls = [self.manifest.call_with(each) for each in inputs]
        folder = self.image.parent
        (folder / "request").write_bytes(driver.request(calls))
        emulator = [
            *(find_tool(self.board.toolchain.emulator), "-M", self.board.machine, "-nic", "none"),
            *("-display", "none", "-monitor", "none", "-serial", "null", "-semihosting"),
            *(*self.board.emulator_options, *options, "-kernel", self.image.name),
        ]
        what = f"{self.manifest.symbol} on QEMU's {self.board.machine}"
        run_tool(what, emulator, folder, timeout=self.timeout)
        for fields in driver.read_response((folder / "response").read_bytes(), "<iIII", calls):
            status, ticks, coarse_ticks, stack_bytes = map(int, fields)
            self._check_status(status)
        cost = Cost(self._instructions(ticks, coarse_ticks), stack_bytes)
        return [call.outputs for call in calls], cost

    def _instructions(self, ticks: int, coarse_ticks: int) -> int:
        # The exact counter wraps after billions of instructions; the coarse one says how often.
        wraps = round((coarse_ticks * self.board.coarse_period - ticks) / 2**32)
        nanoseconds = (ticks + wraps * 2**32) * 1000 / self.board.megahertz
        return round(nanoseconds / NANOSECONDS_AN_INSTRUCTION)


def build_for_board(
    manifest: Manifest, folder: Path, scratch: Path, cpu: str, checks: Checks
) -> BoardProgram:
    machine = machine_for(cpu)
    board, image = BOARDS[machine.core], scratch / "firmware.elf"
    cc, own = find_command(board.toolchain.compiler), users_flags(checks, "CFLAGS")
    core = [*core_flags(machine), *library_flags(machine, cc)]
    # Given two values of one flag, GCC links its libraries for the wrong instruction set.
    chosen = {flag.partition("=")[0] for flag in own or ()}
    core = [flag for flag in core if "=" not in flag or flag.partition("=")[0] not in chosen]
    common = [*cc, *core, *STRICT_C * checks.strict]
    for_model = [*common, *(["-O2"] if own is None else own)]
    for_driver = [*common, "-O2", *filter(_shapes_calls, own or ())]
    binding = driver.write_binding(manifest, scratch, with_arena=True, output=folder)
    includes = ["-iquote", str(folder), "-iquote", str(RUNTIME)]
    run_tool(Path(cc[0]).name, [*for_driver, *includes, "-c", binding], scratch)
    command: list[str | Path] = [
        *(*for_model, *driver.OBJECTS_FOLLOW, *board.link_flags),
        *driver.write_objects(for_driver, "board", scratch),
        "binding.o",
        *driver.compile_model(for_model, folder),
        *("-lm", "-o", str(image)),
    ]
    try:
        run_tool(Path(cc[0]).name, command, scratch)
    except ExecutionError as error:
        if "will not fit in region" in str(error):
            raise TooLargeError(f"the firmware is too large for QEMU's {board.machine}") from error
        raise
    return BoardProgram(manifest, f"{built_by(cc, own)} {_where(machine, board)}", board, image)


def _where(machine: Machine, board: Board) -> str:
    name = compiled_as(machine)
    core = f"{machine.cpu} as {name}" if name != machine.cpu else name
    stand_in = f", whose {board.core} runs the same instructions" * (board.core != machine.cpu)
    return f"for {core}, on QEMU's {board.machine}{stand_in}"


def _shapes_calls(flag: str) -> bool:
    """Whether all of a firmware has to share this flag."""
    return flag.startswith(("-mfloat-abi=", "-mfpu=", "-mcpu=", "-march=", "-mabi=", "-ffixed-"))
