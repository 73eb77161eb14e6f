"""Exponentials and reciprocals of fixed-point numbers, with the roundings of TensorFlow Lite.

Qn is an int32 with n bits before the point and 31 - n after it.
"""

import math

import numpy as np

from rosec.building.builder import is_retrainable
from rosec.building.tensor import Operand, Tensor, apply, constant, scalar, trained, where
from rosec.dialects.arrays import Array
from rosec.frontend.formulas import clamp, maximum, minimum
from rosec.frontend.tflite.integers import round_away, saturated, shift_right

ONE = 2**31 - 1
"""The nearest that Q0 comes to 1."""
_NEWTON_STEPS = 3


def _fixed(real: float, integer_bits: int = 0) -> int:
    return round(math.ldexp(real, 31 - integer_bits))


def times(a: Tensor, b: Operand) -> Tensor:
    """Qm times Qn is Q(m + n). Ties go up."""
    other = b.cast(np.int64) if isinstance(b, Tensor) else b
    return shift_right(a.cast(np.int64) * other + 2**30, 31).cast(np.int32)


def halved(x: Tensor, places: int) -> Tensor:
    """`x / 2**places`, with ties away from zero."""
    if places == 0:
        return x
    wide = x.cast(np.int64)
    return shift_right(wide + 2 ** (places - 1) + shift_right(wide, 63), places).cast(x.dtype)


def exp_of_negative(x: Tensor, integer_bits: int) -> Tensor:
    """In Q0: a Taylor series about -1/8, times a factor for each bit from 1/4 up."""
    quarter = 2 ** (29 - integer_bits)
    near = (x & (quarter - 1)) - quarter
    t = near * 2**integer_bits + _fixed(1 / 8)
    square = times(t, t)
    higher = times(halved(times(square, square), 2) + times(square, t), _fixed(1 / 3))
    center = _fixed(math.exp(-1 / 8))
    y = times(t + halved(higher + square, 1), center) + center
    for bit in range(integer_bits + 2):
        is_set = ((near - x) & (quarter << bit)) > 0
        y = where(is_set, times(y, _fixed(math.exp(-(2**bit) / 4))), y)
    return where(x.equals(0), ONE, y)


def _two_over_one_plus(x: Tensor) -> Tensor:
    """In Q2, of `x` in Q0 that is not negative, by Newton's method."""
    half_divisor = shift_right(x, 1) + 2**30
    y = times(half_divisor, _fixed(-32 / 17, 2)) + _fixed(48 / 17, 2)
    for _ in range(_NEWTON_STEPS):
        y = y + times(y, _fixed(1, 2) - times(half_divisor, y)) * 4
    return y


def one_over_one_plus(x: Tensor) -> Tensor:
    y = _two_over_one_plus(x)
    return where(y < 2**30, minimum(y, 2**30 - 1) * 2, ONE)


def logistic(x: Tensor) -> Tensor:
    """Q4 to Q0."""
    y = one_over_one_plus(exp_of_negative(-abs(x), 4))
    return where(x.equals(0), 2**30, where(x > 0, y, ONE - y))


def tanh(x: Tensor) -> Tensor:
    """Q4 to Q0."""
    ratio = _two_over_one_plus(exp_of_negative(-abs(x), 5)) - _fixed(1, 2)
    y = doubled(ratio, 2)
    return where(x.equals(0), 0, where(x > 0, y, -y))


def highest_bit(x: Tensor, lowest: int, highest: int) -> Tensor:
    """Its position, in numbers where that lies between the two."""
    powers = constant(1 << np.arange(lowest + 1, highest + 1), x.dtype)
    return (x.unsqueeze(-1) >= powers).cast(x.dtype).reduce("add", [-1]) + lowest


def power_of_two(places: Tensor) -> Tensor:
    return apply("shl", scalar(1, places.dtype), places)


def doubled(x: Tensor, places: int) -> Tensor:
    """`x * 2**places`, saturated."""
    return saturated(x.cast(np.int64) * 2**places, np.int32)


def multiplied(x: Tensor, multiplier: Operand, shift: Tensor) -> Tensor:
    """`requantize`, for a shift that is known only at run time."""
    product = times(apply("shl", x, maximum(shift, 0)), multiplier).cast(np.int64)
    places = clamp(-shift, 0, 62).cast(np.int64)
    nudge = shift_right(power_of_two(places) + shift_right(product, 63), 1)
    return shift_right(product + nudge, places).cast(np.int32)


def _mantissa(x: Tensor, top: Tensor) -> Tensor:
    """In Q0: the bits below the highest, which is at `top`."""
    return apply("shl", x - power_of_two(top), 31 - top)


