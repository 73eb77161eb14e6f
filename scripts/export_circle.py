"""Write the `.circle` files of tests/frontend/tflite/exported with Samsung's exporter.

    pip install torch tico
    python scripts/export_circle.py tests/frontend/tflite/exported

Beside each goes an `.npz` file with an input, and the output that PyTorch gives for it.
"""

import sys
from pathlib import Path

import numpy as np
import tico
import torch
from torch import nn


class Attention(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.project, self.norm = nn.Linear(8, 24), nn.LayerNorm(8)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        query, key, value = self.project(x).split(8, -1)
        weights = torch.softmax(query @ key.transpose(1, 2) / 8**0.5, -1)
        return self.norm(x + weights @ value)[:, 1:].sigmoid().mean(1)


def main(folder: Path) -> None:
    torch.manual_seed(0)
    image = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU6(),
        nn.Conv2d(8, 8, 3, stride=2, groups=8),
        nn.InstanceNorm2d(8, affine=True),
        nn.LeakyReLU(),
        nn.ConvTranspose2d(8, 4, 2, stride=2),
        nn.MaxPool2d(2),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(16, 5),
        nn.Softmax(1),
    )
    dense = nn.Sequential(
        nn.Linear(6, 8), nn.Tanh(), nn.RMSNorm(8, 1e-5), nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 2)
    )
    attention = Attention()
    networks = {
        "image": (image, (1, 3, 10, 10)),
        "dense": (dense, (3, 6)),
        "attention": (attention, (1, 5, 8)),
    }
    for name, (network, shape) in networks.items():
        x = torch.randn(shape)
        tico.convert(network.eval(), (x,)).save(str(folder / f"{name}.circle"))
        np.savez(folder / f"{name}.npz", x=x.numpy(), y=network(x).detach().numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
