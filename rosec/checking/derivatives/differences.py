"""Derivatives by central differences, with what kinks and rounding leave uncertain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from rosec.dialects.syntax import DType
from rosec.harness.arrays import Array

_STEPS = (1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
_REACHES = {
    "float64": [1e-8],
    "float32": [1e-5],
    "float16": [1e-5],
    # So far off there are several, whose jumps may cancel at any one distance.
    "bfloat16": [2.0**power for power in range(-10, -3)],
}
"""How far off a kink may lie, and still be crossed by arithmetic in each type."""
_ROUNDINGS = 16 * np.finfo(np.float64).eps
"""The relative error that is assumed of a function's value."""


@dataclass(frozen=True)
class Differences:
    """Of one output, along one direction."""

    central: Sequence[Array]
    """For each step. None suits every element: long ones cross kinks, and short ones round."""
    doubt: Array
    """The jump of the slope at any kink that the code's arithmetic may put on either side."""
    noise: Array
    """What rounding does to the longest step."""

    def nearest(self, tangent: Array) -> Array:
        """For each element, the quotient that agrees best."""
        errors = np.nan_to_num(np.abs(np.stack(self.central) - tangent), nan=np.inf)
        return np.asarray(np.choose(errors.argmin(0), self.central))


def differences(
    along: Callable[[float], Sequence[Array]], scales: Sequence[Array], coarsest: DType
) -> list[Differences]:
    """`along(h)` gives the float64 outputs at a distance of `h`. Each rounds as its scale does."""
    at, reaches, found = cache(along), _REACHES[coarsest.name], []
    with np.errstate(all="ignore"):
        for n, scale in enumerate(scales):
            rounding = _ROUNDINGS * scale
            central = [np.asarray((at(step)[n] - at(-step)[n]) / (2 * step)) for step in _STEPS]
            jumps = [(np.abs(at(far)[n] - 2 * at(0)[n] + at(-far)[n]), far) for far in reaches]
            bends = [np.where(jump > 4 * rounding, jump / far, 0) for jump, far in jumps]
            doubt = np.asarray(np.max(bends, axis=0))
            found.append(Differences(central, doubt, np.asarray(rounding / _STEPS[0])))
    return found
