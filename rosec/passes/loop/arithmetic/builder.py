"""Scalar IR from Python's operators, so that an expansion reads like its formula."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.ir import Operation, SSAValue

from rosec.dialects import functions, scalar
from rosec.dialects.arrays import Array
from rosec.dialects.syntax import DType
from rosec.dialects.types import dtype_of
from rosec.passes.rewriting import erase, forward, insert_before

Operand: TypeAlias = "Number | float"
Expand: TypeAlias = "Callable[[str, Sequence[Number], DType], Number | None]"
"""Given a function, its operands and its result type: what stands for it, or None to keep it."""


class Builder:
    """Inserts before `anchor`, which only moves forward. Equal values in a block are shared."""

    anchor: Operation

    def __init__(self, expand: Expand) -> None:
        self._expand = expand
        self._known: dict[Hashable, Number] = {}
        self._inserted: list[Operation] = []

    def operands(self) -> list[Number]:
        return [Number(self, value) for value in self.anchor.operands]

    def constant(self, value: ArrayLike, dtype: DTypeLike) -> Number:
        array = np.array(value, dtype)
        key = (self.anchor.parent, array.dtype, array.tobytes())
        if key not in self._known:
            self._known[key] = self.insert(scalar.ConstantOp(array, array.dtype))
        return self._known[key]

    def apply(self, name: str, operands: Sequence[Number], target: DType | None = None) -> Number:
        values = tuple(operand.value for operand in operands)
        dtype = functions.result_dtype(name, [operand.dtype for operand in operands], target)
        key = (self.anchor.parent, name, values, dtype)
        if key not in self._known:
            self._known[key] = (
                self._fold(name, operands, dtype)
                or self._expand(name, operands, dtype)
                or self.insert(scalar.ApplyOp(name, values, dtype))
            )
        return self._known[key]

    def insert(self, op: Operation) -> Number:
        self._inserted.append(insert_before(self.anchor, op))
        return Number(self, op.results[0])

    def replace(self, new: Number) -> None:
        """Erase the anchor, and let its users take `new`."""
        forward(self.anchor, [new.value])

    def remove_unused(self) -> None:
        """Call this last: it erases what folding has left over."""
        for op in reversed(self._inserted):
            if op.results[0].first_use is None:
                erase(op)

    def _fold(self, name: str, operands: Sequence[Number], dtype: DType) -> Number | None:
        """Fortran refuses a constant expression that overflows, so none may be left."""
        known = [operand.known for operand in operands if operand.known is not None]
        if len(known) == len(operands):
            return self.constant(functions.compute(name, known, dtype), dtype)
        if name in ("cast", "unchecked_cast", "bitcast") and operands[0].dtype == dtype:
            return operands[0]
        if name == "select" and operands[0].known is not None:
            return operands[1 if operands[0].known else 2]
        if name in ("and", "or") and dtype == functions.BOOL and known:
            fixed, other = operands if operands[0].known is not None else operands[::-1]
            return other if known[0] == (name == "and") else fixed
        return None


def _operator(name: str, swapped: bool = False) -> Callable[[Number, Operand], Number]:
    def method(self: Number, other: Operand) -> Number:
        return self.like(other).apply(name, self) if swapped else self.apply(name, other)

    return method


@dataclass(frozen=True, eq=False)
class Number:
    """A scalar value. A Python number that meets it takes its type."""

    builder: Builder
    value: SSAValue

    @property
    def dtype(self) -> DType:
        return dtype_of(self.value)

    @property
    def known(self) -> Array | None:
        op = self.value.owner
        return op.value if isinstance(op, scalar.ConstantOp) else None

    def like(self, other: Operand) -> Number:
        return other if isinstance(other, Number) else self.builder.constant(other, self.dtype)

    def apply(self, name: str, *others: Operand) -> Number:
        return self.builder.apply(name, [self, *map(self.like, others)])

    def cast(self, dtype: DTypeLike) -> Number:
        return self.builder.apply("cast", [self], np.dtype(dtype))

    def unchecked_cast(self, dtype: DTypeLike) -> Number:
        return self.builder.apply("unchecked_cast", [self], np.dtype(dtype))

    def bitcast(self, dtype: DTypeLike) -> Number:
        return self.builder.apply("bitcast", [self], np.dtype(dtype))

    def fence(self) -> Number:
        """The same number. It marks a rounding that the formula counts on."""
        return self.apply("fence")

    def __neg__(self) -> Number:
        return self.apply("neg")

    def __abs__(self) -> Number:
        return self.apply("abs")

    def __invert__(self) -> Number:
        return self.apply("not")

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", swapped=True)
    __le__, __ge__ = _operator("le"), _operator("le", swapped=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    # The count must lie within the width.
    __lshift__, __rshift__ = _operator("unchecked_shl"), _operator("unchecked_shr")
    equals, copysign = _operator("eq"), _operator("copysign")
    at_most, at_least = _operator("min"), _operator("max")

    def clamp(self, low: Operand, high: Operand) -> Number:
        return self.at_least(low).at_most(high)


def select(condition: Number, then: Operand, otherwise: Operand) -> Number:
    """Both sides are always computed, so both must be safe."""
    typed = then if isinstance(then, Number) else otherwise
    assert isinstance(typed, Number), "one side has to give the type"
    return condition.builder.apply("select", [condition, typed.like(then), typed.like(otherwise)])
