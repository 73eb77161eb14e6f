"""The uint8 models of TensorFlow 1, restated in int8: every number and zero point less 128.

The layers then reach the same microkernels and dot products as those of a newer file.
"""

from dataclasses import replace

import numpy as np

from rosec.frontend.tflite.file import Declared, LiteModel, Node, Subgraph

COMPUTING = {
    *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"),
    *("AVERAGE_POOL_2D", "MAX_POOL_2D", "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"),
    *("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "ARG_MAX", "ARG_MIN"),
    *("RELU", "RELU6", "RELU_N1_TO_1", "LEAKY_RELU", "PRELU", "HARD_SWISH", "LOGISTIC", "TANH"),
    *("SOFTMAX", "L2_NORMALIZATION", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
}
"""The operators that take uint8 in this way."""
_BETWEEN = {"CONCATENATION", "DEQUANTIZE", "PAD", "QUANTIZE", "RESHAPE", "SQUEEZE"}
"""These take uint8 as it is. Restated too, they need no conversion between two layers."""


def _is_unsigned(tensor: Declared | None) -> bool:
    return tensor is not None and tensor.type_name == "uint8" and tensor.is_quantized


def _is_restated(node: Node, operators: set[str]) -> bool:
    """Not where only the weights are uint8, and the layer computes floats."""
    computed = (x for x in (*node.inputs, *node.outputs) if x and not len(x.data))
    return node.operator in operators and not node.is_custom and any(map(_is_unsigned, computed))


def computes_in_uint8(model: LiteModel) -> bool:
    return any(_is_restated(node, COMPUTING) for node in model.nodes)


def in_int8(model: LiteModel) -> LiteModel:
    """The inputs and outputs keep their types."""
    if not computes_in_uint8(model):
        return model
    return replace(model, subgraphs=tuple(map(_restated, model.subgraphs)))


def _twin(tensor: Declared) -> Declared:
    return replace(
        tensor,
        label=f"{tensor.label} as int8",
        type_name="int8",
        data=tensor.data ^ np.uint8(128),
        zeros=tensor.zeros - 128,
        was_unsigned=True,
    )


def _restated(graph: Subgraph) -> Subgraph:
    nodes: list[Node] = []
    twins: dict[Declared, Declared] = {}
    only_signed: set[Declared] = set()

    def convert(source: Declared, result: Declared) -> None:
        nodes.append(Node("QUANTIZE", False, (source,), (result,), {}, False))

    def signed(x: Declared, is_read: bool) -> Declared:
        if _is_unsigned(x) and x not in twins:
            twins[x] = _twin(x)
            if not is_read:
                only_signed.add(x)
            elif not len(x.data):
                convert(x, twins[x])
        return twins.get(x, x)

    def restore(tensors: tuple[Declared | None, ...]) -> None:
        for x in tensors:
            if x in only_signed:
                only_signed.remove(x)
                convert(twins[x], x)

    for node in graph.nodes:
        if _is_restated(node, COMPUTING | _BETWEEN):
            inputs = tuple(x and signed(x, is_read=True) for x in node.inputs)
            outputs = tuple(signed(x, is_read=False) for x in node.outputs)
            nodes.append(replace(node, inputs=inputs, outputs=outputs))
        else:
            restore(node.inputs)
            nodes.append(node)
    restore(graph.outputs)
    return replace(graph, nodes=tuple(nodes))
