"""The logarithm, and the functions that are made of it."""

import math

import numpy as np

from rosec.passes.loop.arithmetic import coefficients
from rosec.passes.loop.arithmetic.builder import Number, select
from rosec.passes.loop.arithmetic.exponentials import LN2
from rosec.passes.loop.arithmetic.formats import bits_of, fraction_bits
from rosec.passes.loop.arithmetic.polynomials import rational


def _split(x: Number) -> tuple[Number, Number]:
    """m and e such that |x| = m 2^e, with m between the square roots of 1/2 and 2."""
    digits, info = fraction_bits(x), np.finfo(x.dtype)
    is_denormal = abs(x) < float(info.smallest_normal)
    # A product would scale it too, but LLVM moves that before the choice, where it overflows.
    scaled = ((bits_of(x) & (2**digits - 1)) | bits_of(x.like(1))).bitcast(x.dtype) - 1
    normal = select(is_denormal, scaled, abs(x))
    start = bits_of(x.like(math.sqrt(0.5)))
    offset = bits_of(normal).apply("unchecked_sub", start)
    m = (offset & (2**digits - 1)).apply("unchecked_add", start).bitcast(x.dtype)
    # e goes in the last bits of a float: before AVX-512, vectors of int64 do not convert.
    carrier = x.like(1.5 * 2.0**digits)
    carried = (offset >> digits).apply("unchecked_add", bits_of(carrier)).bitcast(x.dtype)
    return m, (carried - select(is_denormal, carrier - info.minexp, carrier)).fence()


def log(x: Number) -> Number:
    m, e = _split(x)
    # log(1 + f) is 2 atanh(s), whose first term 2s is f - s f.
    f = (m - 1).fence()
    s = f / (m + 1)
    ordinary = e * LN2 + (f - s * (f - s * s * rational(coefficients.LOG, s * s))).fence()
    special = select(x < 0, math.nan, select(x <= 0, -math.inf, x))
    return select((x > 0) & (x < math.inf), ordinary, special)


def log1p(x: Number) -> Number:
    total, whole = (1 + x).fence(), 2.0 ** fraction_bits(x)
    # Outside these bounds, the sum is exact or its rounding does not show.
    bounded = total.clamp(0.5, 1 + whole)
    lost = x.clamp(-0.5, whole) - (bounded - 1).fence()
    return (log(total) + lost / bounded).copysign(x)


def _huge(x: Number) -> float:
    """From here on, asinh(x) and acosh(x) are log(2x)."""
    return 2.0 ** (fraction_bits(x) + 2)


def _log_of_double_or(x: Number, excess: Number) -> Number:
    """log(2x) for a huge x, or else log(1 + excess)."""
    is_huge = x >= _huge(x)
    return log1p(select(is_huge, x, excess)) + select(is_huge, x.like(LN2), 0)


def asinh(x: Number) -> Number:
    a = abs(x).at_most(_huge(x))
    return _log_of_double_or(abs(x), a + a * a / (1 + (1 + a * a).apply("sqrt"))).copysign(x)


def acosh(x: Number) -> Number:
    t = (x.clamp(1, _huge(x)) - 1).fence()
    return select(x < 1, math.nan, _log_of_double_or(x, t + (t * (t + 2)).apply("sqrt")))


def atanh(x: Number) -> Number:
    a = select(abs(x) >= 1, 0, abs(x))
    beyond = select(abs(x) > 1, x.like(math.nan), math.inf)
    return select(abs(x) >= 1, beyond, 0.5 * log1p(2 * a / (1 - a))).copysign(x)
