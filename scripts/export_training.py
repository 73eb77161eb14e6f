"""Train a small network with PyTorch in float64, and store the results for the tests.

The file has the data, the first parameters, and for each run its losses and last parameters.
`tests/training/runs.py` lists the runs.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from tests.training.runs import FROZEN, RUNS, SHAPES, STEPS, STORED, Run, batch_of, rate_at

SAMPLES = 64
OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}


def train(run: Run, arrays: dict[str, Any]) -> tuple[Any, Any]:
    p = {name: torch.tensor(arrays[name], requires_grad=name != FROZEN) for name in SHAPES}
    settings: dict[str, Any] = dict(run.settings)
    most = settings.pop("max_norm", None)
    if "beta1" in settings:
        settings["betas"] = settings.pop("beta1"), settings.pop("beta2")
    optimizer, losses = OPTIMIZERS[run.method](p.values(), **settings), []
    for step in range(STEPS):
        x, target, weight, labels = (
            torch.tensor(arrays[name][batch_of(step)])
            for name in ("x", "target", "weight", "labels")
        )
        y = torch.tanh(x @ p["w1"].T + p["b1"]) @ p["w2"].T + p["b2"]
        if run.loss == "cross_entropy":
            loss = functional.cross_entropy(y, labels)
        else:
            loss = functional.mse_loss(y, target, weight=None if run.loss == "mse" else weight)
        optimizer.zero_grad()
        loss.backward()
        if most:
            torch.nn.utils.clip_grad_norm_(p.values(), most)
        if "lr" in settings:
            optimizer.param_groups[0]["lr"] = rate_at(run, step)
        optimizer.step()
        losses.append(loss.item())
    return np.array(losses), np.concatenate([x.detach().numpy().ravel() for x in p.values()])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.export_training", description=__doc__)
    parser.add_argument("path", type=Path, nargs="?", default=STORED)
    random = np.random.default_rng(0)
    arrays: dict[str, Any] = {
        name: 0.5 * random.standard_normal(shape) for name, shape in SHAPES.items()
    }
    x = random.standard_normal((SAMPLES, SHAPES["w1"][1]))
    target = np.sin(x[:, :3] + x[:, 3:])
    labels = np.where(np.arange(SAMPLES) % 7 == 3, -100, target.argmax(1))
    arrays |= {
        "x": x,
        "target": target,
        "weight": random.uniform(0, 2, target.shape),
        "labels": labels,
    }
    for name, run in RUNS.items():
        arrays[f"{name} losses"], arrays[f"{name} parameters"] = train(run, arrays)
    np.savez_compressed(parser.parse_args().path, **arrays)


if __name__ == "__main__":
    main()