def quotient(a: Tensor, b: Tensor, multiplier: Tensor, shift: Tensor) -> Tensor:
    """`a / b` with a factor, for int32 that came from 16 bits or fewer. 1 stands in for `b = 0`."""
    a, b = where(b < 0, -a, a), maximum(abs(b), 1)
    top = highest_bit(b, 0, 16)
    room = 31 - highest_bit(2 * abs(a) + 1, 0, 17)
    scaled = times(apply("shl", a, room), one_over_one_plus(_mantissa(b, top)))
    return multiplied(scaled, multiplier, shift - top - room)


def inverse_root(x: Tensor) -> tuple[Tensor, Tensor]:
    """`1 / sqrt(x)` of a count, as a multiplier and a shift. It is 1 where the count is 0."""
    pairs = shift_right(28 - highest_bit(maximum(x, 2), 1, 30), 1)
    half = halved(shift_right(apply("shl", maximum(x, 2), 2 * pairs + 2), 3), 1)
    y = scalar(_fixed(1, 3), np.int32)
    for _ in range(5):
        cube = doubled(times(times(y, y), y), 6)
        y = doubled(times(y, _fixed(1.5, 3)) - times(half, cube), 3)
    multiplier = apply("shl", times(y, _fixed(math.sqrt(0.5))), maximum(pairs - 11, 0))
    return where(x > 1, multiplier, ONE), where(x > 1, minimum(pairs - 11, 0), 0)


def log_of_sum(x: Tensor) -> Tensor:
    """Q12, of at least 1, to Q5: a rational function about 2^-1/4, after steps of 2^1/2."""
    root_half, center, quarter = _fixed(0.5**0.5), _fixed(0.5**0.25), _fixed(0.25, 6)
    top, lower_top = (highest_bit(each, 18, 30) for each in (x, times(x, root_half)))
    r = minimum(
        doubled(times(apply("shl", x, 30 - top), root_half), 1),
        saturated(x.cast(np.int64) * power_of_two(30 - lower_top).cast(np.int64), np.int32),
    )
    octaves = maximum((top - 19) * 2**25 + quarter, (lower_top - 18) * 2**25 - quarter)
    middle, q = shift_right(r - center + 1, 1) + center, (r - center) * 2
    square = times(q, q)
    above = times(q, r) + times(times(q, square), _fixed(11 / 240 * 2**0.25))
    inner = q + times(square, _fixed(2**0.25 / 20)) + _fixed(2**0.75 - 2**0.25)
    below = times(middle, inner) + times(q, _fixed(2**0.25 / 4))
    ratio = times(halved(above, 6), one_over_one_plus(below))
    return doubled(times(octaves, _fixed(math.log(2))) + ratio, 1)


def _logistic_knots() -> Array:
    """`65536 / (1 + exp(-i / 24))`, raised so that a chord errs as far above as below."""
    exact = 65536 / (1 + np.exp(-np.arange(0, 256, 0.5) / 24))
    knots = exact[:-2:2] + (exact[1:-1:2] - (exact[:-2:2] + exact[2::2]) / 2) / 2
    return np.append(round_away(knots), [65535, 65535]).astype(np.uint16)


def _along_logistic(x: Tensor, places: int, last: int) -> Tensor:
    """The logistic of `abs(x) / 24 / 2**places`, with 16 + `places` bits after the point."""
    knots, size = constant(_logistic_knots()), minimum(abs(x), last << places)
    knot = shift_right(size, places)
    below, above = (knots.take(0, at).cast(np.int32) for at in (knot, knot + 1))
    return below * (1 << places) + (size & ((1 << places) - 1)) * (above - below)


def logistic_16(x: Tensor) -> Tensor:
    """Of an int32 in units of 1 / (3 * 4096). The result has 15 bits after the point."""
    y = _along_logistic(x, 9, 254)
    return shift_right(where(x < 0, (2**25 + 2**9 - 1) - y, y + 2**9), 10)


def tanh_16(x: Tensor) -> Tensor:
    """In the units of `logistic_16`."""
    y = _along_logistic(x, 8, 255)
    return shift_right(where(x < 0, (2**23 + 2**7 - 1) - y, y - (2**23 - 2**7)), 8)


def rounded_product(x: Tensor, factor: int, places: int) -> Tensor:
    """`x * factor / 2**places` as int32, with ties up."""
    product = x.cast(np.int32) * factor
    return shift_right(product + 2 ** (places - 1), places) if places else product


def trained_product(x: Tensor, factor: int, places: int) -> Tensor:
    """The same, where a scale decides the factor and the places."""
    if not is_retrainable():
        return rounded_product(x, factor, places)
    product = x.cast(np.int32) * trained(factor, np.int32)
    return shift_right(product + trained(2**places // 2, np.int32), trained(places, np.int32))
