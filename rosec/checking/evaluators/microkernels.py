"""Gives a microkernel's call its declared meaning, and holds it to its declared use of memory."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from rosec.checking.evaluators.points import UndefinedBehaviorError, unwritten
from rosec.dialects.arrays import Array
from rosec.dialects.microkernel import CallLike, Effect, Microkernel, Operand


def call_microkernel(op: CallLike, arrays: Sequence[Array], varying: Mapping[str, int]) -> None:
    """`arrays` are flat views of the operands, and `varying` replaces some settings."""
    microkernel = op.microkernel.data
    for path, number in varying.items():
        microkernel = microkernel.with_number(path, number)
    if microkernel.fault:
        raise UndefinedBehaviorError(op, f"of {microkernel.name}: {microkernel.fault}")
    parts = {
        operand: _part(op, operand, array)
        for operand, array in zip(microkernel.operands, arrays, strict=True)
    }
    _check_overlaps(op, microkernel, parts)
    with np.errstate(all="ignore"):
        result = microkernel.compute([parts[each] for each in parts if each.effect is Effect.READ])
    for operand, part in parts.items():
        if operand.effect is Effect.WRITE:
            part[:] = result.ravel()
        elif operand.effect is Effect.SCRATCH:
            part[:] = unwritten(part.shape, part.dtype)


def _part(op: CallLike, operand: Operand, array: Array) -> Array:
    elements = array.view(np.uint8) if operand.dtype is None else array
    if not 0 <= operand.size <= elements.size:
        fault = f"{operand.effect.value} {operand.size} elements of {operand.name}"
        raise UndefinedBehaviorError(op, f"{fault}, which has {elements.size}")
    if operand.effect is not Effect.READ and not array.flags.writeable:
        raise UndefinedBehaviorError(op, "writes to an input or a constant")
    return elements[: operand.size]


def _check_overlaps(op: CallLike, microkernel: Microkernel, parts: Mapping[Operand, Array]) -> None:
    for earlier, later in combinations(parts, 2):
        if later.effect is Effect.READ or not np.may_share_memory(parts[earlier], parts[later]):
            continue
        below = (parts[earlier].ctypes.data - parts[later].ctypes.data) // parts[later].itemsize
        distance = dict(zip(parts, microkernel.alias_distances, strict=False)).get(earlier)
        if later.effect is Effect.SCRATCH or distance is None or below < distance:
            fault = f"of {microkernel.name} {later.effect.value} {later.name}"
            raise UndefinedBehaviorError(op, f"{fault}, which overlaps {earlier.name}")
