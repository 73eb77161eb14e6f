"""The machine that is being measured on."""

import os
import platform
import re
from pathlib import Path

from rosec.harness.host import HostProgram
from rosec.harness.manifest import Manifest
from rosec.harness.tools import RUNTIME, find_tool, run_tool
from rosec.machine import machine_for

_TRIPS = 10_000


def link_with_driver(source: str, executable: Path, *flags: str) -> None:
    """Put a C file of this folder behind the loop that times generated code."""
    sources = [RUNTIME / "host" / "driver.c", Path(__file__).with_name(source)]
    command = [find_tool("cc"), "-O2", "-iquote", str(RUNTIME), "-o", str(executable)]
    run_tool("the C compiler", [*command, *sources, *flags])


class PeakMeter:
    """How fast one core multiplies and adds in float32."""

    def __init__(self, folder: Path) -> None:
        machine = machine_for("native")
        chains = machine.chains + 4
        sizes = {"VECTOR_BYTES": machine.vector_bytes, "CHAINS": chains, "TRIPS": _TRIPS}
        native = "-march=native" if machine.arch == "x86_64" else "-mcpu=native"
        flags = [native, "-ffp-contract=fast", *(f"-D{name}={n}" for name, n in sizes.items())]
        link_with_driver("fma_peak.c", folder / "fma_peak", *flags)
        no_arguments = Manifest("peak", "c", machine, "fma_peak", (), (), (), None, 0, 0, None)
        self._program = HostProgram(no_arguments, "native", [folder / "fma_peak"])
        self._flops = 2 * machine.lanes(4) * chains * _TRIPS

    def gigaflops(self, seconds: float) -> float:
        return self._flops / self._program.time([], seconds)


def processor() -> str:
    table = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", table.read_text() if table.exists() else "")
    name = found[1] if found else platform.processor() or platform.machine()
    return f"{name}, {os.cpu_count()} CPUs, {8 * machine_for('native').vector_bytes}-bit vectors"


def version_of(tool: str) -> str:
    return run_tool(tool, [find_tool(tool), "--version"]).decode().splitlines()[0]
