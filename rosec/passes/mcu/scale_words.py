"""A rescaling as `rosec-requantize.h` reads it."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from rosec.dialects.arrays import Array
from rosec.passes.nn.quantized.layer import Layer
from rosec.passes.nn.quantized.scaling import LONGEST_SHIFT, Scaling

_LARGEST_QUICK_SUM = 2**29 - 1
"""Four times this fits in int32."""


class Rounding(IntEnum):
    QUICK = 0
    QUICK_AWAY = 1
    TIES_UP = 2
    TIES_TO_EVEN = 3
    ROUND_TWICE = 4


_IN_FULL = {"up": Rounding.TIES_UP, "even": Rounding.TIES_TO_EVEN, "double": Rounding.ROUND_TWICE}


def output_settings(scaling: Scaling) -> dict[str, int]:
    return {"output.zero": scaling.zero, "output.low": scaling.low, "output.high": scaling.high}


@dataclass(frozen=True)
class ScaleWords:
    scaling: Scaling
    rounding: Rounding
    words: Array
    """A multiplier, an addend and a shift, along the last axis."""

    @classmethod
    def of(cls, scaling: Scaling, reach: Array | int) -> Self:
        """For sums whose magnitudes are at most `reach`."""
        multiplier, shift = np.broadcast_arrays(scaling.multiplier, scaling.shift.astype(np.int64))
        rounds_twice = (shift > 31) & (scaling.rounding == "double")
        # How a negative number rounds is lost in a clamp at the zero point.
        is_away = bool(rounds_twice.any()) and scaling.low < scaling.zero
        fits = (shift > 30 + is_away) & (shift <= LONGEST_SHIFT) & (multiplier >= 0)
        if scaling.rounding != "even" and (fits & (reach <= _LARGEST_QUICK_SUM)).all():
            rounding = Rounding.QUICK_AWAY if is_away else Rounding.QUICK
            addend = ((2 * scaling.zero + 1) << (shift - 31)) + rounds_twice
        else:
            rounding, addend = _IN_FULL[scaling.rounding], np.zeros_like(shift)
        return cls(
            scaling, rounding, np.stack([multiplier, addend, shift - 30], -1).astype(np.int32)
        )

    @classmethod
    def of_layer(cls, layer: Layer) -> Self:
        return cls.of(layer.scaling, layer.product.reach(layer.bias))

    @property
    def is_quick(self) -> bool:
        return self.rounding <= Rounding.QUICK_AWAY

    @property
    def settings(self) -> dict[str, int]:
        return output_settings(self.scaling) | {"output.rounding": self.rounding}
