"""Small functions for what C lacks or leaves undefined, and for what fast-math would change.

A file gets those that it calls. Pragmas cannot replace them all: clang ignores `float_control` on
Cortex-M, and elsewhere still takes NaN to be impossible.
"""

from collections.abc import Iterator
from string import Template

_SATURATE = """\
#if defined(__GNUC__) && defined(__ARM_FEATURE_SAT)
    if (low == INT8_MIN && high == INT8_MAX) return (int32_t)__builtin_arm_ssat(x, 8);
    if (low == INT16_MIN && high == INT16_MAX) return (int32_t)__builtin_arm_ssat(x, 16);
#endif
"""
"""GCC finds this instruction by itself only outside loops."""

_HIDE_ORIGIN = """\
#if defined(__GNUC__) && __GNUC__ >= 12 && !defined(__clang__)
    /* If it sees that a subscript is a comparison's 0 or 1, GCC 12 vectorises it as 0 or -1. */
    __asm__("" : "+r"(x));
#endif
"""

_ASSUMES_FINITE = "defined(__GNUC__) && __FINITE_MATH_ONLY__"
_MAY_REGROUP = f"""\
({_ASSUMES_FINITE}) || defined(__ASSOCIATIVE_MATH__) || \\
    defined(__RECIPROCAL_MATH__) || (defined(__clang__) && __clang_major__ < 18) || \\
    (defined(__GCC_IEC_559) && __GNUC__ < 12 && !__GCC_IEC_559)"""
"""GCC before 12 has only a macro that most Cortex-M cores leave at 0, and clang has none."""
_TELL_CLANG = """\
#if defined(__clang__) && __clang_major__ >= 18
#pragma clang fp reassociate(off) reciprocal(off)
#endif"""
"""For the rest of the file. Unlike `_hidden`, it lets the loops vectorise."""

_COMPARISON = Template(f"""\
static inline bool rosec_$name$f($real a, $real b) {{
#if {_ASSUMES_FINITE}
    /* The compiler takes NaN and infinity to be impossible, so the bits are compared. */
    union {{ $real value; $signed bits; }} x = {{a}}, y = {{b}};
    if (!__builtin_constant_p(a)) __asm__("" : "+r"(x.bits));
    if (!__builtin_constant_p(b)) __asm__("" : "+r"(y.bits));
    const $signed p = x.bits & $magnitude, q = y.bits & $magnitude;
    return p <= $infinity && q <= $infinity &&
           (x.bits < 0 ? -p : p) $symbol (y.bits < 0 ? -q : q);
#else
    return a $symbol b;
#endif
}}""")

_SPECIAL = Template(f"""\
/* NaN or an infinity, whose use fast-math would make undefined if the compiler could see it. */
static inline $real rosec_special$f($signed bits) {{
    union {{ $signed bits; $real value; }} both = {{bits}};
#if {_ASSUMES_FINITE}
    __asm__("" : "+r"(both.bits));
#endif
    return both.value;
}}""")


def _hidden(name: str, *depends_on: str) -> str:
    """Lines after which the compiler knows nothing of a variable."""

    def statement(constraint: str) -> str:
        inputs = "".join(f' : "{constraint}"({each})' for each in depends_on)
        return f'    __asm__("" : "+{constraint}"({name}){inputs});'

    return f"""\
#if {_MAY_REGROUP}
#if defined(__arm__) && $fpu
{statement("$register")}
#elif defined(__SSE2__)
{statement("x")}
#else
{statement("r")}
#endif
#endif"""


_FENCE = Template(f"""\
{_TELL_CLANG}
/* Fast-math cannot regroup arithmetic across this. */
static inline $real rosec_fence$f($real x) {{
{_hidden("x")}
    return x;
}}""")

_CONCEALMENT = Template(f"""\
/* Fast-math cannot tell that x, which is about to meet the other number, may be infinite. */
static inline $real rosec_conceal$f($real x, $real other) {{
    (void)other;
{_hidden("x")}
    return x;
}}""")

