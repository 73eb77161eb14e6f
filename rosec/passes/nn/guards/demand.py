"""A backward analysis: under which conditions an element of a tensor can reach a result.

Every step may overestimate that, so a condition that cannot be followed is simply dropped.
"""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, TypeAlias

from xdsl.ir import Block, Operation, SSAValue

from rosec.building.tensor import Tensor, replaced
from rosec.dialects import index, nn
from rosec.dialects.base import source_name, values_read
from rosec.dialects.index import Shape
from rosec.dialects.nn.base import integers
from rosec.dialects.types import shape_of
from rosec.passes.nn.graph import arguments_of

_MOST_TERMS, _MOST_CONDITIONS = 4, 16


@dataclass(frozen=True)
class Condition:
    """A boolean tensor or its negation, moved into the coordinates of the demanded tensor."""

    flags: SSAValue
    holds: bool
    shape: Shape
    """Of the demanded tensor's rank, with 1 along the axes on which it does not vary."""
    moves: tuple[tuple[Any, ...], ...] = ()
    """Methods of `Tensor` with their arguments. Nothing is built unless a guard needs it."""
    number: int = field(default=0, compare=False)
    """Orders conditions the same way in every run. Those of inner selects have larger ones."""

    def moved(self, shape: Iterable[index.Dim], *move: Any) -> "Condition":
        """After a move that starts from `self.shape`, and a reshape to `shape`."""
        moves = (("reshape", self.shape), move) if move else ()
        return replace(self, shape=tuple(shape), moves=self.moves + moves)

    def build(self) -> Tensor:
        flags = Tensor(self.flags) if self.holds else ~Tensor(self.flags)
        for method, *arguments in self.moves:
            flags = getattr(flags, method)(*arguments)
        return flags.reshape(self.shape)


Demand: TypeAlias = frozenset[frozenset[Condition]]
"""In disjunctive normal form: all the conditions of some term hold."""
ALWAYS: Demand = frozenset({frozenset()})


def in_order(conditions: Iterable[Condition]) -> list[Condition]:
    return sorted(conditions, key=_rank)


def _rank(condition: Condition) -> tuple[int, bool, str]:
    return condition.number, condition.holds, str((condition.shape, condition.moves))


def build_mask(demand: Demand) -> Tensor:
    terms = sorted(map(in_order, demand), key=lambda term: list(map(_rank, term)))
    masks = (reduce(operator.and_, map(Condition.build, term)) for term in terms)
    return reduce(operator.or_, masks)


def is_guard(op: Operation) -> bool:
    """Whether `op` is a select that the model has, or one that is marked as a guard.

    One that stands inside an operator's formula, such as an activation's, makes its own condition.
    """
    if not isinstance(op, nn.MapOp) or op.function.data != "select":
        return False
    maker = op.operands[0].owner
    while isinstance(maker, nn.ReshapeOp):
        maker = maker.input.owner
    is_own = isinstance(maker, nn.TensorOp) and source_name(maker) == source_name(op) != ""
    return op.convention == "guard" or not is_own


class Demands:
    """For the values of one block. What a loop, a branch or the block's end reads is needed."""

    def __init__(self, block: Block) -> None:
        self._demands: dict[SSAValue, Demand] = {}
        self._numbers: dict[SSAValue, int] = {}
        for op in reversed(block.ops):
            for position, value in enumerate(values_read(op)):
                demand = self.through(op, position)
                self._demands[value] = _either(demand | self._demands.get(value, demand))

    def of(self, value: SSAValue) -> Demand:
        return self._demands.get(value, ALWAYS)

    def through(self, op: Operation, position: int) -> Demand:
        """What `op` alone needs of an operand."""
        if not isinstance(op, nn.TensorOp) or 0 in op.type.shape:
            return ALWAYS
        demand = self.of(op.result)
        if position and is_guard(op):
            chosen = {*self._conditions(op.operands[0], position == 1, len(op.type.shape))}
            demand = frozenset(term | chosen for term in demand)
        pulled = ((_pulled_back(each, op, position) for each in term) for term in demand)
        return _either(
            frozenset(in_order(filter(None, term))[-_MOST_CONDITIONS:]) for term in pulled
        )

    def _conditions(self, flags: SSAValue, holds: bool, rank: int) -> Iterator[Condition]:
        """A conjunction in its parts, so that dropping one keeps the others."""
        pending = [(flags, holds)]
        for _ in range(4 * _MOST_CONDITIONS):
            if not pending:
                return
            flags, holds = pending.pop()
            if parts := arguments_of(flags, "and" if holds else "or"):
                pending += [(part, holds) for part in parts]
            elif negated := arguments_of(flags, "not"):
                pending.append((negated[0], not holds))
            elif isinstance(flags.owner, nn.BroadcastOp):
                pending.append((flags.owner.input, holds))
            elif (known := nn.final_value(flags)) is None or (known != holds).any():
                shape = (1,) * (rank - len(shape_of(flags))) + shape_of(flags)
                number = self._numbers.setdefault(flags, len(self._numbers))
                yield Condition(flags, holds, shape, (), number)


def _either(alternatives: Iterable[frozenset[Condition]]) -> Demand:
    """Simplified by `a & c | a & ~c = a` and `a | a & b = a`."""
    terms = set(alternatives)
    if len(terms) == 1 or frozenset() in terms:
        return frozenset(terms) if len(terms) == 1 else ALWAYS
    common = {
        term - {each}
        for term in terms
        for each in term
        if term - {each} | {replace(each, holds=not each.holds)} in terms
    }
    if common - terms:
        return _either(terms | common)
    kept = [term for term in terms if not any(other < term for other in terms)]
    return frozenset(kept if len(kept) <= _MOST_TERMS else [frozenset.intersection(*kept)])


def _pulled_back(condition: Condition, op: nn.TensorOp, position: int) -> Condition | None:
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
            letters, output = op.subscripts[position], op.subscripts[2]
            shared = {at: letters.index(each) for at, each in enumerate(output) if each in letters}
            return _with_axes_at(condition, shared, source)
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
    own, added = condition.shape, len(condition.shape) - len(source)
    aligned = (1,) * added + source
    copied = tuple(at for at, extent in enumerate(own) if extent != 1 and aligned[at] == 1)
    shape = [1 if at in copied else extent for at, extent in enumerate(own)][added:]
    # Such an axis may be the batch, whose samples have to stay independent.
    if 0 in copied or index.symbols(*(own[at] for at in copied)):
        return None
    return condition.moved(shape, "reduce", "or", copied) if copied else condition.moved(shape)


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
