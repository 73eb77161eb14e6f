"""Networks with seeded random weights, at any size."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class _Network:
    """A chain of nodes from the input `x`. `last` is the newest value."""

    def __init__(self, *shape: int) -> None:
        self._shape: list[str | int] = ["batch", *shape]
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[TensorProto] = []
        self._generator = np.random.default_rng(0)
        self.last = "x"

    def constant(self, array: Any) -> str:
        self._weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self._weights)}"))
        return self._weights[-1].name

    def weights(self, *shape: int, fan_in: int = 16) -> str:
        return self.constant(self._generator.standard_normal(shape, np.float32) * fan_in**-0.5)

    def then(self, operator: str, *others: str, **attributes: Any) -> str:
        inputs, self.last = [self.last, *others], f"v{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [self.last], **attributes))
        return self.last

    def linear(self, inputs: int, outputs: int) -> str:
        self.then("MatMul", self.weights(inputs, outputs, fan_in=inputs))
        return self.then("Add", self.weights(outputs))

    def model(self, rank: int) -> onnx.ModelProto:
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, self._shape)
        y = helper.make_tensor_value_info(self.last, TensorProto.FLOAT, [None] * rank)
        graph = helper.make_graph(self._nodes, "network", [x], [y], self._weights)
        return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])


def chain(length: int) -> onnx.ModelProto:
    network = _Network(4)
    for link in range(length):
        network.then(("Add", "Mul")[link % 2], network.weights(4))
    return network.model(2)


def stump() -> onnx.ModelProto:
    """One tree with one test."""
    network = _Network(4)
    nodes = {"treeids": [0] * 3, "nodeids": [0, 1, 2], "featureids": [0] * 3, "values": [0.0] * 3}
    nodes |= {"truenodeids": [1, 0, 0], "falsenodeids": [2, 0, 0]}
    leaves = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 0], "weights": [0.0, 1.0]}
    network.then(
        "TreeEnsembleRegressor",
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"],
        **{f"nodes_{name}": column for name, column in nodes.items()},
        **{f"target_{name}": column for name, column in leaves.items()},
    )
    model = network.model(2)
    model.opset_import.add(domain="ai.onnx.ml", version=3)
    return model


def dense(
    widths: Sequence[int], activation: str = "Relu", is_transposed: bool = False
) -> onnx.ModelProto:
    network = _Network(widths[0])
    for layer, (inputs, outputs) in enumerate(pairwise(widths)):
        if layer:
            network.then(activation)
        if is_transposed:
            matrix = network.weights(outputs, inputs, fan_in=inputs)
            network.then("Gemm", matrix, network.weights(outputs), transB=1)
        else:
            network.linear(inputs, outputs)
    return network.model(2)


def convolutions(channels: Sequence[int], extents: Sequence[int], window: int) -> onnx.ModelProto:
    network, rank = _Network(channels[0], *extents), len(extents)
    for layer, (inputs, outputs) in enumerate(pairwise(channels)):
        if layer:
            network.then("Relu")
        filters = network.weights(outputs, inputs, *[window] * rank, fan_in=inputs * window**rank)
        network.then("Conv", filters, network.weights(outputs), pads=[window // 2] * 2 * rank)
    return network.model(2 + rank)


def separable(channels: int, extent: int) -> onnx.ModelProto:
    network = _Network(channels, extent, extent)
    for _ in range(2):
        network.then("Conv", network.weights(channels, 1, 3, 3), group=channels, pads=[1] * 4)
        network.then("Relu")
        network.then("Conv", network.weights(channels, channels, 1, 1, fan_in=channels))
    return network.model(4)


def recurrent(cell: str, inputs: int, hidden: int, steps: int) -> onnx.ModelProto:
    network, rows = _Network(steps, inputs), {"LSTM": 4, "GRU": 3}[cell] * hidden
    network.then("Transpose", perm=[1, 0, 2])
    weights = [network.weights(1, rows, width, fan_in=width) for width in (inputs, hidden)]
    settings = {"linear_before_reset": 1} if cell == "GRU" else {}
    network.then(cell, *weights, network.weights(1, 2 * rows), hidden_size=hidden, **settings)
    network.then("Gather", network.constant(steps - 1), axis=0)
    network.then("Squeeze", network.constant([0]))
    network.linear(hidden, 2)
    return network.model(2)


def attention(width: int, heads: int, tokens: int) -> onnx.ModelProto:
    network = _Network(tokens, width)
    normal = network.then("LayerNormalization", network.weights(width), network.weights(width))

    def projection(order: list[int]) -> str:
        network.last = normal
        network.linear(width, width)
        network.then("Reshape", network.constant([0, tokens, heads, -1]))
        return network.then("Transpose", perm=order)

    keys, values = projection([0, 2, 3, 1]), projection([0, 2, 1, 3])
    projection([0, 2, 1, 3])
    network.then("MatMul", keys)
    network.then("Softmax")
    network.then("MatMul", values)
    network.then("Transpose", perm=[0, 2, 1, 3])
    network.then("Reshape", network.constant([0, tokens, width]))
    network.then("Add", "x")
    network.linear(width, 3 * width)
    network.then("Gelu")
    network.linear(3 * width, width)
    return network.model(3)


OTHER_SHAPES: dict[str, Callable[[], onnx.ModelProto]] = {
    "dense_5-11-11-2": lambda: dense([5, 11, 11, 2], "Tanh"),
    "dense_9-50-50-7": lambda: dense([9, 50, 50, 7], "Tanh"),
    "dense_30-100-100-10": lambda: dense([30, 100, 100, 10]),
    "dense_90-600-600-45": lambda: dense([90, 600, 600, 45]),
    "conv1d_5-20-20-3_by_137": lambda: convolutions([5, 20, 20, 3], [137], 5),
    "conv2d_2-12-12-1_by_45x30": lambda: convolutions([2, 12, 12, 1], [45, 30], 3),
    "conv2d_4-48-48-4_by_21x21": lambda: convolutions([4, 48, 48, 4], [21, 21], 3),
    "separable_24_by_25x25": lambda: separable(24, 25),
    "lstm_5-50_by_12": lambda: recurrent("LSTM", 5, 50, 12),
    "gru_13-20_by_50": lambda: recurrent("GRU", 13, 20, 50),
    "attention_48_by_25": lambda: attention(48, 4, 25),
}
"""Widths, channel counts and lengths that fill no vector or tile evenly."""


def many_arguments(count: int) -> onnx.ModelProto:
    """A dense layer between so many inputs and outputs, each a number for each sample."""
    inputs, outputs = ([f"{stem}{n}" for n in range(count)] for stem in "xy")
    declared = (", ".join(f"float[batch, 1] {name}" for name in each) for each in (inputs, outputs))
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 17]> net ({}) => ({})'.format(*declared)
        + f"{{ x = Concat<axis = 1>({', '.join(inputs)})  h = MatMul(x, w)  t = Tanh(h)"
        + f"  y = MatMul(t, v)  {', '.join(outputs)} = Split<axis = 1>(y) }}"
    )
    for name, shape in {"w": (count, 16), "v": (16, count)}.items():
        weights = np.random.default_rng(0).standard_normal(shape, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    return model
