"""An ONNX graph in PyTorch: eager, and as the frozen TorchScript module that a user would deploy.

It knows the operators of the benchmark's models, each as the one PyTorch function that exports
to it. The outputs are checked before they are timed, so an attribute that it overlooks shows.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import onnx
import torch
from torch.nn import functional

_DIRECT = {
    **{name: getattr(torch, name.lower()) for name in ("Add", "Sub", "Mul", "Div", "MatMul")},
    **{name: getattr(torch, name.lower()) for name in ("Relu", "Tanh", "Sigmoid", "Clip")},
    "Gelu": functional.gelu,
    "Identity": lambda x: x,
}


def eager_function(model: onnx.ModelProto) -> Callable[..., tuple[Any, ...]]:
    graph = model.graph
    constants = {tensor.name: _tensor(tensor) for tensor in graph.initializer}
    names = [value.name for value in graph.input if value.name not in constants]
    steps = [
        (node, {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute})
        for node in _with_linear_layers(graph, {*constants})
    ]

    def forward(*arguments: Any) -> tuple[Any, ...]:
        values = {"": None, **constants, **dict(zip(names, arguments, strict=True))}
        for node, settings in steps:
            results = _apply(node.op_type, [values[name] for name in node.input], settings)
            several = results if isinstance(results, tuple) else (results,)
            values.update(zip(node.output, several, strict=False))
        return tuple(values[output.name] for output in graph.output)

    return forward


def frozen_module(model: onnx.ModelProto, inputs: Sequence[Any]) -> Any:
    forward = eager_function(model)
    members = {"forward": lambda _, *arguments: forward(*arguments)}
    module = type("Network", (torch.nn.Module,), members)().eval()
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.freeze(torch.jit.trace(module, tuple(inputs), check_trace=False))


def _with_linear_layers(graph: onnx.GraphProto, constants: set[str]) -> list[onnx.NodeProto]:
    """An exporter splits a linear layer into MatMul and Add; PyTorch runs it as one."""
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


def _tensor(tensor: onnx.TensorProto) -> Any:
    return torch.from_numpy(onnx.numpy_helper.to_array(tensor).copy())


def _apply(operator: str, operands: list[Any], settings: dict[str, Any]) -> Any:
    if operator in _DIRECT:
        return _DIRECT[operator](*operands)
    padded: list[Any] = [*operands, None, None, None]
    x, second, third = padded[:3]
    axis = settings.get("axis")
    match operator:
        case "Constant":
            return _tensor(settings["value"])
        case "LeakyRelu":
            return functional.leaky_relu(x, settings.get("alpha", 0.01))
        case "Shape":
            return torch.tensor([int(extent) for extent in x.shape])
        case "ConstantOfShape":
            return _tensor(settings["value"]).expand(x.tolist()).contiguous()
        case "Gemm":
            return functional.linear(x, second if settings.get("transB") else second.T, third)
        case "Conv" | "ConvTranspose":
            name = f"{'conv' if operator == 'Conv' else 'conv_transpose'}{x.dim() - 2}d"
            strides, pads = settings.get("strides", 1), settings.get("pads", [0] * 6)[: x.dim() - 2]
            convolve = getattr(functional, name)
            return convolve(x, second, third, strides, pads, groups=settings.get("group", 1))
        case "MaxPool":
            return functional.max_pool2d(x, settings["kernel_shape"], settings["strides"])
        case "LayerNormalization":
            shape = [int(extent) for extent in second.shape]
            return functional.layer_norm(x, shape, second, third, settings.get("epsilon", 1e-5))
        case "Softmax":
            return x.softmax(-1 if axis is None else axis)
        case "LSTM" | "GRU":
            return _recurrent(operator, operands)
        case "Flatten":
            return x.flatten(1)
        case "Reshape":
            return x.reshape([extent or x.shape[at] for at, extent in enumerate(second.tolist())])
        case "Transpose":
            return x.permute(settings["perm"])
        case "Squeeze":
            return x.squeeze(int(second))
        case "Unsqueeze":
            return x.unsqueeze(int(second))
        case "Concat":
            return torch.cat(operands, axis)
        case "Split":
            return x.split(second.tolist(), axis)
        case "Gather" if second.dim() == 0:
            return x.select(axis or 0, int(second))
    raise NotImplementedError(f"the benchmark has no PyTorch form of {operator}")


def _recurrent(cell: str, operands: list[Any]) -> Any:
    x, weights, recurrence, biases, _, *states = operands
    # ONNX's gates are i, o, f, c and z, r, h; PyTorch's are i, f, c, o and r, z, h.
    order = [0, 2, 3, 1] if cell == "LSTM" else [1, 0, 2]
    parameters = [
        torch.cat([each.chunk(len(order))[gate] for gate in order])
        for each in (weights[0], recurrence[0], *biases[0].chunk(2))
    ]
    one_layer_with_biases = (True, 1, 0.0, False, False, False)
    run, state = (torch.lstm, states) if cell == "LSTM" else (torch.gru, states[0])
    return run(x, state, parameters, *one_layer_with_biases)[0].unsqueeze(1)
