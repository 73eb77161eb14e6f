"""Tensors with overloaded arithmetic. Each step appends `nn` operations to the active builder.

Where symbolic extents must agree but are different expressions, a requirement is recorded.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import reduce
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.ir import Operation, SSAValue

from rosec.building.builder import (
    agree,
    check,
    current,
    is_retrainable,
    proves,
    require,
    varies_in_loop,
)
from rosec.dialects import index, nn
from rosec.dialects.arrays import Array
from rosec.dialects.index import Dim, Expr, Shape
from rosec.dialects.parameters import Given
from rosec.dialects.syntax import DType
from rosec.dialects.types import TensorType, dtype_of, shape_of


class Tensor:
    __slots__ = ("value",)
    __array_ufunc__ = None

    def __init__(self, value: SSAValue) -> None:
        self.value = value

    @property
    def shape(self) -> Shape:
        return shape_of(self.value)

    @property
    def dtype(self) -> DType:
        return dtype_of(self.value)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return index.product(self.shape)

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no truth value while it is being built")

    def __add__(self, other: Operand) -> Tensor:
        return apply("add", self, other)

    def __radd__(self, other: Operand) -> Tensor:
        return apply("add", other, self)

    def __sub__(self, other: Operand) -> Tensor:
        return apply("sub", self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return apply("mul", self, other)

    def __rmul__(self, other: Operand) -> Tensor:
        return apply("mul", other, self)

    def __truediv__(self, other: Operand) -> Tensor:
        """Integers truncate."""
        return apply("div", self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return apply("div", other, self)

    def __mod__(self, other: Operand) -> Tensor:
        """With the dividend's sign."""
        return apply("rem", self, other)

    def __neg__(self) -> Tensor:
        return apply("neg", self)

    def __abs__(self) -> Tensor:
        return apply("abs", self)

    def __lt__(self, other: Operand) -> Tensor:
        return apply("lt", self, other)

    def __le__(self, other: Operand) -> Tensor:
        return apply("le", self, other)

    def __gt__(self, other: Operand) -> Tensor:
        return apply("lt", other, self)

    def __ge__(self, other: Operand) -> Tensor:
        return apply("le", other, self)

    def __and__(self, other: Operand) -> Tensor:
        return apply("and", self, other)

    def __or__(self, other: Operand) -> Tensor:
        return apply("or", self, other)

    def __invert__(self) -> Tensor:
        return apply("not", self)

    def equals(self, other: Operand) -> Tensor:
        return apply("eq", self, other)

    def cast(self, dtype: DTypeLike) -> Tensor:
        if self.dtype == dtype:
            return self
        return emit(nn.MapOp("cast", [self.value], np.dtype(dtype)))

    def bitcast(self, dtype: DTypeLike) -> Tensor:
        if self.dtype == dtype:
            return self
        return emit(nn.MapOp("bitcast", [self.value], np.dtype(dtype)))

    def axis(self, axis: int) -> int:
        return normal_axis(axis, self.rank)

    def reshape(self, shape: Iterable[Dim]) -> Tensor:
        shape = tuple(shape)
        if shape == self.shape:
            return self
        reason = f"the shape {list(self.shape)} does not match {list(shape)} in size"
        agree(self.size, index.product(shape), reason)
        return emit(nn.ReshapeOp(self.value, shape))

    def conform(self, shape: Sequence[Dim]) -> Tensor:
        """The same tensor, which is required to have this shape."""
        reason = f"the shapes {list(self.shape)} and {list(shape)} do not match"
        check(self.rank == len(shape), reason)
        for actual, wanted in zip(self.shape, shape, strict=True):
            agree(actual, wanted, reason)
        return self if self.shape == tuple(shape) else emit(nn.ReshapeOp(self.value, shape))

    def unsqueeze(self, *axes: int) -> Tensor:
        rank = self.rank + len(axes)
        new, extents = normal_axes(axes, rank), iter(self.shape)
        return self.reshape([1 if axis in new else next(extents) for axis in range(rank)])

    def squeeze(self, *axes: int) -> Tensor:
        gone = normal_axes(axes, self.rank)
        for axis in gone:
            agree(
                self.shape[axis], 1, f"axis {axis} of {list(self.shape)} must have an extent of 1"
            )
        kept = [extent for axis, extent in enumerate(self.shape) if axis not in gone]
        return emit(nn.ReshapeOp(self.value, kept)) if gone else self

    def along(self, axis: int, rank: int) -> Tensor:
        """The tensor with axes of 1 around it, so that its first is `axis` of `rank`."""
        return self.reshape([*[1] * axis, *self.shape, *[1] * (rank - axis - self.rank)])

    def transpose(self, *permutation: int) -> Tensor:
        if permutation == tuple(range(self.rank)):
            return self
        return emit(nn.TransposeOp(self.value, permutation))

    def move_axis(self, source: int, destination: int) -> Tensor:
        order = [axis for axis in range(self.rank) if axis != self.axis(source)]
        order.insert(self.axis(destination), self.axis(source))
        return self.transpose(*order)

    def expand(self, shape: Sequence[Dim]) -> Tensor:
        """Broadcast to exactly `shape`."""
        check(self.rank <= len(shape), f"{list(self.shape)} does not broadcast to {list(shape)}")
        source = _fit(self, tuple(shape))
        return source if source.shape == tuple(shape) else emit(nn.BroadcastOp(source.value, shape))

    def slice(self, axis: int, start: Dim, count: Dim, step: int = 1) -> Tensor:
        """`count` elements along one axis. The caller sees to it that they exist."""
        axis = self.axis(axis)
        if (start, count, step) == (0, self.shape[axis], 1):
            return self
        if count != 0 and varies_in_loop(start):
            return self.take(axis, iota(count) * step + start)
        starts = replaced([0] * self.rank, axis, 0 if count == 0 else start)
        steps = [step if position == axis else 1 for position in range(self.rank)]
        return emit(nn.SliceOp(self.value, starts, steps, replaced(self.shape, axis, count)))

    def at(self, axis: int, position: Dim) -> Tensor:
        """One position along an axis, which leaves the shape."""
        extent = self.shape[axis]
        if varies_in_loop(position):
            return self.take(axis, scalar(position))
        require(position, f"index {position} is outside an extent of {extent}")
        require(extent - 1 - position, f"index {position} is outside an extent of {extent}")
        return self.slice(axis, position, 1).squeeze(axis)

    def take(self, axis: int, positions: Tensor) -> Tensor:
        """numpy's `take`, with positions clamped to the axis."""
        axis = self.axis(axis)
        rank = self.rank - 1 + positions.rank
        before = [iota(n).along(a, rank) for a, n in enumerate(self.shape[:axis])]
        first = axis + positions.rank
        after = [iota(n).along(a, rank) for a, n in enumerate(self.shape[axis + 1 :], first)]
        return gather(self, [*before, positions.along(axis, rank), *after])

    def flip(self, axis: int) -> Tensor:
        return self.slice(axis, self.shape[axis] - 1, self.shape[axis], -1)

    def repeat(self, axis: int, times: Dim) -> Tensor:
        """Each element along an axis so many times in a row."""
        copies = self.unsqueeze(axis + 1)
        copies = copies.expand(replaced(copies.shape, axis + 1, times))
        return copies.reshape(replaced(self.shape, axis, self.shape[axis] * times))

    def chunks(self, axis: int, count: int) -> list[Tensor]:
        width = self.shape[axis] // count
        agree(width * count, self.shape[axis], f"{self.shape[axis]} is no multiple of {count}")
        return [self.slice(axis, part * width, width) for part in range(count)]

    def pad(self, before: Sequence[Dim], after: Sequence[Dim], value: Operand = 0) -> Tensor:
        """Pad the last axes."""
        if all(amount == 0 for amount in (*before, *after)):
            return self
        check(
            not varies_in_loop(*before, *after), "the padding changes from trip to trip of a loop"
        )
        zeros = [0] * (self.rank - len(before))
        filler = _as_tensor(value, self.dtype).reshape(())
        return emit(nn.PadOp(self.value, filler.value, [*zeros, *before], [*zeros, *after]))

    def reduce(self, function: str, axes: Iterable[int], keep: bool = False) -> Tensor:
        reduced = normal_axes(axes, self.rank)
        if not reduced:
            return self
        result = emit(nn.ReduceOp(function, self.value, reduced))
        return result.unsqueeze(*reduced) if keep else result


