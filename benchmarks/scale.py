"""Measure how the time and memory of a compilation grow with the model."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import onnx

from benchmarks.compiling import Compilation, compile_with_cost
from benchmarks.networks import chain, dense, many_arguments
from rosec.api import compile_model
from rosec.cli.errors import exit_status
from rosec.errors import RosecError
from rosec.harness.build import built
from rosec.harness.compare import Rule, compare
from rosec.harness.samples import random_inputs
from rosec.harness.tools import find_tool, run_tool
from rosec.onnx_runtime import OnnxRuntime
from rosec.options import Options

MEGABYTE = 1_000_000
HUB_FILE = "onnx/model.onnx"

SERIES: dict[str, Callable[[int], onnx.ModelProto]] = {
    "chain of 200 nodes": lambda times: chain(200 * times),
    "dense, 60 nodes": lambda times: dense([16] * (20 * times + 1)),
    "dense, 2M weights": lambda times: dense([round(1000 * times**0.5)] * 3),
}
"""A model, and by the same function one with ten times as much of what the title counts."""


def _cost(compilation: Compilation) -> str:
    return f"{compilation.seconds:6.1f} s{compilation.peak_bytes / MEGABYTE:6.0f} MB"


def measure_growth(targets: list[str], scratch: Path) -> None:
    print(f"{'':<29}{'as it is':>17}{'ten times':>17}{'time':>8}{'memory':>8}")
    for title, make in SERIES.items():
        paths = [scratch / "small.onnx", scratch / "large.onnx"]
        for path, times in zip(paths, (1, 10), strict=True):
            onnx.save(make(times), path)
        for target in targets:
            small, large = (compile_with_cost(path, Options(target)) for path in paths)
            ratios = (large.seconds / small.seconds, large.peak_bytes / small.peak_bytes)
            growth = "".join(f"{ratio:7.1f}x" for ratio in ratios)
            print(f"{title:<21}{target:<8}{_cost(small)}{_cost(large)}{growth}", flush=True)


def measure_build_time(targets: list[str], scratch: Path) -> None:
    """Of rosec and `make`, with 30 scalar inputs and as many outputs, and with 300."""
    for target in targets:
        seconds = []
        for count in (30, 300):
            folder = scratch / f"{target}-{count}"
            start = time.perf_counter()
            compile_model(many_arguments(count), Options(target)).write(folder)
            run_tool("make", [find_tool("make")], folder)
            seconds.append(time.perf_counter() - start)
        small, large = seconds
        print(f"{'30 arguments, built':<21}{target:<8}{small:6.1f} s{large:15.1f} s", end="")
        print(f"{large / small:16.1f}x", flush=True)


def measure_real_model(name: str, targets: list[str]) -> None:
    path = Path(name)
    if not path.exists() and path.suffix != ".onnx":
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download(name, HUB_FILE))
    reference = OnnxRuntime(onnx.load(path))
    for target in targets:
        compilation = compile_with_cost(path, Options(target))
        print(f"{name}, {target}: compiled in{_cost(compilation)}", flush=True)
        start = time.perf_counter()
        with built(compilation.artifact, Options(target)) as program:
            print(f"  built in {time.perf_counter() - start:.1f} s", flush=True)
            manifest = program.manifest
            inputs = random_inputs(manifest, batch=2)
            feed = {each.name: array for each, array in zip(manifest.inputs, inputs, strict=True)}
            names = [output.name for output in manifest.outputs]
            comparison = compare(names, program.run(inputs), reference.run(feed), Rule())
        if not comparison.passed:
            raise RosecError(f"it differs from {reference.description}: {comparison.fault}")
        print(f"  matches {reference.description}: worst error {comparison.error:.2g}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        help=f"compile, build and check these instead: files, or repositories on the Hugging Face"
        f" hub that hold {HUB_FILE}, such as Xenova/all-MiniLM-L6-v2",
    )
    hosts = ["fortran", "llvm", "c"]
    parser.add_argument("--target", nargs="+", choices=hosts, default=hosts)
    args = parser.parse_args()
    for name in args.models:
        measure_real_model(name, args.target)
    if not args.models:
        with tempfile.TemporaryDirectory(prefix="rosec-") as scratch:
            measure_growth(args.target, Path(scratch))
            measure_build_time(args.target, Path(scratch))


if __name__ == "__main__":
    sys.exit(exit_status("scale", main))