_DIVISION = Template(f"""\
{_TELL_CLANG}
/* Fast-math would multiply by the reciprocal of a divisor that it knows or sees again. */
static inline $real rosec_div$f($real a, $real b) {{
{_hidden("b", "a")}
    return a / b;
}}""")

_ROOT = Template("""\
static inline $real rosec_sqrt$f($real x) {
#if defined(__GNUC__) && defined(__SSE2__) && defined(__FAST_MATH__)
    /* On x86, fast-math estimates the root of a float. */
    double wide = (double)x;
    __asm__("" : "+x"(wide));
    return ($real)sqrt(wide);
#else
    return sqrt$f(x);
#endif
}""")


def _of_width(bits: int, real: str) -> Iterator[tuple[str, str]]:
    signed, unsigned = f"int{bits}_t", f"uint{bits}_t"
    pair = f"{signed} a, {signed} b"
    union = f"const union {{ {real} value; {signed} bits; }} both"

    def function(
        result: str, name: str, parameters: str, *body: str, first: str = ""
    ) -> tuple[str, str]:
        statements = first + "".join(f"    {statement};\n" for statement in body)
        return name, f"static inline {result} {name}({parameters}) {{\n{statements}}}"

    for name, symbol in (("add", "+"), ("sub", "-"), ("mul", "*")):
        result = f"return ({signed})(({unsigned})a {symbol} ({unsigned})b)"
        yield function(signed, f"wrapping_{name}{bits}", pair, result)
    # In place, a comparison that the operands' types or masks decide would draw a warning.
    for name, symbol in (("eq", "=="), ("lt", "<"), ("le", "<=")):
        yield function("bool", f"{name}{bits}", pair, f"return a {symbol} b")
    yield function(signed, f"min{bits}", pair, "return a < b ? a : b")
    yield function(signed, f"max{bits}", pair, "return a < b ? b : a")
    yield function(
        signed,
        f"clamp{bits}",
        f"{signed} x, {signed} low, {signed} high",
        "return x < low ? low : x > high ? high : x",
        first=_SATURATE * (bits == 32),
    )
    yield function(signed, f"as_index{bits}", f"{signed} x", "return x", first=_HIDE_ORIGIN)
    yield function(signed, f"floor_divide{bits}", pair, "return a / b - (a % b < 0)")
    yield function(
        signed, f"{real}_bits", f"{real} x", f"{union} = {{.value = x}}", "return both.bits"
    )
    yield function(
        real, f"{real}_from_bits", f"{signed} x", f"{union} = {{.bits = x}}", "return both.value"
    )


def _against_fast_math(bits: int, real: str, suffix: str) -> Iterator[tuple[str, str]]:
    fields = {
        "real": real,
        "signed": f"int{bits}_t",
        "f": suffix,
        "magnitude": f"INT{bits}_MAX",
        "infinity": "0x7f800000" if bits == 32 else "0x7ff0000000000000",
        "fpu": f"defined(__ARM_FP) && (__ARM_FP & {bits // 8})",
        "register": "t" if bits == 32 else "w",
    }
    for name, symbol in (("lt", "<"), ("le", "<=")):
        yield f"rosec_{name}{suffix}", _COMPARISON.substitute(fields, name=name, symbol=symbol)
    templates = {
        "special": _SPECIAL,
        "fence": _FENCE,
        "conceal": _CONCEALMENT,
        "div": _DIVISION,
        "sqrt": _ROOT,
    }
    for name, template in templates.items():
        yield f"rosec_{name}{suffix}", template.substitute(fields)


HELPERS = dict(
    [
        *_of_width(32, "float"),
        *_of_width(64, "double"),
        *_against_fast_math(32, "float", "f"),
        *_against_fast_math(64, "double", ""),
    ]
)
"""Each one's definition, by its name."""
