"""Keeps the side of a select that is not chosen from raising a floating-point exception.

Both sides of `where(d != 0, a / d, 0)` are computed. So an operation that can trap gets harmless
operands in the elements that nothing needs: `a / where(d != 0, d, 1)`. No result changes.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects.base import body_of
from rosec.dialects.interface import entry_function
from rosec.passes import rewriting
from rosec.passes.nn.guards.demand import is_guard, marks_padding
from rosec.passes.nn.guards.intervals import ANY_INPUT
from rosec.passes.nn.guards.placement import Guarder, is_real
from rosec.passes.nn.guards.slopes import SlopeGuarder


@dataclass(frozen=True)
class GuardOperands(ModulePass):
    """Give operations that can trap harmless operands, wherever a select discards their result."""

    name = "guard-operands"

    for_slopes: bool = False
    """Before differentiation: guards are plain selects, and keep the slopes finite too.

    Otherwise a gradient would be the unchosen side's cotangent of 0 times an infinite slope.
    """
    by_weights: bool = False
    """Whether those slopes are also by the weights."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not any(map(is_guard, op.walk())):
            return
        block = body_of(entry_function(op))
        inputs: list[SSAValue] = list(filter(is_real, block.args))
        known = dict.fromkeys(inputs, ANY_INPUT)
        if self.for_slopes:
            SlopeGuarder(block, known, self.by_weights).run()
        else:
            Guarder(block, known).run()
        if marks := [*filter(marks_padding, op.walk())]:
            for mark in marks:
                rewriting.forward(mark, [mark.operands[1]])
            rewriting.remove_dead(block)
