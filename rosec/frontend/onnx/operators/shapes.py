"""Operators that make tensors, or rearrange them without looking at their elements."""

import math
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from rosec.building import limits, symbolic
from rosec.building.builder import (
    check,
    check_choice,
    larger,
    proves,
    require,
    smaller,
)
from rosec.building.tensor import (
    Tensor,
    common_shape,
    concat,
    constant,
    grid,
    iota,
    normal_axes,
    scalar,
    vector,
)
from rosec.dialects import index
from rosec.dialects.arrays import Array
from rosec.dialects.index import Dim
from rosec.frontend import known
from rosec.frontend.extents.counts import is_drawn_from_data
from rosec.frontend.formulas import ceil, maximum, split_into, tiled, widened
from rosec.frontend.guesses import holds_when_large, simplified
from rosec.frontend.known import Numbers
from rosec.frontend.onnx.table import operator
from rosec.frontend.onnx.tensors import element_type
from rosec.frontend.onnx.values import Value

_FAR = 10**9
"""What tf2onnx writes for "to the end"."""


@operator("Constant")
def literal(
    *,
    value: Array | None = None,
    sparse_value: Array | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Tensor:
    real = element_type(TensorProto.FLOAT)
    forms = [(value, None), (sparse_value, None), (value_float, real), (value_floats, real)]
    forms += [(value_int, np.dtype(np.int64)), (value_ints, np.dtype(np.int64))]
    given = [constant(content, dtype) for content, dtype in forms if content is not None]
    check(len(given) == 1, "it needs exactly one value")
    return given[0]


@operator("Identity", structured=True)
def identity(x: Value) -> list[Value]:
    return [x]


@operator("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return vector(x.shape[start:end])


@operator("Size")
def size_of(x: Tensor) -> Tensor:
    return scalar(x.size)


def _extents(shape: Tensor) -> list[Dim]:
    extents = known.dims(shape, "shape")
    limits.check_shape(tuple(extents))
    for extent in extents:
        require(extent, f"the extent {extent} is negative")
    return extents


@operator("ConstantOfShape")
def constant_of_shape(shape: Tensor, *, value: Array | None = None) -> Tensor:
    filler = np.zeros((), element_type(TensorProto.FLOAT)) if value is None else value.reshape(())
    return constant(filler).expand(_extents(shape))


@operator("EyeLike")
def eye_like(x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    rows, columns = grid(x.shape)
    return columns.equals(rows + k).cast(x.dtype if dtype is None else element_type(dtype))


@operator("Range")
def arange(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    """`stash_type` asks for at least float32 in place of float16, which is always given."""
    count, dtype = _range_length(start, limit, delta), start.dtype
    start, delta = widened(start.reshape(())), widened(delta.reshape(()))
    steps = iota(count).cast(start.dtype)
    if (known.maybe_dim(start), known.maybe_dim(delta)) != (0, 1):
        steps = start + steps * delta
    return steps.cast(dtype)


def _range_length(start: Tensor, limit: Tensor, delta: Tensor) -> Dim:
    step = known.number(delta, "step")
    check(step != 0, "the step is zero")
    if start.dtype.kind != "f" and any(map(is_drawn_from_data, (start, limit))):
        span = limit.reshape(()).cast(np.int64) - start.reshape(()).cast(np.int64)
        if known.maybe_dim(start) != 0 or step != 1:
            limit = (span * (1 if step > 0 else -1) + (abs(step) - 1)) / abs(step)
        return known.dim(maximum(limit, 0), "length")
    if start.dtype.kind != "f":
        distance = known.dim(limit, "length") - known.dim(start, "length")
        return larger(index.ceil_divide(distance if step > 0 else -distance, abs(step)), 0)
    if known.maybe_array(limit) is None or known.maybe_array(start) is None:
        steps = ceil((limit - start) / delta).cast(np.int64)
        return larger(known.dim(maximum(steps, 0), "length"), 0)
    span = widened(limit) - widened(start)
    return max(math.ceil(known.number(span, "length") / step), 0)


def _may_vanish(x: Tensor, extents: Sequence[Dim], axis: int) -> bool:
    """Whether a count of 0 may stay that, though ONNX puts the input's own extent in its place."""
    extent, others = extents[axis], [*extents[:axis], *extents[axis + 1 :]]
    is_alone = -1 not in others and not index.counts(*others)
    own = x.shape[axis : axis + 1]
    return bool(index.counts(extent)) and (is_alone or any(n % extent == 0 for n in own))


@operator("Reshape")
def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    extents = known.dims(shape, "shape")
    for axis, extent in enumerate(extents):
        if extent == 0 and not allowzero:
            extents[axis] = x.shape[axis]
        elif extent != -1 and extent not in x.shape[axis : axis + 1]:
            least = 0 if allowzero or _may_vanish(x, extents, axis) else 1
            require(extent - least, f"the extent {extent} must be {least} or more")
    check(extents.count(-1) <= 1, "the shape has more than one -1")
    if -1 in extents:
        others = [extent for extent in extents if extent != -1]
        # Cancelling equal extents first keeps the quotient simple, and defined if one is 0.
        remaining = list(x.shape)
        for extent in list(others):
            if extent in remaining:
                remaining.remove(extent)
                others.remove(extent)
        require(index.product(others) - 1, "-1 cannot be worked out beside an extent of 0")
        extents[extents.index(-1)] = index.product(remaining) // index.product(others)
    return x.reshape(extents)


@operator("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    axis = axis if axis == x.rank else x.axis(axis)
    return x.reshape([index.product(x.shape[:axis]), index.product(x.shape[axis:])])


@operator("Squeeze")
def squeeze(x: Tensor, axes: Numbers | None = None) -> Tensor:
    if axes is not None and (listed := known.integers(axes, "axes")):
        return x.squeeze(*listed)
    # A new handle even if nothing goes, since `UnsureRanks` tells tensors apart by it.
    return Tensor(x.reshape([extent for extent in x.shape if extent != 1]).value)


@operator("Unsqueeze")
def unsqueeze(x: Tensor, axes: Numbers) -> Tensor:
    return x.unsqueeze(*known.integers(axes, "axes"))


@operator("Transpose")
def transpose(x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return x.transpose(*(reversed(range(x.rank)) if perm is None else perm))


@operator("Expand")
def expand(x: Tensor, shape: Tensor) -> Tensor:
    return x.expand(common_shape(x.shape, tuple(_extents(shape))))


@operator("Tile")
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    return tiled(x, _extents(repeats))


@operator("Concat")
def concatenate(*parts: Tensor, axis: int) -> Tensor:
    return concat([x for x in parts if 0 not in x.shape[axis:][:1]] or parts, axis)


@operator("Split")
def split_up(
    x: Tensor,
    split: Numbers | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    outputs: int,
) -> list[Tensor]:
    extent = x.shape[x.axis(axis)]
    widths = [] if split is None else known.dims(split, "split")
    if not widths and num_outputs is None:
        return x.chunks(axis, outputs)
    if not widths:
        check(num_outputs == outputs, f"num_outputs is {num_outputs}, but it has {outputs}")
        width = index.ceil_divide(extent, outputs)
        widths = [*[width] * (outputs - 1), extent - width * (outputs - 1)]
    check(len(widths) == outputs, f"it has {outputs} outputs for {len(widths)} parts")
    return split_into(x, axis, widths)


def from_end(position: Dim, extent: Dim) -> Dim:
    """A negative position counts from the end."""
    for margin, place in ((position, position), (-position - 1, position + extent)):
        if proves(margin) or holds_when_large(margin):
            require(margin, f"the position {position} has the other sign at these sizes")
            return place
    return position + extent * symbolic.indicator(symbolic.Condition((-position - 1,)))


def _slice_bound(position: Dim, extent: Dim) -> Dim:
    # Exporters write the limits of int32 and int64 for "to the end". No extent reaches them.
    if isinstance(position, int) and abs(position) >= limits.ELEMENTS:
        return extent if position > 0 else -1
    if isinstance(position, int) and position >= _FAR and not isinstance(extent, int):
        require(position - extent, f"the extent {extent} must be at most {position}")
    return from_end(position, extent)


@operator("Slice")
def slice_up(
    x: Tensor,
    starts: Numbers,
    ends: Numbers,
    axes: Numbers | None = None,
    steps: Numbers | None = None,
) -> Tensor:
    firsts, lasts = known.dims(starts, "starts"), known.dims(ends, "ends")
    chosen = range(len(firsts)) if axes is None else known.integers(axes, "axes")
    strides = [1] * len(firsts) if steps is None else known.integers(steps, "steps")
    for axis, first, last, step in zip(
        normal_axes(chosen, x.rank), firsts, lasts, strides, strict=True
    ):
        check(step != 0, "a step is zero")
        extent, step = x.shape[axis], max(-limits.ELEMENTS, min(step, limits.ELEMENTS))
        start, end = _slice_bound(first, extent), _slice_bound(last, extent)
        # The clamps that are left out here matter only when the slice is empty.
        if step > 0:
            start = larger(start, 0)
            distance = smaller(end, extent) - start
        else:
            start = smaller(larger(start, 0), extent - 1)
            distance = start - larger(end, -1)
        count = simplified(index.ceil_divide(larger(distance, 0), abs(step)))
        x = x.slice(axis, start, count, 1 if count == 1 else step)
    return x


@operator("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    check_choice("mode", mode, "DCR", "CRD")
    (batch, depth, height, width), block = x.shape, blocksize
    depth //= block * block
    if mode == "DCR":
        x = x.reshape([batch, block, block, depth, height, width]).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape([batch, depth, block, block, height, width]).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape([batch, depth, height * block, width * block])


@operator("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    check_choice("mode", mode, "DCR", "CRD")
    (batch, depth, height, width), block = x.shape, blocksize
    x = x.reshape([batch, depth, height // block, block, width // block, block])
    x = x.transpose(0, 3, 5, 1, 2, 4) if mode == "DCR" else x.transpose(0, 1, 3, 5, 2, 4)
    return x.reshape([batch, depth * block * block, height // block, width // block])
