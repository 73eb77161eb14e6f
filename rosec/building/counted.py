"""The operations that tie a `Count` to data. They last only until the import resolves them."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import IntAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from rosec.dialects import index
from rosec.dialects.base import Dims, Op
from rosec.dialects.index import Count, Dim, Shape
from rosec.dialects.nn.base import TensorOp
from rosec.dialects.types import TensorType, shape_of, tensor_type_of


class _Defining(TensorOp):
    extent = prop_def(Dims)

    @property
    def count(self) -> Count:
        (count,) = index.counts(*self.extent.data)
        return count

    def infer(self) -> TensorType:
        return self.type


@irdl_op_definition
class CoordinatesOp(_Defining):
    """Along one axis, the coordinates of the true elements of a mask, in row-major order.

    The mask is `flags`, repeated along the axes `before` and `after` it. `extent` counts the flags.
    """

    name = "counted.coordinates"
    flags = operand_def(TensorType)
    before = prop_def(Dims)
    after = prop_def(Dims)
    axis = prop_def(IntAttr)

    def __init__(
        self, flags: SSAValue, count: Dim, before: Sequence[Dim], after: Sequence[Dim], axis: int
    ) -> None:
        self.define(
            [flags],
            TensorType.of(np.int64, [index.product([*before, count, *after])]),
            extent=Dims((count,)),
            before=Dims((*before,)),
            after=Dims((*after,)),
            axis=IntAttr(axis),
        )

    @property
    def mask_shape(self) -> Shape:
        return (*self.before.data, *shape_of(self.flags), *self.after.data)


@irdl_op_definition
class NumberOp(_Defining):
    """`extent` is this i64. `likely` is a bound that usually holds, if there is one."""

    name = "counted.number"
    value = operand_def(TensorType)
    likely = prop_def(Dims)

    def __init__(self, value: SSAValue, count: Dim, likely: Sequence[Dim]) -> None:
        self.define([value], extent=Dims((count,)), likely=Dims((*likely,)))


@irdl_op_definition
class ClearedOp(TensorOp):
    """Its operand. It becomes a guard, whose condition shows which slots hold the elements."""

    name = "counted.cleared"
    input = operand_def(TensorType)

    def __init__(self, input: SSAValue) -> None:
        self.define([input])

    def infer(self) -> TensorType:
        return tensor_type_of(self.input)


@irdl_op_definition
class RequireOp(Op):
    """A requirement on counts. It applies only to calls that get here."""

    name = "counted.require"
    margin = operand_def(TensorType)

    def __init__(self, margin: SSAValue) -> None:
        self.setup([margin])
