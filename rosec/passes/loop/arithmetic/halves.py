"""float16, which is an int16 in memory and a float32 of the same value in between."""

import math

import numpy as np

from rosec.passes.loop.arithmetic.builder import Number, select
from rosec.passes.loop.arithmetic.formats import bits_of, fraction_bits, take_back

_SMALLEST_NORMAL = 2.0**-14
_OVERFLOW = 2.0**16
_INFINITY_BITS, _NAN_BITS, _SIGN_BITS = 0x7C00, 0x7E00, -0x8000
_DROPPED_BITS = 23 - 10
_BIAS_STEP = (127 - 15) << 10
"""What separates the two formats' exponents, at the place where float16 has them."""


def decode(stored: Number) -> Number:
    signed = stored.cast(np.int32)
    bits = signed & 0x7FFF
    step = select(bits < _INFINITY_BITS, bits.like(_BIAS_STEP), 2 * _BIAS_STEP)
    normal = (bits.apply("unchecked_add", step) << _DROPPED_BITS).bitcast(np.float32)
    denormal = bits.cast(np.float32) * 2.0**-24
    return select(bits < 1 << 10, denormal, normal).copysign(signed.cast(np.float32))


def encode(x: Number) -> Number:
    """`x` is already a float16's value."""
    size = abs(x)
    normal = (bits_of(size) >> _DROPPED_BITS).apply("unchecked_sub", _BIAS_STEP)
    # A float32 next to 0.5 has the spacing of float16's denormals.
    denormal = bits_of(size + 0.5) & 0x7FF
    bits = select(size < _SMALLEST_NORMAL, denormal, normal.at_most(_INFINITY_BITS))
    bits = select(size <= math.inf, bits, _NAN_BITS)
    return (bits | ((bits_of(x) >> 16) & _SIGN_BITS)).unchecked_cast(np.int16)


def nearest(x: Number) -> Number:
    """The float16 value nearest to a float32 or float64, in one rounding, as a float32."""
    size = abs(x).at_most(_OVERFLOW)
    exponent = bits_of(size.at_least(_SMALLEST_NORMAL)) & bits_of(x.like(math.inf))
    coarse = exponent.bitcast(x.dtype) * 2.0 ** (fraction_bits(x) - 10)
    rounded = take_back(size + coarse, coarse)
    return select(rounded >= _OVERFLOW, math.inf, rounded).copysign(x).cast(np.float32)
