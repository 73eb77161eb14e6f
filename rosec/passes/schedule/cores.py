"""What a microcontroller's core offers one kernel: its registers, and vectors of integers.

Helium has four lanes of int32. A kernel that only moves and compares int8 has sixteen there, and
four in a word with the DSP extension.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from xdsl.ir import Operation, SSAValue

from rosec.dialects import index, kernel, scalar
from rosec.dialects.syntax import DTYPES
from rosec.dialects.types import dtype_of, variable
from rosec.machine import Machine
from rosec.passes.rewriting import dependencies, index_values, loads

WORD_LANES = 4
_HELIUM_BYTES, _HELIUM_REGISTERS = 16, 8
_IN_WORDS = (*map(np.dtype, ("int8", "uint8", "int16", "uint16", "int32")),)
_OF_POSITIONS = ("cast", "min", "max", "add", "sub")
"""What a gather does to its coordinates in 64 bits, and `use-ranges` then does in 32."""
_ACCESSES = kernel.LoadOp | kernel.StoreOp


def scalar_core(op: kernel.GenericOp, machine: Machine) -> Machine:
    """Sums of integers lie in the registers that addresses and counters leave free."""
    sums = [dtype_of(each.result) for each in op.reductions]
    if not sums or any(dtype.kind == "f" for dtype in sums):
        return machine
    words = max(1, *(dtype.itemsize // 4 for dtype in sums))
    return replace(machine, registers=machine.integer_registers // words)


def clamped_axes(op: kernel.GenericOp) -> frozenset[int]:
    """Each row of a tile along one of these would need an address and a guard of its own."""
    atoms = (x for load in loads(op) for dim in load.indices for x in index.nested_atoms(dim))
    used = index_values(*(index.of(x) for x in atoms if isinstance(x, index.Extremum)))
    return frozenset(position for position, axis in enumerate(op.axes) if axis in used)


def vector_cores(op: kernel.GenericOp, machine: Machine) -> Iterator[tuple[int, int, Machine]]:
    """Each axis that could run across lanes, with their number, and the registers for them."""
    if not (machine.has_helium or machine.has_dsp):
        return
    varying = dependencies(op)
    for position, axis in enumerate(op.axes):
        ops = [x for x in op.body.walk() if any(axis in varying[y] for y in x.results)]
        steps = [_step(x, axis) for x in (*ops, op.store) if isinstance(x, _ACCESSES)]
        if None in steps or not all(_fits_a_word(value) for x in ops for value in x.results):
            continue
        is_bytewise = dtype_of(op.result) == np.int8 and all(map(_keeps_bytes, ops))
        helium = replace(machine, registers=_HELIUM_REGISTERS)
        if machine.has_helium and dtype_of(op.result) in _IN_WORDS:
            yield position, WORD_LANES, helium
        if is_bytewise and machine.has_helium:
            yield position, _HELIUM_BYTES, helium
        elif is_bytewise:
            yield position, WORD_LANES, scalar_core(op, machine)


def _step(op: kernel.LoadOp | kernel.StoreOp, axis: SSAValue) -> object:
    """None unless the lanes' addresses are evenly spaced, or are looked up."""
    steps = [index.stride(dim, variable(axis)) for dim in op.indices]
    return steps if all(isinstance(step, int) for step in steps) else None


def _fits_a_word(value: SSAValue) -> bool:
    if value.type not in DTYPES:
        return True
    op, dtype = value.owner, dtype_of(value)
    if dtype == np.int64 and isinstance(op, scalar.ApplyOp):
        return op.function.data in _OF_POSITIONS and _ends_as_position(value)
    is_mask = dtype.kind == "b" and isinstance(op, scalar.ApplyOp)
    return dtype in _IN_WORDS or is_mask


def _ends_as_position(value: SSAValue) -> bool:
    return all(
        isinstance(user, scalar.ToIndexOp)
        or (isinstance(user, scalar.ApplyOp) and dtype_of(user.result) == np.int64)
        for user in (use.operation for use in value.uses)
    )


def _keeps_bytes(op: Operation) -> bool:
    function = op.function.data if isinstance(op, scalar.ApplyOp | kernel.ReduceOp) else None
    is_byte = op.results[0].type in DTYPES and dtype_of(op.results[0]) == np.int8
    return is_byte and function in (None, "min", "max", "select")
