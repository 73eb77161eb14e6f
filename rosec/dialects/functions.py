"""The scalar functions, each with its type rule and its meaning in numpy.

`nn.map` applies one to tensors and `scalar.apply` to numbers. Integer arithmetic wraps.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from ml_dtypes import bfloat16
from xdsl.utils.exceptions import VerifyException

from rosec.dialects import threefry
from rosec.dialects.arrays import Array
from rosec.dialects.status import Status
from rosec.dialects.syntax import DType
from rosec.errors import RosecError

BOOL, BFLOAT16 = np.dtype(np.bool_), np.dtype(bfloat16)
_INT32, _FLOAT32 = np.dtype(np.int32), np.dtype(np.float32)
LARGEST_SIZE = 2**48
"""An entry point refuses a larger size, so arithmetic on sizes can often be shown not to wrap."""


@dataclass(frozen=True)
class ScalarFunction:
    arity: int
    kinds: str
    """numpy's letters for the element kinds that it takes."""
    compute: Callable[..., Any]
    rule: Literal["same", "compare", "select", "convert", "fixed"] = "same"
    cost: int = 1
    """Roughly, in vector instructions."""
    signature: tuple[DType, DType] | None = None
    """Under the rule `fixed`, the one type of its operands, and that of its result."""


def _divide(a: Array, b: Array) -> Any:
    """Integers truncate, and give 0 when the divisor is 0."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _shift(ufunc: np.ufunc) -> Callable[[Array, Array], Any]:
    """A count that is negative, or the width or more, shifts every bit out."""
    return lambda a, count: ufunc(a, np.where(count < 0, 8 * a.itemsize, count).astype(a.dtype))


def _cast(x: Array, dtype: DType) -> Any:
    """A float becomes an integer by truncating and saturating, and NaN becomes 0."""
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.astype(dtype)
    limits = np.iinfo(dtype)
    wide = np.nan_to_num(x.astype(np.float64))
    inside = (wide > limits.min) & (wide < limits.max)
    outside = np.where(wide > 0, dtype.type(limits.max), dtype.type(limits.min))
    return np.where(inside, np.where(inside, wide, 0).astype(dtype), outside)


CHECKS = {
    "checked_index": Status.ERROR_INDEX,
    "checked_extent": Status.ERROR_SHAPE,
    "checked_room": Status.ERROR_MEMORY,
    "checked_growing_room": Status.ERROR_ROOM,
}
"""The functions that pass a value on if it lies in a range, and otherwise end the call."""


class FailedCheckError(RosecError):
    def __init__(self, status: Status) -> None:
        super().__init__(status.meaning)
        self.status = status


def _check(status: Status) -> ScalarFunction:
    def compute(index: Array, lowest: Array, extent: Array) -> Array:
        if np.any((index < lowest) | (index >= extent)):
            raise FailedCheckError(status)
        return index

    return ScalarFunction(3, "i", compute)


def _transcendental(compute: Callable[..., Any], arity: int = 1) -> ScalarFunction:
    """In float64: numpy's float32 routines differ between processors, and so would constants."""
    return ScalarFunction(
        arity, "f", lambda *xs: compute(*(x.astype(np.float64) for x in xs)), cost=16
    )


