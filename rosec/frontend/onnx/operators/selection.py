"""Operators that pick elements by their values."""

import numpy as np

from rosec.building.builder import current, smaller
from rosec.building.control import Tensors, scan
from rosec.building.tensor import Tensor, constant, full, gather, grid, iota, scatter, stack, where
from rosec.dialects import index, nn
from rosec.dialects.index import Dim
from rosec.frontend import known, sorting
from rosec.frontend.extents.counts import true_coordinates
from rosec.frontend.formulas import accumulated, maximum, minimum, position_of
from rosec.frontend.onnx.operators.indexing import take
from rosec.frontend.onnx.table import operator


@operator("TopK")
def top_k(
    x: Tensor, k: Tensor | int, *, axis: int, largest: int = 1, sorted: int = 1
) -> list[Tensor]:
    return sorting.top_k(x, x.axis(axis), known.dim(k, "k"), bool(largest))


def is_all_ones(x: Tensor) -> bool:
    source = x.value.owner
    filler = known.maybe_array(Tensor(source.input)) if isinstance(source, nn.BroadcastOp) else None
    return filler is not None and bool((filler == 1).all())


@operator("NonZero")
def nonzero(x: Tensor) -> Tensor:
    # Before Range existed, PyTorch counted with the positions of a vector of ones.
    if x.rank == 1 and is_all_ones(x):
        return iota(x.shape[0]).unsqueeze(0)
    if (values := known.maybe_array(x)) is None:
        return stack(true_coordinates(x), 0)
    current().reserve(8 * x.rank * int(np.count_nonzero(values)))
    return constant(np.argwhere(values).T, np.int64)


@operator("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    kept = nonzero(condition.reshape([condition.size])).squeeze(0)
    return take(x.reshape([x.size]), kept) if axis is None else take(x, kept, axis=axis)


@operator("Unique")
def unique(x: Tensor, *, sorted: int, axis: int | None = None) -> list[Tensor]:
    x, along = (x.reshape([x.size]), 0) if axis is None else (x, x.axis(axis))
    if (array := known.maybe_array(x)) is not None:
        _, *found = np.unique(array, True, True, True, axis=along)
        order = np.arange(len(found[0])) if sorted else np.argsort(found[0])
        integers = (found[0][order], np.argsort(order)[found[1].ravel()], found[2][order])
        return [
            constant(array.take(integers[0], along)),
            *(constant(a, np.int64) for a in integers),
        ]
    rows = x.move_axis(along, 0)
    firsts, inverse = _groups(rows.reshape([rows.shape[0], index.product(rows.shape[1:])]), sorted)
    ones = full(inverse.shape, 1, np.int64)
    counts = scatter("add", full(firsts.shape, 0, np.int64), ones, [inverse])
    return [x.take(along, firsts), firsts, inverse, counts]


def _groups(rows: Tensor, in_order: int) -> tuple[Tensor, Tensor]:
    """The first row of each group of equal ones, and the group of each row."""
    order, own = sorting.order_of_rows(rows), iota(rows.shape[0])
    differs = ~rows.take(0, order).equals(rows.take(0, order.take(0, own - 1)))
    starts = differs.reduce("or", [1]) | own.equals(0)
    firsts = order.take(0, true_coordinates(starts)[0])
    groups = scatter("set", own, _running_total(starts) - 1, [order])
    if in_order:
        return firsts, groups
    leaders = firsts.take(0, groups)
    is_first = leaders.equals(own)
    return true_coordinates(is_first)[0], (_running_total(is_first) - 1).take(0, leaders)


def _running_total(flags: Tensor) -> Tensor:
    return accumulated("add", flags.cast(np.int64), 0, exclusive=False, reverse=False)


@operator("NonMaxSuppression")
def suppress(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    overlap: Tensor | None = None,
    least: Tensor | None = None,
    *,
    center_point_box: int,
) -> Tensor:
    """Each trip picks the best box that is left in each class, and drops those that it overlaps."""
    samples, _, count = scores.shape
    boxes = boxes.conform([samples, count, 4])
    if most is None or count == 0:
        return constant(np.zeros((0, 3), np.int64))
    a, b = boxes.chunks(2, 2)
    low, high = (a - b / 2, a + b / 2) if center_point_box else (minimum(a, b), maximum(a, b))
    limit = known.maybe_dim(most)
    trips = count if limit is None else smaller(count, index.maximum(limit, 0))

    def step(trip: Dim, carried: Tensors) -> Tensors:
        (left,) = carried
        best = where(left, scores, -np.inf).reduce("max", [2], keep=True)
        picked = position_of("max", left & scores.equals(best), 2)
        sample, _, _, corner = grid((samples, 1, 1, 2))
        start, end = (gather(x, [sample, picked.unsqueeze(3), corner]) for x in (low, high))
        shared = _shared_part(start, end, low.unsqueeze(1), high.unsqueeze(1))
        is_gone = (shared > (0 if overlap is None else overlap.reshape(()))) | iota(count).equals(
            picked
        )
        return [
            left & ~is_gone,
            picked.squeeze(2),
            left.reduce("or", [2]) & (most.reshape(()) > trip),
        ]

    left = full(scores.shape, True, bool) if least is None else scores > least.reshape(())
    _, picked, is_picked = scan(trips, [left], step)
    found = true_coordinates(is_picked.move_axis(0, 2))
    return stack([*found[:2], gather(picked.move_axis(0, 2), found)], 1)


def _shared_part(low: Tensor, high: Tensor, other_low: Tensor, other_high: Tensor) -> Tensor:
    """Intersection over union, and 0 where a box is empty. Corners lie along the last axis."""
    sides = maximum(minimum(high, other_high) - maximum(low, other_low), 0)
    shared, own, other = (
        x.reduce("mul", [-1]) for x in (sides, high - low, other_high - other_low)
    )
    union = own + other - shared
    is_proper = (own > 0) & (other > 0) & (union > 0)
    return where(is_proper, shared, 0) / where(is_proper, union, 1)
