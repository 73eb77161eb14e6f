"""Keeps the side of a select that is not chosen from raising a floating-point exception.

Both sides of `where(d != 0, a / d, 0)` are computed. So an operation that can trap gets harmless
operands in the elements that nothing needs: `a / where(d != 0, d, 1)`. No result changes.

A gradient multiplies those elements by a cotangent of 0. So before differentiation the guards also
keep them finite, whatever they held, and keep their slopes finite.
"""

from dataclasses import dataclass, replace

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.building.tensor import Tensor, apply, scalar
from rosec.dialects import nn
from rosec.dialects.base import body_of, values_read
from rosec.dialects.interface import entry_function
from rosec.dialects.types import TensorType, dtype_of, shape_of
from rosec.passes import rewriting
from rosec.passes.nn.guards import intervals
from rosec.passes.nn.guards.comparisons import copy_compared
from rosec.passes.nn.guards.demand import (
    ALWAYS,
    Demand,
    Demands,
    build_mask,
    in_order,
    is_guard,
    marks_padding,
)
from rosec.passes.nn.guards.intervals import Interval

_HARMLESS = {"mul": 0.5, "asin": 0.5, "acos": 0.5, "atanh": 0.5, "acosh": 2.0}
"""Operands at which the function and its slope are finite. For the others that is 1."""
_STEEP = ("sqrt", "pow", "asin", "acos", "acosh", "atan", "asinh", "erf", "erfc")
"""The formulas of their slopes can trap where the functions do not."""
_FACTORS = ("mul", "div", "abs", "copysign")
"""They pass a NaN on without a trap, and have it in their slopes."""


@dataclass(frozen=True)
class GuardOperands(ModulePass):
    """Give operations that can trap harmless operands, wherever a select discards their result."""

    name = "guard-operands"

    for_slopes: bool = False
    """Before differentiation: guards are plain selects, and keep the slopes finite too.

    Otherwise a gradient would be the unchosen side's cotangent of 0 times an infinite slope.
    """

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if any(map(is_guard, op.walk())):
            block = body_of(entry_function(op))
            inputs: list[SSAValue] = list(filter(_is_real, block.args))
            _Guarder(block, dict.fromkeys(inputs, intervals.ANY_INPUT), self.for_slopes).run()
            if marks := [*filter(marks_padding, block.walk())]:
                for mark in marks:
                    rewriting.forward(mark, [mark.operands[1]])
                rewriting.remove_dead(block)


def _is_real(value: SSAValue) -> bool:
    return isinstance(value.type, TensorType) and value.type.dtype.kind == "f"


class _Guarder:
    def __init__(self, block: Block, known: dict[SSAValue, Interval], for_slopes: bool) -> None:
        if for_slopes:
            copy_compared(block)
        self._block, self._for_slopes, self._demands = block, for_slopes, Demands(block, for_slopes)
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
            _Guarder(region.block, self._known, self._for_slopes).run()
        if isinstance(op, nn.ConstantOp):
            self._known[op.result] = self._constant(op)
        elif isinstance(op, nn.TensorOp):
            known = list(map(self._interval, op.operands))
            self._known[op.result] = intervals.of_result(op, known)
            if self._demands.of(op.result) != ALWAYS:
                self._under_way.add(op)
                self._guard(op)
                self._under_way.remove(op)

    def _constant(self, op: nn.ConstantOp) -> Interval:
        # Before differentiation it is not yet known which weights may be replaced.
        if self._for_slopes and op.type.shape and _is_real(op.result):
            return intervals.of_weights(op.data.array)
        data = nn.final_value(op.result)
        return intervals.ANY_WEIGHT if data is None else intervals.of_constant(data)

    def _interval(self, value: SSAValue) -> Interval:
        found = self._known.get(value) or intervals.any_result(dtype_of(value))
        if self._for_slopes:
            # A fill value passes through any layer, where a trap is taken to have stopped it.
            return intervals.ANY_INPUT if _is_real(value) and not found.is_constant else found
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
        # A divisor first, since dividing by 1 is always safe. Constants last, as they then vary.
        order = range(len(operands))[:: -1 if name in ("div", "rem") else 1]
        for at in sorted(order, key=lambda at: idle[at].is_constant):
            if not (intervals.can_trap(op, idle) or self._spoils_slope(op, idle, at)):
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
        is_spoilt = self._for_slopes and not name and not all(each.is_finite for each in idle)
        is_spoilt &= _is_real(op.result)
        self._idle[op.result] = intervals.ANY_INPUT if is_spoilt else intervals.of_result(op, idle)

    def _idle_operand(self, op: nn.TensorOp, value: SSAValue, demand: Demand) -> Interval:
        """Of what the idle elements of `op` read."""
        if value not in self._idle or demand != self._demands.of(value):
            return self._interval(value)
        idle = self._idle[value]
        if self._for_slopes and idle.is_finite and self._shares(op, value):
            # Needed elements too, which are finite if the chosen side is.
            return replace(intervals.any_result(dtype_of(value)), is_constant=idle.is_constant)
        return idle

    def _shares(self, op: nn.TensorOp, value: SSAValue) -> bool:
        """Whether one element may be read by both an idle and a needed one."""
        if not isinstance(op, nn.MapOp | nn.BroadcastOp):
            return isinstance(op, nn.PoolOp | nn.GatherOp)
        own = (1,) * (len(op.type.shape) - len(shape_of(value))) + shape_of(value)
        shapes = (each.shape for term in self._demands.of(op.result) for each in term)
        return any(n == 1 != m for shape in shapes for n, m in zip(own, shape, strict=True))

    def _spoils_slope(self, op: nn.TensorOp, idle: list[Interval], at: int) -> bool:
        """Whether an operand may leave a slope that is not finite, even if nothing traps."""
        if not (self._for_slopes and isinstance(op, nn.MapOp) and _is_real(op.result)):
            return False
        if op.function.data in _FACTORS and not all(each.is_finite for each in idle):
            return True
        # A gradient is by the weights too.
        varying = [each.low < each.high or not each.is_constant for each in idle]
        if op.function.data in _STEEP and varying[at]:
            return True
        return any(varying) and intervals.can_trap(
            op, [replace(x, is_constant=False) for x in idle]
        )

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
                choose = _plain_where if self._for_slopes else _opaque_where
                self._guarded[key] = choose(build_mask(demand), Tensor(value), harmless).value
        return self._guarded[key]


def _plain_where(mask: Tensor, x: Tensor, harmless: float) -> Tensor:
    return apply("select", mask, x, scalar(harmless, x.dtype), kink="guard")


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
