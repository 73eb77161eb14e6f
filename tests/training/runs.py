"""The trainings that `scripts/export_training.py` has PyTorch do, and that the tests repeat."""

from pathlib import Path
from typing import NamedTuple

STORED = Path(__file__).with_name("pytorch.npz")
SHAPES = {"w1": (9, 4), "b1": (9,), "w2": (3, 9), "b2": (3,)}
FROZEN, STEPS = "b1", 100


class Run(NamedTuple):
    method: str
    loss: str
    settings: dict[str, float]


_ADAM = {"lr": 0.03, "beta1": 0.8, "beta2": 0.99, "eps": 1e-6, "weight_decay": 0.05}
RUNS = {
    "default sgd": Run("sgd", "cross_entropy", {}),
    "default adam": Run("adam", "mse", {}),
    "default adamw": Run("adamw", "weighted_mse", {}),
    "sgd": Run("sgd", "mse", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.01, "max_norm": 0.5}),
    "adam": Run("adam", "weighted_mse", _ADAM | {"max_norm": 0.5}),
    "adamw": Run("adamw", "cross_entropy", _ADAM),
}


def batch_of(step: int) -> slice:
    """From 1 sample to 58, so that every size of tile is used."""
    return slice(step % 3, step % 3 + 1 + 19 * step % 58)


def rate_at(run: Run, step: int) -> float:
    return run.settings["lr"] * 0.98**step
