"""A workload as straight-line PyTorch, at one size of batch.

Running a graph reads shapes out of tensors, at which `torch.compile` would break it into pieces.
So it runs once, and the calls that depend on its input are recorded.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx.node import map_aggregate

from benchmarks.graphs import Graph
from benchmarks.torch_operators import apply


class _Recorder(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, x: Any) -> None:
        super().__init__()
        self.graph, self.constants = torch.fx.Graph(), torch.nn.Module()
        # Tensors hash by identity.
        self.nodes = {x: self.graph.placeholder("x")}

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs := kwargs or {}))
        operands: list[Any] = []
        map_aggregate((args, kwargs), operands.append)
        several = result if isinstance(result, tuple | list) else [result]
        varies = any(torch.is_tensor(x) and x in self.nodes for x in operands)
        if varies and any(map(torch.is_tensor, several)):
            recorded, name = map_aggregate((args, kwargs), self._operand), function.__name__
            if getattr(torch.Tensor, name, None) is function:
                node = self.graph.call_method(name, *recorded)
            else:
                node = self.graph.call_function(function, *recorded)
            if several is result:
                for position, each in enumerate(result):
                    self.nodes[each] = self.graph.call_function(operator.getitem, (node, position))
            else:
                self.nodes[result] = node
        return result

    def _operand(self, value: Any) -> Any:
        if not torch.is_tensor(value):
            return value
        if value in self.nodes:
            return self.nodes[value]
        self.constants.register_buffer(name := f"constant_{len(self.graph.nodes)}", value)
        return self.graph.get_attr(name)


def twin_of(graph: Graph, x: Any) -> Any:
    """A module that takes inputs like `x`, on its device."""
    forward = graph.function(apply, lambda array: torch.from_numpy(array).to(x.device))
    with x.device, _Recorder(x) as recorder:
        (y,) = forward(x)
    recorder.graph.output(recorder.nodes[y])
    return torch.fx.GraphModule(recorder.constants, recorder.graph)
