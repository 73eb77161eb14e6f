"""Exports networks whose parameters PyTorch's exporters merge, fold, repeat or drop.

Each goes through both exporters with their default settings, fresh and after one step of descent.
A fresh one's `.npz` has that step's input and cotangent, and PyTorch's output after it.

    python -m scripts.export_origins tests/frontend/origins
"""

# mypy: allow-subclassing-any

import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

RATE = 0.1
_UNREAD = ("stack_trace", "class_hierarchy", "namespace")
"""Notes that are large, and hold paths."""


class Merged(nn.Module):
    """Its buffers, fillers and fresh layers are all the same ones and zeros."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(4))
        self.register_buffer("std", torch.ones(4))
        self.batch, self.bare = nn.BatchNorm1d(4), nn.LayerNorm(4, elementwise_affine=False)
        self.g1, self.g2 = nn.GroupNorm(4, 4), nn.GroupNorm(2, 4)
        self.n1, self.n2, self.last = nn.LayerNorm(4), nn.LayerNorm(4), nn.Linear(4, 4)
        self.gain, self.other = (nn.Parameter(torch.tensor(0.5)) for _ in range(2))
        nn.init.zeros_(self.last.bias)

    def forward(self, x: Tensor) -> Tensor:
        x = self.batch((x - self.mean) / self.std * torch.tensor([1.0, 2, 3, 4])).tanh()
        x = self.bare(self.g2(self.g1(x).tanh()) * self.gain).tanh() * 0.5
        x = self.n2(self.n1(x).tanh()).mean(1) * self.other
        y: Tensor = self.last(self.last(x).tanh())
        return y


class Twice(nn.Module):
    """The newer exporter does not merge the two copies of a weight as large as `wide`'s."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.norm = nn.Linear(4, 4), nn.LayerNorm(4)
        self.cell, self.wide = nn.GRU(4, 4), nn.Linear(4, 260, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        for _ in range(2):
            x = self.cell(self.norm(self.first(x)))[0]
            x = x + self.wide(x).tanh()[..., :4]
        return x


class Copies(nn.Module):
    """An encoder starts with copies of one layer."""

    def __init__(self) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(4, 2, 6, 0.0)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.across = nn.MultiheadAttention(4, 2)

    def forward(self, x: Tensor) -> Tensor:
        memory = self.encoder(x)
        y: Tensor = self.across(x, memory, memory, need_weights=False)[0]
        return y


class Tied(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down, self.norm = nn.Linear(4, 3), nn.GroupNorm(2, 4)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.down(self.norm(self.norm(x).tanh())).tanh() @ self.down.weight
        return y


class Folded(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.one, self.heat = nn.Parameter(torch.tensor(1.0)), nn.Parameter(torch.tensor(0.3))
        self.half_scale, self.rows = nn.Parameter(torch.randn(4)), nn.Parameter(torch.randn(2, 4))
        self.last = nn.Linear(4, 2)

    def forward(self, x: Tensor) -> Tensor:
        x = (x * self.one).tanh() * self.heat.exp() * (2 * self.half_scale)
        y: Tensor = self.last((x * self.rows[0]).tanh() + self.rows[1])
        return y


def _export(network: nn.Module, x: Tensor, stem: Path) -> None:
    program = torch.onnx.export(network, (x,), input_names=["x"], verbose=False)
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        kept = {x.key: x.value for x in node.metadata_props if not x.key.endswith(_UNREAD)}
        onnx.helper.set_metadata_props(node, kept)
    onnx.save(model, f"{stem}.onnx")
    torch.onnx.export(network, (x,), f"{stem}_older.onnx", input_names=["x"], dynamo=False)


def main(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for kind in (Merged, Twice, Copies, Tied, Folded):
        torch.manual_seed(0)
        network, x, name = kind().eval(), torch.randn(2, 4, 4), kind.__name__.lower()
        _export(network, x, folder / name)
        if kind is Folded:
            for frozen in ("one", "heat", "half_scale"):
                network.get_parameter(frozen).requires_grad_(False)
        y = network(x)
        y.backward(u := torch.randn_like(y) / 4)
        torch.optim.SGD(network.parameters(), RATE).step()
        np.savez(folder / name, x=x, u=u, after=network(x).detach(), rate=RATE)
        if kind in (Merged, Twice, Tied):
            _export(network, x, folder / f"{name}_trained")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
