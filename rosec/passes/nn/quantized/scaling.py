"""Real factors as fixed-point numbers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from xdsl.ir import SSAValue

from rosec.dialects import nn
from rosec.dialects.arrays import Array
from rosec.dialects.interpreter import Interpreter
from rosec.dialects.nn.quantized import INT8
from rosec.dialects.syntax import DType
from rosec.passes.nn.graph import Writer, uniform

LONGEST_SHIFT = 53
"""Beyond this, a zero point no longer fits beside the high word of a product.

It is added there as `(2 zero + 1) << (shift - 31)`: 8 bits and 22, which leaves one for the sum.
"""
LARGEST_FACTOR = 2.0**29
"""Below this, a multiplier of 31 bits still has a shift of at least 2."""


@dataclass(frozen=True)
class Scaling:
    """The operands and attributes of an `nn.requantize`."""

    multiplier: Array
    shift: Array
    rounding: str
    zero: int
    low: int
    high: int
    dtype: DType = INT8

    @classmethod
    def by(cls, factor: Array, zero: int, low: int, high: int) -> Self:
        """With ties to even. Where there can be no tie, the cheaper rounding stands in."""
        factor = np.asarray(factor if (only := uniform(factor)) is None else only)
        # factor = m 2^e with m in [1/2, 1), so factor 2^(31 - e) has exactly 31 bits.
        shift = np.minimum(31 - np.frexp(factor)[1], LONGEST_SHIFT)
        multiplier = np.minimum(np.rint(np.ldexp(factor, shift)), 2**31 - 1).astype(np.int64)
        rounding = "even" if _may_tie(multiplier, shift) else "up"
        return cls(np.asarray(multiplier), np.asarray(shift), rounding, zero, low, high)

    @classmethod
    def of(cls, op: nn.RequantizeOp) -> Self | None:
        multiplier, shift = nn.constant_value(op.multiplier), nn.constant_value(op.shift)
        if multiplier is None or shift is None:
            return None
        limits = op.zero.data, op.low.data, op.high.data
        return cls(multiplier, shift, op.rounding.data, *limits, op.type.dtype)

    def apply(self, sums: Array) -> Array:
        """The results of known sums."""
        arrays = [np.asarray(a).astype(np.int32) for a in (sums, self.multiplier, self.shift)]
        multiplier, shift = (nn.ConstantOp(array).result for array in arrays[1:])
        limits = (self.zero, self.low, self.high, self.dtype)
        op = nn.RequantizeOp(
            nn.ConstantOp(arrays[0]).result, multiplier, shift, self.rounding, *limits
        )
        return Interpreter().run(op, arrays)[0]

    def emit(self, write: Writer, sums: SSAValue) -> SSAValue:
        factor = (write.trained(each, np.int32) for each in (self.multiplier, self.shift))
        multiplier, shift = factor
        limits = (self.zero, self.low, self.high, self.dtype)
        return write(nn.RequantizeOp(sums, multiplier, shift, self.rounding, *limits))


def _may_tie(multiplier: Array, shift: Array) -> bool:
    """Whether some int32 sum lands halfway between two results that int8 can tell apart.

    Write the multiplier as `odd * power`. Then `sum * multiplier / 2^shift` ends in one half only
    if the sum is an odd multiple of `2^(shift - 1) / power`. The smallest such sum must fit int32,
    and gives `odd / 2`, which must lie within the 256 steps of the result.
    """
    power = np.maximum(multiplier & -multiplier, 1)
    is_in_range = (multiplier != 0) & (multiplier // power <= 2 * 256)
    return bool((is_in_range & (np.ldexp(1.0, shift - 1) / power <= 2**31)).any())
