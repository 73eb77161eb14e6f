"""An ONNX graph as a Python function over another library's arrays."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import onnx

from rosec.harness.arrays import Array

Apply: TypeAlias = Callable[[str, list[Any], dict[str, Any]], Any]
"""From an operator's name, operands and attributes to its result, or a tuple of them."""


def graph_function(
    model: onnx.ModelProto, apply: Apply, tensor: Callable[[Array], Any]
) -> Callable[..., tuple[Any, ...]]:
    graph = model.graph

    def converted(value: Any) -> Any:
        is_tensor = isinstance(value, onnx.TensorProto)
        return tensor(onnx.numpy_helper.to_array(value).copy()) if is_tensor else value

    constants = {each.name: converted(each) for each in graph.initializer}
    names = [value.name for value in graph.input if value.name not in constants]
    steps = [
        (node, {a.name: converted(onnx.helper.get_attribute_value(a)) for a in node.attribute})
        for node in _with_linear_layers(graph, {*constants})
    ]

    def forward(*arguments: Any) -> tuple[Any, ...]:
        values = {"": None, **constants, **dict(zip(names, arguments, strict=True))}
        for node, settings in steps:
            results = apply(node.op_type, [values[name] for name in node.input], settings)
            several = results if isinstance(results, tuple) else (results,)
            values.update(zip(node.output, several, strict=False))
        return tuple(values[output.name] for output in graph.output)

    return forward


def slices(
    rank: int,
    starts: list[int],
    ends: list[int],
    axes: Sequence[int] = (),
    steps: Sequence[int] = (),
) -> tuple[slice, ...]:
    """The index that does what a Slice node does."""
    index = [slice(None)] * rank
    for axis, *bounds in zip(axes or range(rank), starts, ends, steps or [1] * rank, strict=False):
        index[axis] = slice(*bounds)
    return tuple(index)


def _with_linear_layers(graph: onnx.GraphProto, constants: set[str]) -> list[onnx.NodeProto]:
    """An exporter splits a linear layer into MatMul and Add; its framework ran it as one."""
    products = {node.output[0]: node for node in graph.node if node.op_type == "MatMul"}

    def joined(node: onnx.NodeProto) -> onnx.NodeProto:
        if node.op_type == "Add":
            for product, bias in (node.input, node.input[::-1]):
                if product in products and {bias, products[product].input[1]} <= constants:
                    inputs = [*products[product].input, bias]
                    return onnx.helper.make_node("Gemm", inputs, node.output)
        return node

    nodes = [joined(node) for node in graph.node]
    read = {name for node in nodes for name in node.input} | {each.name for each in graph.output}
    return [node for node in nodes if not read.isdisjoint(node.output)]
