"""Elementwise arithmetic, comparisons and conversions."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from rosec.building.builder import check
from rosec.building.tensor import Tensor, apply, trained, where
from rosec.frontend import fixed_point
from rosec.frontend.formulas import clamp, floor, maximum, minimum, sign
from rosec.frontend.tflite import fractions
from rosec.frontend.tflite.file import Declared
from rosec.frontend.tflite.integers import (
    NONE,
    Target,
    bounded,
    bounds_of,
    nearest_integer,
    quantize_multiplier,
    rescaled,
    tabulated,
)
from rosec.frontend.tflite.table import FLOAT, INDICES, QUANTIZED, operator
from rosec.frontend.tflite.values import Input, element_type

NUMBERS = (*FLOAT, *QUANTIZED, *INDICES)


def _scale(zero: int, real: float) -> fixed_point.Scale:
    return fixed_point.Scale(zero, *map(int, quantize_multiplier(real)))


def _check_alike(a: Input, b: Input) -> None:
    check(a.dtype == b.dtype, f"it mixes {a.dtype} and {b.dtype}")


def _sum(
    subtract: bool, a: Input, b: Input, *, out: Declared, fused_activation_function: int = NONE
) -> Tensor:
    _check_alike(a, b)
    bounds = bounds_of(fused_activation_function)
    if not a.is_quantized:
        return bounded(a - b if subtract else a + b, *bounds)
    target, places = Target.of(out, bounds), 20 if a.dtype == np.int8 else 15
    common = 2 * max(a.grid.scale, b.grid.scale)
    scales = (
        _scale(a.grid.zero, a.grid.scale / common),
        _scale(b.grid.zero, b.grid.scale / common),
        _scale(target.grid.zero, common / (2**places * target.scale)),
    )
    return fixed_point.add(a, b, scales, places, target.low, target.high, subtract)


# Only LiteRT has a kernel of its own for int16 whose scales are powers of two.
operator("ADD", on=NUMBERS, ignores=("pot_scale_int16",))(partial(_sum, False))
operator("SUB", on=NUMBERS, ignores=("pot_scale_int16",))(partial(_sum, True))


@operator("MUL", on=NUMBERS)
def multiply(a: Input, b: Input, *, out: Declared, fused_activation_function: int = NONE) -> Tensor:
    _check_alike(a, b)
    bounds = bounds_of(fused_activation_function)
    if not a.is_quantized:
        return bounded(a * b, *bounds)
    target = Target.of(out, bounds)
    real = a.grid.scale * b.grid.scale / target.scale
    return target.rescaled(a.centered() * b.centered(), real)


@operator(
    "DIV", on=NUMBERS, note="A quantised quotient that rounds to 0 is 0; the runtimes overflow"
)
def divide(a: Input, b: Input, *, out: Declared, fused_activation_function: int = NONE) -> Tensor:
    _check_alike(a, b)
    bounds = bounds_of(fused_activation_function)
    if not a.is_quantized:
        return bounded(a / b, *bounds)
    target = Target.of(out, bounds)
    factor = quantize_multiplier(a.grid.scale / (b.grid.scale * target.scale))
    steps = fractions.quotient(a.centered(), b.centered(), *(trained(x, np.int32) for x in factor))
    return target.from_zero(clamp(steps, -(2**16), 2**16))


@operator("SQUARED_DIFFERENCE", on=NUMBERS)
def squared_difference(a: Input, b: Input, *, out: Declared) -> Tensor:
    _check_alike(a, b)
    if not a.is_quantized:
        return (a - b) * (a - b)
    target, headroom = Target.of(out), 2**7 if a.dtype == np.int8 else 1
    common = 2 * max(a.grid.scale, b.grid.scale)
    left, right = (rescaled(x.centered() * headroom, x.grid.scale / common) for x in (a, b))
    difference = left - right
    return target.rescaled(difference * difference, common**2 / (headroom**2 * target.scale))


@operator("FLOOR_DIV", on=(*FLOAT, *INDICES))
def floor_divide(a: Input, b: Input) -> Tensor:
    return floor(a / b) if a.dtype.kind == "f" else (a - floor_remainder(a, b)) / b


@operator("FLOOR_MOD", on=(*FLOAT, *INDICES))
def floor_remainder(a: Input, b: Input) -> Tensor:
    rest = a % b
    return where(~rest.equals(0) & apply("xor", rest < 0, b < 0), rest + b, rest)


@operator("ADD_N", on=(*FLOAT, *INDICES))
def add_all(*terms: Tensor) -> Tensor:
    return reduce(Tensor.__add__, terms)


operator("MAXIMUM", on=NUMBERS)(lambda a, b: maximum(a, b, kink="both"))
operator("MINIMUM", on=NUMBERS)(lambda a, b: minimum(a, b, kink="both"))
operator("NEG", on=(*FLOAT, *INDICES))(lambda x: -x)
operator("SIGN", on=(*FLOAT, *INDICES))(sign)
operator("SQUARE", on=FLOAT)(lambda x: x * x)
operator("POW", on=FLOAT)(lambda x, exponent: apply("pow", x, exponent))
operator("LOGICAL_AND", on=("bool",))(lambda a, b: a & b)
operator("LOGICAL_OR", on=("bool",))(lambda a, b: a | b)
operator("LOGICAL_NOT", on=("bool",))(lambda x: ~x)
operator("SELECT_V2")(lambda condition, a, b: where(condition, a, b))
operator("SELECT")(lambda condition, a, b: where(condition.along(0, a.rank), a, b))
operator("CAST", ignores=("in_data_type", "out_data_type"))(
    lambda x, *, out: x.cast(element_type(out))
)
for _name in ("SIN", "COS", "FLOOR", "CEIL", "ROUND"):
    operator(_name, on=FLOAT)(partial(apply, _name.lower()))


def _compare(test: Callable[[Tensor, Tensor], Tensor], a: Input, b: Input) -> Tensor:
    _check_alike(a, b)
    if not (a.is_quantized and a.declared.is_quantized):
        return test(a, b)
    return test(*(rescaled(x.centered() * 2**8, x.grid.scale) for x in (a, b)))


_COMPARISONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "LESS": Tensor.__lt__,
    "LESS_EQUAL": Tensor.__le__,
    "GREATER": Tensor.__gt__,
    "GREATER_EQUAL": Tensor.__ge__,
    "EQUAL": Tensor.equals,
    "NOT_EQUAL": lambda a, b: ~a.equals(b),
}
for _name, _test in _COMPARISONS.items():
    operator(_name, on=(*NUMBERS, *["bool"] * _name.startswith(("EQUAL", "NOT"))))(
        partial(_compare, _test)
    )


@operator("QUANTIZE", on=(*FLOAT, *QUANTIZED, "uint8", "int32"))
def quantize(x: Input, *, out: Declared) -> Tensor:
    target = Target.of(out)
    if x.dtype.kind != "f":
        zero, real = x.grid.zero, x.grid.scale / target.scale
        return tabulated(x, lambda q: target.rescaled(q.cast(np.int32) - zero, real))
    check(out.dtype.itemsize <= 2, f"floats are quantised to 8 or 16 bits, not to {out.dtype}")
    zero = target.grid.zero
    low, high = (trained(end - zero, x.dtype) for end in (target.low, target.high))
    steps = clamp(x / trained(target.scale, x.dtype), low, high)
    return (nearest_integer(steps) + trained(zero, np.int32)).cast(out.dtype)


@operator("DEQUANTIZE", on=(*QUANTIZED, "uint8", "float16", "int4"))
def dequantize(x: Input, *, out: Declared) -> Tensor:
    dtype = element_type(out)
    if x.dtype.kind == "f":
        return x.cast(dtype)
    axis = x.declared.channel_axis if len(x.declared.scales) > 1 else 0
    scales, zeros = (
        trained(each, dtype).along(axis, x.rank) if len(each) > 1 else trained(each[0], dtype)
        for each in x.declared.grids_along(axis)
    )
    return (x.cast(dtype) - zeros) * scales
