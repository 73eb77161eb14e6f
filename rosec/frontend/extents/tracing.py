"""Follows a tensor back through the operations that only rearrange it."""

from typing import NamedTuple, TypeAlias

from xdsl.ir import Operation, SSAValue

from rosec.building.counted import CoordinatesOp
from rosec.building.tensor import Tensor
from rosec.dialects import index, nn
from rosec.dialects.index import Dim
from rosec.dialects.nn.base import integers
from rosec.dialects.types import shape_of


class _Along(NamedTuple):
    axis: int


_Element: TypeAlias = list[int | _Along]
"""For each axis a fixed position, or the axis of the first tensor that it moves with."""


class Run(NamedTuple):
    """A tensor that holds one vector of coordinates, along `axis`, and repeats it otherwise."""

    source: nn.IotaOp | CoordinatesOp
    axis: int | None
    """Counted from the end. None if the vector is just 0."""

    @property
    def extent(self) -> Dim:
        """Every coordinate is below this."""
        if isinstance(self.source, nn.IotaOp):
            return self.source.type.shape[0]
        return self.source.mask_shape[self.source.axis.data]


def run_of(value: SSAValue) -> Run | None:
    shape = shape_of(value)
    at: _Element = [0 if n == 1 else _Along(axis) for axis, n in enumerate(shape, -len(shape))]
    while not isinstance(op := value.owner, nn.IotaOp | CoordinatesOp):
        if not isinstance(op, Operation) or (earlier := _before(op, at)) is None:
            return None
        value, at = earlier
    if isinstance(at[0], _Along):
        return Run(op, at[0].axis)
    return Run(op, None) if op.type.shape == (1,) else None


def _before(op: Operation, at: _Element) -> tuple[SSAValue, _Element] | None:
    match op:
        case nn.ReshapeOp():
            source, shape = shape_of(op.input), op.type.shape
            if [n for n in source if n != 1] == [n for n in shape if n != 1]:
                kept = (each for each, n in zip(at, shape, strict=True) if n != 1)
                return op.input, [0 if n == 1 else next(kept) for n in source]
        case nn.TransposeOp():
            order = integers(op.permutation)
            return op.input, [at[order.index(axis)] for axis in range(len(at))]
        case nn.BroadcastOp():
            source = shape_of(op.input)
            pairs = zip(at[len(at) - len(source) :], source, strict=True)
            return op.input, [0 if n == 1 else each for each, n in pairs]
        case nn.SliceOp():
            lists = (at, op.starts.data, integers(op.steps), op.type.shape, shape_of(op.input))
            moved: _Element = []
            for each, start, step, count, extent in zip(*lists, strict=True):
                if isinstance(each, int) and isinstance(start, int):
                    moved.append(start + step * each)
                elif (start, step, count) == (0, 1, extent):
                    moved.append(each)
            return (op.input, moved) if len(moved) == len(at) else None
        case nn.ConcatOp() if isinstance(position := at[axis := op.axis.data], int):
            for piece in op.operands:
                if not isinstance(extent := shape_of(piece)[axis], int):
                    break
                if position < extent:
                    return piece, [*at[:axis], position, *at[axis + 1 :]]
                position -= extent
    return None


def repeated_row(x: Tensor) -> tuple[Tensor, int] | None:
    """If `x` only repeats a slice along its one counted axis: that slice, and the axis."""
    axes = [axis for axis, extent in enumerate(x.shape) if index.counts(extent)]
    if len(axes) != 1:
        return None
    op, kept = x.value.owner, [n for n in x.shape if n != 1]
    while isinstance(op, nn.ReshapeOp) and [n for n in shape_of(op.input) if n != 1] == kept:
        op = op.input.owner
    if not isinstance(op, nn.BroadcastOp) or index.counts(*shape_of(op.input)):
        return None
    row = Tensor(op.input).expand([1 if index.counts(n) else n for n in op.type.shape])
    return row.reshape([1 if index.counts(n) else n for n in x.shape]), axes[0]
