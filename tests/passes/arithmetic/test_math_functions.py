"""Functions of float32 and float64, compiled for every target, against numpy and mpmath."""

import re
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from rosec.dialects import functions
from scripts.measure_ulps import SUBJECTS, Call, reference, run_calls, sample, ulps

DTYPES = (np.float32, np.float64)
WAYS = ("fortran", "flang", "jit", "mcu", "mcu-host")
EXACT = [
    name
    for name, function in functions.FUNCTIONS.items()
    if "f" in function.kinds and function.rule in ("same", "compare")
    if name not in SUBJECTS and not name.startswith("unchecked_")
]
COUNT = 1024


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
def results(way):
    return dict(zip(CALLS, run_calls([*CALLS.values()], way, strict=True), strict=True))


@cache
def exact(name, dtype):
    return reference(CALLS[name, dtype])


def failures(call, actual, is_wrong):
    return [(*(a[at] for a in call.operands), actual[at]) for at in np.flatnonzero(is_wrong)[:5]]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", SUBJECTS)
def test_error_is_within_the_documented_bound(name, dtype, way):
    call, actual, (nearest, rest) = (
        CALLS[name, dtype],
        results(way)[name, dtype],
        exact(name, dtype),
    )
    is_far = ulps(actual, nearest, rest) > documented_bounds()[name][dtype]
    has_wrong_sign = (np.signbit(actual) != np.signbit(nearest)) & ~np.isnan(nearest)
    is_at_limit = np.isinf(call.operands[0]) | (call.operands[0] == 0)
    misses_limit = is_at_limit & np.isin(nearest, (-1, 0, 0.5, 1, 2)) & (actual != nearest)
    assert failures(call, actual, is_far | has_wrong_sign | misses_limit) == []


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", EXACT)
def test_exact_function_gives_numpys_bits(name, dtype, way):
    call, actual = CALLS[name, dtype], results(way)[name, dtype]
    expected = functions.compute(name, call.operands, call.dtype)
    # Which of two zeros is the smaller is left open.
    sign_agrees = (np.signbit(actual) == np.signbit(expected)) | (name in ("min", "max"))
    is_same = ((actual == expected) & sign_agrees) | (np.isnan(actual) & np.isnan(expected))
    assert failures(call, actual, ~is_same) == []


@pytest.mark.parametrize("cpu", ["native", "x86-64"], ids=["native", "without-fma"])
@pytest.mark.parametrize(("name", "start"), [("tanh", 6), ("erf", 3), ("sigmoid", 12)])
def test_no_float32_takes_an_activation_past_one(name, start, cpu):
    first = np.float32(start).view(np.int32)
    x = np.arange(first, first + 2**23, dtype=np.int32).view(np.float32)
    (y,) = run_calls([Call(name, [x])], "jit", cpu)
    assert y.max() == y[-1] == 1
