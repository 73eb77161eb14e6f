"""Dense layers on one row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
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
from rosec.dialects.microkernel.requantize import SCALE_WORDS, Output, ScaleStep
from rosec.dialects.microkernel.settings import Choice, Int32
from rosec.dialects.microkernel.weights import deinterleaved, high_of_pair


class Interleave(Choice):
    """How many of one filter's weights lie in a row, before those of the next of four filters."""

    BY_WORD = 4
    BY_VECTOR = 16


@dataclass(frozen=True)
class DenseSums(Microkernel):
    """The int32 sums of an int8 dense layer. Any zero points of the weights follow the biases."""

    name = "dense_sums"
    stack_bytes = 320
    headers = ("rosec-dense-sums.h", *requantize.HEADERS)
    trained = ("is_paired",)

    inputs: Int32
    filters: Int32
    has_weight_zeros: bool
    interleave: Interleave
    is_paired: bool
    """Whether the weights w0 and w1 of two inputs are one int16, 256 w0 + w1, in each whole word.

    The sums are then 256 times as large, and 127 times each w1 is added to them.
    """
    has_nibbles: bool
    """Whether a byte has a weight from 0 to 15 of one filter, and above it that of the next."""

    @property
    def spare_bits(self) -> int:
        """How far left the sums are shifted."""
        return 8 * self.is_paired

    @property
    def _depth(self) -> int:
        return round_up(self.inputs, self.interleave)

    @property
    def operands(self) -> Sequence[Operand]:
        stored = round_up(self.filters, 4)
        return (
            Operand("x", INT8, self.inputs),
            Operand("weights", INT8, stored * self._depth >> self.has_nibbles),
            Operand("bias", INT32, stored * (1 + self.has_weight_zeros)),
            Operand("y", INT32, stored, Effect.WRITE),
        )

    def requirements(self) -> Iterator[tuple[bool, str]]:
        may_pair = self.interleave == Interleave.BY_WORD and self.inputs >= 4
        yield may_pair or not self.is_paired, "only whole words of weights can be paired"
        yield not (self.is_paired and self.has_nibbles), "only bytes can be paired"
        yield self.inputs > 0, "there is at least one input"

    def compute(self, arrays: Sequence[Array]) -> Array:
        x, weights, bias = arrays
        if self.has_nibbles:
            runs = weights.view(np.uint8).reshape(-1, 1, self.interleave)
            weights = np.concatenate([runs & 15, runs >> 4], axis=1)
        weights = deinterleaved(weights, self._depth, self.interleave)[:, : self.inputs]
        bias, zeros = np.split(bias.astype(np.int64), [len(weights)])
        if self.is_paired:
            words = self.inputs & ~3
            seconds, tops = weights[:, :words:2].copy(), weights[:, 1:words:2].copy()
            weights[:, :words:2], weights[:, 1:words:2] = high_of_pair(seconds, tops), seconds
            bias = bias + 127 * seconds.sum(1)
        centered = weights - zeros[:, None] if self.has_weight_zeros else weights
        return np.asarray(((centered @ x) << self.spare_bits) + bias, np.int32)


@dataclass(frozen=True)
class Dense(Microkernel):
    """An int8 dense layer."""

    name = "dense"
    stack_bytes = 512
    headers = ("rosec-dense.h", *DenseSums.headers)

    sums: DenseSums
    output: Output
    scale_step: ScaleStep

    @property
    def operands(self) -> Sequence[Operand]:
        return (
            *self.sums.operands[:-1],
            Operand("scale", INT32, self.scale_step.words(self.sums.filters)),
            Operand("y", INT8, self.sums.filters, Effect.WRITE),
        )

    def requirements(self) -> Iterator[tuple[bool, str]]:
        return self.sums.requirements()

    def compute(self, arrays: Sequence[Array]) -> Array:
        *operands, scale = arrays
        sums = self.sums.compute(operands)[: self.sums.filters].astype(np.int64)
        return self.output.requantize(sums >> self.sums.spare_bits, scale.reshape(-1, SCALE_WORDS))


@dataclass(frozen=True)
class DenseF32(Microkernel):
    """The sums of a float dense layer. `weights` has each tile of filters, input by input."""

    name = "dense_f32"
    stack_bytes = 192
    headers = ("rosec-dense-f32.h",)
    TILE: ClassVar = 16
    SHORT_TILE: ClassVar = 4

    inputs: Int32
    filters: Int32

    @property
    def tile_starts(self) -> Sequence[int]:
        """The first filter of each. Tiles are whole while the filters last, and then short."""
        whole = self.filters - self.filters % self.TILE
        return [*range(0, whole, self.TILE), *range(whole, self.filters, self.SHORT_TILE)]

    @property
    def operands(self) -> Sequence[Operand]:
        return (
            Operand("x", FLOAT32, self.inputs),
            Operand("weights", FLOAT32, self.inputs * self.filters),
            Operand("y", FLOAT32, self.filters, Effect.WRITE),
        )

    def requirements(self) -> Iterator[tuple[bool, str]]:
        yield self.inputs > 0, "there is at least one input"
        yield self.filters % self.SHORT_TILE == 0, "filters come in fours"

    def compute(self, arrays: Sequence[Array]) -> Array:
        """In double precision, since the routine may or may not round its products."""
        x, weights = (each.astype(np.float64) for each in arrays)
        tiles = np.split(weights, [self.inputs * start for start in self.tile_starts[1:]])
        return np.concatenate([x @ tile.reshape(self.inputs, -1) for tile in tiles], dtype="f")
