"""How often each instruction of a call ran: our side of `runtime/qemu/counts.c`."""

import re
import tempfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rosec.harness import cycles
from rosec.harness.disassembly import Instruction
from rosec.harness.tools import RUNTIME, STRICT_C, find_command, run_tool

_ENTRY = "rosec_driver_call"


@dataclass(frozen=True)
class Trace:
    counts: Counter[Instruction]
    cycles: Counter[Instruction]
    """Estimated, over all of its executions. Empty unless the core is a Cortex-M4."""

    def by_function(self) -> dict[str, tuple[int, int]]:
        """Instructions and cycles without those of callees, the costliest first."""
        counts, cycles = Counter[str](), Counter[str]()
        for instruction, count in self.counts.items():
            counts[instruction.function] += count
            cycles[instruction.function] += self.cycles[instruction]
        names = sorted(counts, key=lambda name: (-cycles[name], -counts[name]))
        return {name: (counts[name], cycles[name]) for name in names}

    def listing(self, least_count: int = 1) -> str:
        """The disassembly of what ran that often, with the count and the mean cycles of each."""
        return "\n".join(
            f"{count:12,} {self.cycles[each] / count:5.2f}  {each.function} {each.address:x}:"
            f"  {each.mnemonic} {each.operands}"
            for each, count in sorted(self.counts.items(), key=lambda item: item[0].address)
            if count >= least_count
        )


def plugin_options(emulator: str, program: Mapping[int, Instruction], folder: Path) -> list[str]:
    """For an emulator that runs in `folder`."""
    (folder / "counts.so").write_bytes(_plugin(emulator))
    entry = min(address for address, each in program.items() if each.function == _ENTRY)
    return ["-plugin", f"./counts.so,entry={entry}"]


@cache
def _plugin(emulator: str) -> bytes:
    release = re.search(rb"version (\d+)", run_tool("QEMU", [emulator, "--version"]))
    version = 1 if release and int(release[1]) < 9 else 2
    flags = [*STRICT_C, "-O2", "-shared", "-fPIC", f"-DAPI_VERSION={version}"]
    with tempfile.TemporaryDirectory(prefix="rosec-") as folder:
        source, plugin = RUNTIME / "qemu" / "counts.c", Path(folder, "plugin")
        run_tool("cc", [*find_command("cc"), *flags, source, "-o", plugin])
        return plugin.read_bytes()


def read_trace(program: Mapping[int, Instruction], folder: Path, is_m4: bool) -> Trace:
    pairs, splits = Counter[tuple[Instruction, Instruction]](), Counter[Instruction]()
    for kind, *fields in map(str.split, (folder / "counts").read_text().splitlines()):
        if kind == "split":
            splits[program[int(fields[0])]] += int(fields[1])
            continue
        address, last, after, count = map(int, fields)
        while address <= last:
            following = address + program[address].size
            pairs[program[address], program[after if address == last else following]] += count
            address = following
    trace = Trace(Counter(), splits if is_m4 else Counter())
    for (first, second), count in pairs.items():
        trace.counts[first] += count
        if is_m4:
            refill = cycles.refill_cycles(first, second)
            trace.cycles[first] += count * (cycles.own_cycles(first) + refill)
            if not refill:
                trace.cycles[second] += count * cycles.pairing_cycles(first, second)
    return trace
