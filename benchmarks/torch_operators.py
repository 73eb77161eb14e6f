"""The operators of the benchmark's models, each as the one PyTorch function that exports to it.

The outputs are checked before they are timed, so an attribute that is overlooked here shows.
"""

from typing import Any

import torch
from torch.nn import functional

from benchmarks.graphs import slices

_DIRECT = {
    **{name: getattr(torch, name.lower()) for name in ("Add", "Sub", "Mul", "Div", "MatMul")},
    **{name: getattr(torch, name.lower()) for name in ("Relu", "Tanh", "Sigmoid", "Clip", "Erf")},
    "Gelu": functional.gelu,
    "HardSwish": functional.hardswish,
    "Identity": lambda x: x,
}


def apply(operator: str, operands: list[Any], settings: dict[str, Any]) -> Any:
    if operator in _DIRECT:
        return _DIRECT[operator](*operands)
    padded: list[Any] = [*operands, None, None, None]
    x, second, third = padded[:3]
    axis = settings.get("axis")
    match operator:
        case "Constant":
            return settings["value"]
        case "LeakyRelu":
            return functional.leaky_relu(x, settings.get("alpha", 0.01))
        case "Shape":
            return torch.tensor([int(extent) for extent in x.shape])
        case "ConstantOfShape":
            return settings["value"].expand(x.tolist()).contiguous()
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
            return recurrent(operator, operands, recurrent_parameters(operator, operands))
        case "ReduceMean":
            return x.mean(second.tolist(), keepdim=bool(settings.get("keepdims", 1)))
        case "Expand":
            return x.expand(torch.broadcast_shapes(x.shape, second.tolist()))
        case "ScatterElements" if settings.get("reduction") == b"add":
            return x.scatter_add(axis or 0, second, third)
        case "Slice":
            return x[slices(x.dim(), *(each.tolist() for each in operands[1:]))]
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
        case "Gather" if second.dim() == 1:
            return x.index_select(axis or 0, second)
    raise NotImplementedError(f"the benchmark has no PyTorch form of {operator}")


def recurrent_parameters(cell: str, operands: list[Any]) -> list[Any]:
    _, weights, recurrence, biases, *_ = operands
    # ONNX's gates are i, o, f, c and z, r, h; PyTorch's are i, f, c, o and r, z, h.
    order = [0, 2, 3, 1] if cell == "LSTM" else [1, 0, 2]
    return [
        torch.cat([each.chunk(len(order))[gate] for gate in order])
        for way in range(len(weights))
        for each in (weights[way], recurrence[way], *biases[way].chunk(2))
    ]


def recurrent(cell: str, operands: list[Any], parameters: list[Any]) -> Any:
    x, weights, _, _, _, *states = operands
    one_layer_with_biases = (True, 1, 0.0, False, len(weights) == 2, False)
    run, state = (torch.lstm, states) if cell == "LSTM" else (torch.gru, states[0])
    steps = run(x, state, parameters, *one_layer_with_biases)[0]
    return steps.unflatten(2, (len(weights), -1)).transpose(1, 2)
