"""Time Fortran calls on `x(n, m)`, and on `x(:n, :)` of a padded array, beside `x(m, n)`."""

import argparse
import sys
import tempfile
from pathlib import Path

from rosec import api
from rosec.cli.errors import exit_status
from rosec.harness.manifest import Manifest
from rosec.harness.tools import find_command, run_tool

COLUMNS = ((15, 16), (64, 72), (1000, 1024))
"""Those in use, and those that are declared."""


def _time(model: Path, folder: Path) -> None:
    names = {"columns_last": "reversed", "columns_first": "onnx"}
    for name, layout in names.items():
        options = api.Options("fortran", name=name, layout=layout, weights="embed")
        artifact = api.compile_model(model, options)
        artifact.write(folder / name)
        run_tool("make", find_command("make"), folder / name)
    libraries = [word for name in names for word in (f"-I{name}", f"{name}/lib{name}.a")]
    program = Path(__file__).with_suffix(".f90")
    run_tool("gfortran", [*find_command("gfortran"), "-O2", program, *libraries], folder)
    manifest = Manifest.parse(artifact.files[f"{artifact.name}.json"])
    (_, inputs), (_, outputs) = manifest.inputs[0].shape, manifest.outputs[0].shape
    for used, declared in COLUMNS:
        request = f"{inputs} {outputs} {used} {declared}".encode()
        answer = run_tool("the benchmark", [folder / "a.out"], stdin=request)
        usual, first, padded = map(float, answer.split())
        ratios = f"{first / usual:.2f}× | {padded / usual:.2f}×"
        print(f"| {model.stem} | {used:,} of {declared:,} | {usual:,.1f} | {ratios} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.solver_arrays", description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help="from [batch, m] to [batch, n]")
    models = parser.parse_args().models
    print("| Network | Columns | `x(m, n)`, ns a sample | `x(n, m)` | `x(:n, :)` |")
    print("|---|--:|--:|--:|--:|")
    for model in models:
        with tempfile.TemporaryDirectory(prefix="rosec-") as folder:
            _time(model, Path(folder))


if __name__ == "__main__":
    sys.exit(exit_status("bench", main))
