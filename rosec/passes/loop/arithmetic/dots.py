"""bfloat16, and dot products of words where no instruction computes them."""

import numpy as np

from rosec.dialects.functions import BFLOAT16
from rosec.dialects.syntax import DType
from rosec.passes.loop.arithmetic import integers
from rosec.passes.loop.arithmetic.builder import Number, select
from rosec.passes.loop.arithmetic.formats import bits_of

_HIGH_HALF = -(1 << 16)
_MAGNITUDE, _INFINITY, _QUIET = 0x7FFFFFFF, 0x7F800000, 0x00400000


def nearest_bfloat16(x: Number) -> Number:
    """A carry out of the fraction raises the exponent, at the last to infinity's."""
    bits = bits_of(x)
    rounded = bits + ((bits >> 16) & 1).apply("unchecked_add", 0x7FFF)
    is_nan = (bits & _MAGNITUDE) > _INFINITY
    return (select(is_nan, bits | _QUIET, rounded) & _HIGH_HALF).bitcast(np.float32)


def field_by_field(types: tuple[DType, DType], a: Number, b: Number) -> Number:
    pairs = zip(*map(_fields, (a, b), types), strict=True)
    first, *others = (x * y for x, y in pairs)
    total: Number = sum(others, first)
    return total


def _fields(word: Number, dtype: DType) -> list[Number]:
    if dtype == BFLOAT16:
        return [half.bitcast(np.float32) for half in (word << 16, word & _HIGH_HALF)]
    return [integers.wrap(word >> start, dtype) for start in range(0, 32, integers.width(dtype))]
