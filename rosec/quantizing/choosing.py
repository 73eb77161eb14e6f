"""Which nodes the quantiser is given: the fewest roundings that keep the layers in integers.

`use-integers` makes one table or one rescaling of whatever lies between two roundings, so one more
inside an activation costs both time and digits. What comes before the first layer or after the last
stays in float, since that is where features of very different sizes meet.
"""

from collections.abc import Iterable

import onnx

from rosec.frontend.onnx.loading import all_nodes
from rosec.quantizing.folding import readers_of

LAYERS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
_POOLS = {"AveragePool", "GlobalAveragePool", "MaxPool", "ReduceMean"}
_JOINS = {"Add", "Mul", "Concat"}
_CLAMPS = {"Relu", "Clip"}
MOVES = {"Flatten", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
_ELEMENTWISE = {
    *("Add", "Sub", "Mul", "Div", "Min", "Max", "Neg", "Abs", "Exp", "Erf", "Tanh", "Sigmoid"),
    *("Relu", "Clip", "LeakyRelu", "PRelu", "Elu", "Selu", "Celu", "Gelu", "Softplus", "Softsign"),
    *("HardSigmoid", "HardSwish", "Mish", "Swish", "BatchNormalization"),
}


def chosen_nodes(graph: onnx.GraphProto, trained: Iterable[str] = ()) -> list[onnx.NodeProto]:
    """Of a graph in topological order. No gradient could pass a rounding after the `trained`."""
    learning = _following(graph, trained)
    constants, reals = {each.name for each in graph.initializer}, _float32_tensors(graph)
    inner, readers = _leading_to(graph, LAYERS | _POOLS), readers_of(graph)
    chosen = []
    results: set[str] = set()
    rounded: set[str] = set()
    origins: dict[str, str] = {}
    """Of a tensor that is an elementwise function of one other."""
    for node in graph.node:
        kind, computed = node.op_type, [x for x in node.input if x and x not in constants]
        sources = {origins.get(name, name) for name in computed}
        if node.domain or not computed or node.output[0] not in reals or node.output[0] in learning:
            continue
        if kind in LAYERS:
            is_chosen = True
        elif kind in _CLAMPS:
            # The quantiser gives a clamp's range to its operand too, even if that is an output.
            is_chosen = node.input[0] in results and readers[node.input[0]] == 1
        elif kind in MOVES:
            is_chosen = node.input[0] in results
        elif kind in _POOLS:
            is_chosen = sources <= rounded
        else:
            is_join = kind in _JOINS and len(sources) > 1 and sources <= rounded
            is_chosen = is_join and node.output[0] in inner
        if is_chosen:
            chosen.append(node)
            results.add(node.output[0])
            rounded.update(node.input[:2] if kind in LAYERS else computed, node.output[:1])
        if kind in _ELEMENTWISE and len(sources) == 1:
            (origins[node.output[0]],) = sources
    return chosen


def float_layers(graph: onnx.GraphProto, chosen: Iterable[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """The other nodes that have a matrix of weights, or a body that may hold some."""
    names = {node.name for node in chosen}
    matrices = {
        each.name
        for each in graph.initializer
        if each.data_type in (each.FLOAT, each.DOUBLE, each.FLOAT16)
        if sum(extent > 1 for extent in each.dims) > 1
    }
    return [
        node
        for node in graph.node
        if node.name not in names
        if matrices & {*node.input} or any(each.HasField("g") for each in node.attribute)
    ]


def _float32_tensors(graph: onnx.GraphProto) -> set[str]:
    values = (*graph.input, *graph.value_info, *graph.output)
    return {x.name for x in values if x.type.tensor_type.elem_type == onnx.TensorProto.FLOAT}


def _leading_to(graph: onnx.GraphProto, kinds: set[str]) -> set[str]:
    """The tensors on which a node of these kinds depends."""
    tensors: set[str] = set()
    for node in reversed(graph.node):
        if node.op_type in kinds or tensors.intersection(node.output):
            tensors.update(filter(None, node.input))
    return tensors


def _following(graph: onnx.GraphProto, sources: Iterable[str]) -> set[str]:
    """These tensors, and all that depend on them."""
    tensors = set(sources)
    for node in graph.node:
        if any(tensors.intersection(each.input) for each in all_nodes([node])):
            tensors.update(filter(None, node.output))
    return tensors