Operand: TypeAlias = Tensor | float | Dim
"""A number takes the element type of the tensors beside it."""


def emit(op: Operation) -> Tensor:
    return Tensor(current().add(op).results[0])


def normal_axis(axis: int, rank: int) -> int:
    check(-rank <= axis < rank, f"there is no axis {axis} in rank {rank}")
    return axis % rank


def normal_axes(axes: Iterable[int], rank: int) -> list[int]:
    normal = [normal_axis(axis, rank) for axis in axes]
    check(len(set(normal)) == len(normal), f"the axes {normal} repeat")
    return normal


def replaced(shape: Sequence[Dim], axis: int, extent: Dim) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def constant(array: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    with np.errstate(over="ignore"):
        return emit(nn.ConstantOp(np.asarray(array, dtype)))


def trained(array: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    """A constant that differs from one training to the next, such as a zero point."""
    with np.errstate(over="ignore"):
        return emit(nn.ConstantOp.trained(np.asarray(array, dtype), is_retrainable()))


def stored(key: Hashable, array: Array) -> Tensor:
    """A tensor of the model's file, which may be one of its parameters."""
    number = current().parameter_numbers.get(key)
    if number is None and key in (current().trained_keys or ()):
        return trained(array)
    recipe = None if number is None else Given(number, TensorType.of(array.dtype, array.shape))
    return emit(nn.ConstantOp(array, recipe))


def scalar(value: float | Dim, dtype: DTypeLike = np.int64) -> Tensor:
    return (
        emit(nn.IndexOp(value)).cast(dtype) if isinstance(value, Expr) else constant(value, dtype)
    )


def vector(dims: Sequence[Dim], dtype: DTypeLike = np.int64) -> Tensor:
    if all(isinstance(dim, int) for dim in dims):
        return constant(np.array(dims, dtype))
    return concat([scalar(dim, dtype).reshape([1]) for dim in dims], 0)


def full(shape: Sequence[Dim], value: float | Dim, dtype: DTypeLike) -> Tensor:
    return scalar(value, dtype).expand(shape)


def iota(extent: Dim) -> Tensor:
    return emit(nn.IotaOp(extent))


def grid(shape: Shape) -> list[Tensor]:
    """The coordinates of every element of `shape`: a tensor for each axis."""
    return [iota(extent).along(axis, len(shape)) for axis, extent in enumerate(shape)]


def _as_tensor(operand: Operand, dtype: DType) -> Tensor:
    if isinstance(operand, float) and dtype.kind != "f":
        check(operand.is_integer(), f"it takes floating-point tensors, not {dtype}")
    return operand if isinstance(operand, Tensor) else scalar(operand, dtype)


def common_shape(*shapes: Shape) -> Shape:
    """numpy's broadcasting. A symbolic extent is never stretched, even when it is 1 in a call."""
    result: list[Dim] = []
    for axis in range(-max(map(len, shapes), default=0), 0):
        extents = [shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis] != 1]
        if len(set(extents)) > 1:
            reason = f"the shapes {' and '.join(str(list(s)) for s in shapes)} do not match"
            for other in extents[1:]:
                extents[0] = agree(extents[0], other, reason)
        result.append(extents[0] if extents else 1)
    return tuple(result)


def _fit(x: Tensor, shape: Shape) -> Tensor:
    """`x` with each extent that is not 1 spelled as in the end of `shape`."""
    tail = shape[len(shape) - x.rank :]
    fitted = tuple(1 if own == 1 else wanted for own, wanted in zip(x.shape, tail, strict=True))
    return x if fitted == x.shape else x.conform(fitted)


def _aligned(tensors: Sequence[Tensor]) -> list[SSAValue]:
    shape = common_shape(*(x.shape for x in tensors))
    return [_fit(x, shape).value for x in tensors]


def _dtype_among(operands: Sequence[Operand]) -> DType:
    dtypes = [x.dtype for x in operands if isinstance(x, Tensor)]
    check(dtypes, "an input is missing")
    return dtypes[0]


def apply(function: str, *operands: Operand, kink: str | None = None) -> Tensor:
    """One of `rosec.dialects.functions`, element by element."""
    dtype = _dtype_among(operands)
    return emit(nn.MapOp(function, _aligned([_as_tensor(x, dtype) for x in operands]), kink=kink))


def where(condition: Tensor, chosen: Operand, otherwise: Operand) -> Tensor:
    dtype = _dtype_among((chosen, otherwise))
    return apply("select", condition, _as_tensor(chosen, dtype), _as_tensor(otherwise, dtype))


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    axis = parts[0].axis(axis)
    if len(parts) == 1:
        return parts[0]
    check(len({x.rank for x in parts}) == 1, "the ranks do not match")
    others = [replaced(x.shape, axis, 1) for x in parts]
    shape = [reduce(agree, extents) for extents in zip(*others, strict=True)]
    parts = [x.conform(replaced(shape, axis, x.shape[axis])) for x in parts]
    return emit(nn.ConcatOp([x.value for x in parts], axis))


def stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    return concat([x.unsqueeze(axis) for x in parts], axis)


def contract(equation: str, left: Tensor, right: Tensor) -> Tensor:
    """A sum of products, such as `"mk,kn->mn"`. Nothing broadcasts."""
    operands = list(zip(equation.split("->")[0].split(","), (left, right), strict=True))
    extents: dict[str, Dim] = {}
    for letters, x in operands:
        check(len(letters) == x.rank, f"{x} must have rank {len(letters)}")
        for letter, extent in zip(letters, x.shape, strict=True):
            extents[letter] = agree(extents.get(letter, extent), extent)
    a, b = (x.conform([extents[letter] for letter in letters]).value for letters, x in operands)
    return emit(nn.ContractOp(equation, a, b))


def _is_empty_without(extent: Dim, shape: Shape) -> bool:
    """Whether `shape` has no element where `extent` is 0, as a selection from a selection has."""
    size = index.product(shape)
    bounds = (
        n.bound for n in index.counts(size) if n.bound is not None and size % index.of(n) == 0
    )
    return size == 0 or (
        bool(index.counts(extent)) and any(bound % extent == 0 for bound in bounds)
    )


def _coordinates(x: Tensor, coordinates: Sequence[Tensor], wanted: Shape) -> list[Tensor]:
    check(all(c.dtype.kind in "iu" for c in coordinates), "indices must be integers")
    for extent in x.shape:
        if (
            not proves(extent - 1)
            and extent not in wanted
            and not _is_empty_without(extent, wanted)
        ):
            needed = index.minimum(index.product(wanted), 1) if index.counts(*wanted) else 1
            require(extent - needed, f"{list(x.shape)} has no element to index")
    return [_fit(c.cast(np.int64), wanted) for c in coordinates]


def gather(x: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    """numpy's `x[c0, c1, ...]`, with each coordinate clamped to its axis."""
    shape = common_shape(*(c.shape for c in coordinates))
    return emit(nn.GatherOp(x.value, [c.value for c in _coordinates(x, coordinates, shape)]))


def scatter(function: str, x: Tensor, updates: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    values = [c.value for c in _coordinates(x, coordinates, updates.shape)]
    return emit(nn.ScatterOp(function, x.value, updates.value, values))
