"""Roots and logarithms of unsigned integers, as TensorFlow Lite Micro's signal library has them."""

import numpy as np

from rosec.building.tensor import Operand, Tensor, apply, constant, scalar, where
from rosec.frontend.formulas import clamp
from rosec.frontend.tflite.integers import round_away, shift_right

_SEGMENTS = 128
"""Of the table of logarithms, in an octave."""
_LN_2 = round(np.log(2) * 2**16)


def shift_left(x: Tensor, places: Operand) -> Tensor:
    return apply("shl", x, places)


def normalized(x: Tensor, unit: int = 1) -> tuple[Tensor, Tensor]:
    """The bits of `x`, shifted left in steps of `unit` as far as they go, and the places.

    The first has the signed type of the same width, and the second is int32.
    """
    width = 8 * x.dtype.itemsize
    bits, places, step = x.bitcast(f"i{x.dtype.itemsize}"), scalar(0, np.int32), width // 2
    while step >= unit:
        has_room = shift_right(bits, width - step).equals(0)
        bits = where(has_room, shift_left(bits, step), bits)
        places = where(has_room, places + step, places)
        step //= 2
    return bits, places


def rounded_root(x: Tensor) -> Tensor:
    """Of a uint64, as uint32. The root of a number of 32 bits has at most 16.

    Newton's method, which divides only in 32 bits, comes within 1. The remainder settles the rest.
    """
    bits, places = normalized(x, 2)
    top = (shift_right(bits, 34) & (2**30 - 1)).cast(np.int32)
    # The tangent at 2^29 is within 6%, so two steps give all 15 bits of the root of `top`.
    coarse = top / 46340 + 11585
    for _ in range(2):
        coarse = shift_right(coarse + top / coarse, 1)
    root = coarse.cast(np.int64) * 2**17
    # A step divides by twice the root, or `coarse * 2**18`. The first drops two bits more to fit.
    for dropped in (2, 0):
        excess = shift_right(bits - root * root, 18 + dropped).cast(np.int32)
        root = root + (excess / coarse * 2**dropped).cast(np.int64)
    root = shift_right(root, shift_right(places, 1).cast(np.int64))
    rest = x.bitcast(np.int64) - root * root
    root = root + (rest > root).cast(np.int64) - (rest <= -root).cast(np.int64)
    most = where(places >= 32, scalar(2**16 - 1), 2**32 - 1)
    return clamp(root, 0, most).cast(np.uint32)


def logarithm(x: Tensor) -> Tensor:
    """The natural one of a uint32 above 0, as a uint32 with 16 bits after the point."""
    bits, places = normalized(x)
    fraction = shift_right(bits, 15) & (2**16 - 1)
    knots = np.arange(_SEGMENTS + 1) / _SEGMENTS
    table = constant(round_away((np.log2(1 + knots) - knots) * 2**16), np.int16)
    segment = shift_right(fraction, 9)
    below, above = (table.take(0, at).cast(np.int32) for at in (segment, segment + 1))
    # Micro divides the rise by the octave's width, where a chord would take the segment's.
    bulge = below + shift_right((above - below) * (fraction & (2**9 - 1)), 16)
    binary = (31 - places) * 2**16 + fraction + bulge
    return shift_right(binary.cast(np.int64) * _LN_2 + 2**15, 16).cast(np.uint32)
