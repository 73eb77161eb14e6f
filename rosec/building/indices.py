"""Indices that come from data. One that is out of range ends the call with a status."""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import TypeAlias

import numpy as np
from xdsl.ir import Operation, SSAValue

from rosec.building.builder import proves
from rosec.building.counted import CoordinatesOp
from rosec.building.tensor import Tensor, apply
from rosec.dialects import index, nn
from rosec.dialects.index import Dim
from rosec.dialects.nn.base import integers
from rosec.dialects.types import dtype_of, shape_of

Interval: TypeAlias = tuple[Dim, Dim]
"""The least and the greatest value that an element can have."""

_DEEPEST = 32
_LARGEST_FACTOR = 2**12
"""Sizes stay below 2**48, so an int64 holds a small multiple of one."""
_MOVEMENT = (nn.ReshapeOp, nn.TransposeOp, nn.BroadcastOp, nn.SliceOp, nn.GatherOp)


def checked(indices: Tensor, extent: Dim, lowest: Dim = 0) -> Tensor:
    """The indices as int64. Each must be `lowest` or more, and below `extent`."""
    if isinstance(op := indices.value.owner, nn.BroadcastOp):
        return checked(Tensor(op.input), extent, lowest).expand(indices.shape)
    wide = indices.cast(np.int64)
    low, high = interval_of(wide.value)
    if proves(low - lowest) and proves(extent - 1 - high):
        return wide
    return apply("checked_index", wide, lowest, extent)


def interval_of(tensor: SSAValue) -> Interval:
    @cache
    def visit(value: SSAValue, depth: int) -> Interval:
        dtype, op = dtype_of(value), value.owner
        whole = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not isinstance(op, Operation) or depth > _DEEPEST:
            return whole
        found = _rule(op, lambda operand: visit(operand, depth + 1))
        # Outside the type's range, the arithmetic has wrapped.
        return found if found and all(_fits(end, *whole) for end in found) else whole

    return visit(tensor, 0)


def _fits(end: Dim, low: int, high: int) -> bool:
    if isinstance(end, int):
        return low <= end <= high
    terms = index.terms(end).items()
    is_modest = all(abs(f) <= _LARGEST_FACTOR and sum(n for _, n in m) <= 1 for m, f in terms)
    return is_modest and high == np.iinfo(np.int64).max


def _rule(op: Operation, of: Callable[[SSAValue], Interval]) -> Interval | None:
    match op:
        case nn.ConstantOp() if op.data.array.size:
            return int(op.data.array.min()), int(op.data.array.max())
        case nn.IotaOp():
            return 0, op.type.shape[0] - 1
        case CoordinatesOp():
            return 0, op.mask_shape[op.axis.data] - 1
        case nn.ReduceOp() if op.function.data == "add" and dtype_of(op.input).kind != "f":
            terms = index.product(shape_of(op.input)[axis] for axis in integers(op.axes))
            low, high = of(op.input)
            return low * terms, high * terms
        case nn.IndexOp():
            return op.indices[0], op.indices[0]
        case nn.ConcatOp():
            return _hull([of(each) for each in op.operands])
        case nn.ReduceOp() if op.function.data in ("min", "max"):
            # Of no elements, the result is the type's limit.
            return of(op.input) if all(proves(n - 1) for n in shape_of(op.input)) else None
        case nn.MapOp() if all(dtype_of(each).kind != "f" for each in op.operands):
            return _arithmetic(op.function.data, [of(each) for each in op.operands])
    return of(op.operands[0]) if isinstance(op, _MOVEMENT) else None


def _hull(intervals: list[Interval]) -> Interval:
    low, high = intervals[0]
    for other_low, other_high in intervals[1:]:
        low, high = index.minimum(low, other_low), index.maximum(high, other_high)
    return low, high


def _arithmetic(function: str, operands: list[Interval]) -> Interval | None:
    (a, b), (c, d) = operands[0], operands[-1]
    match function:
        case "cast":
            return a, b
        case "checked_index":
            return operands[1][0], d - 1
        case "select":
            return _hull(operands[1:])
        case "add":
            return a + c, b + d
        case "sub":
            return a - d, b - c
        case "mul":
            return _hull([(x * y, x * y) for x, y in product((a, b), (c, d))])
        case "min":
            return _tighter(a, c, index.minimum, safe=False), _tighter(b, d, index.minimum)
        case "max":
            return _tighter(a, c, index.maximum), _tighter(b, d, index.maximum, safe=False)
        case "rem" if proves(c - 1):
            return 0 if proves(a) else 1 - d, d - 1
    return None


def _tighter(x: Dim, y: Dim, pick: Callable[[Dim, Dim], Dim], safe: bool = True) -> Dim:
    """`pick(x, y)`. Where either is `safe` as a bound, a size is kept and a type's limit is not."""
    if safe and isinstance(x, int) != isinstance(y, int):
        fixed, symbolic = (x, y) if isinstance(x, int) else (y, x)
        if not index.at_most(-_LARGEST_FACTOR, fixed) or not index.at_most(fixed, _LARGEST_FACTOR):
            return symbolic
    return pick(x, y)
