"""Functions of float32 and float64, compiled for every target, against numpy and mpmath."""

from functools import cache

import numpy as np
import pytest

from scripts.measure_ulps import SUBJECTS, Call, run_calls
from tests.passes.arithmetic.math_cases import (
    CALLS,
    DTYPES,
    EXACT,
    failures,
    misses_bits,
    misses_bound,
)

WAYS = ("fortran", "flang", "jit", "mcu", "mcu-host")


@cache
def results(way):
    return dict(zip(CALLS, run_calls([*CALLS.values()], way, strict=True), strict=True))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", SUBJECTS)
def test_error_is_within_the_documented_bound(name, dtype, way):
    actual = results(way)[name, dtype]
    assert failures(CALLS[name, dtype], actual, misses_bound(name, dtype, actual)) == []


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", EXACT)
def test_exact_function_gives_numpys_bits(name, dtype, way):
    call, actual = CALLS[name, dtype], results(way)[name, dtype]
    assert failures(call, actual, misses_bits(call, actual)) == []


@pytest.mark.parametrize("cpu", ["native", "x86-64"], ids=["native", "without-fma"])
@pytest.mark.parametrize(("name", "start"), [("tanh", 6), ("erf", 3), ("sigmoid", 12)])
def test_no_float32_takes_an_activation_past_one(name, start, cpu):
    first = np.float32(start).view(np.int32)
    x = np.arange(first, first + 2**23, dtype=np.int32).view(np.float32)
    (y,) = run_calls([Call(name, [x])], "jit", cpu)
    assert y.max() == y[-1] == 1
