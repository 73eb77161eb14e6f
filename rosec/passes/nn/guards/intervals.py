"""A forward analysis: what values a tensor may hold, and whether an operation on them can trap.

It only decides where guards go. A guard too many changes no result, but a slope may need one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rosec.dialects import functions, nn
from rosec.dialects.arrays import Array
from rosec.dialects.syntax import DType
from rosec.dialects.types import dtype_of

_ARITHMETIC = ("add", "sub", "mul", "div")
_PASSING_NAN = (*_ARITHMETIC, "neg", "abs", "copysign", "select", "sqrt", "cast")
"""Every other function compares its operand with something, which a NaN makes invalid."""
_PERIODIC = ("sin", "cos")

_LARGEST_WEIGHT, _LEAST_FILL_VALUE = 2.0**10, 2.0**40
_ROOM_ABOVE_SUMS = 2.0**20
"""A layer's result is taken to stay so far below overflow that it can be added and scaled."""


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    may_be_nan: bool = False
    is_constant: bool = False
    """Whether it depends on no input."""

    @property
    def is_finite(self) -> bool:
        return not self.may_be_nan and -np.inf < self.low and self.high < np.inf


ANY_INPUT = Interval(-np.inf, np.inf, may_be_nan=True)
ANY_WEIGHT = Interval(-_LARGEST_WEIGHT, _LARGEST_WEIGHT, is_constant=True)


def any_result(dtype: DType) -> Interval:
    if dtype.kind != "f":
        return Interval(0, 1) if dtype.kind == "b" else Interval(*_integer_limits(dtype))
    largest = float(np.finfo(dtype).max)
    largest /= min(_ROOM_ABOVE_SUMS, largest**0.25)
    return Interval(-largest, largest)


def _integer_limits(dtype: DType) -> tuple[int, int]:
    # So that they are exact as floats.
    return max(np.iinfo(dtype).min, -(2**52)), min(np.iinfo(dtype).max, 2**52)


def of_constant(array: Array) -> Interval:
    numbers = array[~np.isnan(array)]
    low, high = (float(numbers.min()), float(numbers.max())) if numbers.size else (0, 0)
    return Interval(low, high, numbers.size < array.size, is_constant=True)


def of_weights(array: Array) -> Interval:
    """Of those that may be replaced by others of their kind. A field may hold fill values."""
    is_ordinary = bool((np.abs(array.astype(np.float64)) < _LEAST_FILL_VALUE).all())
    return ANY_WEIGHT if is_ordinary else ANY_INPUT


def of_result(op: nn.TensorOp, operands: Sequence[Interval]) -> Interval:
    anything = any_result(op.type.dtype)
    match op:
        case _ if op.type.dtype.kind != "f":
            found = anything
        case nn.MapOp() if op.function.data == "select":
            found = _union(operands[1:])
        case nn.MapOp():
            found = _of_function(op, operands)
        case nn.ReduceOp() | nn.PoolOp() if op.function.data in ("min", "max"):
            found = replace(operands[0], may_be_nan=False)
        case nn.ReduceOp() | nn.PoolOp() | nn.ContractOp() | nn.ConvOp():
            is_positive = all(each.low >= 0 for each in operands)
            found = replace(anything, low=0) if is_positive else anything
        case _:
            moved = zip(op.operands, operands, strict=True)
            found = _union([each for value, each in moved if dtype_of(value).kind == "f"])
    return replace(found, is_constant=op.is_fixed and all(each.is_constant for each in operands))


def _union(parts: Sequence[Interval]) -> Interval:
    low, high = min(each.low for each in parts), max(each.high for each in parts)
    return Interval(low, high, any(each.may_be_nan for each in parts))


def _of_function(op: nn.MapOp, operands: Sequence[Interval]) -> Interval:
    name = op.function.data
    if name in _PERIODIC:
        return Interval(-1, 1)
    if name in ("tan", "rem", "bitcast"):
        return any_result(op.type.dtype)
    may_be_nan = name in _PASSING_NAN and any(each.may_be_nan for each in operands)
    return replace(of_constant(_probe(op, operands)[1]), may_be_nan=may_be_nan)


def can_trap(op: nn.TensorOp, operands: Sequence[Interval]) -> bool:
    """Whether it can raise the invalid, divide-by-zero or overflow exception."""
    if not operands or dtype_of(op.operands[-1]).kind != "f":
        return False
    if all(each.is_constant for each in operands):
        return False
    has_nan = any(each.may_be_nan for each in operands)
    if isinstance(op, nn.ReduceOp | nn.PoolOp | nn.ContractOp | nn.ConvOp):
        is_product = isinstance(op, nn.ReduceOp | nn.PoolOp) and op.function.data == "mul"
        safe = 1 if is_product else any_result(op.type.dtype).high
        return has_nan or any(max(-each.low, each.high) > safe for each in operands)
    if not isinstance(op, nn.MapOp) or op.function.data in ("select", "bitcast"):
        return False
    if has_nan and not (op.function.data in _PASSING_NAN and op.type.dtype.kind == "f"):
        return True
    points, results = _probe(op, operands)
    was_finite = np.isfinite(points).all(axis=0)
    # Only an infinity times a weight of exactly 0 would trap here, and every leaky ReLU would pay.
    is_scaling = op.function.data == "mul" and any(each.is_constant for each in operands)
    is_invalid = np.isnan(results) & (was_finite | (not is_scaling))
    return bool((is_invalid | np.isinf(results) & was_finite).any())


def _probe(op: nn.MapOp, operands: Sequence[Interval]) -> tuple[list[Array], Array]:
    """The function on a grid of its operands' critical points. Between them it is monotonic."""
    distinct = dict(zip(op.operands, operands, strict=True))
    lines = (_critical_points(interval, dtype_of(value)) for value, interval in distinct.items())
    axes = dict(zip(distinct, np.meshgrid(*lines), strict=True))
    points = [axes[value] for value in op.operands]
    return points, functions.compute(op.function.data, points, op.type.dtype)


def _critical_points(interval: Interval, dtype: DType) -> Array:
    """Both ends, and what lies between them of: the extremes, 1, 1/2, and 0 with its neighbours."""
    info = np.finfo(dtype if dtype.kind == "f" else np.float64)
    sizes = np.array([np.inf, info.max, 1, 0.5, info.smallest_subnormal], np.float64)
    points = np.clip([*-sizes, 0, *sizes], interval.low, interval.high)
    with np.errstate(over="ignore"):
        return np.asarray(points.astype(dtype))
