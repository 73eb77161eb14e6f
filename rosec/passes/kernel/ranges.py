"""The values that an integer in a kernel can have, from its type and from what computes it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import Block, SSAValue

from rosec.dialects import kernel, nn, scalar
from rosec.dialects.base import yielded
from rosec.dialects.syntax import DType
from rosec.dialects.types import dtype_of

_DEEPEST = 48


class Range(NamedTuple):
    low: int
    high: int

    def fits(self, dtype: DType, offset: int = 0) -> bool:
        limits = np.iinfo(dtype)
        return limits.min <= self.low + offset and self.high + offset <= limits.max


def range_of(value: SSAValue, depth: int = _DEEPEST) -> Range:
    """Of a scalar, or of all that has been stored in a tensor."""
    dtype = dtype_of(value)
    if dtype.kind == "b":
        return Range(0, 1)
    found = _derived(value, depth - 1) if depth else None
    return found if found and found.fits(dtype) else Range(np.iinfo(dtype).min, np.iinfo(dtype).max)


def _derived(value: SSAValue, depth: int) -> Range | None:
    match op := value.owner:
        case scalar.ConstantOp():
            return Range(int(op.value), int(op.value))
        case nn.ConstantOp() if (data := nn.final_value(value)) is not None and data.size:
            return Range(int(data.min()), int(data.max()))
        case kernel.LoadOp():
            return range_of(op.tensor, depth)
        case kernel.GenericOp() if op.store.function.data == "set":
            is_all = op.into is None or isinstance(op.into.owner, kernel.EmptyOp)
            parts = [op.store.value] if is_all else [op.store.value, *op.operands]
            return _union(parts, depth)
        case scalar.ApplyOp() if op.function.data == "cast":
            return range_of(op.operands[0], depth) if dtype_of(op.operands[0]).kind != "f" else None
        case scalar.ApplyOp() if op.function.data in ("sub", "add", "unchecked_add"):
            # Halving the depth keeps a tree of sums from taking long.
            a, b = (range_of(operand, depth // 2) for operand in op.operands)
            b = Range(-b.high, -b.low) if op.function.data == "sub" else b
            return Range(a.low + b.low, a.high + b.high)
        case kernel.LoopOp():
            return range_of(op.carried[op.results.index(value)], depth)
        case Block() if isinstance(loop := op.parent_op(), kernel.LoopOp):
            at = loop.carried.index(value)
            return _union([loop.operands[at], yielded(op)[at]], depth // 2)
    return None


def _union(values: Sequence[SSAValue], depth: int) -> Range:
    lows, highs = zip(*(range_of(value, depth) for value in values), strict=True)
    return Range(min(lows), max(highs))
