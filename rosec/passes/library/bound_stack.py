"""Bounds the stack that a C compiler makes each exported function take.

A frame has the saved registers, the arrays and structures that the function declares, and a slot
for every value that it computes, as if none stayed in a register and no two shared a slot.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntAttr, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import lib, loop
from rosec.dialects.microkernel.declaration import round_up
from rosec.dialects.syntax import DTYPES
from rosec.dialects.types import type_of
from rosec.errors import NotLoweredError

_WORD, _VECTOR, _ALIGNMENT = 4, 16, 16
_SAVED_REGISTERS = 112
"""RISC-V's 13 integer and 12 floating-point ones, aligned. An Arm core has no more."""
_HOISTED = 256
"""For values that the IR has once, and of which a compiler's unrolling makes many."""
_LIBRARY_ROUTINE = 320
"""The deepest of the C library's and the compiler's own, which is `pow` in software."""


@dataclass(frozen=True)
class BoundStack(ModulePass):
    """Give each exported function the most stack that a call of it can take."""

    name = "bound-stack"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        depths, records = dict[str, int](), lib.records_of(op)
        for symbol, function in lib.functions_of(op).items():
            if function.linkage == lib.Linkage.EXTERNAL:
                depths[symbol] = 0
                continue
            depths[symbol] = _frame(function, records) + _callees(function, depths)
            if function.linkage == lib.Linkage.PUBLIC:
                function.stack = IntAttr(depths[symbol] + _LIBRARY_ROUTINE)


def _frame(function: lib.FuncOp, records: Mapping[str, lib.RecordOp]) -> int:
    ops = [*function.body.walk()]
    values = (*function.args, *(value for op in ops for value in _computed(op)))
    declared = sum(_declared_bytes(op, records) for op in ops)
    passed = max((len(op.actuals) for op in ops if isinstance(op, lib.CallLike)), default=0)
    has_loops = any(isinstance(op, loop.ForOp | loop.LanesOp) for op in ops)
    slots = sum(map(_slot, values)) + _WORD * passed + _HOISTED * has_loops
    return round_up(_SAVED_REGISTERS + declared + slots, _ALIGNMENT)


def _computed(op: Operation) -> Iterator[SSAValue]:
    yield from (value for region in op.regions for value in region.block.args)
    # Addresses that the linker knows.
    if not isinstance(op, lib.GetOp | lib.OwnOp):
        yield from op.results


def _slot(value: SSAValue) -> int:
    around = value.owner.parent_op()
    while around is not None and not isinstance(around, loop.LanesOp):
        around = around.parent_op()
    own = DTYPES[value.type].itemsize if value.type in DTYPES else 0
    return max(_WORD, own) if around is None else _VECTOR


def _declared_bytes(op: Operation, records: Mapping[str, lib.RecordOp]) -> int:
    match op:
        case loop.LocalOp() | lib.AllocateOp():
            return sum(map(_array_bytes, op.results))
        case lib.NewOp() if op.on_stack:
            return records[op.result.type.data].bytes
        case loop.CallOp() if op.varying or op.loaded:
            # Settings that are all constants lie in flash.
            microkernel = op.microkernel.data
            numbers = (*microkernel.numbers(), *microkernel.trained_numbers())
            return sum(max(_WORD, dtype.itemsize) for _, dtype, _ in numbers)
    return 0


def _array_bytes(buffer: SSAValue) -> int:
    size = type_of(buffer).size
    if not isinstance(size, int):
        raise NotLoweredError("only a library of fixed shapes has a bound on its stack")
    return round_up(size * type_of(buffer).dtype.itemsize, _ALIGNMENT)


def _callees(function: lib.FuncOp, depths: Mapping[str, int]) -> int:
    """The two deepest, since one that is inlined keeps its frame while another runs."""
    called = {}
    for op in function.walk():
        if isinstance(op, lib.CallLike):
            called[op.symbol] = depths[op.symbol]
        elif isinstance(op, loop.CallOp):
            called[f"rosec_{op.microkernel.data.name}"] = op.microkernel.data.stack_bytes
    return sum(sorted(called.values())[-2:])
