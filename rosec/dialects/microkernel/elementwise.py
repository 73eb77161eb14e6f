"""Routines on corresponding elements of flat arrays. Each may work in place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rosec.dialects.arrays import Array
from rosec.dialects.microkernel import requantize
from rosec.dialects.microkernel.declaration import FLOAT32, INT8, Effect, Microkernel, Operand
from rosec.dialects.microkernel.settings import Int8, Int32, Settings
from rosec.dialects.syntax import DType


@dataclass(frozen=True)
class Binary(Microkernel):
    dtype: ClassVar[DType] = INT8

    count: Int32

    @property
    def operands(self) -> Sequence[Operand]:
        a, b = (Operand(name, self.dtype, self.count) for name in "ab")
        return a, b, Operand("y", self.dtype, self.count, Effect.WRITE)

    @property
    def alias_distances(self) -> Sequence[int]:
        return 0, 0


@dataclass(frozen=True)
class Add(Binary):
    """The sum of two int8 tensors with scales of their own, with ties to even."""

    name = "add"
    stack_bytes = 128
    headers = ("rosec-add.h", *requantize.HEADERS)
    trained = ("a_factor", "b_factor", "offset", "shift", "zero", "low", "high")

    a_factor: Int32
    b_factor: Int32
    offset: Int32
    shift: Int32
    zero: Int8
    low: Int8
    high: Int8

    def requirements(self) -> Iterator[tuple[bool, str]]:
        yield 0 < self.shift < 31, "the shift is from 1 to 30"

    def compute(self, arrays: Sequence[Array]) -> Array:
        a, b = (each.astype(np.int64) for each in arrays)
        steps = np.rint((a * self.a_factor + b * self.b_factor + self.offset) / 2**self.shift)
        return np.asarray(np.clip(steps + self.zero, self.low, self.high), np.int8)


@dataclass(frozen=True)
class QuickScale(Settings):
    trained = ("multiplier", "addend", "shift", "is_away")

    multiplier: Int32
    addend: Int32
    shift: Int32
    is_away: bool

    def apply(self, fourfold: Array) -> Array:
        return requantize.quickly(fourfold, self.multiplier, self.addend, self.shift, self.is_away)


@dataclass(frozen=True)
class AddScaled(Binary):
    """The sum of two int8 tensors as TensorFlow Lite rounds it.

    `a` has the larger scale, and needs no rounding. The factors and offsets are fourfold.
    """

    name = "add_scaled"
    stack_bytes = 256
    headers = ("rosec-add-scaled.h", *requantize.HEADERS)
    trained = (
        "a_factor",
        "offset",
        "b_factor",
        "b_offset",
        "b_weight",
        "low",
        "high",
        "is_swapped",
    )

    a_factor: Int32
    offset: Int32
    b_factor: Int32
    b_offset: Int32
    b_weight: Int32
    first: QuickScale
    last: QuickScale
    low: Int8
    high: Int8
    is_swapped: bool = False
    """Whether `a` is the second input."""

    def compute(self, arrays: Sequence[Array]) -> Array:
        a, b = (each.astype(np.int64) for each in arrays[:: -1 if self.is_swapped else 1])
        second = self.first.apply(b * self.b_factor + self.b_offset)
        steps = self.last.apply(a * self.a_factor + self.offset + self.b_weight * second)
        return np.asarray(np.clip(steps, self.low, self.high), np.int8)


@dataclass(frozen=True)
class AddF32(Binary):
    name = "add_f32"
    stack_bytes = 96
    headers = ("rosec-add-f32.h",)
    dtype = FLOAT32

    has_relu: bool

    def compute(self, arrays: Sequence[Array]) -> Array:
        a, b = arrays
        return np.asarray(np.maximum(a + b, 0) if self.has_relu else a + b)


@dataclass(frozen=True)
class Slide(Microkernel):
    """Moves the rows that are still needed to the front of their buffer."""

    name = "slide"
    stack_bytes = 64
    headers = ("rosec-slide.h",)

    bytes: Int32

    @property
    def operands(self) -> Sequence[Operand]:
        return Operand("from", None, self.bytes), Operand("to", None, self.bytes, Effect.WRITE)

    @property
    def alias_distances(self) -> Sequence[int]:
        return (0,)

    def compute(self, arrays: Sequence[Array]) -> Array:
        return arrays[0].copy()
