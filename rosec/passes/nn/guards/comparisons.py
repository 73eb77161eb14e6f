"""Parts what a mask compares from what it selects.

In `where(r > 0, f(r), 0)` the comparison reads all of `r = sqrt(s)`, so the root can have no guard.
With a copy for the comparison, which has no slope, it can. Copies that stay equal merge again.
"""

from xdsl.ir import Block, Operation, SSAValue

from rosec.dialects import functions, nn
from rosec.dialects.types import dtype_of
from rosec.passes import rewriting
from rosec.passes.nn.guards.demand import is_guard

_CHEAP = nn.MapOp | nn.ReduceOp | nn.ReshapeOp | nn.TransposeOp | nn.BroadcastOp | nn.SliceOp


def copy_compared(block: Block) -> None:
    """Back to the last product, window, gather or loop."""
    deciding: set[SSAValue] = set()
    for op in reversed(block.ops):
        if isinstance(op, _CHEAP) and op.result in deciding:
            deciding.update(op.operands)
        elif is_guard(op):
            deciding.add(op.operands[0])
    copies: dict[SSAValue, SSAValue] = {}
    for op in list(block.ops):
        if isinstance(op, _CHEAP) and op.result in deciding:
            if dtype_of(op.result).kind == "f":
                copies[op.result] = rewriting.insert_before(op, _copy(op, copies)).result
            elif _compares(op):
                op.operands = [copies.get(value, value) for value in op.operands]
    rewriting.remove_dead(block)


def _copy(op: nn.TensorOp, copies: dict[SSAValue, SSAValue]) -> nn.TensorOp:
    return op.clone({value: copies[value] for value in op.operands if value in copies})


def _compares(op: Operation) -> bool:
    return isinstance(op, nn.MapOp) and functions.FUNCTIONS[op.function.data].rule == "compare"
