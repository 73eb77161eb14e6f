"""A transposed convolution as one plain one, whose filters are the phases of its stride.

The kernel is filled up with zeros to whole strides, so it is for integers: floats can be infinite.
"""

import math
from dataclasses import dataclass

from rosec.building.tensor import Tensor
from rosec.building.windows import Window, convolve, crop_or_pad
from rosec.dialects import index
from rosec.dialects.index import Dim, Shape


@dataclass(frozen=True)
class Phases:
    """Output `q * stride + p` sums `x[q - t] * w[t * stride + p]` over the taps `t`."""

    window: Window
    """It has no dilation. The result starts `before` into the whole one."""
    space: Shape
    """Of the result."""

    @property
    def count(self) -> int:
        return math.prod(self.window.strides)

    @property
    def _strides_wanted(self) -> list[tuple[Dim, Dim]]:
        """Along each axis, the first and the count."""
        axes = zip(self.window.before, self.space, self.window.strides, strict=True)
        return [(at // s, index.ceil_divide(at + n, s) - at // s) for at, n, s in axes]

    def convolve(self, x: Tensor, weight: Tensor) -> Tensor:
        """`[batch, phases * filters, strides...]`, from `[channels, filters, kernel...]`."""
        rank, kernel, strides = self.window.rank, self.window.kernel, self.window.strides
        taps = [-(-k // s) for k, s in zip(kernel, strides, strict=True)]
        channels, filters = weight.shape[:2]
        weight = weight.pad([0] * rank, [-k % s for k, s in zip(kernel, strides, strict=True)])
        split = (n for pair in zip(taps, strides, strict=True) for n in pair)
        weight = weight.reshape([channels, filters, *split])
        weight = weight.transpose(*range(3, weight.rank, 2), 1, 0, *range(2, weight.rank, 2))
        weight = weight.reshape([self.count * filters, channels, *taps])
        for axis, ((first, count), n) in enumerate(zip(self._strides_wanted, taps, strict=True), 2):
            x, weight = crop_or_pad(x, axis, first - n + 1, count + n - 1), weight.flip(axis)
        return convolve(x, weight, Window(taps, [1] * rank, [1] * rank, [0] * rank, [0] * rank))

    def interleaved(self, y: Tensor) -> Tensor:
        """`[batch, filters, space...]`, from the shape that `convolve` gives."""
        rank, strides, (batch, channels, *made) = self.window.rank, self.window.strides, y.shape
        y = y.reshape([batch, *strides, channels // self.count, *made])
        y = y.transpose(0, rank + 1, *(a for p in range(1, rank + 1) for a in (rank + 1 + p, p)))
        y = y.reshape([*y.shape[:2], *(n * s for n, s in zip(made, strides, strict=True))])
        for axis, (start, count) in enumerate(zip(self.window.before, self.space, strict=True)):
            y = y.slice(axis + 2, start % strides[axis], count)
        return y
