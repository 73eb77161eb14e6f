"""Real functions of quantised numbers, from tables that are filled as the runtimes fill theirs."""

from collections.abc import Callable

import numpy as np

from rosec.building.builder import check
from rosec.building.tensor import Tensor, constant, trained
from rosec.dialects.arrays import Array
from rosec.frontend import known
from rosec.frontend.tflite.file import Declared, Grid
from rosec.frontend.tflite.integers import round_away, shift_right
from rosec.frontend.tflite.values import Input

Function = Callable[[Tensor], Tensor]

_ENDS = np.array([-(2**15), 2**15 - 1])


def looked_up(function: Function, x: Input, out: Declared) -> Tensor:
    """`function` takes and gives floats, whichever type `x` has."""
    if not x.is_quantized:
        return function(x)
    if x.dtype == np.int16:
        check(x.grid.zero == out.grid.zero == 0, "int16 must have a zero point of 0")
        return interpolated(function, x, x.grid, out.grid)
    values = _values(function, _real(np.arange(-128, 128), x.grid))
    steps = round_away(_finite(values * (1 / np.float32(out.grid.scale))))
    table = np.clip(steps + out.grid.zero, -128, 127)
    return trained(table, np.int8).take(0, x.cast(np.int32) + 128)


def interpolated(function: Function, x: Tensor, source: Grid, result: Grid) -> Tensor:
    """From int16 to int16, along 512 chords."""
    table, wide = trained(_knots(function, source, result)), x.cast(np.int32)
    knot = shift_right(wide, 7) + 256
    below, above = (table.take(0, at).cast(np.int32) for at in (knot, knot + 1))
    rise = (above - below).cast(np.int16).cast(np.int32)
    return (below + shift_right(rise * (wide & 127) + 64, 7)).cast(np.int16)


def _knots(function: Function, source: Grid, result: Grid) -> Array:
    """Each is moved by half the error of its chord."""
    (low, high), (least, most) = _real(_ENDS, source), _real(_ENDS, result)
    width = (high - low) / 512
    starts = low + np.arange(513, dtype=np.float32) * width
    ends, middles, (last,) = (
        _finite(_values(function, points) * (65536 / (most - least)))
        for points in (starts, starts[:-1] + width / 2, np.array([high]))
    )
    knots = round_away(ends[:-1])
    error = round_away((ends[1:] + knots) / 2) - round_away(middles)
    moved = np.append(knots - round_away(error / 2), round_away(last))
    return np.asarray(np.clip(moved, *_ENDS), np.int16)


def _real(levels: Array, grid: Grid) -> Array:
    return (levels - grid.zero).astype(np.float32) * np.float32(grid.scale)


def _values(function: Function, points: Array) -> Array:
    return known.array(function(constant(points)), "table")


def _finite(levels: Array) -> Array:
    """Outside its domain, a function gives the lowest level."""
    return np.asarray(np.clip(np.nan_to_num(levels, nan=-(2.0**30)), -(2.0**30), 2.0**30))
