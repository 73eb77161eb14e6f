"""Reading and writing small pieces of an `nn` graph."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from rosec.dialects import index, nn
from rosec.dialects.arrays import Array
from rosec.dialects.interface import Interface
from rosec.dialects.interpreter import Interpreter
from rosec.dialects.nn.base import integers
from rosec.dialects.types import TensorType, dtype_of, shape_of
from rosec.passes.rewriting import insert_before

_DEEPEST_CONSTANT = 48
_MOST_GROWTH = 1 << 18


def arguments_of(value: SSAValue, function: str) -> Sequence[SSAValue]:
    """Of the `nn.map` that gives `value`, if it applies this function. Otherwise none."""
    op = value.owner
    return op.operands if isinstance(op, nn.MapOp) and op.function.data == function else ()


def followed_by(value: SSAValue, function: str) -> tuple[SSAValue, Array | None]:
    """If all that happens to `value` is `function` with a constant: that result and constant."""
    user = value.get_user_of_unique_use()
    if isinstance(user, nn.MapOp) and user.type == value.type:
        arguments = arguments_of(user.result, function)
        if arguments and (constant := nn.constant_value(arguments[1])) is not None:
            return user.result, constant
    return value, None


def fixed_shape(value: SSAValue) -> tuple[int, ...] | None:
    extents = tuple(extent for extent in shape_of(value) if isinstance(extent, int))
    return extents if extents == shape_of(value) else None


def uniform(array: Array | None) -> float | None:
    """The one number that fills an array."""
    if array is None or array.size == 0 or (array != array.flat[0]).any():
        return None
    return float(array.flat[0])


def untransposed(x: SSAValue) -> tuple[SSAValue, list[int]]:
    """The tensor before a run of transposes, and the permutation that they come to."""
    order = list(range(len(shape_of(x))))
    while isinstance(op := x.owner, nn.TransposeOp):
        x, order = op.input, [integers(op.permutation)[axis] for axis in order]
    return x, order


def spatial_padding(
    x: SSAValue,
) -> tuple[SSAValue, tuple[int, ...], tuple[int, ...], float | None]:
    """A convolution's input without its padding, that of each spatial axis, and its value."""
    op, none = x.owner, (0,) * (len(shape_of(x)) - 2)
    if isinstance(op, nn.PadOp) and (value := nn.constant_value(op.value)) is not None:
        is_fixed = not index.symbols(*op.before.data, *op.after.data)
        if is_fixed and {*op.before.data[:2], *op.after.data[:2]} == {0}:
            return op.input, integers(op.before)[2:], integers(op.after)[2:], value.item()
    return x, none, none, None


def is_retrainable(op: Operation) -> bool:
    """If so, how it is rewritten may not depend on a weight, a scale or a zero point."""
    module = op.get_toplevel_object()
    return isinstance(module, ModuleOp) and Interface.of(module).is_retrainable


class Constants:
    """The values of tensors that depend on no input, before anything has folded them."""

    def __init__(self) -> None:
        self._values: dict[SSAValue, Array | None] = {}

    def __call__(self, value: SSAValue, depth: int = _DEEPEST_CONSTANT) -> Array | None:
        if value not in self._values:
            self._values[value] = self._compute(value.owner, depth) if depth else None
        return self._values[value]

    def _compute(self, op: object, depth: int) -> Array | None:
        if not isinstance(op, nn.TensorOp) or not op.is_fixed:
            return None
        operands = [self(value, depth - 1) for value in op.operands]
        known = [array for array in operands if array is not None]
        is_modest = index.at_most(op.type.size, sum(a.size for a in known) + _MOST_GROWTH)
        if len(known) < len(operands) or not (is_modest or isinstance(op, nn.ConstantOp)):
            return None
        return Interpreter().run(op, known)[0]


class Writer:
    """Inserts operations before an anchor, and under its name."""

    def __init__(self, anchor: Operation) -> None:
        self._anchor = anchor

    def __call__(self, op: Operation) -> SSAValue:
        op.location = self._anchor.location
        return insert_before(self._anchor, op).results[0]

    def constant(self, array: ArrayLike, dtype: DTypeLike) -> SSAValue:
        return self(nn.ConstantOp(np.asarray(array).astype(dtype)))

    def trained(self, array: ArrayLike, dtype: DTypeLike) -> SSAValue:
        """A constant that differs from one training to the next."""
        values = np.asarray(array).astype(dtype)
        return self(nn.ConstantOp.trained(values, is_retrainable(self._anchor)))

    def apply(self, function: str, first: SSAValue, second: SSAValue | ArrayLike) -> SSAValue:
        if not isinstance(second, SSAValue):
            second = self.constant(second, dtype_of(first))
        return self(nn.MapOp(function, [first, second]))

    def cast(self, value: SSAValue, dtype: DTypeLike) -> SSAValue:
        if dtype_of(value) == dtype:
            return value
        return self(nn.MapOp("cast", [value], np.dtype(dtype)))

    def recoded(self, value: SSAValue, dtype: DTypeLike) -> SSAValue:
        """Between int8 and uint8, so that -128 and 0 stand for each other."""
        if dtype_of(value) == dtype:
            return value
        top_bit = np.array(0x80, np.uint8).view(dtype_of(value))
        return self(nn.MapOp("bitcast", [self.apply("xor", value, top_bit)], np.dtype(dtype)))

    def look_up(self, table: Array, positions: SSAValue) -> SSAValue:
        return self(nn.GatherOp(self.trained(table, table.dtype), [self.cast(positions, np.int64)]))

    def repeated(self, op: nn.TensorOp, *operands: SSAValue) -> SSAValue:
        """`op` once more, on operands of another element type."""
        type = TensorType.of(dtype_of(operands[0]), op.type.shape)
        properties = dict(op.properties)
        return self(op.create(operands=operands, result_types=[type], properties=properties))
