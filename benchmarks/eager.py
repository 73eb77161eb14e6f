"""An ONNX model as the graph that its framework ran."""

from typing import Any

import onnx

from benchmarks.graphs import Graph, Step


def graph_of(model: onnx.ModelProto) -> Graph:
    def plain(value: Any) -> Any:
        return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value

    def step(node: onnx.NodeProto) -> Step:
        settings = {a.name: plain(onnx.helper.get_attribute_value(a)) for a in node.attribute}
        return Step(node.op_type, [*node.input], [*node.output], settings)

    graph = model.graph
    constants = {each.name: plain(each) for each in graph.initializer}
    return Graph(
        inputs=[value.name for value in graph.input if value.name not in constants],
        outputs=[value.name for value in graph.output],
        constants=constants,
        steps=[*map(step, _with_linear_layers(graph, {*constants}))],
    )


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
