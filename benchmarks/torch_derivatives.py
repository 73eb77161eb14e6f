"""`torch.func` as a contender, on a model with one input and one output, batch first.

Each loader takes the arguments of rosec's function of the same name, and gives its outputs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import onnx

from benchmarks.eager import graph_of
from benchmarks.python_peers import Call, Loader
from rosec.harness.arrays import Array


def _jvp(f: Callable[[Any], Any], x: Any, v: Any) -> Any:
    import torch

    return torch.func.jvp(f, (x,), (v,))


def _vjp(f: Callable[[Any], Any], x: Any, u: Any) -> Any:
    import torch

    y, pull = torch.func.vjp(f, x)
    return y, *pull(u)


def _jacfwd(f: Callable[[Any], Any], x: Any, _: Any) -> Any:
    """All samples move together, so that each layer is one large product."""
    import torch

    block, y = torch.func.jacfwd(lambda step: (f(x + step),) * 2, has_aux=True)(x[0] * 0)
    return y, block


def _jacrev(f: Callable[[Any], Any], x: Any, _: Any) -> Any:
    import torch

    block, y = torch.func.jacrev(lambda x: ((y := f(x)).sum(0), y), has_aux=True)(x)
    return y, block.movedim(y.dim() - 1, 0)


def _hvp(f: Callable[[Any], Any], x: Any, u: Any, v: Any) -> Any:
    import torch

    (y, _), (_, product) = torch.func.jvp(lambda x: _vjp(f, x, u), (x,), (v,))
    return y, product


def _gradient(f: Callable[..., Any], parameters: Sequence[Any], x: Any, u: Any) -> Any:
    import torch

    y, pull = torch.func.vjp(partial(f, x), *parameters)
    return y, torch.cat([each.ravel() for each in pull(u)])


def _load(mode: str, model: onnx.ModelProto, inputs: Sequence[Array]) -> tuple[Call, Call]:
    import torch

    from benchmarks.torch_operators import apply

    torch.set_num_threads(1)
    # oneDNN's LSTM has neither a forward derivative nor a rule for vmap.
    has_lstm = any(node.op_type == "LSTM" for node in model.graph.node)
    torch.backends.mkldnn.enabled = mode in ("vjp", "gradient") or not has_lstm
    graph, values = graph_of(model).with_parameters_as_inputs()
    forward, parameters = graph.function(apply, torch.from_numpy), [*map(torch.tensor, values)]
    # The model that measures an empty call is given one array, which serves for all.
    positions = (0, -2 % len(inputs), -1) if mode == "hvp" else (0, -1)
    arguments = [torch.from_numpy(inputs[position]) for position in positions]
    if mode == "gradient":
        run = partial(_gradient, lambda *all: forward(*all)[0], parameters, *arguments)
    else:
        run = partial(_BY_INPUTS[mode], lambda x: forward(x, *parameters)[0], *arguments)
    return run, lambda: [each.detach().numpy() for each in run()]


_BY_INPUTS: dict[str, Callable[..., Any]] = {
    "jvp": _jvp,
    "vjp": _vjp,
    "hvp": _hvp,
    "jacfwd": _jacfwd,
    "jacrev": _jacrev,
}


@dataclass(frozen=True)
class _Loader:
    """Unlike a closure, it stays equal to itself when it is sent to the worker again."""

    mode: str

    def __call__(self, model: onnx.ModelProto, inputs: Sequence[Array]) -> tuple[Call, Call]:
        return _load(self.mode, model, inputs)


LOADERS: dict[str, Loader] = {mode: _Loader(mode) for mode in (*_BY_INPUTS, "gradient")}
