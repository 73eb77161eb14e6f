"""A select's condition, and how it moves from the result of an operation to an operand."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from rosec.building.tensor import Tensor, replaced
from rosec.dialects import index, nn
from rosec.dialects.index import Dim, Shape
from rosec.dialects.nn.base import integers
from rosec.dialects.types import shape_of
from rosec.passes.nn.derivatives.coordinates import passing_axes


@dataclass(frozen=True)
class Condition:
    """A boolean tensor or its negation, moved into the coordinates of the demanded tensor."""

    flags: SSAValue
    holds: bool
    shape: Shape
    """Of the demanded tensor's rank, with 1 along the axes on which it does not vary."""
    moves: tuple[tuple[Any, ...], ...] = ()
    """`spread` or methods of `Tensor`, with arguments. Nothing is built unless a guard needs it."""
    number: int = field(default=0, compare=False)
    """Orders conditions the same way in every run. Those of inner selects have larger ones."""

    def moved(self, shape: Iterable[index.Dim], *move: Any) -> "Condition":
        """After a move that starts from `self.shape`, and a reshape to `shape`."""
        moves = (("reshape", self.shape), move) if move else ()
        return replace(self, shape=tuple(shape), moves=self.moves + moves)

    @property
    def merges(self) -> bool:
        """Whether one of its flags stands for several of the select's."""
        return any(move[0] in ("reduce", "spread") for move in self.moves)

    @property
    def is_in_place(self) -> bool:
        return not self.moves and self.shape == shape_of(self.flags)

    def of_rank(self, rank: int) -> "Condition":
        return self.moved((1,) * (rank - len(self.shape)) + self.shape)

    def build(self) -> Tensor:
        flags = Tensor(self.flags) if self.holds else ~Tensor(self.flags)
        for method, *arguments in self.moves:
            flags = (_spread if method == "spread" else getattr(Tensor, method))(flags, *arguments)
        return flags.reshape(self.shape)


def pulled_back(condition: Condition, op: nn.TensorOp, position: int) -> Condition | None:
    """From the coordinates of the result to those of an operand."""
    own, source = condition.shape, shape_of(op.operands[position])
    varying = [axis for axis, extent in enumerate(own) if extent != 1]
    match op:
        case nn.MapOp() | nn.BroadcastOp():
            return _before_broadcast(condition, source)
        case nn.ReshapeOp():
            return _before_reshape(condition, op.type.shape, source)
        case nn.TransposeOp():
            return _with_axes_at(condition, dict(enumerate(integers(op.permutation))), source)
        case nn.ReduceOp():
            kept = (axis for axis in range(len(source)) if axis not in integers(op.axes))
            return _with_axes_at(condition, dict(enumerate(kept)), source)
        case nn.ContractOp():
            return _with_axes_at(condition, _shared_axes(op, position), source)
        case nn.GatherOp() if position == 0:
            return _with_axes_at(condition, {}, source)
        case nn.ConvOp() if position == 0:
            return _with_axes_at(condition, {0: 0}, source)
        case nn.PoolOp():
            whole = (at for at, extent in enumerate(source) if extent == op.type.shape[at])
            return _with_axes_at(condition, {at: at for at in whole}, source)
        case nn.SliceOp() if all(op.steps.data[axis] == 1 for axis in varying):
            shape = tuple(source[at] if at in varying else 1 for at in range(len(own)))
            before = tuple(op.starts.data[at] if at in varying else 0 for at in range(len(own)))
            after = tuple(n - start - m for n, start, m in zip(shape, before, own, strict=True))
            return condition if shape == own else condition.moved(shape, "pad", before, after)
        case nn.PadOp() if position == 0:
            return _part(condition, op.before.data, source)
        case nn.ConcatOp():
            axis = op.axis.data
            start = index.total(shape_of(piece)[axis] for piece in op.operands[:position])
            return _part(condition, replaced([0] * len(own), axis, start), source)
    return None


def _with_axes_at(condition: Condition, places: dict[int, int], source: Shape) -> Condition | None:
    """`places` has the operand's axis for those axes of the result that it shares."""
    own = condition.shape
    varying = [axis for axis, extent in enumerate(own) if extent != 1]
    if not places.keys() >= {*varying}:
        return None
    extents = {places[axis]: own[axis] for axis in varying}
    shape = [extents.get(axis, 1) for axis in range(len(source))]
    if (order := sorted(varying, key=places.__getitem__)) == varying:
        return condition.moved(shape)
    others = (axis for axis in range(len(own)) if axis not in varying)
    return condition.moved(shape, "transpose", *order, *others)


def _before_broadcast(condition: Condition, source: Shape) -> Condition | None:
    """An element is needed if any of its copies is."""
    added = len(condition.shape) - len(source)
    merged = _any_along(condition, (at for at, n in enumerate((1,) * added + source) if n == 1))
    return merged and merged.moved(merged.shape[added:])


def _before_reshape(condition: Condition, shape: Shape, source: Shape) -> Condition:
    """An axis survives a reshape if its extent and the number of elements before it do."""
    axes = {(index.product(source[:at]), extent): at for at, extent in enumerate(source)}
    keys = {at: (index.product(shape[:at]), extent) for at, extent in enumerate(shape)}
    places = {at: axes[key] for at, key in keys.items() if key in axes}
    return _with_axes_at(condition, places, source) or condition.moved(source, "expand", shape)


