"""When Winograd's form gives the numbers that the direct one does.

The direct form rounds each product `tap * pixel` on its own scale. Winograd's multiplies every
pixel of a window by sums of all the taps, and lets the surplus cancel. So what a pixel leaves
behind in rounding error is about `epsilon * largest tap * pixel`, whichever tap it meets. A fill
value of 1e20 under a tap of 0 leaves 1e12, and an infinity leaves NaN. Two bounds rule that out:

- On the weights: no tap is negligible beside the others of its window. The error that a pixel
  leaves is then smaller than its true term, at any scale of the data.
- On the data, at each call: `largest tap * pixel` is small, so the error is small outright and
  nothing overflows. An image with a fill value, an infinity or a NaN takes the direct form.
"""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from rosec.building.tensor import Tensor, apply, where
from rosec.dialects import kernel
from rosec.dialects.functions import BOOL
from rosec.dialects.index import Dim, Shape
from rosec.dialects.syntax import DType
from rosec.dialects.types import TensorType, dtype_of, shape_of
from rosec.passes.kernel.body import Body
from rosec.passes.kernel.footprint import box_read_by
from rosec.passes.rewriting import index_values

NEVER = -1
"""A limit that no pixel meets."""

_WIDEST_TAP_RATIO = 2.0**20
"""Below float32's 2**24, and wide enough that trained weights seldom pass it by chance."""
_HEADROOM = 8
"""The transforms add up to 4 pixels, or 2.25 taps."""


def pixel_limit(filters: Tensor, rank: int) -> Tensor:
    """The bits of the largest safe pixel, or `NEVER`. The first `rank` axes are a window's taps."""
    sizes, info = abs(filters), np.finfo(filters.dtype)
    largest, smallest = (sizes.reduce(function, range(rank)) for function in ("max", "min"))
    peak, most = largest.reduce("max", range(largest.rank)), float(info.max) / _HEADROOM
    is_even = (largest / _WIDEST_TAP_RATIO <= smallest).reduce("and", range(largest.rank))
    # Such a product keeps two thirds of its digits after the point: 2**8 is exact to 2**-16.
    product = 2.0 ** ((info.nmant + 1) // 3)
    limit = product / apply("max", peak, product / most)
    return where(is_even & (peak <= most), limit.bitcast(_bits(filters.dtype)), NEVER)


def guard(
    image: kernel.LoadOp, taps: set[SSAValue], limit: SSAValue, margins: Sequence[Dim]
) -> list[kernel.GenericOp]:
    """Kernels whose last says that all `image` reads is within the limit, and no margin below 0.

    The first keeps the axes of samples and channels, so that either can run across the lanes.
    """
    box, bits = box_read_by(image), _bits(dtype_of(image.tensor))
    spatial = [at for at, dim in enumerate(image.indices) if taps.intersection(index_values(dim))]
    kept = [at for at in range(len(box.shape)) if at not in spatial]
    body = Body([box.shape[at] for at in kept])

    def magnitude(inner: Body, point: Shape) -> SSAValue:
        # As integers, magnitudes keep their order and NaN is the largest. Comparing those raises
        # no exception, and fast-math cannot assume them finite.
        offsets = dict(zip([*kept, *spatial], body.indices + point, strict=True))
        pixel = inner.load(image.tensor, [x + offsets[at] for at, x in enumerate(box.corner)])
        but_sign = inner.constant(np.iinfo(bits).max, bits)
        return inner.apply("and", inner.apply("bitcast", pixel, dtype=bits), but_sign)

    peak = body.reduce("max", bits, [box.shape[at] for at in spatial], magnitude)
    peaks = body.finish(peak, body.indices, TensorType.of(bits, [box.shape[at] for at in kept]))
    last = Body([])
    peak = last.reduce(
        "max", bits, shape_of(peaks.result), lambda inner, at: inner.load(peaks.result, at)
    )
    is_safe = last.apply("le", peak, last.load(limit, ()))
    for margin in margins:
        is_safe = last.apply("and", is_safe, last.apply("le", *map(last.from_index, (0, margin))))
    return [peaks, last.finish(is_safe, (), TensorType.of(BOOL, ()))]


def _bits(dtype: DType) -> DType:
    return np.dtype(f"i{dtype.itemsize}")
