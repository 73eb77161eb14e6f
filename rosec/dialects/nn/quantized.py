"""The step from an int32 sum back to a narrow integer."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from xdsl.dialects.builtin import IntAttr, StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from rosec.dialects.base import check
from rosec.dialects.nn.base import TensorOp, broadcast_shapes
from rosec.dialects.nn.sources import constant_value, final_value
from rosec.dialects.syntax import DType
from rosec.dialects.types import TensorType, dtype_of, shape_of

T = TypeVar("T")

INT8, INT16, INT32, INT64 = map(np.dtype, ("int8", "int16", "int32", "int64"))
ROUNDINGS = ("even", "up", "double")
"""Where a tie goes. `double` is TensorFlow Lite's, and rounds twice where the shift is above 31:
first by 31 bits with ties up, and then by the rest with ties away from zero."""


@irdl_op_definition
class RequantizeOp(TensorOp):
    """`input * multiplier / 2**shift`, rounded, plus `zero`, and clamped to `low` and `high`.

    The operands are int32 and broadcast. A multiplier is not negative, and a shift is 1 to 62.
    """

    name = "nn.requantize"
    input = operand_def(TensorType)
    multiplier = operand_def(TensorType)
    shift = operand_def(TensorType)
    rounding = prop_def(StringAttr)
    zero = prop_def(IntAttr)
    low = prop_def(IntAttr)
    high = prop_def(IntAttr)

    def __init__(
        self,
        input: SSAValue,
        multiplier: SSAValue,
        shift: SSAValue,
        rounding: str,
        zero: int,
        low: int,
        high: int,
        dtype: DType = INT8,
    ) -> None:
        self.define(
            [input, multiplier, shift],
            TensorType.of(dtype, ()),
            rounding=StringAttr(rounding),
            zero=IntAttr(zero),
            low=IntAttr(low),
            high=IntAttr(high),
        )

    def infer(self) -> TensorType:
        check(all(dtype_of(value) == INT32 for value in self.operands), "the operands are i32")
        check(self.rounding.data in ROUNDINGS, f"the rounding is one of {', '.join(ROUNDINGS)}")
        dtype = self.type.dtype
        check(dtype in (INT8, INT16, INT32), "the result is i8, i16 or i32")
        limit, low, high = 2 ** (8 * dtype.itemsize - 1), self.low.data, self.high.data
        check(-limit <= low <= high < limit, "the bounds are no range of the result's type")
        limit = min(limit, 2**15)
        check(-limit <= self.zero.data < limit, "the zero point is outside the result, or i16")
        return TensorType.of(dtype, broadcast_shapes(*map(shape_of, self.operands)))

    @property
    def settings(self) -> list[int]:
        """What a training decides beside the operands. The last is 1 if ties go to even."""
        return [self.zero.data, self.low.data, self.high.data, int(self.rounding.data == "even")]

    def formula(
        self,
        apply: Callable[..., T],
        constant: Callable[[int, DType], T],
        *operands: T,
        settings: Sequence[T] = (),
    ) -> T:
        """The meaning, in scalar functions, for the interpreter and the lowering alike.

        With `settings` as int32 values, it does not depend on the operation's own.
        """
        known = None if settings else final_value(self.shift)
        shifts = {0} if known is None or not known.size else {*known.ravel().tolist()}
        rounding, least, dtype = self.rounding.data, min(shifts), INT32
        is_whole = np.all(final_value(self.multiplier) == 1) and len(shifts) == 1
        if rounding != "even" and least > 31 + (rounding == "up"):
            y = self._in_32_bits(apply, constant, *operands)
        elif rounding != "even" and shifts == {31} and self.zero.data == 0:
            y = apply("mul_q31", *operands[:2])
        elif rounding == "even" and is_whole and 0 < least < 31:
            y = _halved_to_even(apply, constant, operands[0], least)
        elif self._saturates_early:
            y = self._lifted_in_32_bits(apply, constant, *operands)
        else:
            y, dtype = self._in_64_bits(apply, constant, settings[3:], *operands), INT64
        for at, function in enumerate(("unchecked_add", "max", "min")):
            given = [apply("cast", each, dtype=dtype) for each in settings[at : at + 1]]
            y = apply(function, y, *given or [constant(self.settings[at], dtype)])
        return y if dtype == self.type.dtype else apply("unchecked_cast", y, dtype=self.type.dtype)

    def _in_64_bits(
        self,
        apply: Callable[..., T],
        constant: Callable[[int, DType], T],
        is_even: Sequence[T],
        *operands: T,
    ) -> T:
        x, multiplier, shift = (apply("cast", operand, dtype=INT64) for operand in operands)
        one, product = constant(1, INT64), apply("unchecked_mul", x, multiplier)
        half = apply("unchecked_shl", one, apply("unchecked_sub", shift, one))
        if self.rounding.data == "even" or (is_even and self.rounding.data == "up"):
            unit = apply("cast", *is_even, dtype=INT64) if is_even else one
            is_odd = apply("and", apply("unchecked_shr", product, shift), unit)
            half = apply("unchecked_add", apply("unchecked_sub", half, unit), is_odd)
        elif self.rounding.data == "double":
            # The two roundings as one: the first adds 2**30, and the second takes 2**31 off a
            # negative number.
            sign = apply("unchecked_shr", product, constant(63, INT64))
            nudge = apply("and", sign, constant(-(2**31), INT64))
            nudge = apply("unchecked_add", nudge, constant(2**30, INT64))
            rounds_twice = apply("unchecked_shr", shift, constant(5, INT64))
            nudge = apply("unchecked_mul", nudge, rounds_twice)
            half = apply("unchecked_add", half, nudge)
        return apply("unchecked_shr", apply("unchecked_add", product, half), shift)

    @property
    def _saturates_early(self) -> bool:
        """Whether an input that no longer fits once shifted left is far outside the result's range.

        So it is in any TensorFlow Lite layer, whose multipliers are 0 or have 30 bits and more.
        """
        multiplier, shift = constant_value(self.multiplier), constant_value(self.shift)
        if multiplier is None or shift is None or self.type.dtype == INT32:
            return False
        is_large = (multiplier == 0) | (multiplier >= 2**20)
        return self.rounding.data == "double" and bool(
            ((shift > 31) | is_large & (shift > 1)).all()
        )

    def _lifted_in_32_bits(
        self, apply: Callable[..., T], constant: Callable[[int, DType], T], *operands: T
    ) -> T:
        """For any shift. Below 31 it is made up to that, by moving the input left."""

        def by(function: str, value: T, number: int) -> T:
            return apply(function, value, constant(number, INT32))

        x, multiplier, shift = operands
        rounds_twice = by("unchecked_shr", shift, 5)
        left = by("max", apply("unchecked_sub", constant(31, INT32), shift), 0)
        # What is rounded only once keeps a bit free for the zero point.
        spare = apply("unchecked_sub", by("unchecked_add", left, 1), rounds_twice)
        most = apply("unchecked_shr", constant(2**31 - 1, INT32), spare)
        x = apply("min", apply("max", x, by("xor", most, -1)), most)
        y = apply("mul_q31", apply("unchecked_shl", x, left), multiplier)
        y = apply("unchecked_sub", y, apply("and", by("unchecked_shr", y, 31), rounds_twice))
        y = apply("unchecked_shr", y, by("max", by("unchecked_sub", shift, 32), 0))
        return apply("unchecked_shr", apply("unchecked_add", y, rounds_twice), rounds_twice)

    def _in_32_bits(
        self, apply: Callable[..., T], constant: Callable[[int, DType], T], *operands: T
    ) -> T:
        """For shifts that leave only the high word of the product."""
        x, multiplier, shift = operands
        one, is_double = constant(1, INT32), self.rounding.data == "double"
        y = apply("mul_q31" if is_double else "mul_high", x, multiplier)
        if is_double:
            y = apply("unchecked_add", y, apply("unchecked_shr", y, constant(31, INT32)))
        rest = apply("unchecked_sub", shift, constant(32 if is_double else 33, INT32))
        halves = apply("unchecked_shr", y, rest)
        return apply("unchecked_shr", apply("unchecked_add", halves, one), one)


def _halved_to_even(
    apply: Callable[..., T], constant: Callable[[int, DType], T], x: T, bits: int
) -> T:
    def by(function: str, value: T, number: int) -> T:
        return apply(function, value, constant(number, INT32))

    whole = by("unchecked_shr", x, bits)
    nudge = by("unchecked_add", by("and", whole, 1), (1 << bits - 1) - 1)
    fraction = apply("unchecked_add", by("and", x, (1 << bits) - 1), nudge)
    return apply("unchecked_add", whole, by("unchecked_shr", fraction, bits))
