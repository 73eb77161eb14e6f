"""The scalar functions on numbers that depend on the model's sizes.

Exporters compute shapes with ordinary tensor arithmetic. An element of such a tensor is a Python
number, an integer `Expr`, a `Ratio`, a `Condition`, or None where none of them can express it.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np

from rosec.building import limits
from rosec.dialects import functions, index
from rosec.dialects.index import Dim, Expr
from rosec.dialects.syntax import DType

_SHORT_FRACTION = 1 << 12


@dataclass(frozen=True)
class Ratio:
    """A floating-point number that equals `numerator / denominator`, or is its rounding."""

    numerator: Dim
    denominator: int = 1


@dataclass(frozen=True)
class Condition:
    """True when none of the margins is negative."""

    margins: tuple[Dim, ...]


def is_number(element: Any) -> bool:
    return isinstance(element, int | float)


def compute(function: str, elements: tuple[Any, ...], source: DType, target: DType) -> Any:
    """One element of `nn.map`, whose last operand has the type `source`."""
    element = _compute(function, elements, source, target)
    if isinstance(element, Condition):
        return element if all(map(is_manageable, element.margins)) else None
    dim = element.numerator if isinstance(element, Ratio) else element
    return element if not isinstance(dim, Expr) or is_manageable(dim) else None


def is_manageable(dim: Dim) -> bool:
    """Proofs about an expression take time that grows quickly with its size."""
    factors = sum(power for monomial in index.terms(dim) for _, power in monomial)
    beyond = islice(index.nested_atoms(dim), limits.SIZE_ATOMS, None)
    return factors <= limits.SIZE_ATOMS and next(beyond, None) is None


def _compute(function: str, elements: tuple[Any, ...], source: DType, target: DType) -> Any:
    if function == "select":
        condition, chosen, otherwise = elements
        if is_number(condition):
            return chosen if condition else otherwise
        return chosen if chosen == otherwise else _select(condition, chosen, otherwise, source)
    if function == "checked_index":
        return elements[0]
    if all(map(is_number, elements)):
        return functions.compute(function, [np.array(e, source) for e in elements], target).item()
    if None in elements:
        return None
    if function == "cast":
        return _cast(elements[0], target)
    if source.kind == "b":
        return _logic(function, elements)
    if source.kind == "f":
        return _float_arithmetic(function, elements)
    return _integer_arithmetic(function, elements)


def _all_of(*margins: Dim) -> bool | Condition:
    if any(index.at_most(margin, -1) for margin in margins):
        return False
    doubtful = tuple(margin for margin in margins if not index.nonnegative(margin))
    return Condition(doubtful) if doubtful else True


def indicator(condition: bool | Condition) -> Dim:
    """1 where it holds, and 0 elsewhere."""
    if not isinstance(condition, Condition):
        return int(condition)
    least = reduce(index.minimum, condition.margins)
    return index.minimum(index.maximum(least + 1, 0), 1)


def _select(condition: Condition | None, chosen: Any, otherwise: Any, dtype: DType) -> Any:
    if None in (condition, chosen, otherwise) or dtype.kind not in "iu":
        return None
    assert condition is not None
    # Exporters spell minima and maxima so.
    if condition.margins in ((chosen - otherwise,), (chosen - otherwise - 1,)):
        return index.maximum(chosen, otherwise)
    if condition.margins in ((otherwise - chosen,), (otherwise - chosen - 1,)):
        return index.minimum(chosen, otherwise)
    return otherwise + (chosen - otherwise) * indicator(condition)


def _truncate(numerator: Dim, divisor: Dim) -> Dim | None:
    if index.at_most(divisor, -1):
        numerator, divisor = -numerator, -divisor
    if not index.at_most(1, divisor):
        return None
    if index.nonnegative(numerator) or numerator % divisor == 0:
        return numerator // divisor
    return index.maximum(numerator, 0) // divisor - index.maximum(-numerator, 0) // divisor


def _cast(element: Expr | Ratio | Condition, target: DType) -> Any:
    if isinstance(element, Condition):
        number = indicator(element)
        return element if target.kind == "b" else Ratio(number) if target.kind == "f" else number
    if target.kind == "b":
        top = element.numerator if isinstance(element, Ratio) else element
        return _all_of(index.maximum(top, -top) - 1)
    # Narrower types cannot hold a size.
    if target.itemsize < 4:
        return None
    if target.kind == "f":
        return Ratio(element) if isinstance(element, Expr) else element
    ratio = Ratio(element) if isinstance(element, Expr) else element
    whole = _truncate(ratio.numerator, ratio.denominator)
    return whole if whole is None or target.kind == "i" or index.nonnegative(whole) else None


def _logic(function: str, elements: tuple[Any, ...]) -> Any:
    match function, elements:
        case "not", (Condition((margin,)),):
            return _all_of(-margin - 1)
        case "and", (Condition(left), Condition(right)):
            return Condition(left + right)
        case "and" | "or", (bool(known), other) | (other, bool(known)):
            return other if known == (function == "and") else known
        case "xor", (False, other) | (other, False):
            return other
    a, b = indicator(elements[0]), indicator(elements[-1])
    differ = index.maximum(a - b, b - a)
    margins = {"not": -a, "or": a + b - 1, "xor": differ - 1, "eq": -differ}
    return _all_of(margins[function]) if function in margins else None


def _integer_arithmetic(function: str, elements: tuple[Dim, ...]) -> Any:
    a, b = elements[0], elements[-1]
    match function:
        case "add":
            return a + b
        case "sub":
            return a - b
        case "mul":
            return a * b
        case "div":
            return _truncate(a, b)
        case "rem":
            quotient = _truncate(a, b)
            return None if quotient is None else a - b * quotient
        case "neg":
            return -a
        case "abs":
            return index.maximum(a, -a)
        case "min":
            return index.minimum(a, b)
        case "max":
            return index.maximum(a, b)
        case "eq":
            return _all_of(a - b, b - a)
        case "le":
            return _all_of(b - a)
        case "lt":
            return _all_of(b - a - 1)
    return None


def _exact_ratio(element: float | Ratio) -> Ratio | None:
    """The element, if multiplying a size by it involves no rounding."""
    if isinstance(element, Ratio):
        return element if element.denominator.bit_count() == 1 else None
    if not np.isfinite(element):
        return None
    top, bottom = Fraction(element).as_integer_ratio()
    return Ratio(top, bottom) if max(abs(top), bottom) <= _SHORT_FRACTION else None


def _float_arithmetic(function: str, elements: tuple[Any, ...]) -> Any:
    if function in ("floor", "ceil"):
        top, bottom = elements[0].numerator, elements[0].denominator
        return Ratio(top // bottom if function == "floor" else index.ceil_divide(top, bottom))
    a, b = _exact_ratio(elements[0]), _exact_ratio(elements[-1])
    if a is None or b is None:
        return None
    if function == "mul":
        return Ratio(a.numerator * b.numerator, a.denominator * b.denominator)
    left, right = a.numerator * b.denominator, b.numerator * a.denominator
    if function == "div":
        return Ratio(left, right) if isinstance(right, int) and right > 0 else None
    if function in ("add", "sub", "min", "max", "neg"):
        return Ratio(_integer_arithmetic(function, (left, right)), a.denominator * b.denominator)
    return _integer_arithmetic(function, (left, right)) if function in ("eq", "le", "lt") else None
