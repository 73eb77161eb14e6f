"""One step of each optimiser, by PyTorch's formulas. Settings are tensors of rank 0."""

from typing import NamedTuple

from rosec.building.tensor import Tensor, apply

_CLIPPING_EPSILON = 1e-6


def clipping_factor(norm: Tensor, most: Tensor) -> Tensor:
    return apply("min", most / (norm + _CLIPPING_EPSILON), 1)


class Sgd(NamedTuple):
    rate: Tensor
    momentum: Tensor
    decay: Tensor

    def step(self, parameter: Tensor, gradient: Tensor, velocity: Tensor) -> tuple[Tensor, Tensor]:
        velocity = self.momentum * velocity + (gradient + self.decay * parameter)
        return parameter - self.rate * velocity, velocity


class Adam(NamedTuple):
    rate: Tensor
    beta1: Tensor
    beta2: Tensor
    epsilon: Tensor
    decay: Tensor
    """Adam's, which joins the gradient."""
    decoupled_decay: Tensor
    """AdamW's, which shrinks the parameter."""

    def step(
        self, count: Tensor, parameter: Tensor, gradient: Tensor, mean: Tensor, square: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """`count` is 1 in the first step. Scalars are worked out in the settings' own type."""
        count = count.cast(self.rate.dtype)
        size = self.rate / (1 - apply("pow", self.beta1, count))
        correction = 1 / apply("sqrt", 1 - apply("pow", self.beta2, count))
        kept = 1 - self.rate * self.decoupled_decay

        def narrow(setting: Tensor) -> Tensor:
            return setting.cast(parameter.dtype)

        gradient = gradient + narrow(self.decay) * parameter
        mean = mean + (gradient - mean) * narrow(1 - self.beta1)
        square = narrow(self.beta2) * square + narrow(1 - self.beta2) * gradient * gradient
        scale = apply("sqrt", square) * narrow(correction) + narrow(self.epsilon)
        return parameter * narrow(kept) - narrow(size) * mean / scale, mean, square
