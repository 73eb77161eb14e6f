"""Functions of each element by itself."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from rosec.building.builder import check
from rosec.building.tensor import Tensor, apply, trained, where
from rosec.frontend import formulas
from rosec.frontend.fixed_point import requantize
from rosec.frontend.formulas import clamp, maximum, minimum
from rosec.frontend.tflite import fractions
from rosec.frontend.tflite.file import Declared
from rosec.frontend.tflite.fractions import halved, rounded_product, trained_product
from rosec.frontend.tflite.integers import (
    Bounds,
    Target,
    bounded,
    quantize_multiplier,
    round_away,
    saturated,
    shift_right,
    tabulated,
)
from rosec.frontend.tflite.lookups import looked_up
from rosec.frontend.tflite.table import FLOAT, INDICES, QUANTIZED, operator
from rosec.frontend.tflite.values import Input, check_grid


def _of_centered(x: Input, function: Callable[[Tensor], Tensor]) -> Tensor:
    return tabulated(x, lambda q: function(Input(q, x.declared).centered()))


def _clip(bounds: Bounds, x: Input, *, out: Declared) -> Tensor:
    if not x.is_quantized:
        return bounded(x, *bounds)
    target = Target.of(out, bounds)
    if x.grid == target.grid:
        return target.clamped(x)
    return _of_centered(x, lambda q: target.rescaled(q, x.grid.scale / out.grid.scale))


operator("RELU", on=(*FLOAT, *QUANTIZED))(partial(_clip, (0, None)))
operator("RELU_N1_TO_1", on=(*FLOAT, *QUANTIZED))(partial(_clip, (-1, 1)))
operator("RELU_0_TO_1", on=(*FLOAT, *QUANTIZED))(partial(_clip, (0, 1)))


@operator(
    "RELU6",
    on=(*FLOAT, *QUANTIZED),
    note="Keeps the input's scale, as TensorFlow Lite Micro does and LiteRT does not",
)
def relu6(x: Input, *, out: Declared) -> Tensor:
    if out.was_unsigned:
        return _clip((0, 6), x, out=out)
    return Target.of(x.declared, (0, 6)).clamped(x) if x.is_quantized else clamp(x, 0, 6)


@operator("LEAKY_RELU", on=(*FLOAT, *QUANTIZED))
def leaky_relu(x: Input, *, out: Declared, alpha: float = 0.0) -> Tensor:
    if not x.is_quantized:
        return where(x > 0, x, x * alpha)
    target, scale = Target.of(out), x.grid.scale
    above, below = scale / target.scale, scale * alpha / target.scale
    return _of_centered(
        x, lambda q: where(q < 0, target.rescaled(q, below), target.rescaled(q, above))
    )


@operator("PRELU", on=(*FLOAT, *QUANTIZED))
def parametric_relu(x: Input, slope: Input, *, out: Declared) -> Tensor:
    if not x.is_quantized:
        return where(x > 0, x, x * slope)
    target, q, scale = Target.of(out), x.centered(), x.grid.scale
    below = target.rescaled(q * slope.centered(), scale * slope.grid.scale / target.scale)
    return where(q < 0, below, target.rescaled(q, scale / target.scale))


@operator("ELU", on=(*FLOAT, "int8"))
def elu(x: Input, *, out: Declared) -> Tensor:
    return looked_up(lambda x: where(x < 0, apply("expm1", minimum(x, 0)), x), x, out)


@operator("GELU", on=(*FLOAT, *QUANTIZED))
def gelu(x: Input, *, out: Declared, approximate: bool = False) -> Tensor:
    def formula(x: Tensor) -> Tensor:
        if approximate:
            return x * formulas.sigmoid(math.sqrt(8 / math.pi) * formulas.gelu_cubic(x))
        return 0.5 * x * apply("erfc", x * -math.sqrt(0.5))

    return looked_up(formula, x, out)


operator("EXP", on=(*FLOAT, *QUANTIZED))(lambda x, *, out: looked_up(formulas.exp, x, out))
operator("LOG", on=(*FLOAT, *QUANTIZED))(lambda x, *, out: looked_up(formulas.log, x, out))


@operator("ABS", on=(*FLOAT, *QUANTIZED, *INDICES))
def magnitude(x: Input, *, out: Declared) -> Tensor:
    if not (x.is_quantized and x.declared.is_quantized):
        return abs(x)
    return _of_centered(x, lambda q: Target.of(out).rescaled(abs(q), x.grid.scale / out.grid.scale))


@operator("SQRT", on=(*FLOAT, *QUANTIZED))
def root(x: Input, *, out: Declared) -> Tensor:
    if not x.is_quantized:
        return formulas.sqrt(x)
    target = Target.of(out)

    def entry(q: Tensor) -> Tensor:
        real = formulas.sqrt(maximum(q, 0).cast(np.float32) * trained(x.grid.scale, np.float32))
        steps = minimum(real / trained(target.scale, np.float32), 2**16).cast(np.int32)
        return target.from_zero(steps)

    return _of_centered(x, entry)


@operator("RSQRT", on=(*FLOAT, *QUANTIZED))
def inverse_root(x: Input, *, out: Declared) -> Tensor:
    if not x.is_quantized:
        return 1 / formulas.sqrt(x)
    target, places = Target.of(out), 20
    multiplier, shift = quantize_multiplier(1 / (math.sqrt(x.grid.scale) * target.scale))

    def entry(q: Tensor) -> Tensor:
        factor, exponent = fractions.inverse_root(q)
        inverse = fractions.times(fractions.power_of_two(exponent + places), factor)
        return where(q > 0, target.multiplied(inverse, multiplier, shift - places), target.high)

    return _of_centered(x, entry)


@operator("HARD_SWISH", on=(*FLOAT, "int8"))
def hard_swish(x: Input, *, out: Declared) -> Tensor:
    if not x.is_quantized:
        return x * clamp(x + 3, 0, 6) / 6
    fine_scale, target = x.grid.scale / 128, Target.of(out)
    factor, shift = _short_multiplier(fine_scale / out.grid.scale)
    gate_factor, gate_shift = _short_multiplier(fine_scale / (3 / 32768))
    check(shift <= 0, "the result's scale is less than a 128th of the input's")

    def widened(q: Tensor, places: int) -> Tensor:
        return saturated(q.cast(np.int64) * 2**places, np.int16).cast(np.int32)

    def in_16_bits(q: Tensor) -> Tensor:
        gate = rounded_product(widened(q, 7 + max(gate_shift - 1, 0)), gate_factor, 15)
        gate = widened(gate, 1) if gate_shift > 0 else halved(gate, -gate_shift)
        product = shift_right(gate + 2**15, 1) * rounded_product(q * 2**7, factor, 15) / 2**15
        return target.from_zero(halved(product, -shift))

    return _of_centered(x, in_16_bits)


def _short_multiplier(real: float) -> tuple[int, int]:
    multiplier, shift = map(int, quantize_multiplier(real))
    return min((multiplier + 2**15) >> 16, 2**15 - 1), shift


@operator("LOGISTIC", on=(*FLOAT, *QUANTIZED))
def logistic(x: Input, *, out: Declared) -> Tensor:
    if not x.is_quantized:
        return formulas.sigmoid(x)
    if x.dtype == np.int8:
        check_grid(out, 1 / 256, -128)
        return _of_bytes(x, lambda q: halved(fractions.logistic(q), 23) - 128)
    check_grid(out, 1 / 32768, 0)
    return fractions.logistic_16(_in_table_units(x, 12)).cast(np.int16)


@operator("TANH", on=(*FLOAT, *QUANTIZED))
def tanh(x: Input, *, out: Declared) -> Tensor:
    if not x.is_quantized:
        return formulas.tanh(x)
    if x.dtype == np.int8:
        check_grid(out, 1 / 128, 0)
        return _of_bytes(x, lambda q: halved(fractions.tanh(q), 24))
    check_grid(out, 1 / 32768, 0)
    return fractions.tanh_16(_in_table_units(x, 12, 11)).cast(np.int16)


def _of_bytes(x: Input, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Applies `function` in Q4, and saturates where that would overflow."""
    check(x.grid.scale < 8, "the input's scale must be less than 8")
    fraction, shift = math.frexp(x.grid.scale * 2**27)
    multiplier, radius = int(round_away(fraction * 2**31)), min(int(15 * 2.0 ** (27 - shift)), 256)

    def entry(q: Tensor) -> Tensor:
        y = saturated(function(requantize(clamp(q, -radius, radius), multiplier, shift)), np.int8)
        return where(q <= -radius, -128, where(q >= radius, 127, y))

    return _of_centered(x, entry)


def _in_table_units(x: Input, *plain_places: int) -> Tensor:
    """Scales of `2**-places` take a shorter way, for some places."""
    check(x.grid.zero == 0, "an int16 input must have a zero point of 0")
    for places in plain_places:
        if abs(math.log2(x.grid.scale) + places) < 1e-3:
            return trained_product(x, 3 << (12 - places), 0)
    factor, places = x.grid.scale * 4096 * 3, 0
    check(factor < 2**16, "the input's scale is too large")
    while factor <= 32767 / 2 and places <= 30:
        factor, places = 2 * factor, places + 1
    return trained_product(x, int(factor), places)
