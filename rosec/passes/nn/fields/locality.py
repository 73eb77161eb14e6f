"""Proves that a network is local along one axis of a field, and finds how far it reaches.

Run on a *crop* of the field, such a network gives a crop of its outputs. Only margins are spoilt,
where a padding took the crop's end for the field's.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from xdsl.ir import Block, Operation, SSAValue

from rosec.dialects import index, nn
from rosec.dialects.base import values_read, yielded
from rosec.dialects.functions import CHECKS
from rosec.dialects.index import Dim
from rosec.dialects.nn.base import integers
from rosec.dialects.types import TensorType, dtype_of, shape_of
from rosec.passes.nn.guards import intervals
from rosec.passes.nn.guards.intervals import Interval

_WITH_A_DOMAIN = ("div", "rem", "sqrt", "pow", "log", "log1p", "asin", "acos", "acosh", "atanh")


class NotLocalError(Exception):
    def __init__(self, reason: str = "this node is not shown to work place by place") -> None:
        super().__init__(reason)
        self.op: Operation | None = None


@dataclass(frozen=True)
class Along:
    """A tensor that runs the length of the field, give or take a few elements."""

    axis: int
    spoilt: tuple[int, int] = (0, 0)
    """Elements at its start and at its end."""


@dataclass(frozen=True)
class Border:
    """A few elements from one end of such a tensor, on their way to a padding."""

    axis: int
    is_from_end: bool


@dataclass
class Locality:
    extent: Dim
    """Of the field: a size, or a large number."""
    values: dict[SSAValue, Along | Border] = field(default_factory=dict)
    paddings: set[bool] = field(default_factory=set)
    """Whether each wraps around."""
    reach: int = 0
    """No margin, border or difference of extents is larger."""
    windows: int = 0
    """How many convolutions and poolings slide along the axis."""
    _ranges: dict[SSAValue, Interval] = field(default_factory=dict)

    @classmethod
    def of(cls, block: Block, extent: Dim, inputs: Mapping[SSAValue, int]) -> "Locality":
        """`inputs` has the field's axis in each that has one. It may raise `NotLocalError`."""
        self = cls(extent)
        for value, axis in inputs.items():
            self._record(value, Along(axis))
        for op in list(block.ops)[:-1]:
            try:
                self._visit(op)
            except NotLocalError as error:
                error.op = op
                raise
        surpluses = [self.surplus(value) for value in yielded(block)]
        if self.is_periodic and any(surpluses):
            raise NotLocalError("it is periodic, and an output has another length")
        return self

    def _visit(self, op: Operation) -> None:
        ranges = [
            self._ranges.get(x) or intervals.any_result(dtype_of(x))
            for x in op.operands
            if isinstance(x.type, TensorType)
        ]
        if isinstance(op, nn.ConstantOp) and (data := nn.final_value(op.result)) is not None:
            self._ranges[op.result] = intervals.of_constant(data)
        elif isinstance(op, nn.MapOp):
            self._ranges[op.result] = intervals.of_result(op, ranges)
        if not any(value in self.values for value in values_read(op)):
            return
        self._record(op.results[0], self._result(op))
        if isinstance(op, nn.MapOp) and op.function.data in _WITH_A_DOMAIN:
            tested = op.operands[op.function.data in ("div", "rem") :]
            is_spoilt = any(any(self.along(x).spoilt) for x in tested if x in self.values)
            if is_spoilt and intervals.can_trap(op, ranges):
                raise NotLocalError(f"{op.function.data} could trap on the margin of a crop")

    @property
    def is_periodic(self) -> bool:
        return True in self.paddings

    def along(self, value: SSAValue) -> Along:
        if not isinstance(found := self.values.get(value), Along):
            raise NotLocalError
        return found

    def surplus(self, value: SSAValue) -> int:
        """Of its extent over the field's."""
        return _number(shape_of(value)[self.along(value).axis] - self.extent)

    def _record(self, value: SSAValue, found: Along | Border) -> None:
        others = [extent for axis, extent in enumerate(shape_of(value)) if axis != found.axis]
        _require(index.as_atom(self.extent) not in index.symbols(*others))
        self.values[value] = found
        if isinstance(found, Along):
            self.reach = max(self.reach, sum(found.spoilt), abs(self.surplus(value)))

    def _result(self, op: Operation) -> Along | Border:
        match op:
            # A spoilt index must not fail the call.
            case nn.MapOp() if op.function.data not in CHECKS:
                return self._elementwise(op, op.operands)
            case nn.RequantizeOp():
                return self._elementwise(op, op.operands)
            case nn.GatherOp() if op.input not in self.values:
                return self._elementwise(op, op.coordinates)
            case nn.BroadcastOp():
                source = self.values[op.input]
                axis = source.axis + len(op.type.shape) - len(shape_of(op.input))
                _require(isinstance(source, Along) or isinstance(op.type.shape[axis], int))
                return replace(source, axis=axis)
            case nn.ContractOp():
                return self._contraction(op)
            case nn.ConcatOp():
                return self._concatenation(op)
            case nn.TensorOp() if self.values.keys().isdisjoint(op.operands[1:]):
                return self._of_one(op, self.along(op.operands[0]))
        raise NotLocalError

    def _of_one(self, op: nn.TensorOp, x: Along) -> Along | Border:
        axis, shape = x.axis, shape_of(op.operands[0])
        match op:
            case nn.TransposeOp():
                return replace(x, axis=integers(op.permutation).index(axis))
            case nn.ReduceOp() if axis not in (axes := integers(op.axes)):
                return replace(x, axis=axis - sum(each < axis for each in axes))
            case nn.ReshapeOp():
                wanted = index.product(shape[:axis]), shape[axis]
                for at, extent in enumerate(op.type.shape):
                    if (index.product(op.type.shape[:at]), extent) == wanted:
                        return replace(x, axis=at)
            case nn.ConvOp() | nn.PoolOp():
                strides = [*[1, 0] * isinstance(op, nn.ConvOp), *integers(op.strides)]
                _require(strides[axis] == 1)
                self.windows += op.type.shape[axis] != shape[axis]
                return x
            case nn.PadOp():
                return self._padded(x, op.before.data[axis], op.after.data[axis], wraps=False)
            case nn.GatherOp() if op.border is not None:
                padded_axis, before, after, wraps = op.border.data
                if padded_axis != axis:
                    return x
                _require(not (wraps and self.surplus(op.input)))
                return self._padded(x, before, after, bool(wraps))
            case nn.SliceOp():
                return self._slice(op, x)
        raise NotLocalError

    def _elementwise(self, op: nn.TensorOp, operands: Sequence[SSAValue]) -> Along:
        rank, fields = len(op.type.shape), [x for x in operands if x in self.values]
        axes = {self.along(x).axis - len(shape_of(x)) for x in fields}
        # Anything else may not vary along the axis.
        others = (shape_of(x) for x in operands if x not in self.values)
        axis = min(axes)
        _require(len(axes) == 1 and all(len(x) < -axis or x[axis] == 1 for x in others))
        return self._worst(rank + axis, fields)

    def _worst(self, axis: int, fields: Sequence[SSAValue]) -> Along:
        starts, ends = zip(*(self.along(x).spoilt for x in fields), strict=True)
        return Along(axis, (max(starts), max(ends)))

    def _contraction(self, op: nn.ContractOp) -> Along:
        pairs = [*zip(op.operands, op.subscripts, strict=False)]
        letters = {own[self.along(x).axis] for x, own in pairs if x in self.values}
        letter, output = min(letters), op.subscripts[2]
        _require(len(letters) == 1 and letter in output)
        _require(all(own.count(letter) == (x in self.values) for x, own in pairs))
        return self._worst(output.index(letter), [x for x, _ in pairs if x in self.values])

    def _padded(self, x: Along, before: Dim, after: Dim, wraps: bool) -> Along:
        if (before, after) != (0, 0):
            self.paddings.add(wraps)
        if len(self.paddings) > 1:
            raise NotLocalError("some of its paddings are periodic, and some are not")
        return Along(x.axis, (x.spoilt[0] + _number(before), x.spoilt[1] + _number(after)))

    def _slice(self, op: nn.SliceOp, x: Along) -> Along | Border:
        start, step = op.starts.data[x.axis], _number(op.steps.data[x.axis])
        count, extent = op.type.shape[x.axis], shape_of(op.input)[x.axis]
        if self._is_few(count):
            depth = start if self._is_few(start) else extent - start
            self.reach = max(self.reach, _number(depth) + abs(step) * _number(count))
            return Border(x.axis, depth != start)
        _require(step == 1)
        cuts = zip(x.spoilt, (start, extent - start - count), strict=True)
        first, last = (max(0, spoilt - _number(cut)) for spoilt, cut in cuts)
        return Along(x.axis, (first, last))

    def _is_few(self, count: Dim) -> bool:
        is_fixed = isinstance(self.extent, int)
        return isinstance(count, int) and (
            not is_fixed or index.at_most(2 * count + 1, self.extent)
        )

    def _concatenation(self, op: nn.ConcatOp) -> Along:
        axes = {self.values[x].axis for x in op.operands if x in self.values}
        axis = min(axes)
        _require(len(axes) == 1)
        if axis != op.axis.data:
            return self._worst(axis, op.operands)
        long = [at for at, x in enumerate(op.operands) if isinstance(self.values.get(x), Along)]
        _require(len(long) == 1)
        middle = op.operands[long[0]]
        sides = op.operands[: long[0]], op.operands[long[0] + 1 :]
        before, after = (index.total(shape_of(x)[axis] for x in side) for side in sides)
        is_far = [
            isinstance(border := self.values.get(x), Border) and border.is_from_end != is_end
            for is_end, side in enumerate(sides)
            for x in side
        ]
        if any(is_far):
            _require(self.surplus(middle) == 0)
            for side, start in zip(sides, (self.extent - before, 0), strict=True):
                _require(all(len(side) == 1 and _is_run(x, middle, axis, start) for x in side))
        return self._padded(self.along(middle), before, after, any(is_far))


def _is_run(piece: SSAValue, whole: SSAValue, axis: int, start: Dim) -> bool:
    op, others = piece.owner, range(len(shape_of(whole)))
    if not isinstance(op, nn.SliceOp) or op.input is not whole or set(op.steps.data) != {1}:
        return False
    return op.starts.data == tuple(start if each == axis else 0 for each in others)


def _number(dim: Dim) -> int:
    if not isinstance(dim, int):
        raise NotLocalError
    return dim


def _require(condition: bool) -> None:
    if not condition:
        raise NotLocalError
