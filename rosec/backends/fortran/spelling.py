"""How Fortran writes each type, number and scalar function."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rosec.backends.syntax import ARITHMETIC, Expression, Level, Spelling, call, infix, number
from rosec.dialects import index
from rosec.dialects.callers import is_real
from rosec.dialects.functions import BOOL, FUNCTIONS, LIBRARY
from rosec.dialects.index import Atom, Dim, Extremum, Quotient, Size
from rosec.dialects.syntax import DType

INDEX = "integer(int64)"
BITCASTS = ("float_bits", "float_from_bits", "double_bits", "double_from_bits")
"""Procedures of `support`, for the compiler whose `transfer` is slow."""


def kind(dtype: DType) -> str:
    if dtype == BOOL:
        return "c_bool"
    return f"{'real' if is_real(dtype) else 'int'}{8 * dtype.itemsize}"


def element_type(dtype: DType) -> str:
    family = "logical" if dtype == BOOL else "real" if is_real(dtype) else "integer"
    return f"{family}({kind(dtype)})"


def interoperable_type(dtype: DType) -> str:
    """`element_type`, under the name that a `bind(c)` procedure needs."""
    if is_real(dtype):
        return "real(c_float)" if dtype.itemsize == 4 else "real(c_double)"
    return "logical(c_bool)" if dtype == BOOL else f"integer(c_{kind(dtype)}_t)"


def scalar_type(dtype: DType) -> str:
    """Comparisons give the default kind, so only arrays hold one-byte logicals."""
    return "logical" if dtype == BOOL else element_type(dtype)


def is_subnormal(values: Any) -> Any:
    return (values != 0) & (abs(values) < np.finfo(values.dtype).tiny)


def literal(value: Any, suffixed: bool = True) -> str:
    """A numpy scalar. What has no literal is a named constant of `support`."""
    dtype, bits = value.dtype, 8 * value.dtype.itemsize
    if dtype == BOOL:
        return ".true." if value else ".false."
    if dtype.kind == "i" and value == np.iinfo(dtype).min:
        return f"lowest{bits}"
    if not np.isfinite(value):
        return (
            f"{'nan' if np.isnan(value) else 'infinity' if value > 0 else 'minus_infinity'}{bits}"
        )
    # The shortest text of a subnormal can lie below it, which gfortran calls an underflow.
    text = f"{value:.16e}" if dtype.kind == "f" and is_subnormal(value) else str(value)
    return f"{text}_{kind(dtype)}" if suffixed else text


def constant(value: Any) -> Expression:
    return replace(number(text := literal(value)), needs=(text,))


def widened(text: str) -> str:
    """An index expression, with a kind on the numbers that a default integer cannot hold."""
    return re.sub(r"\b\d{10,}\b", r"\g<0>_int64", text)


def size_expression(dim: Dim, names: Mapping[str, str]) -> str:
    """An expression of the sizes that is safe before they are checked, when one may be 0."""

    def spell(atom: Atom) -> str:
        if isinstance(atom, Quotient):
            parts = (typed_size(part, names) for part in (atom.numerator, atom.divisor))
            return f"floor_divide({', '.join(parts)})"
        if isinstance(atom, Extremum):
            return f"{atom.kind}({', '.join(sorted(typed_size(o, names) for o in atom.operands))})"
        assert isinstance(atom, Size)
        return names[atom.name]

    return widened(index.render(dim, spell))


def typed_size(dim: Dim, names: Mapping[str, str]) -> str:
    """The same as an argument, whose kind has to match."""
    return f"{dim}_int64" if isinstance(dim, int) else size_expression(dim, names)


def _ordered(symbol: str, level: Level) -> Spelling:
    """A compiler may regroup real arithmetic, but never across parentheses."""
    return Spelling(f"{{}} {symbol} {{}}", level, (level + 1, level + 1))


_REAL = {
    **ARITHMETIC,
    **{name: call(name) for name in ("abs", *LIBRARY)},
    "add": _ordered("+", Level.SUM),
    "sub": _ordered("-", Level.SUM),
    "mul": _ordered("*", Level.PRODUCT),
    "unchecked_pow": Spelling("{}**{}", Level.PRODUCT, (Level.ATOM, Level.ATOM)),
}
_GUARDED = {
    "lt": "less",
    "le": "at_most",
    "select": "choose",
    "copysign": "with_sign",
    "div": "quotient",
    "unchecked_rem": "remainder",
    "fence": "fence",
    "conceal": "conceal",
}
"""Functions of reals that fast-math would change. `fast_math` defines them."""
_INTEGER = {
    **ARITHMETIC,
    **{name: call(name, 2) for name in ("min", "max")},
    "unchecked_clamp": Spelling("min(max({}, {}), {})"),
    "and": call("iand", 2),
    "or": call("ior", 2),
    "xor": call("ieor", 2),
    "not": call("not"),
    "unchecked_rem": call("mod", 2),
    "unchecked_shl": call("shiftl", 2),
    "unchecked_shr": call("shifta", 2),
}
_LOGICAL = {
    "and": infix(".and.", Level.LOGIC),
    "or": infix(".or.", Level.LOGIC),
    "xor": infix(".neqv.", Level.LOGIC),
    "not": Spelling(".not. {}", Level.LOGIC, (Level.ATOM,)),
}


def function(name: str, operand: DType, result: DType, compiler: str) -> Spelling:
    bits = 8 * operand.itemsize
    if is_real(operand) and name in _GUARDED:
        return call(f"{_GUARDED[name]}{bits}", FUNCTIONS[name].arity)
    if name == "sqrt" and bits == 32:
        return call("root32")
    if name == "select":
        return Spelling("merge({1}, {2}, {0})")
    if name == "bitcast" and compiler == "flang":
        # There `transfer` is a call into the runtime library, which allocates.
        real = "float" if bits == 32 else "double"
        return call(f"{real}_from_bits" if is_real(result) else f"{real}_bits")
    if name == "bitcast":
        return Spelling(f"transfer({{}}, {literal(result.type(0))})")
    if name in ("cast", "unchecked_cast"):
        return Spelling(f"{'real' if is_real(result) else 'int'}({{}}, {kind(result)})")
    if operand.kind == "i" and name in ("add", "sub", "mul"):
        return call(f"wrapping_{name}{bits}", 2)
    return {"f": _REAL, "i": _INTEGER, "b": _LOGICAL}[operand.kind][name]
