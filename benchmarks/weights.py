"""What a set of weights costs: to run with, to load, and in memory. It needs glibc.

python -m benchmarks.weights [--target TARGET ...]
"""

import argparse
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import rosec
from benchmarks import hardware, networks
from rosec.harness.tools import find_tool, run_tool

NETWORKS = {
    "small": ((8, 64, 64, 8), False),
    "medium, transposed": ((128, 512, 512, 128), True),
    "large": ((1000, 1500, 1500, 1000), False),
    "large, transposed": ((1024, 1024, 1024, 1024), True),
}
"""The widths, and whether the matrices are stored as PyTorch's are, an output after another."""
BATCHES = (1, 64)
HEADINGS = (
    *("Network", "File", "Target", "Object / own copy, 1 sample", "64 samples"),
    *("Load", "Load / read", "Load / read into used memory", "Set / parameters"),
)


def measured(widths: Sequence[int], is_transposed: bool, target: str, folder: Path) -> list[str]:
    options = rosec.Options(target, weights="file")
    rosec.compile_model(networks.dense(widths, is_transposed=is_transposed), options).write(folder)
    run_tool("make", [find_tool("make")], folder)
    source, runtime = Path(__file__).with_suffix(".c"), ["-lgfortran"] * (target == "fortran")
    command: list[str | Path] = [find_tool("cc"), "-O2", "-I.", source, "libnet.a", *runtime, "-lm"]
    run_tool("the C compiler", command, folder)
    rows = []
    for batch in BATCHES:
        words = map(str, ("./a.out", "net.weights", batch, widths[0], widths[-1]))
        rows.append([*map(float, run_tool("the benchmark", [*words], folder).split())])
    read, read_again, load, set_bytes = map(min, zip(*(row[2:] for row in rows), strict=True))
    last = json.loads((folder / "net.json").read_bytes())["parameters"][-1]
    parameter_bytes = 4 * (last["offset"] + last["shape"][0])
    return [
        *(f"{(folder / 'net.weights').stat().st_size / 1e6:.2f} MB", target),
        *(f"{row[1] / row[0]:.3f}" for row in rows),
        *(f"{1e3 * load:.3f} ms", f"{load / read:.1f}", f"{load / read_again:.1f}"),
        f"{set_bytes / parameter_bytes:.3f}",
    ]


def main() -> None:
    parser, targets = argparse.ArgumentParser(description=__doc__), ["fortran", "llvm", "c"]
    parser.add_argument("--target", nargs="+", choices=targets, default=targets)
    args = parser.parse_args()
    print(hardware.processor(), "", sep="\n")
    print("|", " | ".join(HEADINGS), "|\n" + "|---" * len(HEADINGS) + "|")
    for name, network in NETWORKS.items():
        for target in args.target:
            with tempfile.TemporaryDirectory(prefix="rosec-") as folder:
                cells = measured(*network, target, Path(folder))
            print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
