"""Every index of a gather is clamped. One that comes from a table often cannot need it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import scalar
from rosec.dialects.base import body_of
from rosec.dialects.interface import entry_function
from rosec.passes.kernel.ranges import range_of
from rosec.passes.rewriting import forward, remove_dead


@dataclass(frozen=True)
class DropClamps(ModulePass):
    """Remove the minima and maxima that cannot change an index."""

    name = "drop-clamps"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        indices = [each for each in block.walk() if isinstance(each, scalar.ToIndexOp)]
        for each in indices:
            _drop(each.value)
        if indices:
            remove_dead(block)


def _drop(value: SSAValue) -> None:
    op = value.owner
    if isinstance(op, scalar.ApplyOp) and op.function.data in ("min", "max"):
        _drop(op.operands[0])
        given, bound = map(range_of, op.operands)
        if given.high <= bound.low if op.function.data == "min" else given.low >= bound.high:
            forward(op, op.operands[:1])
