"""The value of every node, from the runtime that the model's format comes with."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import onnx
from xdsl.dialects.builtin import ModuleOp

from rosec.checking.diagnosis import graphs
from rosec.checking.expectations import feed_of, lite_runtimes
from rosec.checking.lite_reference import Stream
from rosec.checking.reference import NoReferenceError, has_strings
from rosec.checking.same_noise import SECOND_RESULT, SameNoise
from rosec.dialects.arrays import Array
from rosec.dialects.interface import Interface
from rosec.frontend import LiteModel, Model
from rosec.frontend.onnx.order import label
from rosec.onnx_runtime import OnnxRuntime
from rosec.options import Options

NodeValues: TypeAlias = list[tuple[str, list[Array]]]
"""The tensors that each node gives, under the name at which the importer locates it."""


def node_values(model: Model, options: Options, imported: ModuleOp, calls: Stream) -> NodeValues:
    """In the last of these calls."""
    # A runtime keeps a model's own variables by itself, but knows nothing of `--state`.
    if options.state:
        calls = [graphs.without_state(imported, calls[: n + 1])[1] for n in range(len(calls))]
    feeds = [feed_of(model, options, Interface.of(imported), call) for call in calls]
    if isinstance(model, LiteModel):
        return _of_lite(model, feeds)
    noise = SameNoise(model, imported)
    values = _of_onnx(noise.model, noise.feed(feeds[-1], calls[-1]))
    return [(node.removesuffix(SECOND_RESULT), arrays) for node, arrays in values]


def _of_lite(model: LiteModel, feeds: Sequence[Mapping[str, Array]]) -> NodeValues:
    calls, reasons = [[feed[name] for name in model.input_names] for feed in feeds], []
    for runtime in lite_runtimes(model):
        try:
            return runtime(model).node_values(calls)
        except NoReferenceError as error:
            reasons.append(str(error))
    raise NoReferenceError(" and ".join(reasons))


def _of_onnx(model: onnx.ModelProto, feed: Mapping[str, Array]) -> NodeValues:
    exposed = onnx.shape_inference.infer_shapes(model)
    graph = exposed.graph
    kinds = {
        each.name: each.type.WhichOneof("value") for each in (*graph.value_info, *graph.output)
    }
    names = [
        name
        for node in graph.node
        for name in node.output
        if name and kinds.get(name) in (None, "tensor_type")
    ]
    # Exporters declare wrong shapes.
    del graph.output[:], graph.value_info[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    arrays = zip(names, OnnxRuntime(exposed).run(feed), strict=True)
    values = {name: array for name, array in arrays if not has_strings(array)}
    return [
        (label(node), [values[name] for name in node.output if name in values])
        for node in graph.node
    ]
