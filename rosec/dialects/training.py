"""The losses, the optimisers and their settings, as callers and checkpoints know them."""

import math
from enum import IntEnum

import numpy as np

from rosec.dialects.syntax import DType

OPTIMIZER = "optimizer"
"""The record."""
WEIGHTED = "weighted_mse"
ENTRIES = {"mse": ("mse", WEIGHTED), "cross_entropy": ("cross_entropy",)}
"""What a caller has for each loss."""
IGNORED_LABEL = -100
"""PyTorch's `ignore_index`."""


class Setting(IntEnum):
    """Under PyTorch's names. Each is 0 or more."""

    LR, MOMENTUM, BETA1, BETA2, EPS, WEIGHT_DECAY, MAX_NORM = range(7)

    @property
    def limit(self) -> float:
        """Which it stays below."""
        return 1.0 if self in (Setting.BETA1, Setting.BETA2) else math.inf

    def least(self, dtype: DType) -> float:
        """For parameters of this type. Adam divides by `eps` where a gradient has been 0."""
        return float(np.finfo(dtype).tiny) if self is Setting.EPS else 0.0


STEPS = len(Setting)
"""Is read like a setting."""


class Method(IntEnum):
    SGD, ADAM, ADAMW = range(3)

    @property
    def defaults(self) -> dict[Setting, float]:
        """PyTorch's, for each setting that it has. A norm of 0 stands for no clipping."""
        adam = {Setting.BETA1: 0.9, Setting.BETA2: 0.999, Setting.EPS: 1e-8}
        return {
            Setting.LR: 1e-3,
            **({Setting.MOMENTUM: 0.0} if self is Method.SGD else adam),
            Setting.WEIGHT_DECAY: 1e-2 if self is Method.ADAMW else 0.0,
            Setting.MAX_NORM: 0.0,
        }

    @property
    def moments(self) -> int:
        """How many numbers it keeps for each parameter."""
        return 1 if self is Method.SGD else 2
