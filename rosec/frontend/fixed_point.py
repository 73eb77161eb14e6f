"""Integer rescaling with multipliers that the model's format defines, as TensorFlow Lite's does."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rosec.building.builder import check
from rosec.building.tensor import Tensor, emit, trained
from rosec.dialects import nn


def requantize(
    sums: Tensor,
    multiplier: ArrayLike,
    shift: ArrayLike,
    dtype: DTypeLike = np.int32,
    zero: int = 0,
    low: int | None = None,
    high: int | None = None,
    rounding: str = "double",
) -> Tensor:
    """`sums * multiplier * 2**(shift - 31)`, rounded, plus `zero`, and clamped."""
    dtype, right = np.dtype(dtype), 31 - np.asarray(shift, np.int64)
    check(((right >= 1) & (right <= 62)).all(), "a ratio of scales is outside 2^-32 to 2^30")
    limits = np.iinfo(dtype.name)
    low, high = limits.min if low is None else low, limits.max if high is None else high
    if dtype == np.uint8:
        limited = (zero - 128, low - 128, high - 128)
        signed = requantize(sums, multiplier, shift, np.int8, *limited, rounding)
        return (signed.cast(np.int32) + 128).cast(dtype)
    operands = (trained(each, np.int32).value for each in (multiplier, right))
    factor, places = operands
    limited = (int(zero), int(low), int(high))
    return emit(nn.RequantizeOp(sums.value, factor, places, rounding, *limited, dtype))


class Scale(NamedTuple):
    """A zero point, and the factor `multiplier * 2**(shift - 31)`."""

    zero: int
    multiplier: int
    shift: int


def add(
    a: Tensor,
    b: Tensor,
    scales: tuple[Scale, Scale, Scale],
    left_shift: int,
    low: int,
    high: int,
    subtract: bool = False,
) -> Tensor:
    """Both tensors are centred, shifted left and scaled, and then their sum is scaled.

    `scales` are those of `a`, of `b` and of the result, which has the type of `a`.
    """

    def scaled(x: Tensor, own: Scale) -> Tensor:
        centered = x.cast(np.int32) - trained(own.zero, np.int32)
        return requantize(centered * 2**left_shift, own.multiplier, own.shift)

    first, second = map(scaled, (a, b), scales)
    sums, output = first - second if subtract else first + second, scales[2]
    return requantize(sums, output.multiplier, output.shift, a.dtype, output.zero, low, high)
