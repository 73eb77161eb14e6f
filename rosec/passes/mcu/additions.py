"""The sum of two int8 tensors, in the two forms that have a routine."""

import math
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.ir import SSAValue

from rosec.dialects import nn
from rosec.dialects.microkernel import Microkernel
from rosec.dialects.microkernel.elementwise import Add, AddScaled, QuickScale
from rosec.dialects.microkernel.requantize import Rounding
from rosec.dialects.types import shape_of
from rosec.passes.mcu.scale_words import ScaleWords
from rosec.passes.nn.graph import arguments_of, uniform
from rosec.passes.nn.quantized.layer import widened
from rosec.passes.nn.quantized.scaling import Scaling

_Call: TypeAlias = tuple[Microkernel, list[SSAValue]]
"""A routine and its two inputs."""


@dataclass(frozen=True)
class _Term:
    """`source * factor + offset`, of an int8 tensor."""

    source: SSAValue
    factor: int = 1
    offset: int = 0

    @property
    def bound(self) -> int:
        """On its magnitude."""
        return 128 * abs(self.factor) + abs(self.offset)

    def times(self, factor: int) -> "_Term":
        return _Term(self.source, self.factor * factor, self.offset * factor)


def addition(op: nn.RequantizeOp, shape: tuple[int, ...]) -> _Call | None:
    """If `op` ends such a sum."""
    scaling = _single_scaling(op)
    if scaling is None or 0 in shape:
        return None
    match = _by_shift if scaling.rounding == "even" else _scaled
    found = match(op.input, scaling, math.prod(shape))
    if found is None or found[0].fault or any(shape_of(x) != shape for x in found[1]):
        return None
    return found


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


def _by_shift(sums: SSAValue, scaling: Scaling, count: int) -> _Call | None:
    """`a * a_factor + b * b_factor + offset`, as `use-integers` writes it."""
    sums, offset = _with_number(sums, "add") or (sums, 0)
    a, b = [*map(_term, arguments_of(sums, "add"))] or (None, None)
    if a is None or b is None or scaling.multiplier.item() != 1:
        return None
    shift = int(scaling.shift.item())
    if a.bound + b.bound + abs(offset) + 2**shift >= 2**31:
        return None
    offset, limits = offset + a.offset + b.offset, (scaling.zero, scaling.low, scaling.high)
    return Add(count, a.factor, b.factor, offset, shift, *limits), [a.source, b.source]


def _scaled(sums: SSAValue, last: Scaling, count: int) -> _Call | None:
    """Two terms that are scaled to int32, as TensorFlow Lite does.

    It brings both to twice the larger of their scales, so one's factor is a half: 2^30 / 2^31.
    Since it first shifts the terms left, that halving is exact, and needs no rescaling.
    """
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
    is_swapped, inputs = not sides[0][0], [term.source for _, term, _, _ in sides]
    (is_half, a, _, a_sign), (_, b, first, b_sign) = sides[:: -1 if is_swapped else 1]
    steps = ScaleWords.of(first, b.bound), ScaleWords.of(last, a.bound // 2 + b.bound)
    if not (is_half and all(step.output.rounding.is_quick for step in steps)):
        return None
    # A quick scale takes four times its sum: 4 (a / 2) for `last`, and 4 b for `first`.
    a, b, b_weight = a.times(2 * a_sign), b.times(4), 4 * b_sign
    inner, outer = map(_quick_scale, steps)
    terms = (a.factor, a.offset, b.factor, b.offset, b_weight)
    return AddScaled(count, *terms, inner, outer, last.low, last.high, is_swapped), inputs


def _quick_scale(scale: ScaleWords) -> QuickScale:
    multiplier, addend, shift = scale.words.ravel()
    return QuickScale(multiplier, addend, shift, scale.output.rounding == Rounding.QUICK_AWAY)
