"""Activation functions. Each passes NaN on, and none overflows on the way to a finite result."""

import math

import numpy as np

from rosec.building.builder import check_choice
from rosec.building.tensor import Tensor, apply, iota, where
from rosec.dialects import index
from rosec.frontend import formulas
from rosec.frontend.formulas import (
    clamp,
    exp,
    maximum,
    minimum,
    position_of,
    scaled,
    sigmoid,
    tanh,
    widened,
)
from rosec.frontend.onnx.table import operator


@operator("Relu")
def relu(x: Tensor) -> Tensor:
    return maximum(x, 0)


@operator("LeakyRelu", wide=True)
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return where(x <= 0, x * alpha, x)


@operator("PRelu")
def parametric_relu(x: Tensor, slope: Tensor) -> Tensor:
    return where(x <= 0, x * slope, x)


@operator("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return where(x <= alpha, 0, x)


@operator("Elu", wide=True)
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return where(x <= 0, scaled(apply("expm1", minimum(x, 0, kink="first")), alpha), x)


@operator("Selu", wide=True)
def selu(x: Tensor, *, alpha: float, gamma: float) -> Tensor:
    return gamma * elu(x, alpha=alpha)


@operator("Celu", wide=True)
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return where(x < 0, alpha * apply("expm1", minimum(x, 0) / alpha), x)


@operator("Gelu", wide=True)
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    check_choice("approximate", approximate, "none", "tanh")
    if approximate == "tanh":
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * formulas.gelu_cubic(x)))
    return 0.5 * x * (1 + apply("erf", x * math.sqrt(0.5)))


@operator("HardSigmoid", wide=True)
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return clamp(alpha * x + beta, 0, 1)


@operator("HardSwish", wide=True)
def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, alpha=1 / 6, beta=0.5)


@operator("Swish", wide=True)
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return x * sigmoid(scaled(x, alpha))


@operator("Softplus", wide=True)
def softplus(x: Tensor) -> Tensor:
    # At 0 both kinks take the right side, so that they cancel in the second derivative too.
    return maximum(x, 0, kink="first") + apply("log1p", exp(-apply("abs", x, kink="first")))


@operator("Softsign", wide=True)
def softsign(x: Tensor) -> Tensor:
    return x / (1 + abs(x))


@operator("Mish", wide=True)
def mish(x: Tensor) -> Tensor:
    return x * tanh(softplus(x))


@operator("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    y = widened(x) if x.dtype.kind == "f" else x.cast(np.float64)
    return where(y < -lambd, y + bias, where(y <= lambd, 0, y - bias)).cast(x.dtype)


def _softmax_axes(x: Tensor, axis: int, opset: int) -> list[int]:
    """Before opset 13, every axis from `axis` on is normalised together."""
    return [x.axis(axis)] if opset >= 13 else list(range(x.axis(axis), x.rank))


@operator("Softmax", wide=True)
def softmax(x: Tensor, *, axis: int, opset: int) -> Tensor:
    return formulas.softmax(x, _softmax_axes(x, axis, opset))


@operator("LogSoftmax", wide=True)
def log_softmax(x: Tensor, *, axis: int, opset: int) -> Tensor:
    axes = _softmax_axes(x, axis, opset)
    shifted = x - x.reduce("max", axes, keep=True)
    # The largest element adds exactly 1. Left out of the sum, it cannot swamp the others.
    # A plain 0 in its place would give peaks that tie the wrong second derivatives.
    at_peak, terms = shifted.equals(0), exp(shifted)
    others = where(at_peak, terms - 1, terms).reduce("add", axes, keep=True)
    peaks = at_peak.cast(x.dtype).reduce("add", axes, keep=True)
    return shifted - apply("log1p", others + (peaks - 1))


@operator("Hardmax")
def hardmax(x: Tensor, *, axis: int, opset: int) -> Tensor:
    axis = x.axis(axis)
    rows = x if opset >= 13 else x.reshape([*x.shape[:axis], index.product(x.shape[axis:])])
    positions = iota(rows.shape[axis]).along(axis, rows.rank)
    return positions.equals(position_of("max", rows, axis)).cast(x.dtype).reshape(x.shape)
