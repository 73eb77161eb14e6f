"""A layer's constants and settings, laid out as the routines of `runtime/kernels/` read them."""

from dataclasses import replace

import numpy as np

from rosec.dialects.arrays import Array
from rosec.dialects.microkernel.convolutions import Conv, Conv16, ConvHelium, Depthwise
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


def interleave_for(machine: Machine) -> Interleave:
    return Interleave.BY_VECTOR if machine.has_helium else Interleave.BY_WORD


def _in_nibbles(product: Product, bias: Array, run: Interleave) -> tuple[DenseSums, list[Array]]:
    """The weights move up by 8, and their zero points with them."""
    product = replace(product, weight_zero=product.weight_zero + 8)
    weight = product.weight.reshape(len(bias), -1) + np.int8(8)
    runs = _interleaved(weight, run).view(np.uint8)
    both = (runs[:, :, ::2] | runs[:, :, 1::2] << 4).view(np.int8)
    sums = DenseSums(weight.shape[1], len(bias), True, run, is_paired=False, has_nibbles=True)
    return sums, [both, _with_weight_zeros(product, bias, 4)]


def dense_sums(product: Product, bias: Array, machine: Machine) -> tuple[DenseSums, list[Array]]:
    """With its weights and biases."""
    interleave, may_pair = interleave_for(machine), machine.has_dsp and not machine.has_helium
    if product.has_nibbles and (product.sum_bound(bias) + 2**11 * product.depth < 2**31).all():
        return _in_nibbles(product, bias, interleave)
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
    sums = DenseSums(weight.shape[1], len(bias), has_zeros, interleave, pairs is not None, False)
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
    fits = fits and not layer.product.has_nibbles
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


def conv_16(layer: Layer, window: Window, machine: Machine) -> Packed:
    filters, run, scale = len(layer.bias), interleave_for(machine), ScaleWords.of_layer(layer)
    weights = _interleaved(_window_rows(layer, window).reshape(filters, -1), run)
    if run == Interleave.BY_WORD:
        weights = weights[..., Conv16.ORDER_IN_WORD]
    table = np.hstack([*map(_in_fours, [layer.bias, *scale.words.T])])
    low, high, rounding = layer.scaling.low, layer.scaling.high, scale.output.rounding
    copies, depth = Conv16.has_to_copy(window, run), weights.shape[1] * run
    routine = Conv16(window, low, high, rounding, run, copies, filters, depth)
    return Packed(routine, [weights, table])


def depthwise(layer: Layer, window: Window) -> Packed:
    count = len(layer.bias)
    whole = count & ~3
    layer = layer.with_filters(np.r_[:whole, max(count - 4, 0) if count > whole else count : count])
    scale = ScaleWords.of_layer(layer)
    # A quick rescaling takes four times the sum, and int16 weights have room for the factor.
    factor = 4 if scale.output.rounding.is_quick else 1
    weights = _in_fours(padded(factor * layer.product.centered[:, 0], 1, 2)).swapaxes(1, 2)
    words = ((weights[:, ::2] & 0xFFFF) + (weights[:, 1::2] << 16)).reshape(len(weights), -1)
    filters = np.hstack([_in_fours(factor * layer.bias), words, *map(_in_fours, scale.words.T)])
    return Packed(Depthwise(window, scale.output), [filters])
