"""From a float model and samples to an int8 model, through ONNX Runtime's quantiser."""

import importlib
import logging
import math
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from rosec import progress
from rosec.dialects.interface import Interface
from rosec.errors import RosecError
from rosec.frontend import Model
from rosec.frontend.onnx.loading import all_nodes
from rosec.options import Options
from rosec.quantizing import choosing, weights
from rosec.quantizing.folding import folded, make_constants
from rosec.quantizing.measuring import layer_errors, output_errors
from rosec.quantizing.report import Quantization
from rosec.quantizing.running import Runner, next_state
from rosec.quantizing.samples import Feed, Part, split
from rosec.text import printable

_MARKS_OF_INTEGERS = ("quantize", "qlinear", "qgemm", "integer", "nbits")
_OTHER_REALS = {onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16}
_CALLS_AT_ONCE = 1024
"""The quantiser keeps the ranges of each call until it has seen so many."""
_FEW_SAMPLES = 50
_POOR_SNR = 10.0

_log = logging.getLogger("rosec")


def checked(model: Model) -> onnx.ModelProto:
    """The model, if it is of a kind that can be quantised here."""
    if not isinstance(model, onnx.ModelProto):
        raise RosecError(
            "--quantize takes ONNX models; quantise a TensorFlow Lite model with its own "
            "converter, or convert it to ONNX first"
        )
    for body in (model.graph.node, *(function.node for function in model.functions)):
        for node in all_nodes(body):
            if any(mark in str(node.op_type).lower() for mark in _MARKS_OF_INTEGERS):
                raise RosecError(
                    f"the model is quantised already, as it has a {printable(node.op_type)}; "
                    "leave out --quantize, or give the float model"
                )
    types = {each.data_type for each in model.graph.initializer}
    types.update(each.type.tensor_type.elem_type for each in model.graph.input)
    if onnx.TensorProto.FLOAT not in types and types & _OTHER_REALS:
        raise RosecError("--quantize takes float32 models; export this one in float32")
    try:
        importlib.import_module("onnxruntime.quantization")
    except ImportError as error:
        raise RosecError(
            f"--quantize needs ONNX Runtime: pip install 'rosec[quantize]' ({error})"
        ) from error
    return model


def quantize(
    model: onnx.ModelProto, interface: Interface, options: Options, trained: Collection[str] = ()
) -> Quantization:
    """`interface` is the float model's, as the options bind and shape it.

    The `trained` tensors stay as they are, and all that follows from them stays float.
    """
    try:
        with tempfile.TemporaryDirectory(prefix="rosec-") as folder:
            result = _quantize(model, interface, options, trained, Path(folder))
    except RosecError as error:
        raise RosecError(f"--quantize: {error}") from error
    if result.calibration_samples + result.held_out_samples < _FEW_SAMPLES:
        _log.warning("warning: so few samples make both the scales and the report rough")
    for each in result.outputs:
        if each.snr is not None and each.snr < _POOR_SNR:
            name = printable(each.name)
            _log.warning("warning: int8 loses much of '%s', whose SNR is %.1f dB", name, each.snr)
    return result


def _quantize(
    model: onnx.ModelProto,
    interface: Interface,
    options: Options,
    trained: Collection[str],
    folder: Path,
) -> Quantization:
    calibration, held_out = split(interface, options.quantize)
    carriers = interface.inputs[len(interface.inputs) - len(interface.states) :]
    state = {x.name: first.array for x, first in zip(carriers, interface.states, strict=True)}
    progress.report("calibrating")
    real = folded(model, options.bind, trained, calibration.calls[0] | state, folder)
    make_constants(real.graph, {})
    if not (chosen := choosing.chosen_nodes(real.graph, trained)):
        raise RosecError(
            "the model has no float32 Conv, ConvTranspose, Gemm or MatMul to make int8"
            + " before the first that is trained; --freeze the first layers" * bool(trained)
        )
    constants = {each.name for each in real.graph.initializer}
    tensors = (name for node in chosen for name in (*node.input, *node.output))
    runner = Runner(real, (name for name in tensors if name and name not in constants))
    calibration, state, peaks = _rehearsed(runner, calibration, state, options.state)
    held_out, _, _ = _rehearsed(runner, held_out, state, options.state)
    overrides = weights.overrides(real.graph, chosen, peaks)
    rounded = _with_int8(real, chosen, overrides, calibration.calls, folder)
    progress.report("measuring the error")
    names = [each.name for each in interface.outputs[: -len(interface.states) or None]]
    return Quantization(
        rounded,
        runner.description,
        calibration.count,
        held_out.count,
        output_errors(model, runner, rounded, names, held_out, options),
        layer_errors(runner, rounded, chosen, held_out, options.state),
        tuple(f"{x.name} ({x.op_type})" for x in choosing.float_layers(real.graph, chosen)),
    )


