"""Builds a tensor as if every mask selected all, and then selects from it.

An element then depends on its own place, and not on how many before it were selected.
"""

from collections.abc import Callable

from rosec.building.builder import current
from rosec.building.counted import CoordinatesOp
from rosec.building.tensor import Tensor, emit, grid
from rosec.dialects import index, nn
from rosec.dialects.index import Dim, Shape


def selected_from_all(shape: Shape, build: Callable[[Shape], Tensor]) -> Tensor:
    """`build` is given a shape with each mask's own axes in the place of its count."""
    for axis, extent in enumerate(shape):
        if found := _selection(extent):
            mask, before, after = found
            axes = (*before, *Tensor(mask.flags).shape, *after)
            count = index.of(mask.count)
            places = [
                emit(CoordinatesOp(mask.flags, count, before, after, a)) for a in range(len(axes))
            ]
            # A reshape may have merged the selected rows with the axes after them.
            rest = (extent // places[0].size, *shape[axis + 1 :])
            whole = selected_from_all((*shape[:axis], *axes, *rest), build)
            at = grid((*shape[:axis], places[0].size, *rest))
            at[axis : axis + 1] = [each.along(axis, len(at)) for each in places]
            return emit(nn.GatherOp(whole.value, [each.value for each in at])).reshape(shape)
    return build(shape)


def _selection(extent: Dim) -> tuple[CoordinatesOp, Shape, Shape] | None:
    """A mask that gives this extent or a factor of it, and the axes that it is repeated along."""
    masks = [op for op in current().masks if op.count in index.counts(extent)]
    for op in masks:
        if op.type.shape == (extent,):
            return op, op.before.data, op.after.data
    for op in masks:
        if not index.counts(extent // index.of(op.count)) and extent % index.of(op.count) == 0:
            return op, (1,) * len(op.before.data), (1,) * len(op.after.data)
    return None
