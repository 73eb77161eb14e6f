"""Operators that rearrange, join or extend tensors. Integers pass through as they are."""

from collections.abc import Sequence

import numpy as np

from rosec.building.builder import agree, check, choose, is_retrainable, require
from rosec.building.tensor import Tensor, common_shape, concat, full, iota, stack, trained, vector
from rosec.dialects import index
from rosec.dialects.index import Dim
from rosec.frontend import known
from rosec.frontend.formulas import split_into, tiled
from rosec.frontend.tflite.file import UNSTATED, Declared
from rosec.frontend.tflite.integers import round_away
from rosec.frontend.tflite.operators.indexing import overwritten
from rosec.frontend.tflite.table import INDICES, operator
from rosec.frontend.tflite.values import Input, Piece, check_same_grid

operator("SHAPE")(lambda x, *, out, out_type=UNSTATED: vector(x.shape, out.index_type(out_type)))
operator("EXPAND_DIMS")(lambda x, axis: x.unsqueeze(known.integer(axis, "axis")))
operator("TRANSPOSE")(lambda x, order: x.transpose(*map(x.axis, known.integers(order, "order"))))
operator("BROADCAST_TO")(lambda x, shape: x.expand(known.dims(shape, "shape")))
operator("FILL")(lambda shape, value: value.reshape(()).expand(known.dims(shape, "shape")))
operator("TILE")(lambda x, multiples: tiled(x, known.dims(multiples, "multiples")))
operator("ZEROS_LIKE")(lambda x: full(x.shape, 0, x.dtype))


@operator("BROADCAST_ARGS")
def common_extents(a: Input, b: Input) -> Tensor:
    return vector(common_shape(*(tuple(known.dims(x, "shape")) for x in (a, b))), a.dtype)


@operator("RESHAPE")
def reshape(
    x: Input, shape: Input | None = None, *, out: Declared, new_shape: Sequence[Dim] | None = None
) -> Tensor:
    if shape is not None and shape.rank == 1:
        new_shape = known.dims(shape, "shape")
    # Old converters wrote [0] for a scalar.
    extents = list(out.shape if not new_shape or [*new_shape] == [0] else new_shape)
    check(extents.count(-1) <= 1, "only one extent may be -1")
    if -1 in extents:
        others = -index.product(extents)
        check(others != 0, "the extent -1 is ambiguous beside 0")
        extents[extents.index(-1)] = x.size // others
    return x.reshape(extents)


@operator("SQUEEZE")
def squeeze(x: Input, *, squeeze_dims: Sequence[int] = ()) -> Tensor:
    axes = squeeze_dims or [axis for axis, extent in enumerate(x.shape) if extent == 1]
    return x.squeeze(*set(map(x.axis, axes)))


@operator("RANGE", on=INDICES)
def counting(start: Input, limit: Input, delta: Input) -> Tensor:
    first, step = known.dim(start, "start"), known.integer(delta, "step")
    check(step != 0, "its step is zero")
    distance = (known.dim(limit, "limit") - first) * (1 if step > 0 else -1)
    require(distance, "its step leads away from its limit")
    return (iota(index.ceil_divide(distance, abs(step))) * step + first).cast(start.dtype)


@operator("CONCATENATION")
def concatenation(*parts: Input | Piece, out: Declared, axis: int = 0) -> Tensor:
    match parts:
        case (Piece() as head, Input() as rows, Piece() as tail) if axis == 0:
            whole = head.whole
            expected = (whole.value, 0, head.count + rows.shape[0], whole.shape[0])
            if (tail.whole.value, head.start, tail.start, tail.start + tail.count) == expected:
                return overwritten(whole, rows, head.count)
    tensors = [x for x in parts if isinstance(x, Input)]
    check(len(tensors) == len(parts), "a shape changes from one trip of a loop to the next")
    if out.was_unsigned:
        return concat([_on_grid_of(out, x) for x in tensors], axis)
    for x in tensors:
        check_same_grid(x, out)
    return concat(tensors, axis)


def _on_grid_of(out: Declared, x: Input) -> Tensor:
    """Parts of uint8 may differ in scale. LiteRT converts them in float32."""
    check(x.declared.was_unsigned, f"it mixes uint8 and {x.dtype}")
    if x.grid == out.grid and not is_retrainable():
        return x
    ratio = np.float32(x.grid.scale) * (1 / np.float32(out.grid.scale))
    steps = round_away(np.arange(256, dtype=np.float32) * ratio - (x.grid.zero + 128) * ratio)
    check(np.isfinite(steps).all(), "a ratio of its scales is too large")
    table = np.clip(steps + out.grid.zero, -128, 127)
    return trained(table, np.int8).take(0, x.cast(np.int32) + 128)


@operator("PACK")
def pack(*parts: Input, out: Declared, values_count: int = 0, axis: int = 0) -> Tensor:
    check(values_count == len(parts), f"it has {len(parts)} inputs for {values_count} values")
    for x in parts:
        check_same_grid(x, out)
    return stack(parts, axis)


