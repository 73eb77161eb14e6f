"""Walks a block, and puts a guard wherever the idle elements could trap."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from rosec.building.tensor import Tensor
from rosec.dialects import nn
from rosec.dialects.base import values_read
from rosec.dialects.types import TensorType, dtype_of
from rosec.passes import rewriting
from rosec.passes.nn.guards import intervals
from rosec.passes.nn.guards.demand import ALWAYS, Demand, Demands, build_mask, in_order
from rosec.passes.nn.guards.intervals import Interval

_HARMLESS = {"mul": 0.5, "asin": 0.5, "acos": 0.5, "atanh": 0.5, "acosh": 2.0}
"""Operands at which the function and its slope are finite. For the others that is 1."""


def is_real(value: SSAValue) -> bool:
    return isinstance(value.type, TensorType) and value.type.dtype.kind == "f"


class Guarder:
    follows_far: ClassVar[bool] = False

    def __init__(self, block: Block, known: dict[SSAValue, Interval]) -> None:
        self._block, self._demands = block, Demands(block, self.follows_far)
        self._known = known
        """Of all the elements of a tensor."""
        self._idle: dict[SSAValue, Interval] = {}
        """Of those elements that nothing needs."""
        self._waiting = {op: position for position, op in enumerate(block.ops)}
        self._under_way: set[Operation] = set()
        self._guarded: dict[tuple[SSAValue, Demand, float], SSAValue] = {}

    def run(self) -> None:
        for op in list(self._waiting):
            self._visit(op)

    def _visit(self, op: Operation) -> None:
        if self._waiting.pop(op, None) is None:
            return
        for region in op.regions:
            self._inside(region.block).run()
        if isinstance(op, nn.ConstantOp):
            self._known[op.result] = self._constant(op)
        elif isinstance(op, nn.TensorOp):
            known = list(map(self._interval, op.operands))
            self._known[op.result] = intervals.of_result(op, known)
            if self._demands.of(op.result) != ALWAYS:
                self._under_way.add(op)
                self._guard(op)
                self._under_way.remove(op)

    def _inside(self, block: Block) -> "Guarder":
        return Guarder(block, self._known)

    def _constant(self, op: nn.ConstantOp) -> Interval:
        data = nn.final_value(op.result)
        return intervals.ANY_WEIGHT if data is None else intervals.of_constant(data)

    def _interval(self, value: SSAValue) -> Interval:
        found = self._known.get(value) or intervals.any_result(dtype_of(value))
        if found.may_be_nan and any(self._always_orders(use.operation) for use in value.uses):
            # A NaN traps there in any case.
            found = self._known[value] = replace(found, may_be_nan=False)
        return found

    def _always_orders(self, op: Operation) -> bool:
        is_order = isinstance(op, nn.MapOp) and op.function.data in ("lt", "le")
        return is_order and op.parent is self._block and self._demands.of(op.results[0]) == ALWAYS

    def _guard(self, op: nn.TensorOp) -> None:
        """One operand after another, until what the idle elements hold is harmless."""
        operands, name = list(op.operands), op.function.data if isinstance(op, nn.MapOp) else ""
        demands = [self._demands.through(op, at) for at in range(len(operands))]
        idle = [self._idle_operand(op, *pair) for pair in zip(operands, demands, strict=True)]
        # A divisor first, since dividing by 1 is always safe.
        order = range(len(operands))[:: -1 if name in ("div", "rem") else 1]
        for at in sorted(order, key=lambda at: self._turn(idle[at])):
            if not self._does_harm(op, idle, at):
                break
            # A function's operands broadcast, so its guards can have the shape of its result.
            demand = self._demands.of(op.result) if name else demands[at]
            if (idle[at].is_constant and not name) or (mask := self._ready(demand, op)) == ALWAYS:
                continue
            value, harmless = op.operands[at], _HARMLESS.get(name, 1.0 if name else 0.5)
            safe = self._with_harmless(value, mask, harmless, op)
            for other in (each for each in order if op.operands[each] is value):
                if name or other == at:
                    op.operands[other] = safe
                    idle[other] = _around(harmless, safe) if mask == demand else idle[other]
        self._idle[op.result] = self._idle_result(op, idle)

    def _idle_operand(self, op: nn.TensorOp, value: SSAValue, demand: Demand) -> Interval:
        """Of what the idle elements of `op` read."""
        is_known = value in self._idle and demand == self._demands.of(value)
        return self._idle[value] if is_known else self._interval(value)

    def _idle_result(self, op: nn.TensorOp, idle: list[Interval]) -> Interval:
        return intervals.of_result(op, idle)

    def _turn(self, idle: Interval) -> int:
        """Constants come last, as they then vary."""
        return idle.is_constant

    def _does_harm(self, op: nn.TensorOp, idle: list[Interval], at: int) -> bool:
        """Whether to go on, with the operand `at`."""
        return intervals.can_trap(op, idle)

    def _ready(self, demand: Demand, op: Operation) -> Demand:
        """Moves the conditions before `op`. Those that depend on it are dropped."""
        conditions = in_order({each for term in demand for each in term})
        ready = {each for each in conditions if self._hoist(each.flags, op)}
        terms = frozenset(term & ready for term in demand)
        return ALWAYS if frozenset() in terms else terms

    def _hoist(self, value: SSAValue, anchor: Operation) -> bool:
        needed: set[Operation] = set()
        pending = [value]
        while pending:
            owner = pending.pop().owner
            if owner in self._under_way:
                return False
            if isinstance(owner, Operation) and owner in self._waiting and owner not in needed:
                needed.add(owner)
                pending += values_read(owner)
        for op in sorted(needed, key=self._waiting.__getitem__):
            if op in self._waiting:
                self._visit(rewriting.insert_before(anchor, self._block.detach_op(op)))
        return True

    def _with_harmless(
        self, value: SSAValue, demand: Demand, harmless: float, op: Operation
    ) -> SSAValue:
        if (key := (value, demand, harmless)) not in self._guarded:
            with rewriting.building_before(op):
                self._guarded[key] = self._where(build_mask(demand), Tensor(value), harmless).value
        return self._guarded[key]

    def _where(self, mask: Tensor, x: Tensor, harmless: float) -> Tensor:
        return _opaque_where(mask, x, harmless)


def _opaque_where(mask: Tensor, x: Tensor, harmless: float) -> Tensor:
    """`where(mask, x, harmless)`, but for the last bit of `harmless`, which is that of `x`.

    Compilers assume that nothing traps. They would see that a plain select changes no chosen
    result, and remove it. They do not recognise these masks of bits as one. GCC would also copy
    the code after a select of two constants for each of them, so the mask comes from a cast.
    """
    bits = np.dtype(f"i{x.dtype.itemsize}")
    ones = -mask.cast(bits)
    added = ~ones & int(np.array(harmless, x.dtype).view(bits))
    return (x.bitcast(bits) & (ones | 1) | added).bitcast(x.dtype)


def _around(harmless: float, value: SSAValue) -> Interval:
    return Interval(harmless, harmless * (1 + float(np.finfo(dtype_of(value)).eps)))
