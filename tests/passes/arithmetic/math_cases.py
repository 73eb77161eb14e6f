"""Operands for every function of float32 and float64, and what makes a result wrong."""

import re
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from rosec.dialects import functions
from scripts.measure_ulps import SUBJECTS, Call, reference, sample, ulps

DTYPES = (np.float32, np.float64)
EXACT = [
    name
    for name, function in functions.FUNCTIONS.items()
    if "f" in function.kinds and function.rule in ("same", "compare")
    if name not in SUBJECTS and not name.startswith("unchecked_") and name != "conceal"
]
COUNT, ORDINARY_COUNT = 1024, 256
LEFT_TO_LIBRARY = ("sin", "cos", "tan", "pow")
"""In float64. glibc's vector routines raise exceptions of their own on extreme operands."""


def documented_bounds():
    """The manual's table is the specification."""
    page = (Path(__file__).parents[3] / "docs" / "numerics.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (\d+) \| (\d+) \|", page, re.MULTILINE)
    return {name: dict(zip(DTYPES, map(int, bounds), strict=True)) for name, *bounds in rows}


def with_signs(values, dtype):
    array = np.array(values, dtype)
    return np.concatenate([array, -array])


def special_values(dtype):
    info = np.finfo(dtype)
    limits = [info.smallest_subnormal, info.smallest_normal, info.max, np.inf, np.nan]
    return with_signs([0, 0.5, 1, 2, 2.5, 3, 2.0**info.nmant + 1, *limits], dtype)


def boundaries(dtype):
    """Where a formula clamps or changes, or a result overflows, with the floats on each side."""
    info = np.finfo(dtype)
    exponents = np.log([info.smallest_subnormal, info.smallest_normal, info.max]).astype(float)
    plain = [0.5, 0.5**0.5, 1, 1.5, 2**0.5, np.pi / 2, np.pi, 3.6743176, 6, 7.80718, 10, 19.5, 27]
    large = 2.0 ** np.array([info.nmant - 1, info.nmant, info.nmant + 2, 52, 80, 108])
    centres = with_signs([*plain, *large, *exponents, *(exponents + 1), *(exponents - 1)], dtype)
    return np.concatenate([np.nextafter(centres, dtype(way)) for way in (0, np.inf, -np.inf)])


def make_call(name, dtype):
    if functions.FUNCTIONS[name].arity == 1:
        edges = [np.concatenate([special_values(dtype), boundaries(dtype)])]
    else:
        edges = np.array([*product(special_values(dtype), repeat=2)]).T
    like = name if name in SUBJECTS else "pow"
    others = sample(like, dtype, COUNT - len(edges[0])).operands
    return Call(name, [np.concatenate(pair) for pair in zip(edges, others, strict=False)])


CALLS = {(name, dtype): make_call(name, dtype) for name in (*SUBJECTS, *EXACT) for dtype in DTYPES}


@cache
def exact(name, dtype):
    return reference(CALLS[name, dtype])


def failures(call, actual, is_wrong):
    columns = np.broadcast_arrays(*call.operands, actual)
    return [tuple(column[at].item() for column in columns) for at in np.flatnonzero(is_wrong)[:5]]


def misses_bound(name, dtype, actual):
    call, (nearest, rest) = CALLS[name, dtype], exact(name, dtype)
    is_far = ulps(actual, nearest, rest) > documented_bounds()[name][dtype]
    has_wrong_sign = (np.signbit(actual) != np.signbit(nearest)) & ~np.isnan(nearest)
    is_at_limit = np.isinf(call.operands[0]) | (call.operands[0] == 0)
    misses_limit = is_at_limit & np.isin(nearest, (-1, 0, 0.5, 1, 2)) & (actual != nearest)
    return is_far | has_wrong_sign | misses_limit


def misses_bits(call, actual):
    expected = functions.compute(call.function, call.operands, call.dtype)
    # Which of two zeros is the smaller is left open.
    sign_agrees = (np.signbit(actual) == np.signbit(expected)) | (call.function in ("min", "max"))
    return ~(((actual == expected) & sign_agrees) | (np.isnan(actual) & np.isnan(expected)))


def ordinary(name, dtype):
    """Operands of any size, infinities too, whose result is finite."""
    largest = np.finfo(dtype).max
    edges = np.array([0, 1, -1, largest, -largest, np.inf, -np.inf], dtype)
    first, *others = sample(name if name in SUBJECTS else "pow", dtype, 4 * ORDINARY_COUNT).operands
    operands = [np.concatenate([edges, a[::3]]) for a in (first, *others)]
    operands = operands[: functions.FUNCTIONS[name].arity]
    is_ordinary = np.isfinite(functions.compute(name, operands, np.dtype(dtype)))
    is_ordinary &= ~np.isnan(operands).any(axis=0)
    if dtype == np.float64 and name in LEFT_TO_LIBRARY:
        is_ordinary &= ((np.abs(operands) > 1e-3) & (np.abs(operands) < 1e3)).all(axis=0)
    chosen = np.flatnonzero(is_ordinary)
    chosen = np.resize(
        [*chosen[: ORDINARY_COUNT // 2], *chosen[-ORDINARY_COUNT // 2 :]], ORDINARY_COUNT
    )
    return Call(name, [operand[chosen] for operand in operands])


def calls_with_finite_results():
    names = (*SUBJECTS, "floor", "ceil", "round", "rem")
    calls = [ordinary(name, dtype) for name in names for dtype in DTYPES]
    anything = ordinary("atan", np.float32).operands
    return calls + [Call("cast", anything, target) for target in ("i1", "i4", "u8", "f2")]
