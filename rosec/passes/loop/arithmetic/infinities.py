"""Finds where a constant infinity or NaN, such as that of an attention mask, meets arithmetic.

Under fast-math LLVM takes such an operation for undefined if it can trace the operand to the
constant, and then gives any result.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import SSAValue

from rosec.dialects import loop, scalar
from rosec.dialects.base import body_of
from rosec.dialects.types import dtype_of
from rosec.passes.rewriting import insert_before

_ARITHMETIC = ("add", "sub", "mul", "div")
_COPIES = ("select", "neg", "cast")


def conceal_infinities(module: ModuleOp) -> None:
    traceable = _traceable(module)
    for op in [op for op in module.walk() if isinstance(op, scalar.ApplyOp)]:
        if op.function.data not in _ARITHMETIC:
            continue
        a, b = op.operands
        for position, pair in enumerate([(a, b), (b, a)]):
            is_pole = op.function.data == "div" and position == 1 and _is_zero(b)
            if (pair[0] in traceable or is_pole) and dtype_of(a).kind == "f":
                op.operands[position] = insert_before(op, scalar.ApplyOp("conceal", pair)).result


def _is_zero(value: SSAValue) -> bool:
    return isinstance(value.owner, scalar.ConstantOp) and value.owner.value == 0


def _traceable(module: ModuleOp) -> set[SSAValue]:
    """The numbers and buffers that may hold a copy of a constant that is not finite."""
    copies = defaultdict(list)
    for source, copy in _flows(module):
        copies[source].append(copy)
    pending: list[SSAValue] = [
        op.result
        for op in module.walk()
        if isinstance(op, scalar.ConstantOp | loop.ConstantOp)
        if not np.isfinite(op.data.array).all()
    ]
    found = set(pending)
    while pending:
        fresh = {*copies[pending.pop()]} - found
        found |= fresh
        pending += fresh
    return found


def _flows(module: ModuleOp) -> Iterator[tuple[SSAValue, SSAValue]]:
    functions = {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp)}
    for op in module.walk():
        match op:
            case scalar.ApplyOp() if op.function.data in _COPIES:
                yield from ((operand, op.result) for operand in op.operands)
            case loop.LoadOp():
                yield op.buffer, op.result
            # A local array holds running maxima, whose first value of -inf does not last.
            case loop.StoreOp() if not isinstance(op.buffer.owner, loop.LocalOp):
                yield op.value, op.buffer
            case loop.ViewOp():
                yield from ((op.buffer, op.result), (op.result, op.buffer))
            case CallOp():
                parameters = body_of(functions[op.callee.root_reference.data]).args
                yield from zip(op.operands, parameters, strict=True)
                yield from zip(parameters, op.operands, strict=True)
