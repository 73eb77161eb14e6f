"""Operations that only move elements.

Where sizes are symbolic, a verifier rejects only what is certainly wrong. The importer records
the rest as requirements of the interface, which the generated code checks.
"""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import IntAttr, StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, var_operand_def

from rosec.dialects import functions, index
from rosec.dialects.base import Dims, check
from rosec.dialects.index import Dim, Shape
from rosec.dialects.nn.base import TensorOp, broadcast_shapes, integers
from rosec.dialects.types import TensorType, dtype_of, shape_of, type_of


@irdl_op_definition
class ReshapeOp(TensorOp):
    name = "nn.reshape"
    input = operand_def(TensorType)

    def __init__(self, input: SSAValue, shape: Sequence[Dim]) -> None:
        self.define([input], TensorType.of(dtype_of(input), shape))

    def infer(self) -> TensorType:
        before, after = type_of(self.input).size, self.type.size
        differ = index.at_most(before + 1, after) or index.at_most(after + 1, before)
        check(not differ, f"{before} elements do not match the {after} of the new shape")
        return TensorType.of(dtype_of(self.input), self.type.shape)


@irdl_op_definition
class TransposeOp(TensorOp):
    """Axis `i` of the result is axis `permutation[i]` of the input."""

    name = "nn.transpose"
    input = operand_def(TensorType)
    permutation = prop_def(Dims)

    def __init__(self, input: SSAValue, permutation: Sequence[int]) -> None:
        self.define([input], permutation=Dims(tuple(permutation)))

    def infer(self) -> TensorType:
        shape, order = shape_of(self.input), list(integers(self.permutation))
        check(sorted(order) == list(range(len(shape))), f"{order} is no permutation of the axes")
        return TensorType.of(dtype_of(self.input), [shape[axis] for axis in order])


@irdl_op_definition
class BroadcastOp(TensorOp):
    name = "nn.broadcast"
    input = operand_def(TensorType)

    def __init__(self, input: SSAValue, shape: Sequence[Dim]) -> None:
        self.define([input], TensorType.of(dtype_of(input), shape))

    def infer(self) -> TensorType:
        shape = broadcast_shapes(shape_of(self.input), self.type.shape)
        return TensorType.of(dtype_of(self.input), shape)


@irdl_op_definition
class SliceOp(TensorOp):
    """Element `i` of the result is element `starts + steps * i`. Steps may be negative."""

    name = "nn.slice"
    input = operand_def(TensorType)
    starts = prop_def(Dims)
    steps = prop_def(Dims)

    def __init__(
        self, input: SSAValue, starts: Sequence[Dim], steps: Sequence[int], shape: Sequence[Dim]
    ) -> None:
        hint = TensorType.of(dtype_of(input), shape)
        self.define([input], hint, starts=Dims(tuple(starts)), steps=Dims(tuple(steps)))

    def infer(self) -> TensorType:
        lists = (shape_of(self.input), self.starts.data, integers(self.steps), self.type.shape)
        check(len(set(map(len, lists))) == 1, "a slice keeps the rank")
        for extent, start, step, count in zip(*lists, strict=True):
            check(step != 0, "a step is zero")
            for end in (start, start + step * (count - 1)):
                outside = index.at_most(end, -1) or index.at_most(extent, end)
                check(not (outside and index.at_most(1, count)), f"{end} is outside {extent}")
        return TensorType.of(dtype_of(self.input), self.type.shape)


@irdl_op_definition
class PadOp(TensorOp):
    """Surrounds the input with a value of rank 0."""

    name = "nn.pad"
    input = operand_def(TensorType)
    value = operand_def(TensorType)
    before = prop_def(Dims)
    after = prop_def(Dims)

    def __init__(
        self, input: SSAValue, value: SSAValue, before: Sequence[Dim], after: Sequence[Dim]
    ) -> None:
        self.define([input, value], before=Dims(tuple(before)), after=Dims(tuple(after)))

    def infer(self) -> TensorType:
        dtype, before, after = dtype_of(self.input), self.before.data, self.after.data
        check(self.value.type == TensorType.of(dtype, ()), f"the value must be one {dtype}")
        check(len(before) == len(after) == len(shape_of(self.input)), "one pad for each axis")
        check(not any(index.at_most(pad, -1) for pad in before + after), "a pad is negative")
        sums = map(index.total, zip(before, shape_of(self.input), after, strict=True))
        return TensorType.of(dtype, list(sums))


