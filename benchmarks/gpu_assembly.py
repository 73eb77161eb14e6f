"""Compile each workload for GPUs, without one, and show what its kernels use. A spill fails."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from benchmarks.compiling import NAME, compile_with_cost
from benchmarks.gpu_listings import Kernel, Mix, amd_kernels, nvidia_kernels
from benchmarks.markdown import table
from benchmarks.workloads import Workload, matching
from rosec.cli.arguments import positive
from rosec.cli.errors import exit_status
from rosec.errors import RosecError
from rosec.harness.tools import MissingToolError, find_command, run_tool
from rosec.options import FIRST_DERIVATIVES, Options

_FLAGS = ("-std=c++17", "-O3")
_HEADINGS = (
    *("Workload", "Kernel", "GPU", "Registers", "Spills", "Stack", "Shared"),
    *("Inner loops", "Longest", "Whole"),
)
_LEGEND = """\
Spills, stack and shared memory are in bytes. The last three columns are the share of multiply-adds
among the instructions: of all inner loops that have any, of the one that has most, and of the
kernel. Each instruction counts once, however often it runs."""


def _architecture(text: str) -> str:
    if not re.fullmatch(r"(sm_|gfx)[0-9a-f]+", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not like sm_80 or gfx90a")
    return text


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_assembly", description=__doc__)
    add = parser.add_argument
    add("workloads", type=Path, nargs="+", help=".onnx files, or folders of them")
    add("--only", nargs="+", default=["*"], metavar="GLOB", help="of their names")
    add("--precision", nargs="+", choices=("f32", "f64"), default=["f32"])
    add("--arch", nargs="+", type=_architecture, default=["sm_80", "sm_90", "gfx90a"])
    add("--derivatives", nargs="+", choices=FIRST_DERIVATIVES, default=[])
    add("--jobs", type=positive, default=os.cpu_count(), help="compilations at a time")
    add("--folder", type=Path, default=Path("build/gpu-assembly"), help="for sources and listings")
    return parser.parse_args()


def _nvdisasm() -> str:
    packaged = sorted(Path(sysconfig.get_path("platlib")).glob("nvidia/*/bin/nvdisasm"))
    if found := str(packaged[-1]) if packaged else shutil.which("nvdisasm"):
        return found
    raise MissingToolError("nvdisasm is not installed (pip install '.[gpu-assembly]')")


def _hipcc() -> str:
    if found := shutil.which(os.environ.get("HIPCC") or "hipcc"):
        return found
    raise MissingToolError("hipcc is not installed (Debian: apt-get install hipcc); see --arch")


def _for_nvidia(folder: Path, arch: str) -> list[Kernel]:
    command = [*find_command("nvcc"), *_FLAGS, f"-arch={arch}", "-cubin", "-Xptxas", "-v"]
    command += [f"{NAME}.cu", "-o", f"{arch}.cubin"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if result.returncode:
        raise RosecError(f"nvcc failed:\n{result.stderr.strip()}")
    listing = run_tool("nvdisasm", [_nvdisasm(), "-c", f"{arch}.cubin"], folder).decode()
    (folder / f"{arch}.s").write_text(listing)
    return [*nvidia_kernels(result.stderr, listing)]


def _for_amd(folder: Path, arch: str) -> list[Kernel]:
    command = ["env", "HIP_PLATFORM=amd", _hipcc(), *_FLAGS, f"--offload-arch={arch}"]
    command += ["--cuda-device-only", "-S", f"{NAME}.cu", "-o", f"{arch}.s"]
    run_tool("hipcc", command, folder)
    return [*amd_kernels((folder / f"{arch}.s").read_text())]


def _share(mixes: Sequence[Mix]) -> str:
    if not mixes:
        return "-"
    return f"{sum(x.multiply_adds for x in mixes) / sum(x.instructions for x in mixes):.0%}"


def _row(label: str, arch: str, kernel: Kernel) -> list[str]:
    function = re.search(rf"\d{NAME}_(\w+?)_kernel", kernel.symbol)
    sizes = kernel.registers, kernel.spilled_bytes, kernel.stack_bytes, kernel.shared_bytes
    mixes = kernel.inner_loops, sorted(kernel.inner_loops)[-1:], [kernel.whole]
    name = function[1] if function else kernel.symbol
    return [label, name, arch, *(f"{size:,}" for size in sizes), *map(_share, mixes)]


def _examine(
    workload: Workload, precision: str, args: argparse.Namespace
) -> tuple[list[list[str]], list[str]]:
    """Rows and faults. One workload's fault does not hide the others' rows."""
    label, folder = f"{workload.name}, {precision}", args.folder / workload.name / precision
    print(f"compiling {label}", file=sys.stderr)
    options = Options("gpu", precision=precision, derivatives=(*args.derivatives,))
    shutil.rmtree(folder, ignore_errors=True)
    try:
        compile_with_cost(workload.model, options).artifact.write(folder)
    except RosecError as error:
        return [], [f"{label}: {error}"]
    rows, faults = [], []
    for arch in args.arch:
        try:
            kernels = (_for_amd if arch.startswith("gfx") else _for_nvidia)(folder, arch)
        except RosecError as error:
            faults.append(f"{label}, {arch}: {error}")
            continue
        rows += sorted(_row(label, arch, kernel) for kernel in kernels)
        if not kernels:
            faults.append(f"{label}, {arch}: the listing has no kernel")
        if spilled := sum(kernel.spilled_bytes for kernel in kernels):
            faults.append(f"{label}, {arch}: {spilled:,} bytes are spilled")
    return rows, faults


def main() -> None:
    args = _arguments()
    if any(arch.startswith("sm_") for arch in args.arch):
        find_command("nvcc")
        _nvdisasm()
    if any(arch.startswith("gfx") for arch in args.arch):
        _hipcc()
    cases = product(matching(args.workloads, args.only), dict.fromkeys(args.precision))
    with ThreadPoolExecutor(args.jobs) as pool:
        results = [*pool.map(lambda case: _examine(case[0], case[1], args), cases)]
    if rows := [row for own, _ in results for row in own]:
        print(table(_HEADINGS, rows), _LEGEND, sep="\n\n", flush=True)
    if faults := [fault for _, own in results for fault in own]:
        raise RosecError("\n".join(faults))


if __name__ == "__main__":
    sys.exit(exit_status("gpu-assembly", main))
