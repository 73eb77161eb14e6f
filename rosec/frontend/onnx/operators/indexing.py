"""Operators that read or write at positions."""

from collections.abc import Sequence

import numpy as np

from rosec.building.borders import extended
from rosec.building.builder import (
    agree,
    check,
    check_choice,
    choose,
    larger,
    proves,
    require,
    smaller,
)
from rosec.building.indices import checked
from rosec.building.tensor import (
    Operand,
    Tensor,
    full,
    gather,
    grid,
    iota,
    normal_axes,
    normal_axis,
    replaced,
    scatter,
    where,
)
from rosec.dialects import index
from rosec.dialects.index import Dim, Shape
from rosec.frontend import known
from rosec.frontend.extents.tracing import run_of
from rosec.frontend.formulas import widened
from rosec.frontend.known import Numbers
from rosec.frontend.onnx.operators.shapes import from_end
from rosec.frontend.onnx.table import operator

_REDUCTIONS = {"none": "set", "add": "add", "mul": "mul", "min": "min", "max": "max"}


def _positions(indices: Tensor, extent: Dim) -> Tensor:
    """Indices with the negative ones counted from the end. All are checked, now or in the call."""
    check(indices.dtype.kind in "iu", "indices must be integers")
    indices = indices.cast(np.int64)
    run = run_of(indices.value) if index.counts(*indices.shape) else None
    if run is not None and proves(extent - run.extent):
        return indices
    values = known.maybe_array(indices)
    if values is not None and values.size:
        lowest, highest = int(values.min()), int(values.max())
        require(extent + lowest, f"index {lowest} is outside an extent of {extent}")
        require(extent - 1 - highest, f"index {highest} is outside an extent of {extent}")
        if lowest >= 0:
            return indices
    else:
        indices = checked(indices, extent, lowest=-extent)
    return where(indices < 0, indices + extent, indices)


def _progression(indices: Tensor) -> tuple[int, int, int] | None:
    """The start, length and step of constant indices that a slice can stand for."""
    values = known.maybe_array(indices)
    if values is None or values.dtype.kind != "i" or values.size < 2 or values.min() < 0:
        return None
    steps = np.diff(values.ravel())
    is_even = steps[0] != 0 and (steps == steps[0]).all()
    return (int(values.flat[0]), values.size, int(steps[0])) if is_even else None


@operator("Gather")
def take(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = x.axis(axis)
    extent, position = x.shape[axis], known.maybe_dim(indices)
    if position is not None and (proves(position) or proves(-position - 1)):
        picked = x.at(axis, from_end(position, extent))
        return picked.unsqueeze(*range(axis, axis + indices.rank))
    if run := _progression(indices):
        first, count, step = run
        for end in (first, first + (count - 1) * step):
            require(extent - 1 - end, f"index {end} is outside an extent of {extent}")
        picked = x.slice(axis, first, count, step)
        return picked.reshape([*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]])
    return x.take(axis, _positions(indices, extent))


def _element_coordinates(x: Tensor, indices: Tensor, axis: int) -> list[Tensor]:
    check(indices.rank == x.rank, "the indices must have the rank of the data")
    axis, coordinates = x.axis(axis), grid(indices.shape)
    for other, (extent, count) in enumerate(zip(x.shape, indices.shape, strict=True)):
        if other != axis:
            require(extent - count, f"the indices are longer than the data along axis {other}")
    coordinates[axis] = _positions(indices, x.shape[axis])
    return coordinates


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return gather(x, _element_coordinates(x, indices, axis))


