"""Slices, gathers and updates."""

from collections.abc import Callable

import numpy as np

from rosec.building.builder import check, larger, proves, require, smaller, varies_in_loop
from rosec.building.indices import checked
from rosec.building.tensor import Tensor, gather, grid, iota, scatter, trained, where
from rosec.dialects import index
from rosec.dialects.index import Dim
from rosec.frontend import known
from rosec.frontend.formulas import clamp
from rosec.frontend.tflite.dynamic_range import weight_scales
from rosec.frontend.tflite.file import Declared
from rosec.frontend.tflite.table import operator
from rosec.frontend.tflite.values import Input, Overwritten, Piece, element_type


@operator("SLICE")
def slice_up(x: Tensor, begin: Input, size: Input) -> Tensor | Piece:
    sizes, starts = known.dims(size, "size"), known.maybe_dims(begin)
    check(len(sizes) == x.rank == begin.size, "it needs a start and a size for each axis")
    if starts is None and -1 not in sizes:
        corner = zip(_corner(begin, x, sizes, checked), grid(tuple(sizes)), strict=True)
        return gather(x, [start + offset for start, offset in corner])
    for axis, start in reversed(list(enumerate(known.dims(begin, "begin")))):
        count = x.shape[axis] - start if sizes[axis] == -1 else sizes[axis]
        for margin in (start, count, x.shape[axis] - start - count):
            require(margin, f"the slice lies outside axis {axis}")
        if axis == 0 and varies_in_loop(count):
            return Piece(x, start, count)
        x = x.slice(axis, start, count)
    return x


def _corner(
    begin: Tensor, x: Tensor, sizes: list[Dim], limit: Callable[[Tensor, Dim], Tensor]
) -> list[Tensor]:
    """A start that is known only at run time. `limit` sees to it that the block lies inside."""
    for extent, count in zip(x.shape, sizes, strict=True):
        require(extent - count, f"{sizes} does not fit in {list(x.shape)}")
    starts = begin.cast(np.int64)
    return [limit(starts.at(0, axis), x.shape[axis] - n + 1) for axis, n in enumerate(sizes)]


def _moved_inside(start: Tensor, choices: Dim) -> Tensor:
    return clamp(start, 0, choices - 1)


def overwritten(whole: Tensor, rows: Tensor, start: Dim) -> Tensor:
    first, *others = grid(rows.conform([rows.shape[0], *whole.shape[1:]]).shape)
    return Overwritten(scatter("set", whole, rows, [first + start, *others]), start, rows)


@operator("DYNAMIC_UPDATE_SLICE")
def update_slice(x: Input, update: Input, begin: Input) -> Tensor:
    check(update.rank == x.rank == begin.size, "it needs a start and a size for each axis")
    start, *others = known.maybe_dims(begin) or [-1]
    is_inside = proves(start) and proves(x.shape[0] - start - update.shape[0])
    if is_inside and update.shape[1:] == x.shape[1:] and not any(n != 0 for n in others):
        return overwritten(x, update, start)
    corner = zip(
        _corner(begin, x, list(update.shape), _moved_inside), grid(update.shape), strict=True
    )
    return scatter("set", x, update, [start + offset for start, offset in corner])


@operator("STRIDED_SLICE")
def strided_slice(
    x: Tensor,
    begin: Input,
    end: Input,
    strides: Input,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    steps = known.integers(strides, "strides")
    ends, axis = known.dims(end, "end"), 0
    for entry, (first, last, step) in enumerate(
        zip(known.dims(begin, "begin"), ends, steps, strict=True)
    ):
        bit = 1 << entry
        if ellipsis_mask & bit:
            later = sum(not new_axis_mask >> each & 1 for each in range(entry + 1, len(steps)))
            check(x.rank - later >= axis, "it has more entries than the input has axes")
            axis = x.rank - later
        elif new_axis_mask & bit:
            x, axis = x.unsqueeze(axis), axis + 1
        elif shrink_axis_mask & bit:
            x = x.at(axis, 0 if begin_mask & bit else _from_end(first, x.shape[axis]))
        else:
            check(step != 0, "a stride is zero")
            start = _bound(None if begin_mask & bit else first, x.shape[axis], step, step > 0)
            stop = _bound(None if end_mask & bit else last, x.shape[axis], step, step < 0)
            distance = larger(stop - start if step > 0 else start - stop, 0)
            count = index.ceil_divide(distance, abs(step))
            x, axis = x.slice(axis, start, count, 1 if count == 1 else step), axis + 1
    return x


def _from_end(position: Dim, extent: Dim) -> Dim:
    if proves(-position - 1):
        return position + extent
    require(position, f"the position {position} has the other sign at these sizes")
    return position


def _bound(position: Dim | None, extent: Dim, step: int, is_low: bool) -> Dim:
    """One end of a slice, by Python's rules."""
    low, high = (0, extent) if step > 0 else (-1, extent - 1)
    if position is None:
        return low if is_low else high
    return smaller(larger(_from_end(position, extent), low), high)


@operator("GATHER")
def take(x: Input, positions: Input, *, axis: int = 0, batch_dims: int = 0) -> Tensor:
    axis, shared = x.axis(axis), batch_dims + positions.rank if batch_dims < 0 else batch_dims
    check(0 <= shared <= min(axis, positions.rank), f"batch_dims={batch_dims} is out of range")
    inside = checked(positions, x.shape[axis])
    if not shared:
        return x.take(axis, inside)
    own, rank = positions.shape[shared:], x.rank - 1 + positions.rank - shared
    picked = inside.conform([*x.shape[:shared], *own])
    picked = picked.unsqueeze(*range(shared, axis)).along(0, rank)
    before = [iota(n).along(at, rank) for at, n in enumerate(x.shape[:axis])]
    after = [iota(n).along(at, rank) for at, n in enumerate(x.shape[axis + 1 :], axis + len(own))]
    return gather(x, [*before, picked, *after])


@operator("GATHER_ND")
def take_points(x: Input, points: Input) -> Tensor:
    depth = known.fixed(points.shape[-1], "last extent")
    check(depth <= x.rank, "its indices have more coordinates than the input has axes")
    rank = points.rank - 1 + x.rank - depth
    picked = [checked(points.at(-1, axis), x.shape[axis]).along(0, rank) for axis in range(depth)]
    rest = [iota(n).along(at, rank) for at, n in enumerate(x.shape[depth:], points.rank - 1)]
    return gather(x, [*picked, *rest])


@operator("EMBEDDING_LOOKUP")
def embedding(positions: Input, table: Input, *, out: Declared) -> Tensor:
    rows, dtype = table.take(0, checked(positions, table.shape[0])), element_type(out)
    if dtype.kind != "f" or not table.is_quantized:
        return rows
    scales = trained(weight_scales(table, 0), dtype).take(0, positions)
    return rows.cast(dtype) * scales.along(0, rows.rank)


@operator("ONE_HOT")
def one_hot(positions: Input, depth: Input, on: Input, off: Input, *, axis: int = 0) -> Tensor:
    count, chosen = known.dim(depth, "depth"), positions.cast(np.int64).unsqueeze(axis)
    require(count, "its depth is negative")
    is_hot = chosen.equals(iota(count).along(chosen.axis(axis), chosen.rank))
    return where(is_hot, on.reshape(()), off.reshape(()))
