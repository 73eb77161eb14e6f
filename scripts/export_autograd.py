"""Export small PyTorch networks with autograd's derivatives, for the tests to compare with.

Each gives NAME.onnx in float64, and NAME.npz with an input `x`, the output `y`, and `jacobian`:
that of each sample, with the output's axes before the input's. For a cotangent `u` and a tangent
`v` it also has `hvp`, and the gradient by each parameter under that one's name after `by `.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import nn
from torch._decomp import get_decompositions
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

EPSILON = 2.0**-17
"""ONNX stores it as float32, where this one is exact."""
SAMPLES = 3


def _network(forward: Callable[..., Any], *layers: Any) -> Any:
    """A module that computes `forward(x, *layers)`."""
    module = type("Network", (nn.Module,), {"forward": lambda _, x: forward(x, *layers)})()
    module.layers = nn.ModuleList(layers)
    return module


def _dense() -> tuple[Any, Any]:
    layers = nn.Sequential(
        *(nn.Linear(3, 12), nn.Tanh(), nn.Linear(12, 12), nn.LayerNorm(12, EPSILON), nn.GELU()),
        *(nn.Linear(12, 8), nn.SiLU(), nn.Linear(8, 3), nn.Softplus()),
    )
    return layers, torch.randn(SAMPLES, 3)


def _recurrent() -> tuple[Any, Any]:
    lstm = nn.LSTM(2, 3, batch_first=True, bidirectional=True)
    gru = nn.GRU(6, 4, batch_first=True)
    network = _network(lambda x, lstm, gru: gru(lstm(x)[0])[0][:, -1], lstm, gru)
    return network, torch.randn(SAMPLES, 4, 2)


def _image() -> tuple[Any, Any]:
    normalisation = nn.BatchNorm2d(4, EPSILON)
    normalisation.running_var.uniform_(0.5, 2)
    layers = nn.Sequential(
        *(nn.Conv2d(2, 4, 3, padding=1, padding_mode="reflect"), nn.ReLU(), normalisation),
        *(nn.MaxPool2d(3, 2, 1), nn.ConvTranspose2d(4, 4, 2, 2, groups=2), nn.ELU()),
        *(nn.InstanceNorm2d(4, EPSILON), nn.Conv2d(4, 2, 2, 2, dilation=2), nn.AvgPool2d(2, 1)),
    )
    return layers, torch.randn(SAMPLES, 2, 6, 7)


def _attention() -> tuple[Any, Any]:
    future = torch.ones(3, 3).triu(1).bool()

    def forward(x: Any, projection: Any, norm: Any) -> Any:
        q, k, v = projection(x).reshape(-1, 3, 3, 2, 4).permute(2, 0, 3, 1, 4).unbind()
        scores = (q @ k.transpose(2, 3) / 2).masked_fill(future, -torch.inf)
        mixed = scores.softmax(-1) @ v
        return norm(mixed.transpose(1, 2).flatten(2)).mean(1).log_softmax(-1)

    return _network(forward, nn.Linear(2, 24), nn.LayerNorm(8, EPSILON)), torch.randn(SAMPLES, 3, 2)


def _messages() -> tuple[Any, Any]:
    senders, receivers = torch.tensor([[0, 1, 1, 3, 2, 1], [1, 0, 2, 2, 2, 3]])

    def forward(x: Any, layer: Any) -> Any:
        sent = layer(x[:, senders] - x[:, receivers]).tanh()
        return x.scatter_add(1, receivers[:, None].expand_as(sent), sent)

    return _network(forward, nn.Linear(2, 2)), torch.randn(SAMPLES, 4, 2)


def _side_by_side(*functions: Callable[[Any], Any]) -> Any:
    return _network(lambda x: torch.stack([function(x) for function in functions], 1))


def _kinks() -> tuple[Any, Any]:
    network = _side_by_side(
        *(torch.relu, torch.abs, torch.sign, torch.floor, torch.round, torch.square),
        lambda x: functional.selu(x),
        *(functional.softplus, functional.softsign, functional.mish),
        lambda x: functional.hardsigmoid(x),
        *(functional.hardswish, functional.leaky_relu),
        lambda x: functional.elu(x, 0.5),
        lambda x: functional.celu(x, 0.5),
        lambda x: functional.prelu(x, x.new_tensor([0.25])),
        lambda x: x.clamp(-1, 1),
        lambda x: x.clamp(min=0),
        lambda x: torch.maximum(x, 2 - x),
        lambda x: torch.minimum(x, x * x),
        lambda x: torch.where(x > 0, x, 3 * x),
        lambda x: x**3,
        lambda x: x.fmod(2),
    )
    return network, torch.tensor([[-3.0], [-1], [0], [1], [3], [0.3]])


def _ties() -> tuple[Any, Any]:
    pairs = torch.tensor([0, 0, 0, 0])
    network = _side_by_side(
        *(lambda x: x.amax(1), lambda x: x.amin(1), lambda x: x.prod(1)),
        *(lambda x: x.norm(2, 1), lambda x: x.norm(1, 1), lambda x: x.logsumexp(1)),
        *(lambda x: x.softmax(1)[:, 1], lambda x: x.log_softmax(1)[:, 1]),
        lambda x: functional.max_pool1d(x[:, None], 4)[:, 0, 0],
        lambda x: functional.max_pool1d(x[:, None], 3, 1).sum((1, 2)),
        lambda x: x.scatter_reduce(1, pairs.expand_as(x), x.flip(1), "amax")[:, 0],
    )
    return network, torch.tensor([[1.0, 2, 2, -1], [0, 0, 0, 0], [2, 0, 3, 3], [0, 5, 0, 1]])


def _forces() -> tuple[Any, Any]:
    """Of three atoms: minus the gradient of an energy that is a network of their distances."""
    layers = nn.Sequential(nn.Linear(3, 6), nn.SiLU(), nn.Linear(6, 6), nn.Tanh(), nn.Linear(6, 1))

    def forward(x: Any, layers: Any) -> Any:
        def energy(places: Any) -> Any:
            return layers((places - places.roll(1, 1)).square().sum(2).sqrt()).square().sum()

        return -torch.func.grad(energy)(x)

    return _network(forward, layers), torch.randn(SAMPLES + 1, 3, 2)


CASES = (_dense, _recurrent, _image, _attention, _messages, _kinks, _ties, _forces)


def _elu(x: Any, alpha: float) -> Any:
    return torch.where(x <= 0, alpha * x.expm1(), x)


_SPELLED_OUT: dict[str, Any] = {
    "hardsigmoid": lambda x: functional.relu6(x + 3) / 6,
    "elu": lambda x, alpha=1.0, inplace=False: _elu(x, alpha),
    "selu": lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772),
}
"""PyTorch has no second derivative of the first. At 0, the others take their slope from the left
and their second derivative from the right."""


def _products(network: Any, x: Any) -> dict[str, Any]:
    x, named = x.clone().requires_grad_(), dict(network.named_parameters())
    with patch.multiple(functional, **_SPELLED_OUT):
        y = network(x)
    u, v = torch.randn(y.shape), torch.randn(x.shape)
    by_x, *others = torch.autograd.grad(y, [x, *named.values()], u, create_graph=True)
    (hvp,) = torch.autograd.grad(by_x, x, v)
    gradients = {f"by {name}": each.detach() for name, each in zip(named, others, strict=True)}
    return {"u": u, "v": v, "hvp": hvp, **gradients}


def export(case: Callable[[], tuple[Any, Any]], stem: Path) -> None:
    torch.manual_seed(0)
    network, x = case()
    network.eval()
    y = network(x).detach()
    whole = torch.autograd.functional.jacobian(network, x)
    jacobian = whole.diagonal(0, 0, y.dim()).movedim(-1, 0)
    np.savez_compressed(
        stem.with_suffix(".npz"), x=x, y=y, jacobian=jacobian, **_products(network, x)
    )
    names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": {0: "batch"}}}
    with warnings.catch_warnings(action="ignore"):
        if case is _forces:
            # The exporters take a gradient only once it has been traced into plain operators.
            traced = make_fx(network, get_decompositions([torch.ops.aten.silu_backward]))(x)
            del names["dynamic_axes"]
            model = torch.onnx.export(
                traced, (x,), verbose=False, optimize=False, **names
            ).model_proto
            for node in model.graph.node:
                node.ClearField("metadata_props")
            stem.with_suffix(".onnx").write_bytes(model.SerializeToString())
        else:
            torch.onnx.export(network, (x,), stem.with_suffix(".onnx"), dynamo=False, **names)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.export_autograd", description=__doc__)
    parser.add_argument(
        "folder", type=Path, nargs="?", default=Path("tests/passes/derivatives/autograd")
    )
    folder = parser.parse_args().folder
    folder.mkdir(exist_ok=True)
    torch.set_default_dtype(torch.float64)
    for case in CASES:
        export(case, folder / case.__name__.lstrip("_"))


if __name__ == "__main__":
    main()
