"""Derivatives by central differences, with what kinks and rounding leave uncertain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rosec.harness.arrays import Array

_STEPS = (1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
_ROUNDINGS = 16 * np.finfo(np.float64).eps
"""The relative error that is assumed of a function's value."""


@dataclass(frozen=True)
class Differences:
    """Of one output, along one direction."""

    central: Sequence[Array]
    """For each step. None suits every element: long ones cross kinks, and short ones round."""
    bends: Sequence[Array]
    """For each step, how far the slopes on the two sides differ, beyond rounding."""
    noise: Array
    """What rounding does to the longest step."""

    def nearest(self, tangent: Array) -> Array:
        """For each element, the quotient that agrees best."""
        errors = np.nan_to_num(np.abs(np.stack(self.central) - tangent), nan=np.inf)
        return np.asarray(np.choose(errors.argmin(0), self.central))

    def doubt(self, dtype: np.dtype[np.floating]) -> Array:
        """The jump of the slope at any kink that arithmetic in this type may put on either side."""
        return self.bends[_STEPS.index(1e-8 if dtype == np.float64 else 1e-5)]


def differences(
    along: Callable[[float], Sequence[Array]], scales: Sequence[Array]
) -> list[Differences]:
    """`along(h)` gives the float64 outputs at a distance of `h`. Each rounds as its scale does."""
    middle, ahead, behind = along(0), map(along, _STEPS), (along(-step) for step in _STEPS)
    found = []
    with np.errstate(all="ignore"):
        for scale, y, *sides in zip(scales, middle, *ahead, *behind, strict=True):
            rounding = _ROUNDINGS * scale
            pairs = [*zip(_STEPS, sides, sides[len(_STEPS) :], strict=False)]
            central = [np.asarray((a - b) / (2 * step)) for step, a, b in pairs]
            jumps = [(np.abs(a - 2 * y + b), step) for step, a, b in pairs]
            bends = [np.where(jump > 4 * rounding, jump / step, 0) for jump, step in jumps]
            found.append(Differences(central, bends, np.asarray(rounding / _STEPS[0])))
    return found
