"""Float functions with exact results, which Fortran lacks or leaves open for some operands."""

import math

import numpy as np

from rosec.passes.loop.arithmetic.builder import Number, select
from rosec.passes.loop.arithmetic.formats import bits_of, fraction_bits, take_back


def equal(a: Number, b: Number) -> Number:
    """Compilers warn about `==` on floats."""
    if a.value is b.value:
        # This is how a model tests for NaN, on which a comparison would trap.
        bits = bits_of(a.fence())
        return (bits & np.iinfo(bits.dtype).max) <= bits_of(a.like(math.inf))
    return (a <= b) & (b <= a)


def _prefer(b: Number, is_better: Number, a: Number) -> Number:
    """A comparison with NaN is false, which keeps a NaN in `a`. For a constant `b` that is all."""
    return select(b <= b, select(is_better, b, a), b)


def minimum(a: Number, b: Number) -> Number:
    return _prefer(b, b < a, a) if a.known is None else _prefer(a, a < b, b)


def maximum(a: Number, b: Number) -> Number:
    return _prefer(b, b > a, a) if a.known is None else _prefer(a, a > b, b)


def nearest(x: Number) -> Number:
    """Ties go to even."""
    all_whole = 2.0 ** fraction_bits(x)
    size = take_back(x.fence() + x.like(all_whole).copysign(x), all_whole)
    return select(abs(x) < all_whole, size.copysign(x), x)


def floor(x: Number) -> Number:
    return select(x < nearest(x), nearest(x) - 1, nearest(x))


def ceil(x: Number) -> Number:
    """Between -1 and 0 it is -0."""
    return select(nearest(x) < x, nearest(x) + 1, nearest(x)).copysign(x)


def remainder(a: Number, b: Number) -> Number:
    """As C's `fmod`."""
    smallest = float(np.finfo(b.dtype).smallest_normal)
    # A processor that flushes denormals takes one for 0 here, as it will in the division.
    is_defined = (abs(a) < math.inf) & ((abs(b) + smallest).fence() > smallest)
    is_reduced = is_defined & (abs(a) >= abs(b))
    rest = select(is_reduced, a, 0).apply("unchecked_rem", select(is_reduced, b, 1))
    return select(is_defined, select(is_reduced, rest.copysign(a), a), math.nan)
