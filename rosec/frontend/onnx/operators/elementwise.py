"""Arithmetic, comparisons, logic and conversions."""

import math
from functools import partial, reduce

import numpy as np

from rosec.building.builder import check, choose, proves
from rosec.building.tensor import Tensor, apply, full, vector, where
from rosec.frontend import known
from rosec.frontend.formulas import clamp, is_nan, maximum, minimum, sign, sqrt, widened
from rosec.frontend.onnx.table import operator
from rosec.frontend.onnx.tensors import element_type

_LARGEST_MULTIPLIED_POWER = 16

_SAME_NAME = """Add Sub Mul Div Neg Abs Sqrt Floor Ceil Round Exp Expm1 Log Log1p Sigmoid Erfc
    Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh And Or Xor Not"""
_FUNCTIONS = {
    **{name: name.lower() for name in _SAME_NAME.split()},
    **{f"Bitwise{name}": name.lower() for name in ("And", "Or", "Xor", "Not")},
    "Equal": "eq",
    "Less": "lt",
    "LessOrEqual": "le",
    "Where": "select",
}
for _name, _function in _FUNCTIONS.items():
    operator(_name)(partial(apply, _function))


@operator("Greater")
def greater(a: Tensor, b: Tensor) -> Tensor:
    return a > b


@operator("GreaterOrEqual")
def greater_or_equal(a: Tensor, b: Tensor) -> Tensor:
    return a >= b


@operator("Erf")
def erf(x: Tensor) -> Tensor:
    return apply("erf", x if x.dtype.kind == "f" else x.cast(np.float64)).cast(x.dtype)


@operator("Reciprocal")
def reciprocal(x: Tensor) -> Tensor:
    return 1 / x


operator("Sign")(sign)


@operator("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    rest = a % b
    if fmod or a.dtype.kind == "u":
        return rest
    dividends, divisor = known.maybe_dims(a), known.maybe_dim(b)
    if dividends is not None and divisor is not None and proves(divisor - 1) and b.rank <= a.rank:
        return vector([dividend % divisor for dividend in dividends], a.dtype).reshape(a.shape)
    floored = where(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, rest)
    if a.dtype.kind != "f":
        return floored
    # A zero takes the divisor's sign too.
    return where(rest.equals(0), where(b < 0, -abs(rest), abs(rest)), floored)


@operator("Pow")
def power(base: Tensor, exponent: Tensor) -> Tensor:
    x = widened(base)
    # A learned exponent starts at a round number, and does not stay there.
    if exponent.size == 1 and exponent.rank <= x.rank and not known.is_replaceable(exponent):
        value = known.maybe_array(exponent)
        if value is not None and (special := _constant_power(x, value.item())) is not None:
            return special.cast(base.dtype)
    if x.dtype.kind != "f" and exponent.dtype.kind != "f":
        return _integer_power(x, exponent.cast(np.int64))
    working = x.dtype if x.dtype.kind == "f" else np.float64
    return apply("pow", x.cast(working), exponent.cast(working)).cast(base.dtype)


def _constant_power(x: Tensor, exponent: float) -> Tensor | None:
    if exponent == 0.5 and x.dtype.kind == "f":
        return where(x.equals(-math.inf), math.inf, sqrt(x))
    if exponent == 0:
        return full(x.shape, 1, x.dtype)
    if exponent not in range(-_LARGEST_MULTIPLIED_POWER, _LARGEST_MULTIPLIED_POWER + 1):
        return None
    result = factor = 1 / x if exponent < 0 else x
    for bit in f"{int(abs(exponent)):b}"[1:]:
        result = result * result * factor if bit == "1" else result * result
    return result


def _integer_power(x: Tensor, exponent: Tensor) -> Tensor:
    """Exact, by squaring. Past 63 only bases of 0 and ±1 fit, and for them parity decides."""
    bits = minimum(abs(exponent), 62 + (exponent & 1))
    square, result = where(exponent < 0, 1 / x, x), full((), 1, x.dtype)
    for bit in range(6):
        result = where((bits & (1 << bit)) > 0, result * square, result)
        square = square * square
    return result


@operator("Sum", wide=True)
def total(*terms: Tensor) -> Tensor:
    return reduce(Tensor.__add__, terms)


@operator("Mean", wide=True)
def average(*terms: Tensor) -> Tensor:
    return total(*terms) / len(terms)


@operator("Min")
def least(*terms: Tensor) -> Tensor:
    return reduce(partial(minimum, kink="both"), terms)


@operator("Max")
def greatest(*terms: Tensor) -> Tensor:
    return reduce(partial(maximum, kink="both"), terms)


@operator("Clip")
def clip_between_attributes(x: Tensor, *, min: float, max: float) -> Tensor:
    return clamp(x, min, max, kink="first")


@operator("Clip", since=11)
def clip(x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    x = x if low is None else maximum(x, low.reshape(()), kink="first")
    return x if high is None else minimum(x, high.reshape(()), kink="first")


@operator("BitShift")
def bit_shift(x: Tensor, count: Tensor, *, direction: str) -> Tensor:
    return apply(choose("direction", direction, {"LEFT": "shl", "RIGHT": "shr"}), x, count)


operator("IsNaN")(is_nan)


@operator("IsInf")
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    negative = x.equals(-math.inf) & bool(detect_negative)
    return negative | (x.equals(math.inf) & bool(detect_positive))


# `saturate` and `round_mode` apply to 8-bit floats only, which are refused.
@operator("Cast")
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.cast(element_type(to))


@operator("CastLike")
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.cast(like.dtype)


@operator("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    dtype = element_type(to)
    check(dtype.itemsize == x.dtype.itemsize, f"{x.dtype} and {dtype} differ in width")
    x = x.cast(np.uint8) if x.dtype == np.bool_ else x
    return x.cast(dtype) if dtype == np.bool_ else x.bitcast(dtype)
