"""A rescaling as `rosec-requantize.h` reads it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rosec.dialects.arrays import Array
from rosec.dialects.microkernel.requantize import Output, Rounding, ScaleStep
from rosec.passes.nn.quantized.layer import Layer
from rosec.passes.nn.quantized.scaling import LONGEST_SHIFT, Scaling

_LARGEST_QUICK_SUM = 2**29 - 1
"""Four times this fits in int32."""

_IN_FULL = {"up": Rounding.TIES_UP, "even": Rounding.TIES_TO_EVEN, "double": Rounding.ROUND_TWICE}


@dataclass(frozen=True)
class ScaleWords:
    output: Output
    words: Array
    """A multiplier, an addend and a shift, along the last axis."""
    may_share: bool = True
    """Whether filters whose scales are equal have one between them."""

    @classmethod
    def of(cls, scaling: Scaling, bound: Array | int) -> Self:
        """For sums whose magnitudes are at most `bound`.

        With p = sum * multiplier, rounding ties up gives (p + 2^(shift - 1)) >> shift, plus the
        zero point. The high word of 4 p is p >> 30, so if shift > 30 that is

            (high word + addend) >> (shift - 30),  where addend = (2 zero + 1) << (shift - 31).

        To round twice is to add 2^30 more for the rounding at bit 31, which is 1 in the high word,
        and to take 2^31 off a negative number, which the routine does where it rounds away.
        """
        multiplier, shift = np.broadcast_arrays(scaling.multiplier, scaling.shift.astype(np.int64))
        rounds_twice = (shift > 31) & (scaling.rounding == "double")
        # How a negative number rounds is lost in a clamp at the zero point.
        is_away = bool(rounds_twice.any()) and scaling.low < scaling.zero
        # All filters share one rounding, so none may round away that rounds only once.
        fits = (shift > 30 + is_away) & (shift <= LONGEST_SHIFT) & (multiplier >= 0)
        if scaling.rounding != "even" and (fits & (bound <= _LARGEST_QUICK_SUM)).all():
            rounding = Rounding.QUICK_AWAY if is_away else Rounding.QUICK
            addend = ((2 * scaling.zero + 1) << (shift - 31)) + rounds_twice
        else:
            rounding, addend = _IN_FULL[scaling.rounding], np.zeros_like(shift)
        words = np.stack([multiplier, addend, shift - 30], -1).astype(np.int32)
        return cls(Output(scaling.zero, scaling.low, scaling.high, rounding), words)

    @classmethod
    def of_layer(cls, layer: Layer) -> Self:
        scale = cls.of(layer.scaling, layer.product.sum_bound(layer.bias))
        return replace(scale, may_share=not layer.is_retrainable)

    @property
    def step(self) -> ScaleStep:
        is_uniform = self.may_share and (self.words == self.words[0]).all()
        return ScaleStep.PER_TENSOR if is_uniform else ScaleStep.PER_CHANNEL

    @property
    def table(self) -> Array:
        """The scales of a layer's filters, `step` apart."""
        return self.words if self.step is ScaleStep.PER_CHANNEL else self.words[:1]
