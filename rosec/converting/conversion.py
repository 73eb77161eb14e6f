"""One conversion: load the file, export it, and compare the result with PyTorch."""

import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from rosec.converting import samples as sampling
from rosec.converting.programs import Exported, Program, Script
from rosec.dialects.interpreter import interpret
from rosec.errors import RosecError
from rosec.frontend import import_model
from rosec.frontend.files import TORCHSCRIPT
from rosec.frontend.onnx.loading import all_nodes
from rosec.harness.arrays import Array
from rosec.harness.compare import Rule, compare, worst_of
from rosec.onnx_runtime import NoReferenceError, OnnxRuntime
from rosec.text import printable, shortened

_BATCHES = (1, 7)
_LONGEST_CAUSE = 400


@dataclass(frozen=True)
class Conversion:
    model: onnx.ModelProto
    report: list[str]


@contextmanager
def _without_standard_output() -> Iterator[None]:
    """Where an export fails, PyTorch's C++ prints the whole graph."""
    sys.stdout.flush()
    kept = os.dup(1)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 1)
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


@contextmanager
def _in_pytorch(failure: str) -> Iterator[None]:
    """Its warnings are about its own interfaces, and its errors are pages long."""
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), _without_standard_output():
            yield
    except (RosecError, MemoryError):
        raise
    except Exception as error:
        raise RosecError(f"{failure}: {_cause(error)}") from error
    finally:
        logging.disable(logging.NOTSET)


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    lines = str(error).strip().splitlines() or [type(error).__name__]
    # TorchScript's interpreter puts its own call stack first.
    named = [line for line in lines if re.match(r"[\w.]+(Error|Exception): ", line)]
    return shortened(named[-1] if named else lines[0], _LONGEST_CAUSE)


def load_program(path: Path, kind: str) -> Program:
    """This can run code that the file holds."""
    with _in_pytorch(f"PyTorch cannot load {path}"):
        return Script(path) if kind == TORCHSCRIPT else Exported(path)


def convert(
    program: Program, given: Mapping[str, Array], shapes: Mapping[str, Sequence[int]]
) -> Conversion:
    report = []
    with _in_pytorch("PyTorch cannot run the model"):
        if (samples := sampling.first_samples(program, given, shapes)) is None:
            samples = sampling.guessed_samples(program)
            report.append("the shapes are inferred from the weights; --shape gives others")
    named = zip(program.inputs, samples, strict=True)
    shown = ", ".join(f"{printable(name)} {x.dtype}{[*x.shape]}" for name, x in named)
    with _in_pytorch(f"PyTorch cannot run the model on {shown}"):
        count = len(program.run(samples))
        batched, obstacle = sampling.batched_inputs(program, samples)
    if obstacle:
        report.append(f"no batch: {obstacle}")
    outputs = _output_names(count, program.inputs)
    with _in_pytorch("PyTorch's exporter cannot convert the model"):
        # An exporter may take an extent of 1 as fixed.
        model = program.export(sampling.varied(program, samples, batched, 2), batched, outputs)
    report += (f"input {_declaration(value)}" for value in model.graph.input)
    trials = [samples, *(sampling.varied(program, samples, batched, size) for size in _BATCHES)]
    return Conversion(model, [*report, _compared(program, model, trials, outputs)])


def _output_names(count: int, inputs: Sequence[str]) -> list[str]:
    stem = "output"
    while any(name.startswith(stem) for name in inputs):
        stem = f"model_{stem}"
    return [stem] if count == 1 else [f"{stem}_{number}" for number in range(count)]


def _declaration(value: onnx.ValueInfoProto) -> str:
    tensor = value.type.tensor_type
    extents = ", ".join(dim.dim_param or str(dim.dim_value) for dim in tensor.shape.dim)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return f"{printable(value.name)}: {dtype}[{extents}]"


def _runner(model: onnx.ModelProto) -> Callable[[Mapping[str, Array]], list[Array]]:
    """ONNX Runtime lacks many operators in float64."""
    try:
        return OnnxRuntime(model).run
    except NoReferenceError:
        module = import_model(model)
        return lambda feed: interpret(module, [*feed.values()])


def _compared(
    program: Program,
    model: onnx.ModelProto,
    trials: Sequence[Sequence[Array]],
    outputs: Sequence[str],
) -> str:
    """What the comparison showed. It raises unless the two agree."""
    with _in_pytorch("PyTorch cannot run the model"):
        first, again = program.run(trials[0]), program.run(trials[0])
        # A model may reject inputs that are not the user's, or a batch that it was not made for.
        later = [(each, sampling.outputs_if_it_runs(program, each)) for each in trials[1:]]
    calls = [(trials[0], first), *((each, wanted) for each, wanted in later if wanted)]
    if not any(np.isfinite(y).any() for _, wanted in calls for y in wanted):
        raise RosecError(
            "no output is finite, so nothing can be compared; give samples with --input"
        )
    is_repeatable = compare(outputs, again, first, Rule()).passed
    run, comparisons = _runner(model), []
    for arrays, wanted in calls:
        named = dict(zip(program.inputs, arrays, strict=True))
        got = run({value.name: named[value.name] for value in model.graph.input})
        comparisons.append(compare(outputs, got, wanted, Rule()))
    worst = worst_of(comparisons)
    if not worst.comparable or (is_repeatable and not worst.passed):
        raise RosecError(f"the exported model differs from PyTorch's: {worst.fault}")
    if is_repeatable:
        return f"agrees with PyTorch in {len(calls)} calls: the largest error is {worst.error:.1e}"
    if not any(map(_is_random, all_nodes(model.graph.node))):
        raise RosecError(
            "the model's results change from call to call, and the exported model's would not; "
            "save it after eval(), with any state as an input and an output"
        )
    return "warning: the model is random, so only its outputs' types and shapes were compared"


def _is_random(node: onnx.NodeProto) -> bool:
    return node.op_type.startswith(("Random", "Bernoulli", "Multinomial", "Dropout"))
