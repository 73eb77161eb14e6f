"""Builds the body of a kernel, with value numbering and constant folding as it goes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from xdsl.ir import Operation, SSAValue

from rosec.dialects import functions, index, kernel, nn, scalar
from rosec.dialects.base import index_block
from rosec.dialects.index import Dim, Shape
from rosec.dialects.syntax import DType
from rosec.dialects.types import TensorType, dtype_of, expression, tensor_type_of
from rosec.passes.rewriting import index_values, remove_dead

INDEX = np.dtype(np.int64)
_LARGEST_FOLDED = 2**31
"""Larger integers may be meant to wrap, which the index algebra does not."""

_INDEX_ARITHMETIC: dict[str, Callable[..., Dim]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "min": index.minimum,
    "max": index.maximum,
}


class Body:
    """A block over some axes: a kernel's own, or with a parent, a reduction's."""

    def __init__(
        self, extents: Sequence[Dim], hints: Sequence[str | None] = (), parent: Body | None = None
    ) -> None:
        self.block = index_block(extents, hints or ["k" if parent else "i"] * len(extents))
        self.indices: Shape = tuple(map(expression, self.block.args))
        self._parent = parent
        self._known: dict[Hashable, SSAValue] = {}

    def _share(self, key: Hashable, make: Callable[[], Operation]) -> SSAValue:
        scope: Body | None = self
        while scope is not None:
            if key in scope._known:
                return scope._known[key]
            scope = scope._parent
        op = make()
        self.block.add_op(op)
        self._known[key] = op.results[0]
        return op.results[0]

    def constant(self, value: ArrayLike, dtype: DType) -> SSAValue:
        key = (dtype, np.array(value, dtype).tobytes())
        return self._share(key, lambda: scalar.ConstantOp(value, dtype))

    def from_index(self, value: Dim) -> SSAValue:
        if isinstance(value, int):
            return self.constant(value, INDEX)
        return self._share(value, lambda: scalar.FromIndexOp(value))

    def to_index(self, value: SSAValue, extent: Dim) -> Dim:
        """An i64 that lies in `range(extent)`, as an index."""
        if (known := _as_index(value)) is not None:
            return known
        return expression(self._share((value, extent), lambda: scalar.ToIndexOp(value, extent)))

    def load(self, tensor: SSAValue, indices: Sequence[Dim]) -> SSAValue:
        position = tuple(indices)
        data = nn.final_value(tensor)
        fixed = tuple(i for i in position if isinstance(i, int))
        if data is not None and fixed == position:
            return self.constant(data[fixed], data.dtype)
        return self._share((tensor, position), lambda: kernel.LoadOp(tensor, position))

    def pick(self, axis: Dim, choices: Sequence[SSAValue]) -> SSAValue:
        (value,) = index_values(axis)
        return self._share((value, *choices), lambda: kernel.PickOp(value, choices))

    def peek(self, value: SSAValue, axis: Dim, position: int) -> SSAValue:
        (along,) = index_values(axis)
        return self._share((value, along, position), lambda: kernel.PeekOp(value, along, position))

    def combine(self, function: str, values: Sequence[SSAValue]) -> SSAValue:
        """Reduce some values as a balanced tree, whose steps can overlap in time."""
        if len(values) == 1:
            return values[0]
        halves = values[: len(values) // 2], values[len(values) // 2 :]
        return self.apply(function, *(self.combine(function, half) for half in halves))

    def apply(self, function: str, *arguments: SSAValue, dtype: DType | None = None) -> SSAValue:
        dtype = functions.result_dtype(function, [dtype_of(a) for a in arguments], dtype)
        folded = self._fold(function, arguments, dtype)
        if folded is not None:
            return folded
        key = (function, arguments, dtype)
        return self._share(key, lambda: scalar.ApplyOp(function, arguments, dtype))

    def _fold(self, function: str, arguments: Sequence[SSAValue], dtype: DType) -> SSAValue | None:
        owners = [argument.owner for argument in arguments]
        values = [op.value for op in owners if isinstance(op, scalar.ConstantOp)]
        if len(values) == len(arguments):
            return self.constant(functions.compute(function, values, dtype), dtype)
        if function == "select" and isinstance(owners[0], scalar.ConstantOp):
            return arguments[1 if owners[0].value else 2]
        dims = [dim for dim in map(_as_index, arguments) if dim is not None]
        if len(dims) < len(arguments):
            return None
        if function in _INDEX_ARITHMETIC:
            result = _INDEX_ARITHMETIC[function](*dims)
            return self.from_index(result) if _is_modest(result) else None
        if function in ("div", "rem") and index.nonnegative(dims[0]) and index.at_most(1, dims[1]):
            return self.from_index(dims[0] // dims[1] if function == "div" else dims[0] % dims[1])
        if function in ("lt", "le"):
            # The comparison holds exactly where this is 0 or more.
            margin = dims[1] - dims[0] - (function == "lt")
            if index.nonnegative(margin) or index.at_most(margin, -1):
                return self.constant(index.nonnegative(margin), dtype)
        return None

    def reduce(
        self,
        function: str,
        dtype: DType,
        extents: Sequence[Dim],
        term: Callable[[Body, Shape], SSAValue],
    ) -> SSAValue:
        """Combine `term` over a domain. It builds in the body that it is given."""
        if 0 in extents:
            return self.constant(functions.identity(function, dtype), dtype)
        looped = [extent for extent in extents if extent != 1]
        inner = Body(looped, parent=self) if looped else self
        remaining = iter(inner.indices)
        value = term(inner, tuple(0 if extent == 1 else next(remaining) for extent in extents))
        if not looped:
            return value
        inner.block.add_op(kernel.YieldOp(value))
        self.block.add_op(op := kernel.ReduceOp(function, inner.block))
        return op.result

    def finish(
        self,
        value: SSAValue,
        at: Sequence[Dim],
        result: TensorType | SSAValue,
        roles: Sequence[kernel.Role] | None = None,
        function: str = "set",
    ) -> kernel.GenericOp:
        """The kernel that stores `value` in a new tensor of some type, or into an old one."""
        self.block.add_op(kernel.StoreOp(value, at, function))
        remove_dead(self.block)
        if isinstance(result, TensorType):
            return kernel.GenericOp(self.block, result, None, roles)
        return kernel.GenericOp(self.block, tensor_type_of(result), result, roles)


def copy_of(tensor: SSAValue) -> kernel.GenericOp:
    type = tensor_type_of(tensor)
    body = Body(type.shape)
    return body.finish(body.load(tensor, body.indices), body.indices, type)


def _is_modest(dim: Dim) -> bool:
    """The bound on the degree keeps repeated squaring from growing a polynomial without end."""
    return all(
        abs(factor) <= _LARGEST_FOLDED and sum(power for _, power in monomial) <= 4
        for monomial, factor in index.terms(dim).items()
    )


def _as_index(value: SSAValue) -> Dim | None:
    op = value.owner
    if isinstance(op, scalar.FromIndexOp):
        return op.indices[0]
    if isinstance(op, scalar.ConstantOp) and dtype_of(value) == INDEX:
        return int(op.value) if _is_modest(int(op.value)) else None
    return None
