"""Resizing images. Each axis gets tables of positions, computed now in the runtime's arithmetic."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from rosec.building import limits
from rosec.building.builder import check
from rosec.building.tensor import Tensor, constant, where
from rosec.dialects.arrays import Array
from rosec.frontend import known
from rosec.frontend.formulas import maximum
from rosec.frontend.tflite.integers import round_away
from rosec.frontend.tflite.table import FLOAT, QUANTIZED, operator
from rosec.frontend.tflite.values import Input

_UNIT = 2**10
"""Of a position in an image of integers."""
_BELOW_ANY_TERM = -1024.0


def _extents(x: Input, size: Input) -> list[tuple[int, int, int]]:
    """Each axis, with its old extent and its new one."""
    check(x.rank == 4, "an image must have rank 4")
    old = [known.fixed(extent, "height and width") for extent in x.shape[1:3]]
    new = known.integers(size, "size")
    check(min(*old, *new) > 0, "an image is empty")
    most = limits.EVALUATED_ELEMENTS
    check(max(new) <= most, f"its size exceeds the limit of {most:,}")
    return list(zip((1, 2), old, new, strict=True))


def _spans(old: int, new: int, align_corners: bool) -> tuple[int, int]:
    return (old - 1, new - 1) if align_corners and new > 1 else (old, new)


def _points(old: int, new: int, align_corners: bool, offset: float) -> Array:
    source, result = map(np.float32, _spans(old, new, align_corners))
    return (np.arange(new, dtype=np.float32) + np.float32(offset)) * (source / result)


def _picked(x: Tensor, axis: int, positions: Array) -> Tensor:
    old = known.fixed(x.shape[axis], "extent")
    inside, times = np.clip(positions, 0, old - 1).astype(np.int32), len(positions) // old
    if np.array_equal(inside, np.arange(old).repeat(times)):
        return x.repeat(axis, times)
    return x.take(axis, constant(inside))


class _Side(NamedTuple):
    """Along one axis, the pixel on one side of each new one."""

    axis: int
    positions: Array
    shares: Array

    def picked(self, x: Tensor) -> Tensor:
        return _picked(x, self.axis, self.positions)

    def weights(self, x: Tensor) -> Tensor:
        return constant(self.shares, x.dtype).along(self.axis, 4)


_Sides: TypeAlias = tuple[_Side, _Side]


@operator("RESIZE_NEAREST_NEIGHBOR", on=(*FLOAT, *QUANTIZED))
def nearest(
    x: Input, size: Input, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    y: Tensor = x
    for axis, old, new in _extents(x, size):
        points = _points(old, new, align_corners, 0.5 * half_pixel_centers)
        y = _picked(y, axis, round_away(points) if align_corners else np.floor(points))
    return y


@operator("RESIZE_BILINEAR", on=(*FLOAT, *QUANTIZED))
def bilinear(
    x: Input, size: Input, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    check(not (align_corners and half_pixel_centers), "it aligns both corners and centres")
    if x.declared.was_unsigned:
        sides = _neighbours(x, size, align_corners, half_pixel_centers, 1)
        return (_blended_as_floats(x.cast(np.float32) + 128, *sides) - 128).cast(np.int8)
    y = x.cast(np.int32 if x.dtype == np.int8 else np.int64) if x.is_quantized else x
    unit = _UNIT if x.is_quantized else 1
    for below, above in _neighbours(x, size, align_corners, half_pixel_centers, unit):
        y = below.picked(y) * below.weights(y) + above.picked(y) * above.weights(y)
    if not x.is_quantized:
        return y
    return (where(y > 0, y + unit**2 // 2, y - unit**2 // 2) / unit**2).cast(x.dtype)


def _blended_as_floats(x: Tensor, rows: _Sides, columns: _Sides) -> Tensor:
    """As LiteRT does for uint8. Many sums lie at a tie, which the order of rounding decides."""

    def rounded(y: Tensor) -> Tensor:
        """A bound that never acts, but keeps compilers from fusing or regrouping across it."""
        return maximum(y, _BELOW_ANY_TERM)

    terms = (
        rounded(column.picked(rounded(row.picked(x) * row.weights(x))) * column.weights(x))
        for column in columns
        for row in rows
    )
    return (reduce(lambda total, term: rounded(total + term), terms) + 0.5).cast(np.int32)


def _neighbours(
    x: Input, size: Input, align_corners: bool, half_pixel_centers: bool, unit: int
) -> Iterator[_Sides]:
    """For the rows and then the columns. Positions are floats if `unit` is 1."""
    offset = 0.5 * half_pixel_centers
    for axis, old, new in _extents(x, size):
        points: Array
        if unit != 1:
            source, result = _spans(old, new, align_corners)
            step = (_UNIT * source + result // 2) // result
            points = np.arange(new) * step + (step // 2 - _UNIT // 2) * half_pixel_centers
        else:
            points = _points(old, new, align_corners, offset) - np.float32(offset)
        below, above = np.maximum(points // unit, 0), -(-points // unit)
        share = points - below * unit
        yield _Side(axis, below, unit - share), _Side(axis, above, share)
