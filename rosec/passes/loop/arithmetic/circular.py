"""Trigonometric functions and their inverses."""

import math

import numpy as np

from rosec.passes.loop.arithmetic import coefficients
from rosec.passes.loop.arithmetic.builder import Number, select
from rosec.passes.loop.arithmetic.formats import bits_of, take_back
from rosec.passes.loop.arithmetic.polynomials import odd_series

_INVERSE_PI = 0x517CC1B727220A94FE13ABE8FA9A6EE06DB14ACC9E21C820FF28B1D5EF5DE2B0
"""2^256 / pi"""
_PIECE_BITS = 28
"""The product of so many bits and a float32 is exact in float64."""


def _piece(position: int, count: int = 1) -> float:
    """The value of `count` groups of the bits of 1/pi, after the first `position`."""
    end = _PIECE_BITS * (position + count)
    return math.ldexp((_INVERSE_PI >> (256 - end)) % 2 ** (_PIECE_BITS * count), -end)


def _rounded(x: Number, addend: float) -> Number:
    """x in steps of the addend's last bit. `copysign` only fences it off from a later sum."""
    return take_back(x + addend, addend).copysign(x)


def _modulo_two(x: Number) -> Number:
    """Between -1 and 1, for x between -1 and 2^53."""
    return (x - _rounded(x, 2.0**53 + 2)).fence()


def _half_turns(x: Number) -> tuple[Number, Number]:
    """|x| / pi modulo 2 for any float32, as an exact head and a small tail in float64.

    The larger x is, the more of the leading pieces of 1/pi add only whole turns.
    """
    size = abs(x).cast(np.float64)
    pieces = [size.like(piece) for piece in (_piece(0), _piece(1), _piece(2, 2))]
    for skipped in (1, 2, 3):
        later = (_piece(skipped), _piece(skipped + 1), _piece(skipped + 2, 2))
        is_large = size >= 2.0 ** (24 + _PIECE_BITS * skipped)
        pieces = [select(is_large, *pair) for pair in zip(later, pieces, strict=True)]
    first, second, third = (size * piece for piece in pieces)
    return _modulo_two((_modulo_two(first) + second).fence()), third


def _sine_of_size(x: Number, added_half_turns: float) -> Number:
    head, tail = _half_turns(x)
    turns, addend = (head + added_half_turns + tail).fence(), 1.5 * 2.0**52
    rest = (head - (_rounded(turns, addend) - added_half_turns).fence()).fence() + tail
    # An odd number of half turns flips the sign.
    signed = (bits_of(rest) ^ (bits_of(turns + addend) << 63)).bitcast(np.float64)
    return odd_series(coefficients.SIN, signed * math.pi).cast(np.float32)


def sin(x: Number) -> Number:
    return _sine_of_size(x, 0) * x.like(1).copysign(x)


def cos(x: Number) -> Number:
    return _sine_of_size(x, 0.5)


def tan(x: Number) -> Number:
    return x.apply("sin") / x.apply("cos")


def _arcsine_or_half_rest(x: Number) -> Number:
    """asin|x| up to 1/2. Above, where that grows steep, half of acos|x|."""
    folded = (0.5 - 0.5 * abs(x).at_most(1)).apply("sqrt")
    angle = odd_series(coefficients.ASIN, select(abs(x) > 0.5, folded, abs(x)))
    return select(abs(x) > 1, math.nan, angle)


def asin(x: Number) -> Number:
    angle = _arcsine_or_half_rest(x)
    return select(abs(x) > 0.5, math.pi / 2 - 2 * angle, angle).copysign(x)


def acos(x: Number) -> Number:
    angle = _arcsine_or_half_rest(x)
    steep = select(x < 0, math.pi - 2 * angle, 2 * angle)
    return select(abs(x) > 0.5, steep, math.pi / 2 - angle.copysign(x))


def atan(x: Number) -> Number:
    # Above 1 the sum is x. Compilers see through a clamp here, and then divide by 0.
    inverse = 1 / (abs(x) + 2.0**-60)
    angle = odd_series(coefficients.ATAN, select(abs(x) > 1, inverse, abs(x)))
    return select(abs(x) > 1, math.pi / 2 - angle, angle).copysign(x)
