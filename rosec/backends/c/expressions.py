"""How C spells numbers and the scalar functions."""

import numpy as np

from rosec.backends.header import c_type
from rosec.backends.syntax import ARITHMETIC, Expression, Level, Spelling, call, infix, number
from rosec.dialects.arrays import Array
from rosec.dialects.syntax import DType

_TIGHT = (Level.ATOM, Level.ATOM)
_LOGIC = {
    "and": infix("&&", Level.LOGIC),
    "or": infix("||", Level.LOGIC),
    "xor": Spelling("{} ^ {}", Level.LOGIC, _TIGHT),
    "not": Spelling("!{}", Level.ATOM, _TIGHT),
}
# Compilers ask for parentheses around whatever is mixed with these.
_BITWISE = {
    "and": Spelling("{} & {}", Level.LOGIC, _TIGHT),
    "or": Spelling("{} | {}", Level.LOGIC, _TIGHT),
    "xor": Spelling("{} ^ {}", Level.LOGIC, _TIGHT),
    "not": Spelling("~{}", Level.ATOM, _TIGHT),
    "unchecked_shr": Spelling("{} >> {}", Level.LOGIC, _TIGHT),
    "unchecked_rem": infix("%", Level.PRODUCT),
}
_SELECT = Spelling("{} ? {} : {}", Level.CHOICE, (Level.COMPARISON, Level.SUM, Level.SUM))
_MATH_NAMES = {"abs": "fabs", "unchecked_pow": "pow", "unchecked_rem": "fmod"}


def numerals(values: Array) -> list[str]:
    """Each value as a constant expression that reads back with the same bits."""
    if values.dtype.kind == "b":
        return ["true" if value else "false" for value in values.tolist()]
    if values.dtype.kind == "i":
        # The lowest value has no literal: its magnitude does not fit the type.
        lowest, name = np.iinfo(values.dtype).min, f"{values.dtype.name.upper()}_MIN"
        return [name if value == lowest else str(value) for value in values.tolist()]
    texts = [str(value) + _suffix(values.dtype) for value in values]
    for at in np.flatnonzero(~np.isfinite(values)):
        sign = "-" if np.signbit(values[at]) else ""
        texts[at] = sign + ("NAN" if np.isnan(values[at]) else "INFINITY")
    return texts


def literal(value: Array) -> Expression:
    """A numeral that also has the right type inside an expression."""
    (text,) = numerals(value.reshape(1))
    if value.dtype.kind == "f" and not np.isfinite(value):
        bits = literal(value.view(f"i{value.itemsize}"))
        return call(f"rosec_special{_suffix(value.dtype)}")(Expression(f"{bits.text} /* {text} */"))
    if value.dtype == np.int64 and text != "INT64_MIN":
        return number(f"{'-' if value < 0 else ''}INT64_C({abs(int(value))})")
    return number(text)


def _suffix(dtype: DType) -> str:
    return "f" if dtype == np.float32 else ""


def cast(dtype: DType) -> Spelling:
    return Spelling(f"({c_type(dtype)}){{}}", Level.ATOM, _TIGHT)


def spelling(function: str, arity: int, operand: DType, result: DType) -> Spelling:
    """For a primitive function. `operand` is the type of its last operand."""
    bits = 8 * operand.itemsize
    match function, operand.kind, result.kind:
        case "select", _, _:
            return _SELECT
        case "bitcast", "f", "i":
            return call(f"{c_type(operand)}_bits", 1)
        case "bitcast", "i", "f":
            return call(f"{c_type(result)}_from_bits", 1)
        case "bitcast" | "cast" | "unchecked_cast", _, _:
            return cast(result)
        case _, "b", _:
            return _LOGIC[function]
        case "add" | "sub" | "mul", "i", _:
            return call(f"wrapping_{function}{bits}", 2)
        case "min" | "max" | "eq" | "lt" | "le", "i", _:
            return call(f"{function}{bits}", 2)
        case "lt" | "le" | "div" | "sqrt" | "fence" | "conceal", "f", _:
            return call(f"rosec_{function}{_suffix(operand)}", arity)
        case "mul_high" | "mul_q31", _, _:
            return call(f"rosec_{function}", 2)
        case "unchecked_clamp", _, _:
            return call(f"clamp{bits}", 3)
        case "unchecked_shl", "i", _:
            return Spelling(f"(int{bits}_t)((uint{bits}_t){{}} << {{}})", Level.ATOM, _TIGHT)
        case _, "i", _ if function in _BITWISE:
            return _BITWISE[function]
    if function in ARITHMETIC:
        return ARITHMETIC[function]
    return call(_MATH_NAMES.get(function, function) + _suffix(operand), arity)
