"""`rosec-requantize.h`: from int32 sums to int8.

A scale is three words: a multiplier, an addend and a shift. Its factor is
`multiplier / 2^(30 + shift)`.
"""

from dataclasses import dataclass

import numpy as np

from rosec.dialects.arrays import Array
from rosec.dialects.microkernel.settings import Choice, Int8, Settings

HEADERS = ("rosec-requantize.h", "rosec-products.h", "rosec-cpu.h")
SCALE_WORDS = 3


class Rounding(Choice):
    QUICK = 0
    """All that rounding and the zero point add is in the scale's addend."""
    QUICK_AWAY = 1
    """The same, but a negative sum's ties go away from zero."""
    TIES_UP = 2
    TIES_TO_EVEN = 3
    ROUND_TWICE = 4
    """As gemmlowp does: first at bit 31 with ties up, and then with ties away from zero."""

    @property
    def is_quick(self) -> bool:
        return self <= Rounding.QUICK_AWAY


class ScaleStep(Choice):
    """The words from one filter's scale to the next one's."""

    PER_TENSOR = 0
    PER_CHANNEL = SCALE_WORDS

    def words(self, filters: int) -> int:
        return SCALE_WORDS + self * (filters - 1)


def quickly(
    fourfold: Array, multiplier: Array | int, addend: Array | int, shift: Array | int, is_away: bool
) -> Array:
    """Of four times the sums, as int64."""
    high_word = np.right_shift(fourfold * multiplier, 32)
    return np.asarray(np.right_shift(high_word + addend - 2 * is_away * (fourfold < 0), shift))


@dataclass(frozen=True)
class Output(Settings):
    trained = ("zero", "low", "high", "rounding")

    zero: Int8
    low: Int8
    high: Int8
    rounding: Rounding

    def requantize(self, sums: Array, scales: Array) -> Array:
        steps = rescaled(sums, scales, self.rounding, self.zero)
        return np.asarray(np.clip(steps, self.low, self.high), np.int8)


def rescaled(sums: Array, scales: Array, rounding: Rounding, zero: int = 0) -> Array:
    """`sums` has the filters last. `scales` has one filter's words in each row, or one row."""
    multiplier, addend, shift = scales.astype(np.int64).T
    if rounding.is_quick:
        return quickly(4 * sums, multiplier, addend, shift, rounding == Rounding.QUICK_AWAY)
    product, bits = sums * multiplier, 30 + shift
    half = 1 << (bits - 1)
    if rounding == Rounding.TIES_TO_EVEN:
        half = half - 1 + ((product >> bits) & 1)
    if rounding == Rounding.ROUND_TWICE:
        # The first rounding adds 2^30, and the second takes 2^31 off a negative number.
        half = half + (bits > 31) * np.where(product < 0, -(2**30), 2**30)
    return np.asarray(((product + half) >> bits) + zero)
