"""An ONNX graph in PyTorch: eager, and as the frozen TorchScript module that a user deploys."""

import warnings
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import onnx
import torch

from benchmarks.eager import graph_of
from benchmarks.torch_operators import apply, recurrent, recurrent_parameters


def eager_function(model: onnx.ModelProto) -> Callable[..., tuple[Any, ...]]:
    return graph_of(model).function(apply, torch.from_numpy)


def trainable_function(model: onnx.ModelProto, x: Any) -> tuple[Callable[[Any], Any], list[Any]]:
    """Of one input, with its parameters. A recurrent layer's are held as PyTorch's module does."""
    graph, values = graph_of(model).with_parameters_as_inputs()
    parameters = [torch.tensor(each, requires_grad=True) for each in values]
    layers: dict[int, list[Any]] = {}

    def apply_once_sorted(operator: str, operands: list[Any], settings: dict[str, Any]) -> Any:
        if operator not in ("LSTM", "GRU"):
            return apply(operator, operands, settings)
        if (key := id(operands[1])) not in layers:
            own = recurrent_parameters(operator, operands)
            layers[key] = [each.detach().requires_grad_() for each in own]
        return recurrent(operator, operands, layers[key])

    forward = graph.function(apply_once_sorted, torch.from_numpy)
    forward(x, *parameters)[0].sum().backward()
    used = [each for each in chain(parameters, *layers.values()) if each.grad is not None]
    return lambda x: forward(x, *parameters)[0], used


def frozen_module(model: onnx.ModelProto, inputs: Sequence[Any]) -> Any:
    forward = eager_function(model)
    members = {"forward": lambda _, *arguments: forward(*arguments)}
    module = type("Network", (torch.nn.Module,), members)().eval()
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.freeze(torch.jit.trace(module, tuple(inputs), check_trace=False))