def _part(condition: Condition, corner: Shape, source: Shape) -> Condition:
    for axis, (start, count) in enumerate(zip(corner, source, strict=True)):
        if condition.shape[axis] not in (1, count):
            shape = replaced(condition.shape, axis, count)
            condition = condition.moved(shape, "slice", axis, start, count)
    return condition


class _Reach(NamedTuple):
    """Along an axis, position `i` of a result reads `start + step * i + gap * t`, for each tap."""

    start: Dim
    step: int
    taps: int = 1
    gap: int = 1


def _before_windows(condition: Condition, reaches: dict[int, _Reach], source: Shape) -> Condition:
    for axis, reach in reaches.items():
        if condition.shape[axis] != 1 and (reach.taps, condition.shape[axis]) != (1, source[axis]):
            shape = replaced(condition.shape, axis, source[axis])
            condition = condition.moved(shape, "spread", axis, reach, source[axis])
        elif condition.shape[axis] != 1 and reach.step < 0:
            condition = condition.moved(condition.shape, "flip", axis)
    return condition


def _spread(flags: Tensor, axis: int, reach: _Reach, extent: Dim) -> Tensor:
    """Which of `extent` positions are read by one that is flagged."""
    start, step, count = reach.start, abs(reach.step), flags.shape[axis]
    if reach.step < 0:
        flags, start = flags.flip(axis), start - step * (count - 1)
    length, none = step * (count - 1) + 1, [0] * flags.rank
    if step > 1:
        apart = flags.unsqueeze(axis + 1).pad([0, *none], replaced([0, *none], axis + 1, step - 1))
        flags = apart.reshape(replaced(flags.shape, axis, count * step)).slice(axis, 0, length)
    span = reach.gap * (reach.taps - 1)
    before, after = start + span, extent - start - length
    flags = flags.pad(replaced(none, axis, before), replaced(none, axis, after))
    taps = (flags.slice(axis, reach.gap * tap, extent) for tap in range(reach.taps))
    return reduce(operator.or_, taps)


def _reaches(op: nn.TensorOp) -> dict[int, _Reach] | None:
    """By axis, for a slice or a window of fixed size."""
    if isinstance(op, nn.SliceOp):
        return dict(enumerate(map(_Reach, op.starts.data, integers(op.steps))))
    if not isinstance(op, nn.ConvOp | nn.PoolOp):
        return None
    window = shape_of(op.weight)[2:] if isinstance(op, nn.ConvOp) else op.window.data
    if len(sizes := [n for n in window if isinstance(n, int)]) < len(window):
        return None
    triples = zip(integers(op.strides), sizes, integers(op.dilations), strict=True)
    return {
        at: _Reach(0, *each) for at, each in enumerate(triples, len(op.type.shape) - len(sizes))
    }


def pulled_far_back(condition: Condition, op: nn.TensorOp, position: int) -> Condition | None:
    """As `pulled_back`, but also where that takes some work on the flags at run time."""
    source, rank = shape_of(op.operands[position]), len(op.type.shape)
    match op:
        case nn.ContractOp():
            return _with_any(condition, _shared_axes(op, position), source)
        case nn.GatherOp() if position == 0:
            passing = enumerate(passing_axes(op.coordinates, source, op.type.shape))
            return _with_any(condition, {a: own for own, a in passing if a is not None}, source)
        case nn.ScatterOp() if position == 0:
            return condition
        case nn.ScatterOp() if position == 1:
            passing = enumerate(passing_axes(op.coordinates, op.type.shape, source))
            return _with_any(condition, {own: a for own, a in passing if a is not None}, source)
    if position or (reaches := _reaches(op)) is None:
        return pulled_back(condition, op, position)
    # A convolution's channels all read each other.
    found = _with_any(condition, {at: at for at in range(rank) if at in {0, *reaches}}, source)
    if found is None:
        return None
    # A slice of no elements may start anywhere.
    if isinstance(op, nn.SliceOp) and not all(
        each.step == 1 or index.at_most(1, found.shape[at]) for at, each in reaches.items()
    ):
        return None
    return _before_windows(found, reaches, source)


def _with_any(condition: Condition, places: dict[int, int], source: Shape) -> Condition | None:
    """As `_with_axes_at`. Along the other axes, one flagged element needs the whole operand."""
    merged = _any_along(condition, [a for a in range(len(condition.shape)) if a not in places])
    return merged and _with_axes_at(merged, places, source)


def _any_along(condition: Condition, axes: Iterable[int]) -> Condition | None:
    own = condition.shape
    varying = tuple(at for at in axes if own[at] != 1)
    # Such an axis may be the batch, whose samples have to stay independent.
    if 0 in varying or index.symbols(*(own[at] for at in varying)):
        return None
    shape = [1 if at in varying else extent for at, extent in enumerate(own)]
    return condition.moved(shape, "reduce", "or", varying) if varying else condition


def _shared_axes(op: nn.ContractOp, position: int) -> dict[int, int]:
    letters, output = op.subscripts[position], op.subscripts[2]
    return {at: letters.index(each) for at, each in enumerate(output) if each in letters}


def after_reshapes(condition: Condition, reshapes: Sequence[nn.ReshapeOp]) -> Condition:
    """From the coordinates of flags to those of a view of them, past any broadcasts between."""
    runs: list[tuple[Shape, Shape]] = []
    for op in reshapes:
        # As one, so that a flag for each row stays that through a flat tensor.
        continues = runs and runs[-1][1] == shape_of(op.input)
        runs.append((runs.pop()[0] if continues else shape_of(op.input), op.type.shape))
    for source, shape in runs:
        condition = _before_reshape(condition.of_rank(len(source)), source, shape)
    return condition
