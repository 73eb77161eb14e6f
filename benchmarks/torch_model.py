"""An ONNX graph in PyTorch: eager, and as the frozen TorchScript module that a user deploys."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import onnx
import torch

from benchmarks.eager import graph_of
from benchmarks.torch_operators import apply


def eager_function(model: onnx.ModelProto) -> Callable[..., tuple[Any, ...]]:
    return graph_of(model).function(apply, torch.from_numpy)


def frozen_module(model: onnx.ModelProto, inputs: Sequence[Any]) -> Any:
    forward = eager_function(model)
    members = {"forward": lambda _, *arguments: forward(*arguments)}
    module = type("Network", (torch.nn.Module,), members)().eval()
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.freeze(torch.jit.trace(module, tuple(inputs), check_trace=False))
