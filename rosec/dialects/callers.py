"""How a caller holds a model's arguments, which in Fortran may differ from how the network does."""

from dataclasses import dataclass

import numpy as np

from rosec.dialects.interface import Argument
from rosec.dialects.syntax import DType

REALS = (np.dtype(np.float32), np.dtype(np.float64))


def is_real(dtype: DType) -> bool:
    """float16 travels as a bit pattern in an integer."""
    return dtype.kind == "f" and dtype.itemsize >= 4


# Compared by identity, since numpy holds float64 equal to None.
@dataclass(frozen=True, eq=False)
class Caller:
    real: DType | None = None
    """The type of all its reals, or None where each is the model's own."""
    layout: str | None = None
    """Fortran's `--layout`, or None for C."""
    holds_sums: bool = True
    """Otherwise summed outputs lie in scratch, in the network's own type and order."""

    @property
    def label(self) -> str:
        """Empty for C."""
        real = "" if self.real is None else f"_real{8 * self.real.itemsize}"
        return real + "_onnx" * (self.layout == "onnx")

    def dtype_of(self, argument: Argument) -> DType:
        is_own = self.real is not None and is_real(argument.dtype) and self._holds(argument)
        return np.dtype(self.real) if is_own else argument.dtype

    def _holds(self, argument: Argument) -> bool:
        return self.holds_sums or not argument.is_summed

    def axes(self, argument: Argument) -> list[int]:
        """From the slowest in the caller's memory to the fastest."""
        axes = list(range(len(argument.shape)))
        if self.layout == "onnx" and self._holds(argument):
            return axes[::-1]
        if self.layout is None or argument.block is None:
            return axes
        # In Fortran the output's indices come before any input's, and so vary faster.
        sides = argument.sides
        return [*axes[: sides[0].start], *(axis for side in sides[::-1] for axis in side)]

    def reorders(self, argument: Argument) -> bool:
        axes = [axis for axis in self.axes(argument) if argument.shape[axis] != 1]
        return axes != sorted(axes)

    def differs_in(self, argument: Argument) -> bool:
        return self.dtype_of(argument) != argument.dtype or self.reorders(argument)


C = Caller()
"""Holds its arrays as the network does."""
