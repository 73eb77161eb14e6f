"""Convolutions of one image with its channels last. Each may store over what it has read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from rosec.dialects.arrays import Array
from rosec.dialects.microkernel import requantize
from rosec.dialects.microkernel.declaration import (
    FLOAT32,
    INT8,
    INT32,
    Effect,
    Microkernel,
    Operand,
    round_up,
)
from rosec.dialects.microkernel.dense import DenseSums, Interleave
from rosec.dialects.microkernel.requantize import SCALE_WORDS, Output, Rounding, ScaleStep
from rosec.dialects.microkernel.settings import Int16
from rosec.dialects.microkernel.weights import deinterleaved, high_of_pair
from rosec.dialects.microkernel.window import Window

PIXELS_IN_TILE = 4
INT16 = np.dtype(np.int16)
_COPYING = ("rosec-copy-window.h", "rosec-window.h", *DenseSums.headers)


@dataclass(frozen=True)
class Convolution(Microkernel):
    """Its window slides over its first operand."""

    window: Window

    def _sums(self, image: Array, weights: Array) -> Array:
        """As `[pixel, filter]`, with weights as `[filter, tap and channel]`."""
        by_tap = weights.reshape(len(weights), self.window.taps, self.window.channels)
        taps = range(self.window.taps)
        return np.asarray(sum(self.window.seen_by(tap, image) @ by_tap[:, tap].T for tap in taps))


@dataclass(frozen=True)
class Conv(Convolution):
    """An int8 convolution in tiles of four pixels and two filters.

    Where weights have zero points, those follow the biases, and there is a first pair of filters
    with weights of 1 and no bias, which gives the sum of each window.
    """

    name = "conv"
    headers = ("rosec-conv.h", "rosec-window.h", *requantize.HEADERS)
    trained = ("is_paired",)

    output: Output
    has_weight_zeros: bool
    is_paired: bool
    """Whether the weights a and b of two filters are one int16, 256 b + a. So are their biases."""
    scale_step: ScaleStep
    filters: Int16
    row_bytes: Int16
    """A row of the window, rounded up to 4."""
    depth: Int16
    """All the rows, rounded up to 8."""

    @property
    def operands(self) -> Sequence[Operand]:
        even = round_up(self.filters, 2)
        stored = even + 2 * self.has_weight_zeros
        return (
            Operand("x", INT8, self.window.image_size),
            Operand("weights", INT8, stored * self.depth),
            Operand("bias", INT32, stored + even * self.has_weight_zeros),
            Operand("scale", INT32, self.scale_step.words(self.filters)),
            Operand("y", INT8, self.window.pixels * self.filters, Effect.WRITE),
            Operand("scratch", INT8, 8 * self.depth + self.row_bytes, Effect.SCRATCH),
        )

    def requirements(self) -> Iterator[tuple[bool, str]]:
        row = round_up(self.window.x.taps * self.window.channels, 4)
        depth = round_up(self.window.y.taps * row, 8)
        yield (self.row_bytes, self.depth) == (row, depth), "row_bytes and depth follow the window"
        may_pair = self.filters % 2 == 0 and not self.has_weight_zeros
        yield may_pair or not self.is_paired, "only whole pairs without zero points can be paired"

    @cached_property
    def alias_distances(self) -> Sequence[int]:
        return [self.window.alias_distance(self.filters, PIXELS_IN_TILE, copies_windows=True)]

    def compute(self, arrays: Sequence[Array]) -> Array:
        x, weights, bias, scale = (each.astype(np.int64) for each in arrays)
        # Four weights w0 to w3 of the filters a and b lie in the order a0 b0 a2 b2 a1 b1 a3 b3.
        fours = weights.reshape(-1, self.depth // 4, 2, 2, 2)
        weights = fours.transpose(0, 4, 1, 3, 2).reshape(-1, self.depth)
        if self.is_paired:
            weights[1::2] = high_of_pair(weights[::2], weights[1::2])
            bias[1::2] = (bias[1::2] - bias[::2]) >> 8
        if self.has_weight_zeros:
            bias, zeros = np.split(bias[2:], 2)
            weights = weights[2:] - zeros[:, None]
        window, filters = self.window, self.filters
        rows = weights[:filters, : window.y.taps * self.row_bytes]
        rows = rows.reshape(filters, window.y.taps, -1)[..., : window.x.taps * window.channels]
        sums = self._sums(x, rows) + bias[:filters]
        return self.output.requantize(sums, scale.reshape(-1, SCALE_WORDS))


@dataclass(frozen=True)
class ConvHelium(Convolution):
    """An int8 convolution as a dense layer on each pixel's window.

    Each four filters have these words of `table`: 4 biases, 4 multipliers, 4 addends, 4 shifts, and
    then the 4 zero points of their weights if there are any.
    """

    name = "conv_helium"
    stack_bytes = 384
    headers = ("rosec-conv-helium.h", *_COPYING)

    output: Output
    has_weight_zeros: bool
    filters: Int16
    depth: Int16
    """The bytes of a window, rounded up to 16."""

    @property
    def _words_a_filter(self) -> int:
        return 1 + SCALE_WORDS + self.has_weight_zeros

    @property
    def operands(self) -> Sequence[Operand]:
        stored = round_up(self.filters, 4)
        return (
            Operand("x", INT8, self.window.image_size),
            Operand("weights", INT8, stored * self.depth),
            Operand("table", INT32, stored * self._words_a_filter),
            Operand("y", INT8, self.window.pixels * self.filters, Effect.WRITE),
            Operand("scratch", INT8, self.depth, Effect.SCRATCH),
        )

    def requirements(self) -> Iterator[tuple[bool, str]]:
        depth = round_up(self.window.taps * self.window.channels, Interleave.BY_VECTOR)
        yield self.depth == depth, "depth follows the window"

    @cached_property
    def alias_distances(self) -> Sequence[int]:
        return [self.window.alias_distance(self.filters, 1, copies_windows=True)]

    def compute(self, arrays: Sequence[Array]) -> Array:
        x, weights, table = arrays
        words = _by_filter(table, self._words_a_filter)[: self.filters]
        bias, scales, zeros = np.split(words, [1, 1 + SCALE_WORDS], axis=1)
        weights = deinterleaved(weights, self.depth, Interleave.BY_VECTOR)
        weights = weights[: self.filters, : self.window.taps * self.window.channels]
        centered = weights - zeros if self.has_weight_zeros else weights
        return self.output.requantize(self._sums(x, centered) + bias.T, scales)


@dataclass(frozen=True)
class Depthwise(Convolution):
    """An int8 convolution with one filter for each channel.

    Each four channels have these words of `filters`: 4 biases; for each two taps, 4 words with the
    int16 weights of both (low half first); 4 multipliers, 4 addends and 4 shifts. Where the output
    is quick, biases and weights are fourfold.
    """

    name = "depthwise"
    stack_bytes = 768
    headers = ("rosec-depthwise.h", "rosec-window.h", *requantize.HEADERS)
    MOST_TAPS: ClassVar = 49

    output: Output

    @property
    def _words_a_filter(self) -> int:
        return 1 + round_up(self.window.taps, 2) // 2 + SCALE_WORDS

    @property
    def operands(self) -> Sequence[Operand]:
        channels = self.window.channels
        return (
            Operand("x", INT8, self.window.image_size),
            Operand("filters", INT32, round_up(channels, 4) * self._words_a_filter),
            Operand("y", INT8, self.window.pixels * channels, Effect.WRITE),
            Operand("scratch", INT8, channels, Effect.SCRATCH),
        )

    @property
    def slots(self) -> Array:
        """Where each channel's words lie. The last of several fours moves back until it is full."""
        channels = np.arange(self.window.channels)
        whole = len(channels) & ~3
        return np.asarray(channels + (whole > 0) * (channels >= whole) * (-len(channels) % 4))

    def requirements(self) -> Iterator[tuple[bool, str]]:
        yield self.window.taps <= self.MOST_TAPS, f"a window has at most {self.MOST_TAPS} taps"

    @cached_property
    def alias_distances(self) -> Sequence[int]:
        return [self.window.alias_distance(self.window.channels, 1, copies_windows=False)]

    def compute(self, arrays: Sequence[Array]) -> Array:
        x, filters = arrays
        words = _by_filter(filters, self._words_a_filter)[self.slots]
        bias, pairs, scales = np.split(words, [1, -SCALE_WORDS], axis=1)
        weights = np.ascontiguousarray(pairs, "<i4").view("<i2").astype(np.int64)
        taps = range(self.window.taps)
        sums = bias.T + sum(self.window.seen_by(tap, x) * weights[:, tap] for tap in taps)
        return self.output.requantize(sums // 4 if self.output.rounding.is_quick else sums, scales)


@dataclass(frozen=True)
class Conv16(Convolution):
    """A convolution or dense layer on int16 with a zero point of 0, and int8 weights.

    Each four filters have 4 biases, 4 multipliers, 4 addends and 4 shifts in `table`.
    """

    name = "conv_16"
    stack_bytes = 512
    headers = ("rosec-conv-16.h", *_COPYING)
    trained = ("low", "high", "rounding")
    ORDER_IN_WORD: ClassVar = [0, 2, 1, 3]
    """Of four weights that are interleaved by words. It is its own inverse."""

    low: Int16
    high: Int16
    rounding: Rounding
    interleave: Interleave
    copies_windows: bool
    filters: Int16
    depth: Int16
    """The elements of a window, rounded up to the interleave."""

    @staticmethod
    def has_to_copy(window: Window, interleave: Interleave) -> bool:
        """Unless each row of each window is whole runs of aligned words inside the image."""
        is_inside = all(
            axis.before <= 0 and axis.places(axis.taps - 1).max(initial=0) < axis.extent
            for axis in (window.y, window.x)
        )
        is_row = window.x.dilation == 1 and window.x.taps * window.channels % interleave == 0
        return not (is_inside and is_row and window.channels % 2 == 0)

    @property
    def operands(self) -> Sequence[Operand]:
        stored = round_up(self.filters, 4)
        return (
            Operand("x", INT16, self.window.image_size),
            Operand("weights", INT8, stored * self.depth),
            Operand("table", INT32, stored * (1 + SCALE_WORDS)),
            Operand("y", INT16, self.window.pixels * self.filters, Effect.WRITE),
            Operand("scratch", INT16, self.depth if self.copies_windows else 1, Effect.SCRATCH),
        )

    def requirements(self) -> Iterator[tuple[bool, str]]:
        depth = round_up(self.window.taps * self.window.channels, self.interleave)
        yield self.depth == depth, "depth follows the window"
        yield self.window.padding == 0, "an int16 image is padded with 0"

    @cached_property
    def alias_distances(self) -> Sequence[int]:
        return [self.window.alias_distance(self.filters, 1, self.copies_windows)]

    def compute(self, arrays: Sequence[Array]) -> Array:
        x, weights, table = arrays
        if self.interleave == Interleave.BY_WORD:
            weights = weights.reshape(-1, 4)[:, self.ORDER_IN_WORD]
        weights = deinterleaved(weights, self.depth, self.interleave)
        weights = weights[: self.filters, : self.window.taps * self.window.channels]
        bias, scales = np.split(_by_filter(table, 1 + SCALE_WORDS)[: self.filters], [1], axis=1)
        steps = requantize.rescaled(self._sums(x, weights) + bias.T, scales, self.rounding)
        return np.asarray(np.clip(steps, self.low, self.high), np.int16)


@dataclass(frozen=True)
class ConvF32(Convolution):
    """A float convolution in tiles of four pixels and four filters.

    Each four filters have 4 biases in `weights`, then 4 weights for each tap and channel.
    """

    name = "conv_f32"
    headers = ("rosec-conv-f32.h", "rosec-window.h")
    MOST_TAPS: ClassVar = 25

    filters: Int16
    has_relu: bool

    @property
    def _words_a_filter(self) -> int:
        return 1 + self.window.taps * self.window.channels

    @property
    def operands(self) -> Sequence[Operand]:
        return (
            Operand("x", FLOAT32, self.window.image_size),
            Operand("weights", FLOAT32, round_up(self.filters, 4) * self._words_a_filter),
            Operand("y", FLOAT32, self.window.pixels * self.filters, Effect.WRITE),
            Operand("zeros", FLOAT32, self.window.channels, Effect.SCRATCH),
        )

    def requirements(self) -> Iterator[tuple[bool, str]]:
        yield self.window.taps <= self.MOST_TAPS, f"a window has at most {self.MOST_TAPS} taps"
        yield self.window.padding == 0, "a float image is padded with 0"

    @cached_property
    def alias_distances(self) -> Sequence[int]:
        return [self.window.alias_distance(self.filters, PIXELS_IN_TILE, copies_windows=False)]

    def compute(self, arrays: Sequence[Array]) -> Array:
        """In double precision, since the order of the sum is the routine's own."""
        x, weights = (each.astype(np.float64) for each in arrays)
        words = _by_filter(weights, self._words_a_filter)[: self.filters]
        sums = self._sums(x, words[:, 1:]) + words[:, 0]
        return np.asarray(np.maximum(sums, 0) if self.has_relu else sums, np.float32)


def _by_filter(table: Array, words: int) -> Array:
    """As `[filter, word]`, from a table in which each word of four filters lies side by side."""
    return table.reshape(-1, words, 4).swapaxes(1, 2).reshape(-1, words)
