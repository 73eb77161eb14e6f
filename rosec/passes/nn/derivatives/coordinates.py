"""Recognises the gathers and scatters that are more regular than their coordinates show."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from rosec.building.builder import current, proves, varies_in_loop
from rosec.dialects import index, nn
from rosec.dialects.index import Dim, Shape
from rosec.dialects.types import extent_of, shape_of, type_of, variable


class Rows(NamedTuple):
    """Trip `t` of a loop reads position `start + step * t` along an axis."""

    axis: int
    start: Dim
    step: int


def passing_axes(coordinates: Sequence[SSAValue], data: Shape, grid: Shape) -> list[int | None]:
    """For each axis of the data, the axis of the grid that it simply follows, if any does."""

    def followed(coordinate: SSAValue, extent: Dim) -> int | None:
        shape, source = shape_of(coordinate), coordinate.owner
        while isinstance(source, nn.ReshapeOp):
            source = source.input.owner
        if not isinstance(source, nn.IotaOp) or source.type.size != extent or extent not in shape:
            return None
        return len(grid) - len(shape) + shape.index(extent)

    return list(map(followed, coordinates, data))


def rows_read(op: Operation, loop: nn.ScanOp) -> Rows | None:
    """Where a gather in the loop's body reads one whole row in each trip, at a steady pace."""
    if not isinstance(op, nn.GatherOp):
        return None
    shape, grid = shape_of(op.input), op.type.shape
    passing = passing_axes(op.coordinates, shape, grid)
    moving = [axis for axis, extent in enumerate(shape) if passing[axis] is None and extent != 1]
    if len(moving) != 1 or type_of(op.coordinates[axis := moving[0]]).size != 1:
        return None
    kept = [own for own, extent in zip(passing, shape, strict=True) if extent != 1]
    if [own for own in kept if own is not None] != [a for a, n in enumerate(grid) if n != 1]:
        return None
    value = current().evaluate(op.coordinates[axis])
    if value is None or not isinstance(position := value.item(), index.Expr):
        return None
    counter = variable(loop.index)
    start, step = index.substitute(position, {counter: 0}), index.stride(position, counter)
    if not isinstance(step, int) or step == 0 or varies_in_loop(start):
        return None
    ends = start, start + step * (extent_of(loop.index) - 1)
    is_inside = all(proves(end) and proves(shape[axis] - 1 - end) for end in ends)
    return Rows(axis, start, step) if is_inside else None