@irdl_op_definition
class ConcatOp(TensorOp):
    name = "nn.concat"
    inputs = var_operand_def(TensorType)
    axis = prop_def(IntAttr)

    def __init__(self, inputs: Sequence[SSAValue], axis: int) -> None:
        self.define(inputs, axis=IntAttr(axis))

    def infer(self) -> TensorType:
        check(self.operands, "nothing to concatenate")
        axis, shapes = self.axis.data, [shape_of(value) for value in self.operands]
        check(all(0 <= axis < len(shape) for shape in shapes), f"there is no axis {axis}")
        check(len({s[:axis] + s[axis + 1 :] for s in shapes}) == 1, "the other axes do not match")
        check(len(set(map(dtype_of, self.operands))) == 1, "the element types do not match")
        extent = index.total(shape[axis] for shape in shapes)
        shape = (*shapes[0][:axis], extent, *shapes[0][axis + 1 :])
        return TensorType.of(dtype_of(self.operands[0]), shape)


def _can_index(data: SSAValue, domain: Shape) -> bool:
    return 0 not in shape_of(data) or 0 in domain or bool(index.counts(*domain))


def _coordinates_shape(data: SSAValue, coordinates: Sequence[SSAValue]) -> Shape:
    check(len(coordinates) == len(shape_of(data)), "one tensor of coordinates for each axis")
    check(all(dtype_of(value) == np.int64 for value in coordinates), "coordinates are i64")
    return broadcast_shapes(*map(shape_of, coordinates))


@irdl_op_definition
class GatherOp(TensorOp):
    """numpy's `input[c0, c1, ...]`. A coordinate out of range is clamped, and none wraps.

    An axis that passes through has a reshaped `nn.iota` for its coordinates, which costs nothing.
    `border` changes no value. It says that the coordinates only pad one axis with its own elements:
    `[axis, before, after, 1]` if they wrap around, and with 0 if they reflect.
    """

    name = "nn.gather"
    input = operand_def(TensorType)
    coordinates = var_operand_def(TensorType)
    border = opt_prop_def(Dims)

    def __init__(self, input: SSAValue, coordinates: Sequence[SSAValue]) -> None:
        self.define([input, *coordinates])

    def infer(self) -> TensorType:
        shape = _coordinates_shape(self.input, self.coordinates)
        check(_can_index(self.input, shape), "there is nothing to gather from")
        return TensorType.of(dtype_of(self.input), shape)


@irdl_op_definition
class ScatterOp(TensorOp):
    """The input with `updates` combined in at coordinates like a gather's, in row-major order.

    The function is a reducer, or `set`.
    """

    name = "nn.scatter"
    input = operand_def(TensorType)
    updates = operand_def(TensorType)
    coordinates = var_operand_def(TensorType)
    function = prop_def(StringAttr)

    def __init__(
        self, function: str, input: SSAValue, updates: SSAValue, coordinates: Sequence[SSAValue]
    ) -> None:
        self.define([input, updates, *coordinates], function=StringAttr(function))

    def infer(self) -> TensorType:
        dtype, shape = dtype_of(self.input), shape_of(self.updates)
        check(dtype_of(self.updates) == dtype, "the element types do not match")
        if self.function.data != "set":
            functions.check_reducer(self.function.data, dtype)
        positions = _coordinates_shape(self.input, self.coordinates)
        check(broadcast_shapes(positions, shape) == shape, "more coordinates than updates")
        check(_can_index(self.input, shape), "there is nothing to scatter into")
        return TensorType.of(dtype, shape_of(self.input))
