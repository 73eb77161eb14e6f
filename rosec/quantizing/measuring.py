"""How far the int8 model is from the float one, at its outputs and at each layer."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from rosec.harness.arrays import Array
from rosec.onnx_runtime import NoReferenceError
from rosec.options import Options
from rosec.quantizing.choosing import MOVES
from rosec.quantizing.report import LayerError, OutputError
from rosec.quantizing.running import Runner, next_state
from rosec.quantizing.samples import Feed, Part


@dataclass
class _Tally:
    signal: float = 0
    noise: float = 0
    count: int = 0
    max_error: float = 0
    max_value: float = 0
    choices: int = 0
    same_choices: int = 0

    def add(self, got: Array, want: Array) -> None:
        want = want.astype(np.float64)
        error = np.nan_to_num(np.abs(got - want), nan=math.inf, posinf=math.inf)
        self.signal += float(np.square(want).sum())
        self.noise += float(np.square(error).sum())
        self.count += want.size
        self.max_error = max(self.max_error, float(error.max(initial=0)))
        self.max_value = max(self.max_value, float(np.abs(want).max(initial=0)))

    def add_choices(self, got: Array, want: Array) -> None:
        self.choices += want.size
        self.same_choices += int(np.count_nonzero(got == want))

    @property
    def snr(self) -> float:
        if not self.noise:
            return math.inf
        ratio = self.signal / self.noise
        return 10 * math.log10(ratio) if ratio else -math.inf

    def of_output(self, name: str) -> OutputError:
        agreement = self.same_choices / self.choices if self.choices else None
        if self.choices and not self.count:
            return OutputError(name, None, None, None, None, agreement)
        rms = math.sqrt(self.noise / max(self.count, 1))
        return OutputError(name, self.snr, rms, self.max_error, self.max_value, agreement)


def output_errors(
    original: onnx.ModelProto,
    folded: Runner,
    rounded: onnx.ModelProto,
    names: Sequence[str],
    part: Part,
    options: Options,
) -> tuple[OutputError, ...]:
    """Against the model as the user gave it, so that a fault in preparing it would show too."""
    try:
        real = Runner(original)
    except NoReferenceError:
        # Its opset is newer than ONNX Runtime reads.
        real = folded
    types = {x.name: x.type.tensor_type.elem_type for x in original.graph.input}
    bound = {
        name: np.asarray(array, helper.tensor_dtype_to_np_dtype(types[name]))
        for name, array in options.bind.items()
    }
    tallies = {name: _Tally() for name in names}
    for call, tensors in zip(
        part.calls, _stream(Runner(rounded), part, options.state), strict=True
    ):
        wanted = real.run(call | bound)
        for name, tally in tallies.items():
            got, want = tensors[name], wanted[name]
            if part.repeats and call is part.calls[-1]:
                got, want = got[: -part.repeats], want[: -part.repeats]
            if want.dtype.kind != "f":
                tally.add_choices(got, want)
                continue
            tally.add(got, want)
            if (axis := _axis_of_classes(want.shape)) is not None:
                tally.add_choices(got.argmax(axis), want.argmax(axis))
    return tuple(tally.of_output(name) for name, tally in tallies.items())


def _axis_of_classes(shape: tuple[int, ...]) -> int | None:
    """If each sample is a vector, which may be a classifier's scores."""
    axes = [axis for axis, extent in enumerate(shape) if extent > 1 and (axis or not shape[1:])]
    return axes[0] if len(axes) == 1 and 0 not in shape else None


def _stream(runner: Runner, part: Part, pairs: Mapping[str, str]) -> Iterator[Feed]:
    """It starts from the float model's state and then keeps its own, so that drift counts."""
    state: Feed = {}
    for call in part.calls:
        yield (tensors := runner.run(call | state))
        state = next_state(tensors, pairs)


def layer_errors(
    real: Runner,
    rounded: onnx.ModelProto,
    chosen: Sequence[onnx.NodeProto],
    part: Part,
    pairs: Mapping[str, str],
) -> tuple[LayerError, ...]:
    roundings = _roundings(rounded.graph)
    names = {node.name for node in chosen if node.op_type not in MOVES}
    layers = [x for x in rounded.graph.node if x.name in names and x.output[0] in roundings]
    results = [roundings[node.output[0]] for node in layers]
    whole = Runner(rounded, (each.dequantize.output[0] for each in results))
    apart: Runner | None = None
    alone, cumulative = defaultdict[str, _Tally](_Tally), defaultdict[str, _Tally](_Tally)
    for call, tensors in zip(part.calls, _stream(whole, part, pairs), strict=True):
        wanted = real.run(call)
        apart = apart or Runner(_apart(rounded, layers, roundings, wanted))
        separate = apart.run(wanted)
        for node, each in zip(layers, results, strict=True):
            alone[node.name].add(separate[_own(node, "result")], wanted[each.tensor])
            cumulative[node.name].add(tensors[each.dequantize.output[0]], wanted[each.tensor])
    errors = (
        LayerError(x.name, x.op_type, alone[x.name].snr, cumulative[x.name].snr) for x in layers
    )
    return tuple(sorted(errors, key=lambda each: each.snr))


@dataclass(frozen=True)
class _Rounding:
    tensor: str
    """Its name in the float model."""
    quantize: onnx.NodeProto
    dequantize: onnx.NodeProto


def _roundings(graph: onnx.GraphProto) -> dict[str, _Rounding]:
    """By the tensor that goes in, and by the one that comes out."""
    outputs, found = {each.name for each in graph.output}, {}
    firsts = {node.output[0]: node for node in graph.node if node.op_type == "QuantizeLinear"}
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and (first := firsts.get(node.input[0])):
            before, after = first.input[0], node.output[0]
            tensor = after if after in outputs else before
            found[before] = found[after] = _Rounding(tensor, first, node)
    return found


def _own(layer: onnx.NodeProto, role: object) -> str:
    return f"{layer.name} alone: {role}"


def _apart(
    rounded: onnx.ModelProto,
    layers: Sequence[onnx.NodeProto],
    roundings: Mapping[str, _Rounding],
    reals: Feed,
) -> onnx.ModelProto:
    """The int8 layers side by side, each taking the float model's tensors as inputs."""
    constants = {each.name for each in rounded.graph.initializer}
    nodes = [x for x in rounded.graph.node if x.input and constants >= {*x.input}]

    def add(like: onnx.NodeProto, inputs: Sequence[str], output: str) -> str:
        nodes.append(helper.make_node(like.op_type, inputs, [output]))
        nodes[-1].attribute.extend(like.attribute)
        return output

    def add_rounding(rounding: _Rounding, source: str, result: str) -> str:
        scales = rounding.quantize.input[1:]
        codes = add(rounding.quantize, [source, *scales], f"{result} as int8")
        return add(rounding.dequantize, [codes, *scales], result)

    for layer in layers:
        inputs = [
            add_rounding(roundings[x], roundings[x].tensor, _own(layer, at))
            if x in roundings
            else x
            for at, x in enumerate(layer.input)
        ]
        exact = add(layer, inputs, _own(layer, "sums"))
        add_rounding(roundings[layer.output[0]], exact, _own(layer, "result"))
    read = {name for node in nodes for name in node.input}
    graph = helper.make_graph(
        nodes,
        "layers",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
            for name, array in reals.items()
            if name in read
        ],
        [onnx.ValueInfoProto(name=_own(layer, "result")) for layer in layers],
        rounded.graph.initializer,
    )
    return helper.make_model(graph, opset_imports=rounded.opset_import)
