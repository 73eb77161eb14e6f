"""Instructions, RAM and code of each model on an emulated Cortex-M, after checking its outputs.

A folder holds cases: `model.tflite` or `model.onnx` or both, `test_data_set_N/` and `case.json`.
A model file by itself gets a random input, and its format's runtime says what that should give.
"""

import argparse
import sys
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from rosec import api
from rosec.checking.cases import Case, DataSet, load_case
from rosec.checking.expectations import expected_outputs
from rosec.checking.verify import Report
from rosec.cli.errors import exit_status
from rosec.errors import RosecError, UsageError
from rosec.frontend import LiteModel, Model, load_model
from rosec.harness.board import BoardProgram
from rosec.harness.build import built
from rosec.harness.compare import compare
from rosec.harness.footprint import footprint
from rosec.harness.manifest import Manifest
from rosec.harness.samples import random_inputs
from rosec.options import Options
from rosec.targets import target_for

_HEADINGS = ("Model", "Instructions", "RAM", "Code", "Weights")
_STEM_IN_CASES = "model"


def _models(paths: list[Path]) -> Iterator[tuple[str, Path]]:
    for path in paths:
        if not path.is_dir():
            yield path.name, path
        for model in sorted(path.glob(f"*/{_STEM_IN_CASES}.*")):
            if model.suffix in (".onnx", ".tflite"):
                yield model.parent.name + model.suffix, model


def _case(path: Path, model: Model, options: Options, manifest: Manifest) -> Case:
    if path.stem == _STEM_IN_CASES:
        case = load_case(path.parent)
        return case.for_micro() if isinstance(model, LiteModel) else case
    inputs = random_inputs(manifest, 1, 0)
    _, ((outputs,),) = expected_outputs(model, options, [[inputs]])
    return Case([DataSet("a random input", inputs, outputs)])


def measure(path: Path, options: Options, with_cycles: bool = False) -> list[int]:
    """A row of the table. Instructions and stack are the most that any data set took."""
    model = load_model(path)
    with built(api.compile_model(path, options), options) as program:
        if not isinstance(program, BoardProgram):
            raise RosecError(f"{path} does not fit the board")
        case = _case(path, model, options, program.manifest)
        names = [output.name for output in program.manifest.outputs]
        comparisons, costs = {}, []
        for data in case.data_sets:
            outputs, cost = program.measure(data.inputs)
            comparisons[data.label] = compare(names, outputs, data.outputs, case.rule)
            costs.append(cost)
        report = Report(program.description, "", comparisons, case.sets_that_may_miss)
        if not report.passed:
            raise RosecError(f"{path} gives wrong outputs: {report.worst.fault}")
        size = footprint(program, target_for(options).machine.cpu)
        cycles = [program.trace(case.data_sets[0].inputs).cycles.total()] if with_cycles else []
        return [
            max(cost.instructions for cost in costs),
            size.static_bytes + max(cost.stack_bytes for cost in costs),
            size.code_bytes,
            program.manifest.weight_bytes,
            *cycles,
        ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mcu", description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+", help="folders of cases, and model files")
    parser.add_argument("--cpu", default="cortex-m33")
    parser.add_argument("--weights", choices=("embed", "file"), default="embed")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="GLOB")
    args = parser.parse_args()
    models = {
        name: path
        for name, path in _models(args.paths)
        if any(fnmatch(name, pattern) for pattern in args.only)
    }
    if not models:
        raise UsageError(f"no model matches {' '.join(args.only)}")
    print(f"{args.cpu} under QEMU: instructions are counted, and are not cycles. Sizes in bytes.\n")
    with_cycles = args.cpu == "cortex-m4"
    headings = [*_HEADINGS, *["Cycles, estimated"] * with_cycles]
    print(f"| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    for name, path in models.items():
        row = measure(
            path, Options("mcu", name="net", cpu=args.cpu, weights=args.weights), with_cycles
        )
        print(f"| {name} | {' | '.join(f'{number:,}' for number in row)} |", flush=True)


if __name__ == "__main__":
    sys.exit(exit_status("bench-mcu", main))