FUNCTIONS: dict[str, ScalarFunction] = {
    "add": ScalarFunction(2, "fiu", np.add),
    "sub": ScalarFunction(2, "fiu", np.subtract),
    "mul": ScalarFunction(2, "fiu", np.multiply),
    "div": ScalarFunction(2, "fiu", _divide, cost=8),
    # With the dividend's sign; 0 for an integer divisor of 0.
    "rem": ScalarFunction(2, "fiu", np.fmod, cost=16),
    "neg": ScalarFunction(1, "fi", np.negative),
    "abs": ScalarFunction(1, "fiu", np.abs),
    # Both pass NaN on.
    "min": ScalarFunction(2, "fiu", np.minimum),
    "max": ScalarFunction(2, "fiu", np.maximum),
    "copysign": ScalarFunction(2, "f", np.copysign),
    "sqrt": ScalarFunction(1, "f", np.sqrt, cost=8),
    "floor": ScalarFunction(1, "f", np.floor),
    "ceil": ScalarFunction(1, "f", np.ceil),
    # Ties go to even.
    "round": ScalarFunction(1, "f", np.rint),
    "pow": _transcendental(np.power, arity=2),
    "sigmoid": _transcendental(lambda x: np.exp(-np.logaddexp(0, -x))),
    "erf": _transcendental(np.vectorize(math.erf, otypes="d")),
    "erfc": _transcendental(np.vectorize(math.erfc, otypes="d")),
    **{
        name: _transcendental(getattr(np, name))
        for names in ("exp expm1 log log1p sin cos tan", "sinh cosh tanh", "asin acos atan")
        for name in names.split()
    },
    **{name: _transcendental(getattr(np, name)) for name in ("asinh", "acosh", "atanh")},
    "eq": ScalarFunction(2, "fiub", np.equal, "compare"),
    "lt": ScalarFunction(2, "fiu", np.less, "compare"),
    "le": ScalarFunction(2, "fiu", np.less_equal, "compare"),
    "and": ScalarFunction(2, "iub", np.bitwise_and),
    "or": ScalarFunction(2, "iub", np.bitwise_or),
    "xor": ScalarFunction(2, "iub", np.bitwise_xor),
    "not": ScalarFunction(1, "iub", np.invert),
    "shl": ScalarFunction(2, "iu", _shift(np.left_shift)),
    # Arithmetic on signed integers.
    "shr": ScalarFunction(2, "iu", _shift(np.right_shift)),
    "select": ScalarFunction(3, "fiub", np.where, "select"),
    # `lower-to-kernels` makes each a test that may end the call, so no kernel holds one.
    **{name: _check(status) for name, status in CHECKS.items()},
    "cast": ScalarFunction(1, "fiub", _cast, "convert"),
    "bitcast": ScalarFunction(1, "fiu", lambda x, dtype: x.view(dtype), "convert"),
}

# `legalize-types` uses these where it has ruled out the special cases: overflow, a divisor of 0,
# a shift count outside the width, a value that the new type cannot hold.
FUNCTIONS |= {
    f"unchecked_{name}": FUNCTIONS[name]
    for name in ("add", "sub", "mul", "div", "rem", "shl", "shr", "cast")
}

# Of a number and two bounds in order. `use-ranges` forms it, since Arm has an instruction for some.
FUNCTIONS["unchecked_clamp"] = ScalarFunction(3, "i", np.clip)

# The identity, across which a compiler may not regroup arithmetic even under fast-math.
FUNCTIONS["fence"] = ScalarFunction(1, "f", np.positive)
# The first operand, whose value a compiler may not know. The second is what it is combined with.
FUNCTIONS["conceal"] = ScalarFunction(2, "f", lambda x, other: np.broadcast_arrays(x, other)[0])

DOTS: dict[str, tuple[DType, DType]] = {
    "dot_u8_i8": (np.dtype(np.uint8), np.dtype(np.int8)),
    "dot_i8": (np.dtype(np.int8), np.dtype(np.int8)),
    "dot_i16": (np.dtype(np.int16), np.dtype(np.int16)),
    "dot_bf16": (BFLOAT16, BFLOAT16),
}
"""Sums of the products of two int32 words' fields, with the type of each word's fields."""


def _dot(left: DType, right: DType) -> ScalarFunction:
    result, wide = (_FLOAT32, np.float64) if left == BFLOAT16 else (_INT32, np.int64)

    def fields(words: Array, dtype: DType) -> Array:
        return np.array(words, order="C")[..., None].view(dtype).astype(wide)

    def total(a: Array, b: Array) -> Any:
        return np.einsum("...k,...k", fields(a, left), fields(b, right))

    return ScalarFunction(2, "", total, "fixed", signature=(_INT32, result))


FUNCTIONS |= {name: _dot(*types) for name, types in DOTS.items()}
# The nearest bfloat16, with ties to even.
FUNCTIONS["round_bf16"] = ScalarFunction(
    1, "", lambda x: x.astype(BFLOAT16), "fixed", cost=6, signature=(_FLOAT32, _FLOAT32)
)

HIGH_PRODUCTS = {"mul_high": (0, 32), "mul_q31": (2**30, 31)}
"""Of two int32, the second not negative: what is added to their product, and the bits dropped."""


