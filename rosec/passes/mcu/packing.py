"""A layer's constants and settings, laid out as the routines of `runtime/kernels/` read them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from rosec.dialects.arrays import Array
from rosec.dialects.microkernel import Microkernel
from rosec.machine import Machine
from rosec.passes.mcu.calls import ImageWindow, Packed, padded
from rosec.passes.mcu.scale_words import ScaleWords
from rosec.passes.nn.quantized.layer import Layer, Product

MOST_DEPTHWISE_TAPS = 49
HELIUM_BYTES = 16
PIXELS_IN_TILE = 4
_LARGEST_PAIRED_SUM = 2**31 // 258
"""256 times this fits in int32, with the sum that shares its word."""


def _in_turns(weight: Array, run: int) -> Array:
    """Four filters at a time, with `run` weights of each in turn."""
    turns = padded(weight, 4, run).reshape(-1, 4, math.ceil(weight.shape[1] / run), run)
    return turns.swapaxes(1, 2)


def _in_fours(array: Array) -> Array:
    return padded(array, 4).astype(np.int32).reshape(-1, 4, *array.shape[1:])


def _paired(high: Array, low: Array) -> Array | None:
    """The bytes of the int16 `256 * high + low`, along a new last axis, if it is one."""
    top = high.astype(np.int16) - (low < 0)
    return None if (top < -128).any() else np.stack([low, top.astype(np.int8)], axis=-1)


def _with_weight_zeros(product: Product, bias: Array, together: int) -> Array:
    zeros = [product.weight_zero] if product.weight_zero.any() else []
    return np.concatenate([padded(each, together) for each in (bias, *zeros)]).astype(np.int32)


def _scale_table(scale: ScaleWords) -> tuple[Array, dict[str, int]]:
    is_uniform = bool((scale.words == scale.words[0]).all())
    settings = {"scale_step": 0 if is_uniform else scale.words.shape[1], **scale.settings}
    return scale.words[0] if is_uniform else scale.words, settings


@dataclass(frozen=True)
class _Sums:
    """The part of a dense layer that gives its int32 sums."""

    settings: dict[str, int]
    constants: dict[str, Array]

    @classmethod
    def of(cls, product: Product, bias: Array, machine: Machine) -> Self:
        run = HELIUM_BYTES if machine.has_helium else 4
        may_pair = machine.has_dsp and not machine.has_helium
        weight, bias = product.weight.reshape(len(bias), -1), bias.astype(np.int64)
        words = weight.shape[1] & ~3
        firsts, seconds = weight[:, :words:2], weight[:, 1:words:2]
        fits = may_pair and words and (product.reach(bias) <= _LARGEST_PAIRED_SUM).all()
        if (pairs := _paired(firsts, seconds) if fits else None) is not None:
            weight = np.hstack([pairs.reshape(len(bias), -1), weight[:, words:]])
            bias = 256 * bias - 127 * seconds.sum(1, dtype=np.int64)
        settings = {"inputs": weight.shape[1], "filters": len(bias), "run": run}
        settings["has_weight_zeros"] = bool(product.weight_zero.any())
        settings["is_paired"] = pairs is not None
        bias = _with_weight_zeros(product, bias, 4)
        return cls(settings, {"weights": _in_turns(weight, run), "bias": bias})


def dense_sums(product: Product, bias: Array, machine: Machine) -> tuple[Packed, int]:
    """With the number of bits by which its sums are too far left. They come in whole fours."""
    sums = _Sums.of(product, bias, machine)
    settings = sums.settings | {"filters": len(bias) + -len(bias) % 4}
    return Packed(Microkernel.of("dense_sums", settings), sums.constants), 8 * settings["is_paired"]


def dense(layer: Layer, machine: Machine) -> Packed:
    sums = _Sums.of(layer.product, layer.bias, machine)
    scale, settings = _scale_table(ScaleWords.of_layer(layer))
    settings = {f"sums.{name}": number for name, number in sums.settings.items()} | settings
    return Packed(Microkernel.of("dense", settings), {**sums.constants, "scale": scale})


def _window_rows(layer: Layer, window: ImageWindow) -> Array:
    """The weights as `[filter, row of the window, byte of the row]`."""
    shape = (len(layer.bias), window.channels, window.y.taps, window.x.taps)
    return np.moveaxis(layer.product.weight.reshape(shape), 1, -1).reshape(shape[0], shape[2], -1)


def conv(layer: Layer, window: ImageWindow, machine: Machine) -> Packed:
    rows, filters = _window_rows(layer, window), len(layer.bias)
    bias = _with_weight_zeros(layer.product, layer.bias, 2)
    has_zeros = bool(layer.product.weight_zero.any())
    if has_zeros:
        rows = np.concatenate([np.ones((2, *rows.shape[1:]), np.int8), rows])
        bias = np.pad(bias, (2, 0))
    rows = padded(rows, 2, 1, 4)
    flat = padded(rows.reshape(len(rows), -1), 1, 8)
    run, depth = rows.shape[2], flat.shape[1]
    is_small = (layer.product.reach(layer.bias) <= _LARGEST_PAIRED_SUM).all()
    fits = machine.has_dsp and is_small and filters % 2 == 0 and not has_zeros
    if (pairs := _paired(flat[1::2], flat[::2]) if fits else None) is not None:
        flat = pairs.swapaxes(1, 2)
        bias[1::2] = 256 * bias[1::2] + bias[::2]
    # [pair, filter, four, half, parity] becomes [pair, four, parity, half, filter].
    weights = flat.reshape(-1, 2, depth // 4, 2, 2).transpose(0, 2, 4, 3, 1)
    scale, settings = _scale_table(ScaleWords.of_layer(layer))
    settings |= {"has_weight_zeros": has_zeros, "is_paired": pairs is not None}
    settings = window.settings | {"filters": filters, "run": run, "depth": depth} | settings
    lead = window.lead(filters, PIXELS_IN_TILE, is_copied=True)
    constants = {"weights": weights, "bias": bias, "scale": scale}
    return Packed(Microkernel.of("conv", settings, [lead]), constants, 8 * depth + run)


def conv_helium(layer: Layer, window: ImageWindow) -> Packed:
    filters, zeros, scale = len(layer.bias), layer.product.weight_zero, ScaleWords.of_layer(layer)
    weights = _in_turns(_window_rows(layer, window).reshape(filters, -1), HELIUM_BYTES)
    columns = [layer.bias, *scale.words.T, *[zeros] * bool(zeros.any())]
    depth = weights.shape[1] * HELIUM_BYTES
    settings = {"filters": filters, "depth": depth, "has_weight_zeros": bool(zeros.any())}
    settings = window.settings | settings | scale.settings
    microkernel = Microkernel.of("conv_helium", settings, [window.lead(filters, 1, is_copied=True)])
    constants = {"weights": weights, "table": np.hstack([*map(_in_fours, columns)])}
    return Packed(microkernel, constants, depth)


def depthwise(layer: Layer, window: ImageWindow) -> Packed:
    scale = ScaleWords.of_layer(layer)
    factor = 4 if scale.is_quick else 1
    weights = _in_fours(padded(factor * layer.product.centered[:, 0], 1, 2)).swapaxes(1, 2)
    words = ((weights[:, ::2] & 0xFFFF) + (weights[:, 1::2] << 16)).reshape(len(weights), -1)
    filters = np.hstack([_in_fours(factor * layer.bias), words, *map(_in_fours, scale.words.T)])
    lead = window.lead(window.channels, 1, is_copied=False)
    microkernel = Microkernel.of("depthwise", window.settings | scale.settings, [lead])
    return Packed(microkernel, {"filters": filters}, window.channels)
