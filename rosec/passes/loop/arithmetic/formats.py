"""The bits of a float32 or float64."""

import numpy as np

from rosec.dialects.syntax import DType
from rosec.passes.loop.arithmetic.builder import Number


def signed_like(dtype: DType) -> DType:
    return np.dtype(f"i{dtype.itemsize}")


def bits_of(x: Number) -> Number:
    return x.bitcast(signed_like(x.dtype))


def fraction_bits(x: Number) -> int:
    return np.finfo(x.dtype).nmant


def take_back(total: Number, addend: Number | float) -> Number:
    """|total| - addend. Adding a large number and taking it back rounds a small one."""
    return abs(total).fence() - addend
