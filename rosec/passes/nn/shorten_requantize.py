"""Spells the common cases of `nn.requantize` in few vector instructions, with the same bits.

Its general formula works in 64 bits, which halves the lanes. Beside a dot product of bytes, that
costs as much as a sum of a hundred terms.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import nn
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of
from rosec.dialects.interface import entry_function
from rosec.dialects.types import shape_of
from rosec.passes.nn.fold_constants import FoldConstants
from rosec.passes.nn.graph import Writer, uniform
from rosec.passes.nn.quantized.bounds import magnitude, unwrapped_magnitude
from rosec.passes.rewriting import forward, remove_dead, tensor_ops


@dataclass(frozen=True)
class ShortenRequantize(ModulePass):
    """Rescale int32 sums in 32 bits where the multipliers and shifts allow it."""

    name = "shorten-requantize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        found = [each for each in tensor_ops(block) if isinstance(each, nn.RequantizeOp)]
        # First, while each requantisation still states the bounds of its result.
        for each, largest in [(each, _drop_wrapping(each.input)) for each in found]:
            _shorten(each, largest)
        if found:
            remove_dead(block)
            FoldConstants().apply(ctx, op)


def _drop_wrapping(value: SSAValue) -> int:
    """Fortran pays for each sum and product that may wrap. Gives the value's magnitude."""
    pending = [value]
    while pending:
        op = pending.pop().owner
        if isinstance(op, nn.MapOp) and op.function.data in ("add", "sub", "mul"):
            exact = unwrapped_magnitude(op)
            if exact is not None and exact < 2**31:
                op.function = StringAttr(f"unchecked_{op.function.data}")
                pending += op.operands
    return magnitude(value)


def _shorten(op: nn.RequantizeOp, largest: int) -> None:
    multiplier, shift = nn.final_value(op.multiplier), nn.final_value(op.shift)
    if multiplier is None or shift is None or shape_of(op.input) != op.type.shape:
        return
    write, shift = Writer(op), shift.astype(np.int64)
    y = _by_high_word(op, write, shift) or _by_shift(op, write, multiplier, shift, largest)
    if y is not None:
        y = write.apply("min", write.apply("max", y, op.low.data), op.high.data)
        if op.type.dtype != np.int32:
            y = write(nn.MapOp("unchecked_cast", [y], op.type.dtype))
        forward(op, [y])


def _by_high_word(op: nn.RequantizeOp, write: Writer, shift: Array) -> SSAValue | None:
    """With ties up and a factor below a quarter, the product's low word changes nothing."""
    if op.rounding.data != "up" or (shift < 33).any():
        return None
    # The zero point and a half. The high word is at most 2^30.
    addend = (2 * op.zero.data + 1) << (shift - 33)
    if (abs(addend) >= 2**30).any():
        return None
    wide = (write.cast(x, np.int64) for x in (op.input, op.multiplier))
    high = write.apply("unchecked_shr", write.apply("unchecked_mul", *wide), 32)
    high = write(nn.MapOp("unchecked_cast", [high], np.dtype(np.int32)))
    total = write.apply("unchecked_add", high, _compact(addend))
    return write.apply("unchecked_shr", total, _compact(shift - 32))


def _by_shift(
    op: nn.RequantizeOp, write: Writer, multiplier: Array, shift: Array, largest: int
) -> SSAValue | None:
    """A fixed-point sum of tensors has a multiplier of 1, and ties to even."""
    bits = int(uniform(shift) or 0)
    if op.rounding.data != "even" or uniform(multiplier) != 1 or not 1 <= bits <= 30:
        return None
    x, whole = op.input, write.apply("unchecked_shr", op.input, bits)
    nudge = write.apply("unchecked_add", write.apply("and", whole, 1), (1 << bits - 1) - 1)
    if largest + (1 << bits - 1) < 2**31:
        y = write.apply("unchecked_shr", write.apply("unchecked_add", x, nudge), bits)
    else:
        fraction = write.apply("unchecked_add", write.apply("and", x, (1 << bits) - 1), nudge)
        y = write.apply("unchecked_add", whole, write.apply("unchecked_shr", fraction, bits))
    return write.apply("unchecked_add", y, op.zero.data)


def _compact(array: Array) -> Array:
    return array if uniform(array) is None else np.asarray(array.flat[0])