def _high_product(nudge: int, bits: int) -> ScalarFunction:
    def high(a: Array, b: Array) -> Any:
        return (a.astype(np.int64) * b + nudge) >> bits

    return ScalarFunction(2, "", high, "fixed", signature=(_INT32, _INT32))


FUNCTIONS |= {name: _high_product(*how) for name, how in HIGH_PRODUCTS.items()}


def _random_word(position: int) -> ScalarFunction:
    def word(*words: Array) -> Any:
        return threefry.threefry(*words)[position]

    return ScalarFunction(4, "", word, "fixed", cost=128, signature=(_INT32, _INT32))


FUNCTIONS |= {name: _random_word(position) for position, name in enumerate(threefry.WORDS)}

LIBRARY = (
    *("sqrt", "log", "erf", "erfc", "sin", "cos", "tan", "sinh", "cosh"),
    *("asin", "acos", "atan", "asinh", "acosh", "atanh"),
)
"""Functions of one float that C and Fortran both have, under these names."""

# What Fortran leaves undefined: a negative base, and a divisor of 0.
FUNCTIONS["unchecked_pow"] = FUNCTIONS["pow"]

_PRIMITIVES = {
    "f": {
        *("add", "sub", "mul", "div", "neg", "abs", "copysign", "lt", "le", "select"),
        *("unchecked_pow", "unchecked_rem", "fence", "conceal", *LIBRARY),
    },
    "i": {
        *("add", "sub", "mul", "min", "max", "eq", "lt", "le", "and", "or", "xor", "not", "select"),
        *(f"unchecked_{name}" for name in ("add", "sub", "mul", "div", "rem", "shl", "shr")),
        "unchecked_clamp",
    },
    "b": {"and", "or", "xor", "not", "select"},
}

REDUCERS = ("add", "mul", "min", "max", "and", "or")


def result_dtype(name: str, operands: Sequence[DType], target: DType | None = None) -> DType:
    """The type rule. Only conversions look at `target`."""
    if name not in FUNCTIONS:
        raise VerifyException(f"unknown function '{name}'")
    function = FUNCTIONS[name]
    if len(operands) != function.arity:
        raise VerifyException(f"{name} takes {function.arity} operands, not {len(operands)}")
    if function.rule == "select":
        if operands[0] != BOOL:
            raise VerifyException("the condition of select must be boolean")
        operands = operands[1:]
    if any(dtype != operands[0] for dtype in operands):
        raise VerifyException(f"{name} mixes {' and '.join(map(str, operands))}")
    if function.signature and operands[0] == function.signature[0]:
        return function.signature[1]
    if operands[0].kind not in function.kinds:
        raise VerifyException(f"{name} does not take {operands[0]}")
    if function.rule != "convert":
        return BOOL if function.rule == "compare" else operands[0]
    assert target is not None, "a conversion needs its target type"
    if name == "bitcast" and target.itemsize != operands[0].itemsize:
        raise VerifyException(f"bitcast from {operands[0]} to {target} changes the width")
    return target


def is_primitive(name: str, operand: DType, result: DType) -> bool:
    """Whether every back end can print this. `operand` is the type of the last operand."""
    if any(dtype.kind == "u" or dtype == np.float16 for dtype in (operand, result)):
        return False
    if FUNCTIONS[name].rule == "convert":
        may_not_fit = result.kind == "i" and not np.can_cast(operand, result)
        return BOOL not in (operand, result) and not (name == "cast" and may_not_fit)
    return name in _PRIMITIVES[operand.kind] and (operand == BOOL or operand.itemsize >= 4)


def compute(name: str, operands: Sequence[Array], dtype: DType) -> Array:
    function = FUNCTIONS[name]
    extra = (dtype,) if function.rule == "convert" else ()
    with np.errstate(all="ignore"):
        return np.asarray(function.compute(*operands, *extra)).astype(dtype, copy=False)


def check_reducer(name: str, dtype: DType) -> None:
    if name not in REDUCERS:
        raise VerifyException(f"cannot reduce with '{name}'")
    result_dtype(name, (dtype, dtype))


def identity(reducer: str, dtype: DType) -> Array:
    """The result of reducing nothing."""
    if reducer in ("min", "max"):
        low, high = (
            (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
        return np.array(high if reducer == "min" else low, dtype)
    zero = np.zeros((), dtype)
    return np.asarray(~zero) if reducer == "and" else np.array(reducer == "mul", dtype)