@operator("UNPACK")
def unpack(x: Input, *, outputs: Sequence[Declared], num: int = 0, axis: int = 0) -> list[Tensor]:
    check(num == len(outputs), f"it has {len(outputs)} results for {num} parts")
    agree(x.shape[axis], len(outputs))
    return [x.at(axis, position) for position in range(len(outputs))]


@operator("SPLIT")
def split(
    axis: Input, x: Input, *, num_splits: int = 0, outputs: Sequence[Declared]
) -> list[Tensor]:
    check(num_splits == len(outputs), f"it has {len(outputs)} results for {num_splits} parts")
    return x.chunks(x.axis(known.integer(axis, "axis")), num_splits)


@operator("SPLIT_V")
def split_unevenly(x: Input, sizes: Input, axis: Input, *, num_splits: int = 0) -> list[Tensor]:
    along, widths = known.integer(axis, "axis"), known.dims(sizes, "sizes")
    check(len(widths) == num_splits, f"it has {len(widths)} sizes for {num_splits} parts")
    if -1 in widths:
        widths[widths.index(-1)] += x.shape[along] - index.total(widths)
    return split_into(x, along, widths)


@operator("REVERSE_V2")
def reverse(x: Tensor, axes: Input) -> Tensor:
    for axis in set(map(x.axis, known.integers(axes, "axes"))):
        x = x.flip(axis)
    return x


def _amounts(paddings: Input, rank: int) -> tuple[list[Dim], list[Dim]]:
    amounts = known.dims(paddings.conform([rank, 2]), "paddings")
    for amount in amounts:
        require(amount, "an amount is negative")
    return amounts[::2], amounts[1::2]


def _zero(out: Declared, x: Input) -> Tensor | int:
    return trained(out.grid.zero, x.dtype) if x.is_quantized and out.is_quantized else 0


@operator("PAD", "PADV2")
def pad(x: Input, paddings: Input, value: Input | None = None, *, out: Declared) -> Tensor:
    return x.pad(*_amounts(paddings, x.rank), _zero(out, x) if value is None else value)


@operator("MIRROR_PAD")
def mirror_pad(x: Tensor, paddings: Input, *, mode: int = 0) -> Tensor:
    skipped = choose("the mode", mode, {0: 1, 1: 0})
    for axis, (before, after) in enumerate(zip(*_amounts(paddings, x.rank), strict=True)):
        extent = x.shape[axis]
        for amount in (before, after):
            require(extent - skipped - amount if amount != 0 else 0, "it pads more than it has")
        head = x.slice(axis, before - 1 + skipped, before, -1)
        tail = x.slice(axis, extent - 1 - skipped, after, -1)
        x = concat([part for part in (head, x, tail) if part is x or part.shape[axis] != 0], axis)
    return x


@operator("SPACE_TO_DEPTH")
def space_to_depth(x: Input, *, block_size: int = 0) -> Tensor:
    (batch, height, width, depth), n = x.shape, block_size
    blocks = x.reshape([batch, height // n, n, width // n, n, depth]).transpose(0, 1, 3, 2, 4, 5)
    return blocks.reshape([batch, height // n, width // n, n * n * depth])


@operator("DEPTH_TO_SPACE")
def depth_to_space(x: Input, *, block_size: int = 0) -> Tensor:
    (batch, height, width, depth), n = x.shape, block_size
    blocks = x.reshape([batch, height, width, n, n, depth // n**2]).transpose(0, 1, 3, 2, 4, 5)
    return blocks.reshape([batch, height * n, width * n, depth // n**2])


@operator("SPACE_TO_BATCH_ND", note="Pads with the zero point, as LiteRT does")
def space_to_batch(x: Input, blocks: Input, paddings: Input, *, out: Declared) -> Tensor:
    sizes = known.integers(blocks, "blocks")
    (before, after), rank = _amounts(paddings, len(sizes)), len(sizes)
    batch, *space, depth = (padded := x.pad([*before, 0], [*after, 0], _zero(out, x))).shape
    pairs = [(extent // size, size) for extent, size in zip(space, sizes, strict=True)]
    parted = padded.reshape([batch, *(n for pair in pairs for n in pair), depth])
    moved = parted.transpose(*range(2, 2 * rank + 1, 2), 0, *range(1, 2 * rank + 2, 2))
    return moved.reshape([batch * index.product(sizes), *moved.shape[rank + 1 :]])


@operator("BATCH_TO_SPACE_ND")
def batch_to_space(x: Input, blocks: Input, crops: Input) -> Tensor:
    sizes, (stacked, *space, depth) = known.integers(blocks, "blocks"), x.shape
    rank, batch = len(sizes), stacked // index.product(sizes)
    order = [axis for block in range(rank) for axis in (rank + 1 + block, block)]
    moved = x.reshape([*sizes, batch, *space, depth]).transpose(rank, *order, 2 * rank + 1)
    y = moved.reshape([batch, *(n * size for n, size in zip(space, sizes, strict=True)), depth])
    for axis, (before, after) in enumerate(zip(*_amounts(crops, rank), strict=True), 1):
        require(y.shape[axis] - before - after, "it crops more than it has")
        y = y.slice(axis, before, y.shape[axis] - before - after)
    return y
