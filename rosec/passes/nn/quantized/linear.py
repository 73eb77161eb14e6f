"""Real tensors that are known to be sums of integer tensors times constants."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np
from xdsl.ir import SSAValue

from rosec.dialects.arrays import Array
from rosec.dialects.types import dtype_of
from rosec.passes.nn.graph import Writer, uniform
from rosec.passes.nn.quantized.scaling import LARGEST_FACTOR, Scaling

_LARGEST_SUM = 2**31 - 1
_MOST_ERROR = 2.0**-10
"""In steps of the result, before it is rounded. What would be further off stays in floats."""


@dataclass(frozen=True)
class Term:
    value: SSAValue
    """int8 or int32."""
    scale: Array
    bound: Array
    """Of the value's magnitude."""


@dataclass(frozen=True)
class Linear:
    """The terms plus an offset, then clamped. Arrays are float64, and broadcast."""

    terms: tuple[Term, ...]
    offset: Array = field(default_factory=lambda: np.zeros(()))
    low: float = -math.inf
    high: float = math.inf

    @staticmethod
    def of(value: SSAValue, bound: Array | float = 128, scale: Array | float = 1) -> Linear:
        return Linear((Term(value, np.asarray(scale, float), np.asarray(bound, float)),))

    @property
    def is_clamped(self) -> bool:
        return (self.low, self.high) != (-math.inf, math.inf)

    @property
    def bound(self) -> float:
        return float(np.max(sum((abs(t.scale) * t.bound for t in self.terms), abs(self.offset))))

    def times(self, factor: Array | float) -> Linear | None:
        low, high = self.low, self.high
        if self.is_clamped:
            if (only := uniform(np.asarray(factor))) is None or only <= 0:
                return None
            low, high = low * only, high * only
        terms = tuple(replace(term, scale=term.scale * factor) for term in self.terms)
        return Linear(terms, self.offset * factor, low, high)

    def plus(self, other: Linear | Array) -> Linear | None:
        other = other if isinstance(other, Linear) else Linear((), other)
        if self.is_clamped or other.is_clamped:
            return None
        return Linear(self.terms + other.terms, self.offset + other.offset)

    def clamped(self, low: float, high: float) -> Linear:
        ends = (min(max(end, low), high) for end in (self.low, self.high))
        return Linear(self.terms, self.offset, *ends)

    def quantized(self) -> Quantized | None:
        """The same as `scale * (bytes - zero)`, if it is that."""
        term = self.terms[0]
        if self.is_clamped or len(self.terms) > 1 or dtype_of(term.value) != np.int8:
            return None
        zero = -self.offset / term.scale
        # A whole number from -128 to 127.
        is_byte = (abs(zero - np.rint(zero)) < 1e-9) & (abs(zero + 0.5) < 128)
        return Quantized(term.value, term.scale, np.rint(zero)) if is_byte.all() else None

    def rounded(self, write: Writer, zero: int) -> SSAValue | None:
        """The nearest integers, plus `zero`, saturated to int8."""
        low, high = (int(np.clip(np.rint(end) + zero, -128, 127)) for end in (self.low, self.high))
        if len(self.terms) == 1:
            (term,) = self.terms
            # scale * value + offset = scale * (value + bias), if the offset is near a multiple.
            bias = np.rint(self.offset / term.scale)
            is_close = abs(bias * term.scale - self.offset) <= _MOST_ERROR
            fits = (abs(bias) + term.bound <= _LARGEST_SUM) & (abs(term.scale) < LARGEST_FACTOR)
            if (is_close & fits & (term.scale > 0)).all():
                sums = _with_trained(write, "add", term.value, bias)
                return Scaling.by(term.scale, zero, low, high).emit(write, sums)
        # Otherwise in fixed point, with all the fractional bits that fit. The 2 is room for
        # rounding, of the factors and of the result.
        bits = min(30, math.floor(math.log2(_LARGEST_SUM / (self.bound + 2))))
        # Rounding moves each factor by at most 2^-(bits + 1), which its term's value multiplies.
        # The offset counts as a term whose value is 1.
        error = np.max(sum((term.bound for term in self.terms), np.ones(()))) / 2.0 ** (bits + 1)
        if error > _MOST_ERROR:
            return None
        sums, *others = (
            _with_trained(write, "mul", term.value, np.rint(term.scale * 2**bits))
            for term in self.terms
        )
        for other in others:
            sums = write.apply("add", sums, other)
        sums = _with_trained(write, "add", sums, np.rint(self.offset * 2**bits))
        return Scaling(np.array(1), np.array(bits), "even", zero, low, high).emit(write, sums)


@dataclass(frozen=True)
class Quantized:
    value: SSAValue
    scale: Array
    zero: Array

    @property
    def is_per_tensor(self) -> bool:
        return uniform(self.scale) is not None and uniform(self.zero) is not None

    def centered(self, write: Writer) -> SSAValue:
        return _with_trained(write, "sub", self.value, self.zero)


def _with_trained(write: Writer, function: str, value: SSAValue, numbers: Array) -> SSAValue:
    return write.apply(function, write.cast(value, np.int32), write.trained(numbers, np.int32))
