"""Building `mcu` output as firmware, and running it on one of QEMU's Cortex-M boards."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rosec.harness import driver
from rosec.harness.arrays import Array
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

MIB = 1 << 20
NANOSECONDS_AN_INSTRUCTION = 128  # what `-icount shift=7` makes the emulated clock do
_COUNTED = ("-icount", "shift=7,align=off,sleep=off")


class TooLargeError(ExecutionError):
    """The firmware does not fit in the board's memory."""


@dataclass(frozen=True)
class Board:
    machine: str
    vectors: int
    code: int
    code_bytes: int
    ram: int
    ram_bytes: int
    fpgaio: int
    """The address of the register block that holds the board's counters."""
    megahertz: int


def _mps2(machine: str) -> Board:
    return Board(machine, 0, 0x400, 4 * MIB - 0x400, 0x2000_0000, 4 * MIB, 0x4002_8000, 25)


BOARDS = {
    # QEMU's only Cortex-M0 has 16 KiB of RAM. An M3 runs the same instructions.
    "cortex-m0": _mps2("mps2-an385"),
    "cortex-m3": _mps2("mps2-an385"),
    "cortex-m4": _mps2("mps2-an386"),
    "cortex-m7": _mps2("mps2-an500"),
    "cortex-m33": Board(
        machine="mps2-an505",
        vectors=0x1000_0000,
        code=0x1000_0400,
        code_bytes=4 * MIB - 0x400,
        ram=0x3800_0000,
        ram_bytes=4 * MIB,
        fpgaio=0x5030_2000,
        megahertz=20,
    ),
    "cortex-m55": Board(
        machine="mps3-an547",
        vectors=0,
        code=0x0100_0000,
        code_bytes=2 * MIB,
        ram=0x2100_0000,
        ram_bytes=4 * MIB,
        fpgaio=0x5930_2000,
        megahertz=20,
    ),
}
_WITHOUT_FPU = ("cortex-m0", "cortex-m3")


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
        return self.board == BOARDS["cortex-m4"]

    def trace(self, inputs: Sequence[Array]) -> Trace:
        """The instructions of one call, and on a Cortex-M4 an estimate of their cycles."""
        objdump = [find_tool("arm-none-eabi-objdump"), "-d", "-Mreg-names-raw", self.image]
        program = instructions_in(run_tool("objdump", objdump).decode())
        folder = self.image.parent
        self._exchange([inputs], plugin_options(find_tool("qemu-system-arm"), program, folder))
        return read_trace(program, folder, self.has_timings)

    def _exchange(
        self, inputs: Sequence[Sequence[Array]], options: Sequence[str] = _COUNTED
    ) -> tuple[list[list[Array]], Cost]:
        calls = [self.manifest.call_with(each) for each in inputs]
        folder = self.image.parent
        (folder / "request").write_bytes(driver.request(calls))
        emulator = [
            *(find_tool("qemu-system-arm"), "-M", self.board.machine, "-nic", "none"),
            *("-display", "none", "-monitor", "none", "-serial", "null", "-semihosting"),
            *(*options, "-kernel", self.image.name),
        ]
        what = f"{self.manifest.symbol} on QEMU's {self.board.machine}"
        run_tool(what, emulator, folder, timeout=self.timeout)
        for fields in driver.read_response((folder / "response").read_bytes(), "<iIII", calls):
            status, ticks, centiseconds, stack_bytes = map(int, fields)
            self._check_status(status)
        cost = Cost(self._instructions(ticks, centiseconds), stack_bytes)
        return [call.outputs for call in calls], cost

    def _instructions(self, ticks: int, centiseconds: int) -> int:
        # The exact counter wraps after 1.3 billion instructions; the coarse one says how often.
        wraps = round((centiseconds * self.board.megahertz * 10_000 - ticks) / 2**32)
        nanoseconds = (ticks + wraps * 2**32) * 1000 / self.board.megahertz
        return round(nanoseconds / NANOSECONDS_AN_INSTRUCTION)


def build_for_board(
    manifest: Manifest, folder: Path, scratch: Path, cpu: str, checks: Checks
) -> BoardProgram:
    board = BOARDS[cpu]
    memory = ("vectors", "code", "code_bytes", "ram", "ram_bytes", "fpgaio")
    image = scratch / "firmware.elf"
    cc, own = find_command("arm-none-eabi-gcc"), users_flags(checks, "CFLAGS")
    core = [f"-mcpu={cpu}", "-mthumb", f"-mfloat-abi={'soft' if cpu in _WITHOUT_FPU else 'hard'}"]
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
        *(*for_model, *driver.OBJECTS_FOLLOW, "-nostartfiles"),
        *(f"-Wl,--defsym=board_{field}={getattr(board, field)}" for field in memory),
        *("-T", str(RUNTIME / "board" / "memory.ld")),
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
    description = f"{built_by(cc, own)} for {cpu}, on QEMU's {board.machine}"
    return BoardProgram(manifest, description, board, image)


def _shapes_calls(flag: str) -> bool:
    """Whether all of a firmware has to share this flag."""
    return flag.startswith(("-mfloat-abi=", "-mfpu=", "-mcpu=", "-march=", "-ffixed-"))
