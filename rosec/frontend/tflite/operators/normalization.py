"""Softmax, and other functions of a whole row."""

import math

import numpy as np

from rosec.building.builder import check
from rosec.building.tensor import Tensor, apply, iota, trained, where
from rosec.frontend import formulas, known
from rosec.frontend.formulas import maximum, mean, minimum, scaled, sqrt
from rosec.frontend.tflite import fractions
from rosec.frontend.tflite.file import Declared, Grid
from rosec.frontend.tflite.fractions import highest_bit, power_of_two
from rosec.frontend.tflite.integers import (
    NONE,
    bounded,
    bounds_of,
    rescaled,
    saturated,
    shift_right,
)
from rosec.frontend.tflite.lookups import interpolated
from rosec.frontend.tflite.table import FLOAT, QUANTIZED, operator
from rosec.frontend.tflite.values import Input, check_grid

_SUM_BITS = 12
"""Before the point, in the sum of an int8 row's exponentials."""
_UNIT = Grid(2 / 65535, 0)


@operator("SOFTMAX", on=(*FLOAT, *QUANTIZED))
def softmax(x: Input, *, out: Declared, beta: float = 0.0) -> Tensor:
    if not x.is_quantized:
        return formulas.softmax(scaled(x, beta), [-1])
    depth = known.fixed(x.shape[-1], "last extent")
    check(depth > 0 and 0 < beta < math.inf, "it needs a row with elements, and a positive beta")
    levels, zero = (2**15, 0) if x.dtype == np.int16 else _unit_range(out)
    check_grid(out, 1 / levels, zero)
    if x.dtype == np.int16:
        return _softmax_16(_gap(x), x.grid.scale * beta, depth)
    return _softmax_8(_gap(x), x.grid.scale * beta, depth, out)


def _unit_range(out: Declared) -> tuple[int, int]:
    check(out.type_name in QUANTIZED, f"its result must be int8 or int16, not {out.type_name}")
    levels = 2 ** (8 * out.dtype.itemsize)
    return levels, -levels // 2


def _gap(x: Tensor) -> Tensor:
    """The steps below the row's maximum."""
    return x.reduce("max", [-1], keep=True).cast(np.int32) - x.cast(np.int32)


def _exponentials(step: float) -> tuple[Tensor, Tensor]:
    """For each gap between bytes, the exponent in Q5 and its exponential in Q0."""
    fraction, shift = math.frexp(min(step * 2**26, 2**31 - 1))
    check(shift > 0, "the input's scale is too small")
    radius, gaps = 31 * 2**26 >> shift, iota(256)
    exponents = fractions.times(minimum(gaps, radius) * -(2**shift), round(fraction * 2**31))
    weights = where(gaps > radius, 0, fractions.exp_of_negative(exponents, 5))
    return where(gaps > radius, -fractions.ONE, exponents), weights


def _softmax_8(gap: Tensor, step: float, depth: int, out: Declared) -> Tensor:
    weights = trained(known.array(_exponentials(step)[1], "table")).take(0, gap)
    terms = shift_right(shift_right(weights, _SUM_BITS - 1) + 1, 1)
    total = terms.cast(np.int32 if depth < 2**_SUM_BITS else np.int64).reduce(
        "add", [-1], keep=True
    )
    point = 31 - _SUM_BITS
    top = highest_bit(total, point, point + depth.bit_length() - 1)
    mantissa = shift_right(
        (total - power_of_two(top)).cast(np.int64) * 2**_SUM_BITS, (top - point).cast(np.int64)
    )
    share = fractions.times(weights, fractions.one_over_one_plus(mantissa.cast(np.int32)))
    levels, zero = _unit_range(out)
    places = top.cast(np.int32) + (_SUM_BITS - levels.bit_length())
    return saturated(shift_right(shift_right(share, places) + 1, 1) + zero, out.dtype)


def _softmax_16(gap: Tensor, step: float, depth: int) -> Tensor:
    check(depth <= 2**16, "a row of int16 may have at most 65,536 elements")
    exponents = saturated(rescaled(-gap, step / (10 / 65535)) + 32767, np.int16)
    weights = interpolated(formulas.exp, exponents, Grid(10 / 65535, 32767), _UNIT).cast(np.int32)
    total = weights.reduce("add", [-1], keep=True)
    top = highest_bit(total, 14, 14 + depth.bit_length())
    mantissa = shift_right(apply("shl", total, 30 - top).cast(np.int64) + 2**13, 14)
    at = saturated(mantissa - 3 * 2**15, np.int16)
    inverse = interpolated(lambda x: 1 / (1 + x), at, Grid(1 / 65535, -32768), _UNIT)
    share = weights * inverse.cast(np.int32)
    return saturated(shift_right(shift_right(share, top - 1) + 1, 1), np.int16)


@operator("LOG_SOFTMAX", on=(*FLOAT, "int8"))
def log_softmax(x: Input, *, out: Declared) -> Tensor:
    if not x.is_quantized:
        shifted = x - x.reduce("max", [-1], keep=True)
        return shifted - formulas.log(formulas.exp(shifted).reduce("add", [-1], keep=True))
    check_grid(out, 1 / 16, 127)
    depth = known.fixed(x.shape[-1], "last extent")
    check(0 < depth < 2**_SUM_BITS, f"a row must have from 1 to {2**_SUM_BITS - 1:,} elements")
    gap, (exponents, weights) = _gap(x), _exponentials(x.grid.scale)
    terms = fractions.halved(weights, _SUM_BITS)
    total = trained(known.array(terms, "table")).take(0, gap).reduce("add", [-1], keep=True)
    exponent = trained(known.array(exponents, "table")).take(0, gap).cast(np.int64)
    logarithm = exponent - fractions.log_of_sum(total).cast(np.int64)
    return saturated(fractions.halved(logarithm, 22) + 127, np.int8)


@operator("L2_NORMALIZATION", on=(*FLOAT, "int8"))
def l2_normalization(x: Input, *, out: Declared) -> Tensor:
    if not x.is_quantized:
        return x / maximum(sqrt((x * x).reduce("add", [-1], keep=True)), 1e-6)
    check_grid(out, 1 / 128, 0)
    q = x.centered()
    multiplier, shift = fractions.inverse_root((q * q).reduce("add", [-1], keep=True))
    if out.was_unsigned:
        return saturated(fractions.multiplied(q * 2**7, multiplier, shift), np.int8)
    return saturated(fractions.multiplied(q, multiplier, shift + 7), np.int8)


@operator("RMS_NORM", on=FLOAT, note="circle only")
def rms_norm(x: Input, gain: Input, *, epsilon: float = 0.0) -> Tensor:
    return x / sqrt(mean(x * x, [-1], keep=True) + epsilon) * gain


@operator("INSTANCE_NORM", on=FLOAT, note="circle only; rank 4")
def instance_norm(
    x: Input,
    gain: Input,
    bias: Input,
    *,
    epsilon: float = 0.0,
    fused_activation_function: int = NONE,
) -> Tensor:
    check(x.rank == 4, "the input must have rank 4")
    centered = x - mean(x, [1, 2], keep=True)
    spread = sqrt(mean(centered * centered, [1, 2], keep=True) + epsilon)
    return bounded(centered / spread * gain + bias, *bounds_of(fused_activation_function))