def _scatter(reduction: str, x: Tensor, updates: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    if reduction == "mean":
        return _scatter_mean(x, updates, coordinates)
    function = choose("reduction", reduction, _REDUCTIONS)
    if x.dtype == np.bool_:
        function = {"add": "or", "max": "or", "mul": "and", "min": "and"}.get(function, function)
    return scatter(function, x, updates, coordinates)


def _scatter_mean(x: Tensor, updates: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    """An element's own value counts once. Integers round down."""
    counts = scatter(
        "add", full(x.shape, 1, np.int64), full(updates.shape, 1, np.int64), coordinates
    )
    if x.dtype.kind == "f":
        sums = scatter("add", widened(x), widened(updates), coordinates)
        return (sums / counts.cast(sums.dtype)).cast(x.dtype)
    # Quotients and remainders are summed apart, since the sum itself may not fit any type.
    wide = np.uint64 if x.dtype.kind == "u" else np.int64
    x_wide, updates, counts = x.cast(wide), updates.cast(wide), counts.cast(wide)
    shares = gather(counts, coordinates)
    whole = scatter("add", x_wide / counts, updates / shares, coordinates)
    rest = scatter("add", x_wide % counts, updates % shares, coordinates)
    return (whole + rest / counts - (rest % counts < 0).cast(wide)).cast(x.dtype)


@operator("Scatter", "ScatterElements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    coordinates = _element_coordinates(x, indices, axis)
    return _scatter(reduction, x, updates.conform(indices.shape), coordinates)


def _tuple_coordinates(x: Tensor, indices: Tensor, shared: int) -> tuple[Shape, list[Tensor]]:
    """The last axis of `indices` holds coordinates for the axes of `x` after the shared ones."""
    depth = known.fixed(indices.shape[-1], "index depth")
    check(
        0 <= shared < indices.rank and shared + depth <= x.rank, "the indices do not fit the data"
    )
    for axis in range(shared):
        agree(x.shape[axis], indices.shape[axis])
    shape = (*indices.shape[:-1], *x.shape[shared + depth :])
    axes = grid(shape)
    given = [
        _positions(indices.at(-1, k), x.shape[shared + k]).along(0, len(shape))
        for k in range(depth)
    ]
    return shape, [*axes[:shared], *given, *axes[indices.rank - 1 :]]


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    shape, coordinates = _tuple_coordinates(x, indices, batch_dims)
    return gather(x, coordinates).expand(shape)


@operator("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    shape, coordinates = _tuple_coordinates(x, indices, 0)
    return _scatter(reduction, x, updates.conform(shape), coordinates)


@operator("TensorScatter")
def tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int, mode: str
) -> Tensor:
    check_choice("mode", mode, "linear", "circular")
    axis = cache.axis(axis)
    update = update.conform(replaced(cache.shape, axis, update.shape[axis]))
    require(cache.shape[axis] - update.shape[axis], "the update is longer than the cache")
    coordinates = grid(update.shape)
    if starts is not None:
        room = cache.shape[axis] - update.shape[axis] + 1
        starts = checked(starts, room) if mode == "linear" else starts
        coordinates[axis] += starts.conform(cache.shape[:1]).along(0, cache.rank)
    if mode == "circular":
        coordinates[axis] %= cache.shape[axis]
    return scatter("set", cache, update, coordinates)


@operator("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    count, axis = known.dim(depth.cast(np.int64), "depth"), normal_axis(axis, indices.rank + 1)
    require(count - 1, "the depth must be 1 or more")
    chosen = indices.cast(np.int64).unsqueeze(axis)
    hot = where(chosen < 0, chosen + count, chosen).equals(iota(count).along(axis, chosen.rank))
    off, on = values.conform([2]).chunks(0, 2)
    return where(hot, on, off)


@operator("Trilu")
def triangle(x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    rows, columns = grid(x.shape[-2:])
    diagonal: Operand = 0 if k is None else k.reshape(())
    return where(columns - rows >= diagonal if upper else columns - rows <= diagonal, x, 0)


@operator("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int, time_axis: int) -> Tensor:
    check({batch_axis, time_axis} == {0, 1}, "the batch and time axes must be 0 and 1")
    coordinates = grid(x.shape)
    lengths = checked(lengths, x.shape[time_axis] + 1)
    lengths = lengths.conform([x.shape[batch_axis]]).along(batch_axis, x.rank)
    time = coordinates[time_axis]
    coordinates[time_axis] = where(time < lengths, lengths - 1 - time, time)
    return gather(x, coordinates)


@operator("Pad")
def pad_by_attributes(x: Tensor, *, pads: Sequence[int], mode: str, value: float) -> Tensor:
    return pad(x, pads, value, mode=mode)


@operator("Pad", since=11)
def pad(
    x: Tensor, pads: Numbers, value: Operand | None = None, axes: Tensor | None = None, *, mode: str
) -> Tensor:
    check_choice("mode", mode, "constant", "edge", "reflect", "wrap")
    chosen = normal_axes(range(x.rank) if axes is None else known.integers(axes, "axes"), x.rank)
    amounts = known.dims(pads, "pads")
    check(len(amounts) == 2 * len(chosen), f"it needs {2 * len(chosen)} pads")
    before: list[Dim] = [0] * x.rank
    after: list[Dim] = [0] * x.rank
    for axis, low, high in zip(chosen, amounts, amounts[len(chosen) :], strict=False):
        extent = x.shape[axis]
        require(extent + low + high, f"negative pads remove more than the extent of {extent}")
        start = smaller(larger(-low, 0), extent)
        kept = larger(extent - start + smaller(high, 0), 0)
        before[axis] = smaller(larger(low, 0), extent + low + high)
        after[axis] = extent + low + high - kept - before[axis]
        x = x.slice(axis, start, kept)
    if mode == "constant":
        absent = value is None or (isinstance(value, Tensor) and value.size == 0)
        return x.pad(before, after, 0 if absent or value is None else value)
    for axis in chosen:
        if (before[axis], after[axis]) != (0, 0):
            require(x.shape[axis] - 1, f"axis {axis} has no element to pad with")
            x = extended(x, axis, before[axis], after[axis], mode)
    return x
