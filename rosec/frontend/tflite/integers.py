"""How TensorFlow Lite turns real scales into integer arithmetic.

Ratios of scales are computed in float64, as TensorFlow Lite Micro does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rosec.building.builder import check, choose, is_retrainable
from rosec.building.tensor import Operand, Tensor, apply, constant, trained
from rosec.dialects.arrays import Array
from rosec.frontend import known
from rosec.frontend.fixed_point import requantize
from rosec.frontend.formulas import maximum, minimum
from rosec.frontend.tflite.file import Declared, Grid

NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)
"""The fused activations."""

Bounds = tuple[float | None, float | None]
_BOUNDS: dict[int, Bounds] = {
    NONE: (None, None),
    RELU: (0, None),
    RELU_N1_TO_1: (-1, 1),
    RELU6: (0, 6),
}


def bounds_of(activation: int) -> Bounds:
    return choose("the fused activation", activation, _BOUNDS)


def bounded(x: Tensor, low: float | None, high: float | None) -> Tensor:
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def round_away(x: Any) -> Any:
    """C's `round`, on numbers."""
    whole = np.trunc(x)
    return whole + np.trunc(2 * (x - whole))


def nearest_integer(x: Tensor) -> Tensor:
    """C's `round`, as int32."""
    # With exactly a half, the sum for the number just below 0.5 would round up to 1.
    nearly_half = constant(np.nextafter(x.dtype.type(0.5), 0), x.dtype)
    return (x + apply("copysign", nearly_half, x)).cast(np.int32)


def quantize_multiplier(real: ArrayLike) -> tuple[Array, Array]:
    """`multiplier` and `shift`, such that `real` is close to `multiplier * 2**(shift - 31)`."""
    ratio = np.asarray(real, np.float64)
    check((abs(ratio) < 2.0**30).all(), "a ratio of its scales is too large")
    fraction, shift = np.frexp(ratio)
    multiplier = round_away(fraction * 2**31).astype(np.int64)
    carries, vanishes = multiplier == 2**31, shift + (multiplier == 2**31) < -31
    return np.where(vanishes, 0, multiplier >> carries), np.where(vanishes, 0, shift + carries)


def rescaled(x: Tensor, real: ArrayLike) -> Tensor:
    """An int32 tensor times a real number, as int32."""
    return requantize(x, *quantize_multiplier(real))


def shift_right(x: Tensor, places: Operand) -> Tensor:
    return apply("shr", x, places)


def saturated(x: Tensor, dtype: DTypeLike) -> Tensor:
    limits = np.iinfo(np.dtype(dtype).name)
    return bounded(x, limits.min, limits.max).cast(dtype)


@dataclass(frozen=True)
class Target:
    """Where the integers of a result lie."""

    dtype: np.dtype[Any]
    grid: Grid
    low: int
    high: int
    has_activation: bool = False

    @staticmethod
    def of(out: Declared, bounds: Bounds = (None, None)) -> "Target":
        grid, limits = out.grid, np.iinfo(out.dtype.name)

        def level(real: float | None, otherwise: int) -> int:
            if real is None:
                return otherwise
            steps = np.nan_to_num(
                round_away(np.float32(real) / np.float32(grid.scale)), nan=real * 2**40
            )
            return int(np.clip(grid.zero + float(steps), limits.min, limits.max))

        low, high = level(bounds[0], limits.min), level(bounds[1], limits.max)
        return Target(out.dtype, grid, low, high, bounds != (None, None))

    @property
    def scale(self) -> float:
        return self.grid.scale

    def clamped(self, x: Tensor) -> Tensor:
        if self.has_activation and is_retrainable():
            floored = maximum(x, trained(self.low, x.dtype))
            return minimum(floored, trained(self.high, x.dtype)).cast(self.dtype)
        limits = np.iinfo(x.dtype.name)
        low = self.low if self.low > limits.min else None
        return bounded(x, low, self.high if self.high < limits.max else None).cast(self.dtype)

    def from_zero(self, steps: Tensor) -> Tensor:
        """So many steps from the zero point."""
        return self.clamped(steps + trained(self.grid.zero, steps.dtype))

    def rescaled(self, sums: Tensor, real: ArrayLike) -> Tensor:
        return self.multiplied(sums, *quantize_multiplier(real))

    def rescaled_once(self, sums: Tensor, real: ArrayLike) -> Tensor:
        """With one rounding. A factor that is larger by its last bit takes ties away from zero."""
        multiplier, shift = quantize_multiplier(np.multiply(real, 1 + 2.0**-30))
        limits = self.grid.zero, self.low, self.high
        return requantize(sums, multiplier, shift, self.dtype, *limits, "up")

    def rescaled_as_wide(self, sums: Tensor, real: ArrayLike) -> Tensor:
        """int32 sums, rounded as those of 64 bits are."""
        multiplier, shift = quantize_multiplier(real)
        limits = self.grid.zero, self.low, self.high
        return requantize(sums, _shortened(multiplier) << 16, shift, self.dtype, *limits, "up")

    def multiplied(self, sums: Tensor, multiplier: ArrayLike, shift: ArrayLike) -> Tensor:
        if sums.dtype == np.int64:
            return self.from_zero(multiplied_wide(sums, multiplier, shift))
        return requantize(sums, multiplier, shift, self.dtype, self.grid.zero, self.low, self.high)


def _shortened(multiplier: ArrayLike) -> Array:
    return np.asarray(np.minimum((np.asarray(multiplier, np.int64) + 2**15) >> 16, 2**15 - 1))


def multiplied_wide(sums: Tensor, multiplier: ArrayLike, shift: ArrayLike) -> Tensor:
    """Sums of 64 bits get a multiplier of 16, and one rounding."""
    short, places = _shortened(multiplier), 15 - np.asarray(shift, np.int64)
    check((places > 0).all(), "a ratio of its scales is too large")
    return shift_right(sums * trained(short) + trained(1 << (places - 1)), trained(places))


def tabulated(x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """An elementwise function. Of bytes, it is computed now for all 256."""
    if x.dtype.itemsize > 1:
        return function(x)
    lowest = np.iinfo(x.dtype.name).min
    table = known.array(function(constant(np.arange(256) + lowest, x.dtype)), "table")
    return trained(table).take(0, x.cast(np.int32) - lowest)
