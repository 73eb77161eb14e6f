"""The tangents of the scalar functions. At kinks they follow PyTorch."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import TypeAlias

from rosec.building.tensor import Tensor, apply, scalar, where
from rosec.dialects import nn

Tangent: TypeAlias = Tensor | None
"""None is a zero that needs no code."""

exp, log, sqrt = (partial(apply, name) for name in ("exp", "log", "sqrt"))

_SLOPES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "abs": lambda x, y: _sign(x),
    "sqrt": lambda x, y: 0.5 / y,
    "exp": lambda x, y: y,
    "expm1": lambda x, y: exp(x),
    "log": lambda x, y: 1 / x,
    "log1p": lambda x, y: 1 / (1 + x),
    "sigmoid": lambda x, y: y * (1 - y),
    "tanh": lambda x, y: 1 - y * y,
    "erf": lambda x, y: 2 / math.sqrt(math.pi) * exp(-x * x),
    "erfc": lambda x, y: -2 / math.sqrt(math.pi) * exp(-x * x),
    "sin": lambda x, y: apply("cos", x),
    "cos": lambda x, y: -apply("sin", x),
    "tan": lambda x, y: 1 + y * y,
    "sinh": lambda x, y: apply("cosh", x),
    "cosh": lambda x, y: apply("sinh", x),
    "asin": lambda x, y: 1 / sqrt((1 - x) * (1 + x)),
    "acos": lambda x, y: -1 / sqrt((1 - x) * (1 + x)),
    "atan": lambda x, y: 1 / (1 + x * x),
    "asinh": lambda x, y: 1 / sqrt(1 + x * x),
    "acosh": lambda x, y: 1 / sqrt((x - 1) * (x + 1)),
    "atanh": lambda x, y: 1 / ((1 - x) * (1 + x)),
}
"""dy/dx for each function y of one argument x."""


def total(terms: Iterable[Tangent]) -> Tangent:
    present = [term for term in terms if term is not None]
    return reduce(operator.add, present) if present else None


def tangent_of_map(op: nn.MapOp, xs: Sequence[Tensor], y: Tensor, ts: Sequence[Tangent]) -> Tangent:
    """Given at least one tangent. The result may still have to be broadcast."""
    name = op.function.data
    match name, xs, ts:
        case (("floor" | "ceil" | "round"), _, _):
            return None
        case "cast", _, [Tensor() as t]:
            return t.cast(y.dtype)
        case "neg", _, [Tensor() as t]:
            return -t
        case "abs", [x], [Tensor() as t] if op.convention == "first":
            return where(x < 0, -t, t)
        case _, [x], [Tensor() as t]:
            return t * _flattened(op, x, _SLOPES[name](x, y))
        case "select", [condition, _, _], [_, chosen, otherwise]:
            return _choice(condition, chosen, otherwise, op.convention)
        case (("min" | "max"), [a, b], [ta, tb]):
            return _extremum(op, a, b, y, ta, tb)
        case "add", _, _:
            return total(ts)
        case "sub", _, [ta, tb]:
            return _difference(ta, tb)
        case "mul", [a, b], [Tensor() as t, _] if a.value is b.value:
            return t * (2 * a)
        case "mul", [a, b], [ta, tb]:
            return total([_times(ta, b), _times(tb, a)])
        case "div", [_, b], [ta, tb]:
            numerator = _difference(ta, _times(tb, y))
            return None if numerator is None else numerator / b
        case "rem", [a, b], [ta, tb]:
            return _difference(ta, _times(tb, apply("round", (a - y) / b)))
        case "copysign", [a, _], [ta, _]:
            return _times(ta, _sign(a) * _sign(y))
        case "pow", [a, b], [ta, tb]:
            by_base = _choice(b.equals(0), None, b * apply("pow", a, b - 1), "guard")
            by_exponent = _choice(a.equals(0) & (b >= 0), None, y * log(a), "guard")
            return total([_times(ta, _flattened(op, a, by_base)), _times(tb, by_exponent)])
    raise NotImplementedError(f"{name} has no tangent")


def _sign(x: Tensor) -> Tensor:
    """NaN passes through, but a 0 does not, since it would bring its tangent along."""
    return where(x > 0, 1, where(x < 0, -1, where(x.equals(0), 0, x)))


def _flattened(op: nn.MapOp, x: Tensor, slope: Tensor) -> Tensor:
    return _choice(x.equals(0), None, slope, "guard") if op.convention == "flat" else slope


def _times(t: Tangent, factor: Tensor | float) -> Tangent:
    return None if t is None else t * factor


def _difference(a: Tangent, b: Tangent) -> Tangent:
    if b is None:
        return a
    return -b if a is None else a - b


def _choice(
    condition: Tensor, chosen: Tangent, otherwise: Tangent, kink: str | None = None
) -> Tensor:
    dtype = next(t.dtype for t in (chosen, otherwise) if t is not None)
    sides = (scalar(0, dtype) if t is None else t for t in (chosen, otherwise))
    return apply("select", condition, *sides, kink=kink)


def _extremum(op: nn.MapOp, a: Tensor, b: Tensor, y: Tensor, ta: Tangent, tb: Tangent) -> Tangent:
    reaches = operator.ge if op.function.data == "max" else operator.le
    if op.convention == "first":
        return _choice(reaches(a, b), ta, tb)
    # From the result, so that the input of a ReLU need not be kept.
    plain = _choice(reaches(b, y), tb, ta)
    if op.convention == "both":
        return _choice(a.equals(b), _times(total([ta, tb]), 0.5), plain)
    return plain
