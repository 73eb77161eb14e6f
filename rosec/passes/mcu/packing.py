"""A layer's constants and settings, laid out as the routines of `runtime/kernels/` read them."""

import numpy as np

from rosec.dialects.arrays import Array
from rosec.dialects.microkernel.convolutions import Conv, ConvHelium, Depthwise
from rosec.dialects.microkernel.dense import Dense, DenseSums, Interleave
from rosec.dialects.microkernel.window import Window
from rosec.machine import Machine
from rosec.passes.mcu.calls import Packed, padded
from rosec.passes.mcu.scale_words import ScaleWords
from rosec.passes.nn.quantized.layer import Layer, Product

_LARGEST_PAIRED_SUM = 2**31 // 258
"""A paired accumulator holds 256 times one sum, and less than twice this bound beside it."""


def _interleaved(weight: Array, run: int) -> Array:
    """As `[four filters, run of inputs, filter, input]`."""
    weight = padded(weight, 4, run)
    return weight.reshape(len(weight) // 4, 4, -1, run).swapaxes(1, 2)


def _in_fours(array: Array) -> Array:
    return padded(array, 4).astype(np.int32).reshape(-1, 4, *array.shape[1:])


def _paired(high: Array, low: Array) -> Array | None:
    """The bytes of the int16 `256 * high + low`, along a new last axis, if it is one.

    The DSP extension multiplies int16, so such a pair needs no instruction to widen `high`.
    """
    top = high.astype(np.int16) - (low < 0)  # A negative `low` borrows.
    return None if (top < -128).any() else np.stack([low, top.astype(np.int8)], axis=-1)


def _with_weight_zeros(product: Product, bias: Array, multiple: int) -> Array:
    zeros = [product.weight_zero] if product.weight_zero.any() else []
    return np.concatenate([padded(each, multiple) for each in (bias, *zeros)]).astype(np.int32)


def dense_sums(product: Product, bias: Array, machine: Machine) -> tuple[DenseSums, list[Array]]:
    """With its weights and biases."""
    interleave = Interleave.BY_VECTOR if machine.has_helium else Interleave.BY_WORD
    may_pair = machine.has_dsp and not machine.has_helium
    weight, bias = product.weight.reshape(len(bias), -1), bias.astype(np.int64)
    words = weight.shape[1] & ~3
    firsts, seconds = weight[:, :words:2], weight[:, 1:words:2]
    fits = may_pair and words and (product.sum_bound(bias) <= _LARGEST_PAIRED_SUM).all()
    if (pairs := _paired(firsts, seconds) if fits else None) is not None:
        weight = np.hstack([pairs.reshape(len(bias), -1), weight[:, words:]])
        # The routine multiplies the pair 256 w0 + w1 by the input x0, and w1 alone by the int16
        # that x1 and x0 make when the low 7 bits of x0 are flipped, which is 256 x1 + 127 - x0:
        #     (256 w0 + w1) x0 + w1 (256 x1 + 127 - x0) = 256 (w0 x0 + w1 x1) + 127 w1.
        # The bias cancels the last term, and is 256 times as large like the rest.
        bias = 256 * bias - 127 * seconds.sum(1, dtype=np.int64)
    has_zeros = bool(product.weight_zero.any())
    sums = DenseSums(weight.shape[1], len(bias), has_zeros, interleave, is_paired=pairs is not None)
    return sums, [_interleaved(weight, interleave), _with_weight_zeros(product, bias, 4)]


def dense(layer: Layer, machine: Machine) -> Packed:
    sums, constants = dense_sums(layer.product, layer.bias, machine)
    scale = ScaleWords.of_layer(layer)
    return Packed(Dense(sums, scale.output, scale.step), [*constants, scale.table])


def _window_rows(layer: Layer, window: Window) -> Array:
    """The weights as `[filter, row of the window, byte of the row]`."""
    shape = (len(layer.bias), window.channels, window.y.taps, window.x.taps)
    return np.moveaxis(layer.product.weight.reshape(shape), 1, -1).reshape(shape[0], shape[2], -1)


def conv(layer: Layer, window: Window, machine: Machine) -> Packed:
    rows, filters = _window_rows(layer, window), len(layer.bias)
    bias = _with_weight_zeros(layer.product, layer.bias, 2)
    has_zeros = bool(layer.product.weight_zero.any())
    if has_zeros:
        # sum((w - zero) x) = sum(w x) - zero sum(x), and a pair of filters of ones gives sum(x).
        rows = np.concatenate([np.ones((2, *rows.shape[1:]), np.int8), rows])
        bias = np.pad(bias, (2, 0))
    rows = padded(rows, 2, 1, 4)
    flat = padded(rows.reshape(len(rows), -1), 1, 8)
    row_bytes, depth = rows.shape[2], flat.shape[1]
    is_small = (layer.product.sum_bound(layer.bias) <= _LARGEST_PAIRED_SUM).all()
    fits = machine.has_dsp and is_small and filters % 2 == 0 and not has_zeros
    if (pairs := _paired(flat[1::2], flat[::2]) if fits else None) is not None:
        flat = pairs.swapaxes(1, 2)
        # With the weights 256 b + a, the second accumulator ends as 256 sum_b + sum_a. It starts
        # from the biases in that form, and the routine takes the first accumulator off.
        bias[1::2] = 256 * bias[1::2] + bias[::2]
    # `sxtb16` widens bytes 0 and 2 of a word, or 1 and 3. So weight 2 half + parity of each four
    # goes from [pair, filter, four, half, parity] to [pair, four, parity, half, filter].
    weights = flat.reshape(-1, 2, depth // 4, 2, 2).transpose(0, 2, 4, 3, 1)
    scale, is_paired = ScaleWords.of_layer(layer), pairs is not None
    return Packed(
        Conv(window, scale.output, has_zeros, is_paired, scale.step, filters, row_bytes, depth),
        [weights, bias, scale.table],
    )


def conv_helium(layer: Layer, window: Window) -> Packed:
    filters, zeros, scale = len(layer.bias), layer.product.weight_zero, ScaleWords.of_layer(layer)
    weights = _interleaved(_window_rows(layer, window).reshape(filters, -1), Interleave.BY_VECTOR)
    has_zeros, depth = bool(zeros.any()), weights.shape[1] * Interleave.BY_VECTOR
    table = np.hstack([*map(_in_fours, [layer.bias, *scale.words.T, *[zeros] * has_zeros])])
    return Packed(ConvHelium(window, scale.output, has_zeros, filters, depth), [weights, table])


def depthwise(layer: Layer, window: Window) -> Packed:
    scale = ScaleWords.of_layer(layer)
    # A quick rescaling takes four times the sum, and int16 weights have room for the factor.
    factor = 4 if scale.output.rounding.is_quick else 1
    weights = _in_fours(padded(factor * layer.product.centered[:, 0], 1, 2)).swapaxes(1, 2)
    words = ((weights[:, ::2] & 0xFFFF) + (weights[:, 1::2] << 16)).reshape(len(weights), -1)
    filters = np.hstack([_in_fours(factor * layer.bias), words, *map(_in_fours, scale.words.T)])
    return Packed(Depthwise(window, scale.output), [filters])
