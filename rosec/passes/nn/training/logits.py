"""What a cross-entropy takes of a model's output.

Of probabilities it takes what stood before the softmax or sigmoid: one that had been rounded to 0
would have no logarithm.
"""

from typing import NamedTuple

from xdsl.ir import SSAValue

from rosec.building.tensor import Tensor, concat, full
from rosec.dialects import index, nn
from rosec.dialects.index import Dim
from rosec.dialects.nn.base import integers
from rosec.dialects.types import dtype_of, shape_of
from rosec.passes.nn.graph import arguments_of


class Logits(NamedTuple):
    values: Tensor
    axis: int
    """Of the classes."""


def logits_of(y: Tensor, batch: Dim | None) -> Logits:
    """One number for a sample is the logit of class 1, against 0 for class 0."""
    if found := _before_softmax(y.value):
        return found
    if not _is_one_number(y, axis := class_axis(y, batch)):
        return Logits(y, axis)
    one = Tensor(_before_sigmoid(y.value) or y.value).reshape(y.shape)
    one = one if axis < y.rank else one.unsqueeze(axis)
    return Logits(concat([full(one.shape, 0, one.dtype), one], axis), axis)


def class_axis(y: Tensor, batch: Dim | None) -> int:
    """That of a final softmax, or else the one after the batch, even if there is none."""
    if found := _before_softmax(y.value):
        return found.axis
    return y.shape.index(batch) + 1 if batch in y.shape else int(y.rank > 1)


def gives_probabilities(y: Tensor, batch: Dim | None) -> bool:
    if not _before_softmax(y.value):
        return _is_one_number(y, class_axis(y, batch)) and bool(_before_sigmoid(y.value))
    value = _uncast(y.value)
    while isinstance(op := value.owner, nn.ReshapeOp | nn.TransposeOp):
        value = _uncast(op.input)
    return bool(arguments_of(value, "mul"))


def _is_one_number(y: Tensor, axis: int) -> bool:
    return axis == y.rank or y.shape[axis] == 1


def _uncast(value: SSAValue) -> SSAValue:
    while (source := arguments_of(value, "cast")) and dtype_of(source[0]).kind == "f":
        (value,) = source
    return value


def _reduction(value: SSAValue, function: str) -> nn.ReduceOp | None:
    while isinstance(op := value.owner, nn.ReshapeOp):
        value = op.input
    return op if isinstance(op, nn.ReduceOp) and op.function.data == function else None


def _before_sigmoid(value: SSAValue) -> SSAValue | None:
    while isinstance(op := (value := _uncast(value)).owner, nn.ReshapeOp):
        value = op.input
    return next(iter(arguments_of(value, "sigmoid")), None)


def _before_softmax(value: SSAValue) -> Logits | None:
    """Or before a log-softmax, which tells the axis."""
    op = (value := _uncast(value)).owner
    if isinstance(op, nn.TransposeOp) and (found := _before_softmax(op.input)):
        order = integers(op.permutation)
        return Logits(found.values.transpose(*order), order.index(found.axis))
    if isinstance(op, nn.ReshapeOp) and (found := _before_softmax(op.input)):
        old, new = found.values.shape, shape_of(value)
        place = index.product(old[: found.axis]), old[found.axis]
        axes = (a for a, n in enumerate(new) if (index.product(new[:a]), n) == place)
        return next((Logits(found.values.reshape(new), axis) for axis in axes), None)
    if (shifted := _shifted(value)) is None or not (pair := arguments_of(shifted, "sub")):
        return None
    if (peak := _reduction(pair[1], "max")) is None or peak.input is not pair[0]:
        return None
    classes = [axis for axis in integers(peak.axes) if shape_of(value)[axis] != 1]
    return Logits(Tensor(pair[0]), classes[0]) if len(classes) == 1 else None


def _shifted(value: SSAValue) -> SSAValue | None:
    """The logits less their largest, as the importers spell those two operators."""
    if (pair := arguments_of(value, "sub")) and arguments_of(pair[1], "log1p"):
        return pair[0]
    if (pair := arguments_of(value, "mul")) and (quotient := arguments_of(pair[1], "div")):
        total = _reduction(quotient[1], "add")
        if total and total.input is pair[0] and nn.final_value(quotient[0]) == 1:
            return next(iter(arguments_of(pair[0], "exp")), None)
    return None
