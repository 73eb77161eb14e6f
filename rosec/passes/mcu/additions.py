"""The sum of two int8 tensors, in the two forms that have a routine."""

import math
from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue

from rosec.dialects import nn
from rosec.dialects.microkernel import Microkernel
from rosec.dialects.types import shape_of
from rosec.passes.mcu.scale_words import Rounding, ScaleWords, output_settings
from rosec.passes.nn.graph import arguments_of, uniform
from rosec.passes.nn.quantized.layer import widened
from rosec.passes.nn.quantized.scaling import Scaling

_IN_PLACE = (0, 0)


@dataclass(frozen=True)
class _Term:
    """`source * factor + offset`, of an int8 tensor."""

    source: SSAValue
    factor: int = 1
    offset: int = 0

    @property
    def reach(self) -> int:
        return 128 * abs(self.factor) + abs(self.offset)

    def times(self, factor: int) -> "_Term":
        return _Term(self.source, self.factor * factor, self.offset * factor)


def addition(
    op: nn.RequantizeOp, shape: tuple[int, ...]
) -> tuple[Microkernel, list[SSAValue]] | None:
    """The routine and its two inputs, if `op` ends such a sum."""
    scaling = _single_scaling(op)
    if scaling is None or 0 in shape:
        return None
    found = (_by_shift if scaling.rounding == "even" else _scaled)(op.input, scaling)
    if found is None or any(shape_of(x) != shape for x in found[2]):
        return None
    name, settings, inputs = found
    return Microkernel.of(name, {"count": math.prod(shape), **settings}, _IN_PLACE), inputs


def _single_scaling(op: object) -> Scaling | None:
    scaling = Scaling.of(op) if isinstance(op, nn.RequantizeOp) else None
    return scaling if scaling and scaling.multiplier.size == scaling.shift.size == 1 else None


def _with_number(value: SSAValue, function: str) -> tuple[SSAValue, int] | None:
    arguments = arguments_of(value, function)
    number = uniform(nn.constant_value(arguments[1])) if arguments else None
    return None if number is None else (arguments[0], int(number))


def _term(value: SSAValue) -> _Term | None:
    factor = offset = None
    if scaled := _with_number(value, "mul"):
        value, factor = scaled
    if centered := _with_number(value, "sub"):
        value, offset = centered[0], -centered[1]
    if (source := widened(value)) is None:
        return None
    return _Term(source, 1, offset or 0).times(1 if factor is None else factor)


def _by_shift(
    sums: SSAValue, scaling: Scaling
) -> tuple[str, dict[str, int], list[SSAValue]] | None:
    """`a * a_factor + b * b_factor + offset`, as `use-integers` writes it."""
    sums, offset = _with_number(sums, "add") or (sums, 0)
    a, b = [*map(_term, arguments_of(sums, "add"))] or (None, None)
    if a is None or b is None or scaling.multiplier.item() != 1:
        return None
    shift = int(scaling.shift.item())
    if a.reach + b.reach + abs(offset) + 2**shift >= 2**31:
        return None
    settings = {"a_factor": a.factor, "b_factor": b.factor, "offset": offset + a.offset + b.offset}
    return "add", {**settings, "shift": shift, **output_settings(scaling)}, [a.source, b.source]


def _scaled(sums: SSAValue, last: Scaling) -> tuple[str, dict[str, int], list[SSAValue]] | None:
    """Two terms that are scaled to int32, as TensorFlow Lite does. One of them is just halved."""
    sides = []
    operands = arguments_of(sums, "add") or arguments_of(sums, "sub")
    for value, sign in zip(operands, (1, 1 if arguments_of(sums, "add") else -1), strict=False):
        scaling = _single_scaling(value.owner)
        term = _term(value.owner.input) if isinstance(value.owner, nn.RequantizeOp) else None
        if term is None or scaling is None or scaling.rounding != "double":
            return None
        if (scaling.zero, scaling.low, scaling.high) != (0, -(2**31), 2**31 - 1):
            return None
        is_half = (scaling.multiplier.item(), scaling.shift.item()) == (2**30, 31)
        sides.append((is_half and term.factor % 2 == term.offset % 2 == 0, term, scaling, sign))
    if not sides:
        return None
    (is_half, a, _, a_sign), (_, b, first, b_sign) = sorted(sides, key=lambda side: not side[0])
    steps = ScaleWords.of(first, b.reach), ScaleWords.of(last, a.reach // 2 + b.reach)
    if not (is_half and all(step.is_quick for step in steps)):
        return None
    a, b = a.times(2 * a_sign), b.times(4)
    settings = {"a_factor": a.factor, "offset": a.offset, "b_factor": b.factor}
    settings |= {"b_offset": b.offset, "b_weight": 4 * b_sign}
    for name, step in zip(("first", "last"), steps, strict=True):
        numbers = [*np.ravel(step.words), step.rounding == Rounding.QUICK_AWAY]
        members = (f"{name}.{member}" for member in ("multiplier", "addend", "shift", "away"))
        settings |= dict(zip(members, numbers, strict=True))
    return "add_scaled", settings | output_settings(last), [a.source, b.source]
