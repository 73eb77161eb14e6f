"""Where counts come from: the true elements of a mask, and integers that are computed from data."""

import re
from collections.abc import Hashable, Iterator

import numpy as np
from xdsl.ir import Operation, SSAValue

from rosec.building.builder import check, current, proves
from rosec.building.counted import CoordinatesOp, NumberOp
from rosec.building.indices import interval_of
from rosec.building.tensor import Tensor, emit, scalar, vector
from rosec.dialects import index, nn
from rosec.dialects.index import Count, Dim
from rosec.dialects.types import dtype_of, shape_of, type_of
from rosec.frontend.extents.polynomials import count_from_sizes

PREFIX = "extent_"
"""Of a count's name, which `--dim` takes."""
_LONGEST_SHAPE, _DEEPEST = 64, 24
_DEPTH_COMPARED = 6
_LARGEST_BOUND = 2**16
"""A fixed bound beyond this is only the limit of a type."""
_SHAPE_ARITHMETIC = (nn.MapOp, nn.ReshapeOp, nn.ConcatOp, nn.SliceOp, nn.BroadcastOp)
_SUMMARIES = (nn.ReduceOp, nn.GatherOp, nn.ScatterOp, nn.ContractOp, nn.ScanOp)


def _count(key: Hashable, bound: Dim | None) -> Dim:
    counts = current().counts
    if key not in counts:
        name = PREFIX + re.sub("[^A-Za-z0-9]+", "_", current().source).strip("_")
        while Count(name) in counts.values():
            name += "_"
        counts[key] = Count(name, bound)
    return index.of(counts[key])


def _formula(value: SSAValue, depth: int = _DEPTH_COMPARED) -> Hashable:
    """Equal for values that are computed alike. Exporters write a mask again for each use."""
    op = value.owner
    if not isinstance(op, nn.TensorOp | nn.IndexOp) or depth == 0:
        return value
    operands = (_formula(each, depth - 1) for each in op.operands)
    return op.name, value.type, *op.properties.items(), *operands


def _unshaped(value: SSAValue) -> SSAValue:
    while isinstance(value.owner, nn.ReshapeOp):
        value = value.owner.input
    return value


def _unrepeated(x: Tensor) -> Tensor:
    """A tensor that broadcasts to `x`."""
    op = x.value.owner
    if isinstance(op, nn.BroadcastOp):
        return _unrepeated(Tensor(op.input))
    if isinstance(op, nn.MapOp) and op.function.data == "cast":
        source = _unrepeated(Tensor(op.operands[0]))
        return x if source.shape == x.shape else source.cast(x.dtype)
    return x


def true_coordinates(mask: Tensor) -> list[Tensor]:
    """For each axis, where the elements that are not 0 lie, as numpy's `nonzero` gives them."""
    check(mask.rank, "a scalar has no coordinates")
    if (position := _only_position(mask)) is not None:
        return [position]
    source = _unrepeated(mask)
    own = (1,) * (mask.rank - source.rank) + source.shape
    varying = [axis for axis, extent in enumerate(own) if extent != 1]
    first, end = (varying[0], varying[-1] + 1) if varying else (0, 0)
    flags = source.cast(np.bool_).reshape(own[first:end]).expand(mask.shape[first:end])
    count = _count((_formula(_unshaped(source.value)), own[first:end], flags.shape), flags.size)
    before, after = mask.shape[:first], mask.shape[end:]
    found = [emit(CoordinatesOp(flags.value, count, before, after, a)) for a in range(mask.rank)]
    if (exact := count_from_sizes(flags)) is None:
        return found
    return [each.conform([index.product([*before, exact, *after])]) for each in found]


def _only_position(mask: Tensor) -> Tensor | None:
    """Of the one true element of a vector that compares its own positions with a number."""
    op = _unshaped(mask.value).owner
    while isinstance(op, nn.MapOp) and op.function.data == "cast":
        op = _unshaped(op.operands[0]).owner
    if mask.rank != 1 or not isinstance(op, nn.MapOp) or op.function.data != "eq":
        return None
    for positions, chosen in (op.operands, op.operands[::-1]):
        if isinstance(_unshaped(positions).owner, nn.IotaOp) and type_of(chosen).size == 1:
            low, high = interval_of(chosen)
            if proves(low) and proves(mask.size - 1 - high):
                return Tensor(chosen).reshape([1])
    return None


