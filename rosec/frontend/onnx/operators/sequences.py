"""Sequences and optionals. Their structure is settled during import, and only tensors remain."""

from typing import Any

import numpy as np

from rosec.building import limits
from rosec.building.builder import agree, check, require
from rosec.building.tensor import Tensor, concat, normal_axis, scalar, stack
from rosec.dialects.index import Dim
from rosec.errors import RosecError
from rosec.frontend import known
from rosec.frontend.extents.counts import count_of
from rosec.frontend.extents.histograms import count_up_to
from rosec.frontend.formulas import accumulated, split_into
from rosec.frontend.onnx.operators.indexing import take
from rosec.frontend.onnx.operators.selection import is_all_ones
from rosec.frontend.onnx.table import operator
from rosec.frontend.onnx.values import Growing, Repeats, Rows, TensorSequence, Value


def _items(sequence: TensorSequence) -> tuple[Tensor, ...]:
    if isinstance(sequence, Rows):
        count = _listed_length(sequence.stacked.shape[0])
        return tuple(sequence.stacked.at(0, row) for row in range(count))
    check(
        not isinstance(sequence, Repeats),
        "values decide the shapes in its sequence, which can only be concatenated along that axis",
    )
    if not isinstance(sequence, tuple):
        raise RosecError("it needs a sequence whose length is the same in every trip of a loop")
    return sequence


def _listed_length(length: Dim) -> int:
    count = known.fixed(length, "sequence length")
    limit = limits.SEQUENCE_LENGTH
    check(count <= limit, f"a sequence of {count:,} tensors exceeds the limit of {limit:,}")
    return count


def stacked(sequence: TensorSequence) -> Tensor:
    if isinstance(sequence, Rows):
        return sequence.stacked
    check(_items(sequence), "the sequence is empty")
    return stack(_items(sequence), 0)


def _place(position: Tensor, length: int, last: int) -> int:
    place = known.integer(position, "position")
    check(-length <= place <= last, f"position {place} is outside a sequence of {length}")
    return place + length if place < 0 else place


@operator("SequenceEmpty")
def sequence_empty(*, dtype: int = 1) -> TensorSequence:
    return ()


@operator("SequenceConstruct")
def sequence_construct(*tensors: Tensor) -> TensorSequence:
    return tensors


@operator("SequenceLength", structured=True)
def sequence_length(sequence: TensorSequence) -> Tensor:
    is_rows = isinstance(sequence, Rows)
    return scalar(stacked(sequence).shape[0] if is_rows else len(_items(sequence)))


@operator("SequenceAt", structured=True)
def sequence_at(sequence: TensorSequence, position: Tensor) -> Tensor:
    if isinstance(sequence, Rows):
        return take(sequence.stacked, position.reshape(()))
    items = _items(sequence)
    if known.maybe_array(position) is None and len({x.shape for x in items}) == 1:
        return take(stack(items, 0), position.reshape(()))
    return items[_place(position, len(items), len(items) - 1)]


@operator("SequenceInsert", structured=True)
def sequence_insert(
    sequence: TensorSequence, x: Tensor, position: Tensor | None = None
) -> TensorSequence:
    if isinstance(sequence, Growing) and position is None:
        return Growing((*sequence.appended, x))
    if isinstance(sequence, Rows) and position is None and x.shape == sequence.stacked.shape[1:]:
        return Rows(concat([sequence.stacked, x.unsqueeze(0)], 0))
    items = _items(sequence)
    place = len(items) if position is None else _place(position, len(items), len(items))
    return (*items[:place], x, *items[place:])


@operator("SequenceErase", structured=True)
def sequence_erase(sequence: TensorSequence, position: Tensor | None = None) -> TensorSequence:
    items = _items(sequence)
    check(items, "the sequence is empty")
    place = len(items) - 1 if position is None else _place(position, len(items), len(items) - 1)
    return items[:place] + items[place + 1 :]


@operator("SplitToSequence")
def split_to_sequence(
    x: Tensor, split: Tensor | None = None, *, axis: int, keepdims: int
) -> TensorSequence:
    axis = x.axis(axis)
    # ONNX has `keepdims` count only without a split, but PyTorch writes `unbind` with one of 1.
    if split is None or (split.rank == 0 and known.maybe_dim(split) == 1):
        rows = x.move_axis(axis, 0)
        return Rows(rows.unsqueeze(axis + 1) if keepdims else rows)
    if split.rank == 1 and not isinstance(split.size, int) and is_all_ones(split):
        agree(split.size, x.shape[axis], "the parts do not add up to the axis")
        return Rows(x.move_axis(axis, 0).unsqueeze(axis + 1))
    if split.rank:
        return tuple(split_into(x, axis, known.dims(split, "split")))
    width, extent = known.dim(split, "split"), x.shape[axis]
    require(width - 1, "the split must be positive")
    if extent % width == 0:
        parts = x.reshape([*x.shape[:axis], extent // width, width, *x.shape[axis + 1 :]])
        return Rows(parts.move_axis(axis, 0))
    widths = [width] * _listed_length(extent // width)
    return tuple(split_into(x, axis, [*widths, extent % width]))


def _interleaved(sequence: Repeats) -> Tensor:
    """`repeat_interleave`. An element comes from the last row that starts at it or before."""
    times, axis = sequence.times, sequence.axis
    total = count_of(times.reduce("add", [0]))
    starts = accumulated("add", times, 0, exclusive=True, reverse=False)
    owners = count_up_to(starts, total) - 1
    return sequence.rows.squeeze(axis + 1).move_axis(0, axis).take(axis, owners)


@operator("ConcatFromSequence", structured=True)
def concat_from_sequence(sequence: TensorSequence, *, axis: int, new_axis: int) -> Tensor:
    if isinstance(sequence, Repeats) and not new_axis:
        check(
            normal_axis(axis, sequence.rows.rank - 1) == sequence.axis,
            "its tensors differ in an extent that values decide, and that is not its axis",
        )
        return _interleaved(sequence)
    if not isinstance(sequence, Rows):
        check(_items(sequence), "the sequence is empty")
        return (stack if new_axis else concat)(_items(sequence), axis)
    if new_axis:
        return sequence.stacked.move_axis(0, axis)
    axis = normal_axis(axis, sequence.stacked.rank - 1)
    x = sequence.stacked.move_axis(0, axis)
    return x.reshape([*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :]])


@operator("Optional", structured=True)
def optional(content: Value = None, *, type: Any = None) -> list[Value]:
    return [content]


@operator("OptionalHasElement", structured=True)
def optional_has_element(content: Value = None) -> Tensor:
    return scalar(content is not None, np.bool_)


@operator("OptionalGetElement", structured=True)
def optional_get_element(content: Value) -> Value:
    check(content is not None, "the optional is empty")
    return content
