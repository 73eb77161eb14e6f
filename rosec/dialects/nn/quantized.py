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
        shifts = None if settings else final_value(self.shift)
        in_high_word = shifts is not None and bool((shifts > 31).all())
        if in_high_word and self.rounding.data != "even":
            y, dtype = self._in_32_bits(apply, constant, *operands), INT32
        elif settings and self._saturates_early:
            y, dtype = self._lifted_in_32_bits(apply, constant, *operands), INT32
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
        """For any shift. Below 32 it is made up to that, by moving the input left."""

        def by(function: str, value: T, number: int) -> T:
            return apply(function, value, constant(number, INT32))

        x, multiplier, shift = operands
        right = by("max", by("unchecked_sub", shift, 32), 0)
        left = apply("unchecked_sub", by("unchecked_add", right, 32), shift)
        most = apply("unchecked_shr", constant(2**31 - 1, INT32), left)
        x = apply("min", apply("max", x, by("xor", most, -1)), most)
        x = apply("unchecked_mul", x, apply("unchecked_shl", constant(1, INT32), left))
        rounds_twice = by("unchecked_shr", shift, 5)
        wide = (apply("cast", each, dtype=INT64) for each in (x, multiplier))
        nudge = apply("cast", by("unchecked_shl", rounds_twice, 30), dtype=INT64)
        product = apply("unchecked_add", apply("unchecked_mul", *wide), nudge)
        y = apply("unchecked_shr", product, constant(31, INT64))
        y = apply("unchecked_cast", y, dtype=INT32)
        y = apply("unchecked_sub", y, apply("and", by("unchecked_shr", y, 31), rounds_twice))
        return by("unchecked_shr", by("unchecked_add", apply("unchecked_shr", y, right), 1), 1)

    def _in_32_bits(
        self, apply: Callable[..., T], constant: Callable[[int, DType], T], *operands: T
    ) -> T:
        """The same with no 64-bit shift by a variable, which a 32-bit core does slowly."""
        x, multiplier = (apply("cast", operand, dtype=INT64) for operand in operands[:2])
        product, one = apply("unchecked_mul", x, multiplier), constant(1, INT32)
        if self.rounding.data == "double":
            product = apply("unchecked_add", product, constant(2**30, INT64))
        y = apply("unchecked_shr", product, constant(31, INT64))
        y = apply("unchecked_cast", y, dtype=INT32)
        if self.rounding.data == "double":
            y = apply("unchecked_add", y, apply("unchecked_shr", y, constant(31, INT32)))
        halves = apply("unchecked_shr", y, apply("unchecked_sub", operands[2], constant(32, INT32)))
        return apply("unchecked_shr", apply("unchecked_add", halves, one), one)
