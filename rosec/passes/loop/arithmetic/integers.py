"""Integer and boolean functions, in operations on int32 and int64 that are defined everywhere.

Only `add`, `sub` and `mul` may overflow: the back ends make those wrap.
"""

from collections.abc import Callable

import numpy as np

from rosec.dialects import threefry
from rosec.dialects.syntax import DType
from rosec.passes.loop.arithmetic.builder import Number, select

_TOP_BIT = -(2**63)


def width(dtype: DType) -> int:
    return 8 * dtype.itemsize


def wrap(x: Number, dtype: DType) -> Number:
    """The value of `dtype` that has the low bits of `x`, still in the type of `x`."""
    spare = width(x.dtype) - width(dtype)
    if spare <= 0:
        return x
    return x & np.iinfo(dtype).max if dtype.kind == "u" else (x << spare) >> spare


def saturate(x: Number, dtype: DType, holder: DType) -> Number:
    """A float, truncated to the nearest value of `dtype`. NaN becomes 0."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    # `high` may have too many digits for the float.
    top = min(high, float(np.nextafter(x.dtype.type(high + 1), 0)))
    safe = select(x <= x, x.clamp(low, top), 0).fence()
    if dtype == np.uint64:
        has_top_bit = safe >= 2**63
        rest = (safe - select(has_top_bit, x.like(2**63), 0)).unchecked_cast(holder)
        return select(x > top, -1, select(has_top_bit, rest | _TOP_BIT, rest))
    whole = safe.unchecked_cast(holder)
    return whole if top == high else select(x > top, high, whole)


def uint64_to_float(x: Number, dtype: DType) -> Number:
    # The last bit sticks, so that the half rounds as the whole would.
    half = _logical_shift(x, x.like(1)) | (x & 1)
    return select(x < 0, half.cast(dtype) * 2, x.cast(dtype))


def _safe_divisor(b: Number) -> Number:
    return select(b.equals(0) | b.equals(-1), 1, b)


def _divide(a: Number, b: Number) -> Number:
    quotient = a.apply("unchecked_div", _safe_divisor(b))
    return select(b.equals(0), 0, select(b.equals(-1), -a, quotient))


def _fits(count: Number) -> Number:
    return (count >= 0) & (count < width(count.dtype))


def _safe_count(count: Number) -> Number:
    return select(_fits(count), count, width(count.dtype) - 1)


def _logical_shift(a: Number, count: Number) -> Number:
    safe = _safe_count(count)
    copies_of_sign = (a.like(_TOP_BIT) >> safe) << 1
    return select(_fits(count), (a >> safe) & ~copies_of_sign, 0)


def _below(a: Number, b: Number) -> Number:
    return (a ^ _TOP_BIT) < (b ^ _TOP_BIT)


def _divide_unsigned(a: Number, b: Number) -> Number:
    """Dividing half of `a` and doubling falls short by one at most."""
    half = _logical_shift(a, a.like(1)).apply("unchecked_div", b.at_least(1))
    estimate = select(b < 0, 0, half << 1)
    return select(b.equals(0), 0, select(_below(a - estimate * b, b), estimate, estimate | 1))


def _rotated(x: Number, count: int) -> Number:
    """Leftwards. GCC 12 makes the usual form a rotation, which it cannot vectorise if signed."""
    return ((x ^ (x >> 31)) << count) ^ (x >> (32 - count))


def _threefry(k0: Number, k1: Number, a: Number, b: Number) -> tuple[Number, Number]:
    keys = k0, k1, k0 ^ k1 ^ threefry.PARITY
    a, b = a + k0, b + k1
    for group, rotations in enumerate(threefry.ROTATIONS, 1):
        for count in rotations:
            a = a + b
            b = _rotated(b, count) ^ a
        a, b = a + keys[group % 3], b + (keys[(group + 1) % 3] + group)
    return a, b


SIGNED: dict[str, Callable[..., Number]] = {
    "neg": lambda a: 0 - a,
    "abs": lambda a: a.at_least(-a),
    "div": _divide,
    "rem": lambda a, b: a.apply("unchecked_rem", _safe_divisor(b)),
    "shl": lambda a, count: select(_fits(count), a << _safe_count(count), 0),
    "shr": lambda a, count: a >> _safe_count(count),
    "threefry_first": lambda *words: _threefry(*words)[0],
    "threefry_second": lambda *words: _threefry(*words)[1],
}

UINT64: dict[str, Callable[..., Number]] = {
    "div": _divide_unsigned,
    "rem": lambda a, b: select(b.equals(0), 0, a - _divide_unsigned(a, b) * b),
    "shr": _logical_shift,
    "lt": _below,
    "le": lambda a, b: ~_below(b, a),
    "min": lambda a, b: select(_below(a, b), a, b),
    "max": lambda a, b: select(_below(a, b), b, a),
}
"""Where its bits in an int64 need other handling than a signed number's."""
