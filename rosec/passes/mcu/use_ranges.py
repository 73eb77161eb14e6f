"""Finds the range of each integer in a kernel, and drops the guards that it cannot trip.

`legalize-types` wraps every narrow result, and a gather clamps its index in 64 bits. On a 32-bit
core without vectors, those cost more than the fixed-point arithmetic between them.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import scalar
from rosec.dialects.syntax import DType
from rosec.dialects.types import dtype_of
from rosec.passes.levels import Level
from rosec.passes.loop.arithmetic.builder import Builder, Number
from rosec.passes.rewriting import erase

INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)

_WRAPPING = ("add", "sub", "mul")
_EXTREME_AT_CORNERS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "min": min,
    "max": max,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "mul_high": lambda a, b: a * b >> 32,
    "mul_q31": lambda a, b: (a * b + 2**30) >> 31,
}


@dataclass(frozen=True)
class UseRanges(ModulePass):
    """Drop integer clamps and wraps that change nothing, and do in 32 bits what fits them."""

    name = "use-ranges"
    takes = (Level.LOOP,)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            simplifier = _Simplifier()
            for each in list(function.walk()):
                if isinstance(each, scalar.ApplyOp) and _is_of_integers(each):
                    simplifier.visit(each)
            for each in reversed(list(function.walk())):
                is_scalar = isinstance(each, scalar.ApplyOp | scalar.ConstantOp)
                if is_scalar and each.results[0].first_use is None:
                    erase(each)


@dataclass(frozen=True)
class _Range:
    low: int
    high: int

    @staticmethod
    def of(dtype: DType) -> "_Range":
        return _Range(np.iinfo(dtype.name).min, np.iinfo(dtype.name).max)

    def fits(self, dtype: DType, spare_bits: int = 0) -> bool:
        whole = _Range.of(dtype)
        return whole.low >> spare_bits <= self.low and self.high <= whole.high >> spare_bits


def _is_of_integers(op: scalar.ApplyOp) -> bool:
    return dtype_of(op.result).kind == dtype_of(op.operands[-1]).kind == "i"


def _arguments(x: Number, function: str) -> list[Number]:
    """Of the operation that gives `x`, if it applies this function in either of its forms."""
    op = x.value.owner
    if isinstance(op, scalar.ApplyOp) and _is_of_integers(op) and _plain(op) == function:
        return [Number(x.builder, value) for value in op.operands]
    return []


def _with_number(x: Number, function: str) -> tuple[Number, int] | None:
    """The operands of `x`, if it applies this function to a constant and cannot wrap."""
    arguments, op = _arguments(x, function), x.value.owner
    if arguments and arguments[1].known is not None and isinstance(op, scalar.ApplyOp):
        return (arguments[0], int(arguments[1].known)) if op.function.data != function else None
    return None


def _plain(op: scalar.ApplyOp) -> str:
    return op.function.data.removeprefix("unchecked_")


class _Simplifier:
    def __init__(self) -> None:
        self._builder = Builder(self._simplified)
        self._ranges: dict[SSAValue, _Range] = {}

    def visit(self, op: scalar.ApplyOp) -> None:
        self._builder.anchor, result = op, Number(self._builder, op.result)
        # In program order, so that the recursion stays shallow.
        self._range(result)
        if new := self._simplified(op.function.data, self._builder.operands(), result.dtype):
            self._builder.replace(new)

    def _range(self, x: Number) -> _Range:
        if x.value not in self._ranges:
            op, found = x.value.owner, None
            if x.known is not None:
                found = _Range(int(x.known), int(x.known))
            elif isinstance(op, scalar.ApplyOp) and _is_of_integers(op):
                found = self._exact(_plain(op), _arguments(x, _plain(op)))
            self._ranges[x.value] = found if found and found.fits(x.dtype) else _Range.of(x.dtype)
        return self._ranges[x.value]

    def _exact(self, function: str, operands: Sequence[Number]) -> _Range | None:
        """Of a result that has all the bits that it needs."""
        ranges = [self._range(x) for x in operands if x.dtype.kind == "i"]
        a, b = ranges[0], ranges[-1]
        match function:
            case "cast":
                return a
            case "select":
                return _Range(min(a.low, b.low), max(a.high, b.high))
            case "clamp":
                return _Range(ranges[1].low, b.high)
            case "and" if max(a.low, b.low) >= 0:
                return _Range(0, min(each.high for each in ranges if each.low >= 0))
            case "max" if _is_magnitude(*operands) and a.low > _Range.of(operands[0].dtype).low:
                return _Range(0, max(-a.low, a.high))
            case "shl" | "shr":
                b = _Range(*(min(max(n, 0), 8 * operands[0].dtype.itemsize - 1) for n in _ends(b)))
        if function not in _EXTREME_AT_CORNERS:
            return None
        corners = [_EXTREME_AT_CORNERS[function](*pair) for pair in product(_ends(a), _ends(b))]
        return _Range(min(corners), max(corners))

    def _simplified(self, name: str, operands: Sequence[Number], dtype: DType) -> Number | None:
        function, (a, b) = name.removeprefix("unchecked_"), (operands[0], operands[-1])
        if function == "cast":
            inner = _arguments(a, "cast")
            is_undone = inner and inner[0].dtype == dtype and self._range(inner[0]).fits(a.dtype)
            return inner[0] if is_undone else None
        if function == "shr" and (lifted := _arguments(a, "shl")) and b.known is not None:
            is_wrap = lifted[1].known == b.known
            return (
                lifted[0] if is_wrap and self._range(lifted[0]).fits(dtype, int(b.known)) else None
            )
        if function in ("min", "max") and (chosen := self._always_chosen(function, a, b)):
            return chosen
        if function == "mul" and b.known == 1:
            return a
        if function in ("add", "sub", "shl", "shr") and b.known == 0:
            return a
        if name.startswith(("unchecked_", "mul_")) and dtype == INT32 and b.known is not None:
            exact = self._exact(function, operands)
            if exact and exact.low == exact.high and exact.fits(dtype):
                return a.like(exact.low)
            if merged := self._merged(function, a, int(b.known)):
                return merged
        if function == "and" and b.known == 0:
            return b
        if function in (*_WRAPPING, "min", "max") and (exact := self._exact(function, operands)):
            if dtype == INT64 and exact.fits(INT32) and all(map(_is_widened, operands)):
                return a.unchecked_cast(INT32).apply(name, b.unchecked_cast(INT32)).cast(INT64)
            if name in _WRAPPING and exact.fits(dtype):
                return a.apply(f"unchecked_{name}", b)
        if function == "min" and dtype == INT32 and (floored := _arguments(a, "max")):
            x, low = floored
            if low.known is not None and b.known is not None and low.known <= b.known:
                return x.apply("unchecked_clamp", low, b)
        return None

    def _merged(self, function: str, x: Number, number: int) -> Number | None:
        """A rescaling's chain of shifts and constant terms becomes one sum and one shift."""

        def plus(x: Number, term: int) -> Number | None:
            span = self._range(x)
            fits = abs(term) < 2**31 and _Range(span.low + term, span.high + term).fits(INT32)
            return x.apply("unchecked_add", term) if fits else None

        added, shifted = _with_number(x, "add"), _with_number(x, "shr")
        if function == "mul_q31" and number == 2**30:
            return (total := plus(x, 1)) and total >> 1
        if function == "add" and added:
            return plus(added[0], added[1] + number)
        if function == "add" and shifted and _with_number(shifted[0], "add"):
            return (total := plus(shifted[0], number << shifted[1])) and total >> shifted[1]
        if function != "shr":
            return None
        if shifted:
            return shifted[0] >> min(shifted[1] + number, 31)
        inner, term = added or (x, 0)
        if (deeper := _with_number(inner, "shr")) and added and deeper[1] + number < 32:
            return (total := plus(deeper[0], term << deeper[1])) and total >> deeper[1] + number
        lifted = _with_number(inner, "shl")
        scaled = (lifted[0], 1 << lifted[1]) if lifted else _with_number(inner, "mul")
        if scaled and scaled[1] % (1 << number) == 0:
            span = self._range(scaled[0])
            if _Range(*sorted(end * scaled[1] for end in _ends(span))).fits(INT32):
                return plus(scaled[0].apply("unchecked_mul", scaled[1] >> number), term >> number)
        return None

    def _always_chosen(self, function: str, a: Number, b: Number) -> Number | None:
        for smaller, larger in ((a, b), (b, a)):
            if self._range(smaller).high <= self._range(larger).low:
                return smaller if function == "min" else larger
        return None


def _ends(span: _Range) -> tuple[int, int]:
    return span.low, span.high


def _is_magnitude(a: Number, b: Number) -> bool:
    """Whether `b` is `0 - a`."""
    negated = _arguments(b, "sub")
    return bool(negated and negated[0].known == 0 and negated[1].value is a.value)


def _is_widened(x: Number) -> bool:
    """Whether an int64 is at hand as an int32."""
    if x.known is not None:
        return _Range(int(x.known), int(x.known)).fits(INT32)
    return [each.dtype for each in _arguments(x, "cast")] == [INT32]
