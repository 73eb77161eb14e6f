"""Scalar arithmetic at many points of a loop nest at once, with a numpy axis for each loop."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from rosec.dialects import functions, index, scalar
from rosec.dialects.arrays import Array
from rosec.dialects.base import node_of
from rosec.dialects.index import Dim, Size, Symbol
from rosec.dialects.syntax import DType
from rosec.dialects.types import dtype_of, extent_of

_MOST_POINTS = 1 << 18
_UNWRITTEN_INTEGER = 0x7B


class UndefinedBehaviorError(Exception):
    """The IR breaks a rule that only shows when it runs, such as an index out of bounds."""

    def __init__(self, op: Operation, fault: str) -> None:
        super().__init__(f"{op.name} {fault}")
        self.node = node_of(op)


def unwritten(shape: Sequence[int], dtype: DType) -> Array:
    """Memory whose content spoils whatever is computed from it."""
    return np.full(shape, np.nan if dtype.kind == "f" else _UNWRITTEN_INTEGER, dtype)


def check_range(op: Operation, position: Any, extent: int) -> None:
    positions = np.asarray(position)
    for extreme in (positions.min(), positions.max()):
        if not 0 <= extreme < extent:
            raise UndefinedBehaviorError(op, f"reaches index {extreme} of an extent of {extent}")


class Points:
    """The values of scalars and indices, as arrays that broadcast to `shape`.

    Inner loops are on the left, so that a value from outside a loop broadcasts as it is.
    """

    def __init__(self, sizes: Mapping[str, int], values: Mapping[Any, Any]) -> None:
        self._sizes = sizes
        self.values = dict(values)
        self.shape: tuple[int, ...] = ()

    def index(self, dim: Dim) -> Any:
        return index.evaluate(dim, self._value_of)

    def _value_of(self, symbol: Symbol) -> Any:
        return self._sizes[symbol.name] if isinstance(symbol, Size) else self.values[symbol.key]

    def count(self, axis: SSAValue) -> int:
        return max(0, int(self.index(extent_of(axis))))

    def sweep(
        self, axes: Sequence[SSAValue], whole: Collection[SSAValue] = ()
    ) -> Iterator[tuple[int, ...]]:
        """Bind `axes` to one block of their points after another, in order, and give its shape."""
        outer, counts = self.shape, [self.count(axis) for axis in axes]
        room, steps = _MOST_POINTS // math.prod(outer), list[int]()
        for axis, count in zip(reversed(axes), reversed(counts), strict=True):
            steps.insert(0, max(1, count if axis in whole else min(room, count)))
            room //= steps[0]
        for starts in product(*map(range, [0] * len(axes), counts, steps)):
            self.shape = outer
            for axis, start, step, count in zip(axes, starts, steps, counts, strict=True):
                run = np.arange(start, min(start + step, count))
                self.values[axis] = start
                if len(run) > 1:
                    self.values[axis] = run.reshape(-1, *[1] * len(self.shape))
                    self.shape = (len(run), *self.shape)
            yield self.shape[: len(self.shape) - len(outer)]
        self.shape = outer

    def in_program_order(self, *arrays: Any) -> list[Array]:
        """Flat, with an element for each point, so that the last store to an address wins."""
        return [np.broadcast_to(array, self.shape).T.ravel() for array in arrays]

    def compute(self, op: Operation) -> Any:
        """The result of an operation of the `scalar` dialect."""
        match op:
            case scalar.ApplyOp():
                operands = [np.asarray(self.values[value]) for value in op.operands]
                return functions.compute(op.function.data, operands, dtype_of(op.result))
            case scalar.ConstantOp():
                return op.value
            case scalar.FromIndexOp():
                return np.asarray(self.index(op.indices[0]), np.int64)
            case scalar.ToIndexOp():
                position = self.values[op.value]
            case scalar.LetOp():
                position = self.index(op.indices[0])
            case _:
                raise NotImplementedError(f"{op.name} cannot be evaluated")
        check_range(op, position, self.count(op.result))
        return position
