"""Layers with float activations and int8 weights, as LiteRT's reference kernels compute them.

Each call quantises a sample to its own range, sums in integers, and returns to floats.
"""

from collections.abc import Callable, Iterable

import numpy as np

from rosec.building.builder import check
from rosec.building.tensor import Tensor, trained, where
from rosec.dialects.arrays import Array
from rosec.frontend.formulas import clamp, maximum, minimum
from rosec.frontend.tflite.integers import nearest_integer
from rosec.frontend.tflite.values import Input


def is_dynamic(x: Input, weight: Input) -> bool:
    check(weight.is_quantized or not x.is_quantized, "it mixes integers with float weights")
    return weight.is_quantized and not x.is_quantized


def weight_scales(weight: Input, filter_axis: int) -> Array:
    scales, zeros = weight.declared.grids_along(filter_axis)
    reason = "beside floats, its weights must be int8 with a zero point of 0"
    check(weight.dtype == np.int8 and not zeros.any(), reason)
    return scales


def dynamic_product(
    product: Callable[[Tensor, Tensor], Tensor],
    x: Tensor,
    weight: Tensor,
    scales: Array,
    axes: Iterable[int],
    is_asymmetric: bool,
) -> Tensor:
    """A sample of `x` extends along `axes`. The weight's `scales` broadcast against the sums."""
    steps, step = _asymmetric(x, [*axes]) if is_asymmetric else _symmetric(x, [*axes])
    return product(steps, weight.cast(np.int32)).cast(x.dtype) * (step * trained(scales, x.dtype))


def _symmetric(x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
    """`x` in int32 steps from zero, and the size of a step."""
    reach = abs(x).reduce("max", axes, keep=True)
    reach = where(reach.equals(0), 127, reach)
    return nearest_integer(x * (127 / reach)).cast(np.int8).cast(np.int32), reach / 127


def _asymmetric(x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
    low = minimum(x.reduce("min", axes, keep=True), 0)
    high = maximum(x.reduce("max", axes, keep=True), 0)
    step = where(high.equals(low), 1, (high - low) / 255)
    zero = nearest_integer(-128 - low / step)
    stored = clamp(nearest_integer(x * (1 / step)) + zero, -128, 127).cast(np.int8)
    return stored.cast(np.int32) - zero, step
