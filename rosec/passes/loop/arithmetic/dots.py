"""bfloat16, dot products of words and high products, where no instruction computes them."""

from collections.abc import Callable
from functools import partial

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from rosec.dialects import scalar
from rosec.dialects.functions import BFLOAT16, DOTS, HIGH_PRODUCTS
from rosec.dialects.syntax import DType
from rosec.passes.loop.arithmetic import integers
from rosec.passes.loop.arithmetic.builder import Builder, Number, select
from rosec.passes.loop.arithmetic.formats import bits_of

_HIGH_HALF = -(1 << 16)
_MAGNITUDE, _INFINITY, _QUIET = 0x7FFFFFFF, 0x7F800000, 0x00400000


def nearest_bfloat16(x: Number) -> Number:
    """A carry out of the fraction raises the exponent, at the last to infinity's."""
    bits = bits_of(x)
    rounded = bits + ((bits >> 16) & 1).apply("unchecked_add", 0x7FFF)
    is_nan = (bits & _MAGNITUDE) > _INFINITY
    return (select(is_nan, bits | _QUIET, rounded) & _HIGH_HALF).bitcast(np.float32)


def field_by_field(types: tuple[DType, DType], a: Number, b: Number) -> Number:
    pairs = zip(*map(_fields, (a, b), types), strict=True)
    first, *others = (x * y for x, y in pairs)
    total: Number = sum(others, first)
    return total


def _fields(word: Number, dtype: DType) -> list[Number]:
    if dtype == BFLOAT16:
        return [half.bitcast(np.float32) for half in (word << 16, word & _HIGH_HALF)]
    return [integers.wrap(word >> start, dtype) for start in range(0, 32, integers.width(dtype))]


def _in_64_bits(nudge: int, bits: int, a: Number, b: Number) -> Number:
    product = a.cast(np.int64).apply("unchecked_mul", b.cast(np.int64))
    rounded = product.apply("unchecked_add", nudge) if nudge else product
    return (rounded >> bits).unchecked_cast(np.int32)


PRODUCTS: dict[str, Callable[..., Number]] = {
    **{name: partial(field_by_field, types) for name, types in DOTS.items()},
    **{name: partial(_in_64_bits, *how) for name, how in HIGH_PRODUCTS.items()},
}


def spell_out(module: ModuleOp) -> None:
    """For a printer that knows none of these, and is given another target's IR."""
    builder = Builder(lambda *_: None)
    for op in [each for each in module.walk() if isinstance(each, scalar.ApplyOp)]:
        builder.anchor, name = op, op.function.data
        if name in PRODUCTS:
            builder.replace(PRODUCTS[name](*builder.operands()))
        elif name == "round_bf16":
            builder.replace(nearest_bfloat16(*builder.operands()))
    builder.remove_unused()
