"""Resizing images. Each axis gets tables of positions, computed now in the runtime's arithmetic."""

import numpy as np

from rosec.building import limits
from rosec.building.builder import check
from rosec.building.tensor import Tensor, constant, where
from rosec.dialects.arrays import Array
from rosec.frontend import known
from rosec.frontend.tflite.integers import round_away
from rosec.frontend.tflite.table import FLOAT, QUANTIZED, operator
from rosec.frontend.tflite.values import Input

_UNIT = 2**10
"""Of a position in an image of integers."""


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
    if x.declared.was_unsigned:  # LiteRT interpolates these as floats.
        real = Input(x.cast(np.float32) + 128, x.declared)
        rounded = (_blended(real, size, align_corners, half_pixel_centers) + 0.5).cast(np.int32)
        return (rounded - 128).cast(np.int8)
    return _blended(x, size, align_corners, half_pixel_centers)


def _blended(x: Input, size: Input, align_corners: bool, half_pixel_centers: bool) -> Tensor:
    y = x.cast(np.int32 if x.dtype == np.int8 else np.int64) if x.is_quantized else x
    unit, offset = _UNIT if x.is_quantized else 1, 0.5 * half_pixel_centers
    for axis, old, new in _extents(x, size):
        points: Array
        if x.is_quantized:
            source, result = _spans(old, new, align_corners)
            step = (_UNIT * source + result // 2) // result
            points = np.arange(new) * step + (step // 2 - _UNIT // 2) * half_pixel_centers
        else:
            points = _points(old, new, align_corners, offset) - np.float32(offset)
        below, above = np.maximum(points // unit, 0), -(-points // unit)
        weight = constant(points - below * unit, y.dtype).along(axis, 4)
        y = _picked(y, axis, below) * (unit - weight) + _picked(y, axis, above) * weight
    if not x.is_quantized:
        return y
    return (where(y > 0, y + unit**2 // 2, y - unit**2 // 2) / unit**2).cast(x.dtype)
