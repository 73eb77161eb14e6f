"""A backward analysis: under which conditions an element of a tensor can reach a result.

Every step may overestimate that, so a condition that cannot be followed is simply dropped.
"""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce
from typing import TypeAlias

from xdsl.ir import Block, Operation, SSAValue

from rosec.building.tensor import Tensor
from rosec.dialects import nn
from rosec.dialects.base import source_name, values_read
from rosec.dialects.types import shape_of
from rosec.passes.nn.graph import arguments_of
from rosec.passes.nn.guards.conditions import (
    Condition,
    after_reshapes,
    pulled_back,
    pulled_far_back,
)

_MOST_TERMS, _MOST_CONDITIONS = 4, 16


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
    return op.convention is not None or not is_own


def marks_padding(op: Operation) -> bool:
    return isinstance(op, nn.MapOp) and op.convention == "padding"


class Demands:
    """For the values of one block. What a loop, a branch or the block's end reads is needed."""

    def __init__(self, block: Block, follows_far: bool = False) -> None:
        """`follows_far` spends work on the flags, for guards without which a slope is wrong."""
        self._follows_far = follows_far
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
            holds = position == 1 or marks_padding(op)
            chosen = {*self._conditions(op.operands[0], holds, len(op.type.shape))}
            demand = frozenset(term | chosen for term in demand)
        pull = pulled_far_back if self._follows_far else pulled_back
        pulled = ((pull(each, op, position) for each in term) for term in demand)
        return _either(
            frozenset(in_order(filter(None, term))[-_MOST_CONDITIONS:]) for term in pulled
        )

    def _conditions(self, flags: SSAValue, holds: bool, rank: int) -> Iterator[Condition]:
        """A conjunction in its parts, so that dropping one keeps the others."""
        pending: list[tuple[SSAValue, bool, tuple[nn.ReshapeOp, ...]]] = [(flags, holds, ())]
        for _ in range(4 * _MOST_CONDITIONS):
            if not pending:
                return
            flags, holds, views = pending.pop()
            if parts := arguments_of(flags, "and" if holds else "or"):
                pending += [(part, holds, views) for part in parts]
            elif negated := arguments_of(flags, "not"):
                pending.append((negated[0], not holds, views))
            elif isinstance(flags.owner, nn.BroadcastOp):
                pending.append((flags.owner.input, holds, views))
            elif isinstance(flags.owner, nn.ReshapeOp) and self._follows_far:
                pending.append((flags.owner.input, holds, (flags.owner, *views)))
            elif (known := nn.final_value(flags)) is None or (known != holds).any():
                number = self._numbers.setdefault(flags, len(self._numbers))
                own = Condition(flags, holds, shape_of(flags), (), number)
                yield after_reshapes(own, views).of_rank(rank)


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