def _rehearsed(
    runner: Runner, part: Part, state: Feed, pairs: Mapping[str, str]
) -> tuple[Part, Feed, dict[str, float]]:
    """The calls with the state that each finds, the state after, and each tensor's magnitude."""
    calls, peaks = [], defaultdict[str, float](float)
    for call in part.calls:
        calls.append(call | state)
        tensors = runner.run(calls[-1])
        state = next_state(tensors, pairs)
        for name, array in tensors.items():
            if array.dtype.kind != "f":
                continue
            if not math.isfinite(peak := float(np.abs(array).max(initial=0))):
                raise RosecError(
                    "on these samples the float model has NaN or an infinity in "
                    f"'{printable(name)}', which no scale can cover"
                )
            peaks[name] = max(peaks[name], peak)
    return replace(part, calls=calls), state, peaks


class _Reader:
    """The calls, as the quantiser asks for them."""

    def __init__(self, calls: Sequence[Feed]) -> None:
        self._calls, self._next = calls, iter(calls)

    def __len__(self) -> int:
        return len(self._calls) + -len(self._calls) % _CALLS_AT_ONCE

    def set_range(self, start_index: int, end_index: int) -> None:
        self._next = iter(self._calls[start_index:end_index])

    def get_next(self) -> Feed | None:
        return next(self._next, None)


def _with_int8(
    model: onnx.ModelProto,
    chosen: Sequence[onnx.NodeProto],
    overrides: weights.Overrides,
    calls: Sequence[Feed],
    folder: Path,
) -> onnx.ModelProto:
    """As the microkernels want it: symmetric weights, and zero points that make a ReLU a clamp."""
    from onnxruntime.quantization import CalibrationMethod, QuantFormat, QuantType, quantize_static

    onnx.save(model, source := folder / "float.onnx")
    try:
        with _silenced():
            quantize_static(
                source,
                result := folder / "int8.onnx",
                _Reader(calls),
                quant_format=QuantFormat.QDQ,
                op_types_to_quantize=sorted({node.op_type for node in chosen}),
                nodes_to_quantize=[node.name for node in chosen],
                per_channel=True,
                activation_type=QuantType.QInt8,
                weight_type=QuantType.QInt8,
                calibrate_method=CalibrationMethod.MinMax,
                extra_options={
                    "WeightSymmetric": True,
                    "ActivationSymmetric": False,
                    "ForceQuantizeNoInputCheck": True,
                    "CalibStridedMinMax": _CALLS_AT_ONCE,
                    "TensorQuantOverrides": overrides,
                },
            )
    except (OSError, MemoryError):
        raise
    except Exception as error:  # it asserts, and raises types with no base class in common
        raise RosecError(f"ONNX Runtime's quantiser failed: {error!r}") from error
    return onnx.load(result)


@contextmanager
def _silenced() -> Iterator[None]:
    """It logs to the root logger, which would also give that a handler if it had none."""

    def is_kept(record: logging.LogRecord) -> bool:
        return "onnxruntime" not in Path(record.pathname).parts

    root, handler = logging.getLogger(), logging.NullHandler()
    root.addFilter(is_kept)
    root.addHandler(handler)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        root.removeHandler(handler)
        root.removeFilter(is_kept)