def count_of(number: Tensor, likely: Dim | None = None) -> Dim:
    """An integer of one element as an extent. A call in which it is negative gets a status."""
    value = _unshaped(number.value)
    if (mask := _summed_mask(value)) is not None:
        return true_coordinates(mask)[0].size
    _, high = interval_of(value)
    is_bound = not isinstance(high, int) or 0 <= high <= _LARGEST_BOUND
    count = _count(_formula(value), high if is_bound else None)
    wide = Tensor(value).reshape(()).cast(np.int64)
    emit(NumberOp(wide.value, count, [] if likely is None else [likely]))
    return count


def _summed_mask(value: SSAValue) -> Tensor | None:
    """The mask in `mask.sum()`, which has to come out as the count of its own selection."""
    if not isinstance(op := value.owner, nn.ReduceOp) or op.function.data != "add":
        return None
    cast = _unshaped(op.input).owner
    if (
        not isinstance(cast, nn.MapOp)
        or cast.function.data != "cast"
        or cast.type.dtype != np.int64
    ):
        return None
    mask = Tensor(_unshaped(cast.operands[0]))
    return mask if mask.dtype == np.bool_ and mask.rank else None


def _is_small(value: SSAValue) -> bool:
    return type_of(value).size in range(_LONGEST_SHAPE + 1)


def _summaries(value: SSAValue) -> Iterator[Operation]:
    """The operations that draw a small tensor from data, behind any later arithmetic."""
    pending, seen = [value], {value}
    while pending:
        op = (value := pending.pop()).owner
        if not isinstance(op, Operation) or not current().inputs_behind(value):
            continue
        if isinstance(op, _SUMMARIES) or not all(map(_is_small, op.operands)):
            yield op
        else:
            pending += (more := [each for each in op.operands if each not in seen])
            seen.update(more)


def is_drawn_from_data(x: Tensor) -> bool:
    """As a maximum or a sum is. A shape that is itself an input is not."""
    return next(_summaries(x.value), None) is not None


def in_counts(x: Tensor) -> Tensor | None:
    """A shape with a count for each integer in it that is drawn from data."""
    done: dict[SSAValue, Tensor | None] = {}

    def visit(value: SSAValue, depth: int) -> Tensor | None:
        if value not in done:
            done[value] = restated(value, depth)
        return done[value]

    def restated(value: SSAValue, depth: int) -> Tensor | None:
        x, op = Tensor(value), _unshaped(value).owner
        if not current().inputs_behind(value):
            return x
        if depth == 0 or not _is_small(value) or not is_drawn_from_data(x):
            return None
        if x.size != 1 and isinstance(op, _SHAPE_ARITHMETIC) and _takes_integers(op):
            operands = {each: visit(each, depth - 1) for each in op.operands}
            copies = {old: new.value for old, new in operands.items() if new is not None}
            if len(copies) == len(operands):
                return emit(op.clone(copies)).reshape(x.shape)
        if x.dtype.kind not in "iu":
            return None
        if x.size == 1:
            return scalar(count_of(x, _rows_behind(value)), x.dtype).reshape(x.shape)
        if isinstance(op, nn.ConcatOp) or not isinstance(size := x.size, int):
            return None
        flat = x.reshape([x.size])
        elements = [count_of(flat.at(0, at)) for at in range(size)]
        return vector(elements, x.dtype).reshape(x.shape)

    return visit(x.value, _DEEPEST)


def _takes_integers(op: Operation) -> bool:
    return all(dtype_of(each).kind != "f" and _is_small(each) for each in op.operands)


def _rows_behind(value: SSAValue) -> Dim | None:
    """`index.max() + 1` is at most the length of `index`, unless many numbers are left out."""
    for op in _summaries(value):
        if isinstance(op, nn.ReduceOp) and op.function.data == "max":
            return index.product(shape_of(op.input)) if dtype_of(op.input).kind != "f" else None
    return None
