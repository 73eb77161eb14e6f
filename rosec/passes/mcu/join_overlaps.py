"""Passes a kernel one array where the plan has let its result overlap an operand.

A kernel's arguments never overlap, which is what `restrict` promises the compiler.
"""

from collections import Counter
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, ModuleOp, StringAttr
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from rosec.dialects import loop
from rosec.dialects.base import body_of
from rosec.dialects.interface import entry_function
from rosec.dialects.types import type_of
from rosec.passes.levels import Level
from rosec.passes.rewriting import erase, insert_before, replace


@dataclass(frozen=True)
class JoinOverlaps(ModulePass):
    """Give a kernel whose result overlaps its operands a form that takes them as one buffer."""

    name = "join-overlaps"
    takes = (Level.LOOP,)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels = {each.sym_name.data: each for each in op.ops if isinstance(each, func.FuncOp)}
        calls = [each for each in entry_function(op).walk() if isinstance(each, func.CallOp)]
        callers = Counter(call.callee.root_reference.data for call in calls)
        for number, call in enumerate(calls):
            if not (offsets := _offsets(call)):
                continue
            name = call.callee.root_reference.data
            kernel, callers[name] = kernels[name], callers[name] - 1
            if callers[name]:
                kernel = insert_before(kernel, kernel.clone())
                kernel.sym_name = StringAttr(f"{name}__in_place_{number}")
            _join(call, kernel, offsets)


def _span(buffer: SSAValue) -> range:
    if not isinstance(view := buffer.owner, loop.ViewOp):
        return range(0)
    start, size = view.indices[0], type_of(buffer).size
    return (
        range(start, start + size) if isinstance(start, int) and isinstance(size, int) else range(0)
    )


def _offsets(call: func.CallOp) -> dict[int, int]:
    """By position, how far into the result each operand starts that overlaps it."""
    *sources, result = call.operands
    return {
        position: _span(x).start - _span(result).start
        for position, x in enumerate(sources)
        if _span(x) and _span(x).start in _span(result) and _pool(x) is _pool(result)
    }


def _pool(buffer: SSAValue) -> SSAValue:
    assert isinstance(buffer.owner, loop.ViewOp)
    return buffer.owner.buffer


def _join(call: func.CallOp, kernel: func.FuncOp, offsets: dict[int, int]) -> None:
    block, result = body_of(kernel), call.operands[-1]
    start = _span(result).start
    stop = max(_span(call.operands[at]).stop for at in (*offsets, -1))
    both = insert_before(call, loop.ViewOp(_pool(result), start, stop - start).at(call)).result
    whole = Rewriter.replace_value_with_new_type(block.args[-1], both.type)
    for position, offset in sorted(offsets.items(), reverse=True):
        for load in [use.operation for use in block.args[position].uses]:
            assert isinstance(load, loop.LoadOp)
            replace(load, loop.LoadOp(whole, load.indices[0] + offset))
        block.erase_arg(block.args[position])
    kernel.function_type = FunctionType.from_lists(block.arg_types, ())
    kept = [x for position, x in enumerate(call.operands[:-1]) if position not in offsets]
    insert_before(
        call, func.CallOp(kernel.sym_name.data, [*kept, both], ())
    ).location = call.location
    erase(call)
