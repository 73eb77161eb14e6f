"""One step of each optimiser, by PyTorch's formulas. Settings are tensors of rank 0."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rosec.building.tensor import Tensor, apply, where
from rosec.dialects.syntax import DType
from rosec.dialects.training import Method, Setting

_CLIPPING_EPSILON = 1e-6


def clipping_factor(norm: Tensor, most: Tensor) -> Tensor:
    return apply("min", most / (norm + _CLIPPING_EPSILON), 1)


def _flushed(moment: Tensor) -> Tensor:
    """That of a dead unit would decay to a subnormal number and stay there, which can be slow."""
    return where(abs(moment) < float(np.finfo(moment.dtype).tiny), 0, moment)


class Sgd(NamedTuple):
    rate: Tensor
    momentum: Tensor
    decay: Tensor

    def step(self, parameter: Tensor, gradient: Tensor, velocity: Tensor) -> tuple[Tensor, Tensor]:
        velocity = _flushed(self.momentum * velocity + (gradient + self.decay * parameter))
        return parameter - self.rate * velocity, velocity


class AdamStep(NamedTuple):
    """The numbers that all parameters share in one step, in their type."""

    size: Tensor
    correction: Tensor
    kept: Tensor
    decay: Tensor
    mean_share: Tensor
    square_kept: Tensor
    square_share: Tensor
    epsilon: Tensor

    def step(
        self, parameter: Tensor, gradient: Tensor, mean: Tensor, square: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        gradient = gradient + self.decay * parameter
        mean = _flushed(mean + (gradient - mean) * self.mean_share)
        square = _flushed(self.square_kept * square + self.square_share * gradient * gradient)
        scale = apply("sqrt", square) * self.correction + self.epsilon
        return parameter * self.kept - self.size * mean / scale, mean, square


class Adam(NamedTuple):
    rate: Tensor
    beta1: Tensor
    beta2: Tensor
    epsilon: Tensor
    decay: Tensor
    """Adam's, which joins the gradient."""
    decoupled_decay: Tensor
    """AdamW's, which shrinks the parameter."""

    def at(self, count: Tensor, dtype: DType) -> AdamStep:
        """`count` is 1 in the first step. All is worked out in the settings' own type."""
        count = count.cast(self.rate.dtype)
        wide = AdamStep(
            size=self.rate / (1 - apply("pow", self.beta1, count)),
            correction=1 / apply("sqrt", 1 - apply("pow", self.beta2, count)),
            kept=1 - self.rate * self.decoupled_decay,
            decay=self.decay,
            mean_share=1 - self.beta1,
            square_kept=self.beta2,
            square_share=1 - self.beta2,
            epsilon=self.epsilon,
        )
        return AdamStep(*(each.cast(dtype) for each in wide))


def rule_of(
    family: Method, settings: Mapping[Setting, Tensor], method: Tensor, count: Tensor, dtype: DType
) -> Sgd | AdamStep:
    """For the step of this count. Adam and AdamW are one family, in which `method` chooses."""
    rate, decay = settings[Setting.LR], settings[Setting.WEIGHT_DECAY]
    if family is Method.SGD:
        return Sgd(*(each.cast(dtype) for each in (rate, settings[Setting.MOMENTUM], decay)))
    beta1, beta2, epsilon = (settings[each] for each in (Setting.BETA1, Setting.BETA2, Setting.EPS))
    is_decoupled = method.equals(Method.ADAMW)
    decays = where(is_decoupled, 0, decay), where(is_decoupled, decay, 0)
    return Adam(rate, beta1, beta2, epsilon, *decays).at(count, dtype)
