"""The math functions under the flags that host programs bring: traps, and reassociation."""

import platform

import numpy as np
import pytest

from rosec.dialects import functions
from rosec.harness.tools import find_tool, run_tool
from rosec.options import Options
from scripts.measure_ulps import SUBJECTS, Call, compile_calls, inputs_of, run_calls, sample

COUNT = 256
CPUS = ["native", "x86-64", "x86-64-v3"] if platform.machine() == "x86_64" else ["native"]
"""AVX-512 masks the lanes that are not chosen, which hides what they would raise elsewhere."""
ROUNDING = ("floor", "ceil", "round")
LEFT_TO_LIBRARY = ("sin", "cos", "tan", "pow")
"""In float64. glibc's vector routines raise exceptions of their own on extreme operands."""

CALLER = """
#include <fenv.h>
#include <stdio.h>
#include "calls.h"

static double slots[{slots}][{count}];

int main(void) {{
    if (fread(slots, sizeof slots[0], {inputs}, stdin) != {inputs}) return 1;
    feclearexcept(FE_ALL_EXCEPT);
    if (calls_run({arguments}) != 0) return 1;
    if (fetestexcept(FE_INVALID)) puts("invalid");
    if (fetestexcept(FE_DIVBYZERO)) puts("zero");
    if (fetestexcept(FE_OVERFLOW)) puts("overflow");
    return 0;
}}
"""


def raised(calls, options, folder):
    """The exceptions that `-ffpe-trap=invalid,zero,overflow` would stop at, in a user's build."""
    compile_calls(calls, options).write(folder)
    inputs = inputs_of(calls)
    slots = len(inputs) + len(calls)
    arguments = ", ".join(f"(void *)slots[{n}]" for n in range(slots))
    caller = CALLER.format(slots=slots, count=COUNT, inputs=len(inputs), arguments=arguments)
    (folder / "caller.c").write_text(caller)
    linker = find_tool("gfortran" if options.target == "fortran" else "cc")
    run_tool("make", [find_tool("make")], folder)
    run_tool("cc", [find_tool("cc"), "-c", "caller.c"], folder)
    run_tool("the linker", [linker, "caller.o", "libcalls.a", "-lm", "-o", "caller"], folder)
    data = b"".join(array.tobytes().ljust(8 * COUNT, b"\0") for array in inputs)
    return run_tool("the caller", [folder / "caller"], stdin=data).decode().split()


def ordinary(name, dtype):
    """Operands of any size, infinities too, whose result is finite."""
    largest = np.finfo(dtype).max
    edges = np.array([0, 1, -1, largest, -largest, np.inf, -np.inf], dtype)
    first, *others = sample(name if name in SUBJECTS else "pow", dtype, 4 * COUNT).operands
    operands = [np.concatenate([edges, a[::3]]) for a in (first, *others)]
    operands = operands[: functions.FUNCTIONS[name].arity]
    is_ordinary = np.isfinite(functions.compute(name, operands, np.dtype(dtype)))
    is_ordinary &= ~np.isnan(operands).any(axis=0)
    if dtype == np.float64 and name in LEFT_TO_LIBRARY:
        is_ordinary &= ((np.abs(operands) > 1e-3) & (np.abs(operands) < 1e3)).all(axis=0)
    chosen = np.flatnonzero(is_ordinary)
    chosen = np.resize([*chosen[: COUNT // 2], *chosen[-COUNT // 2 :]], COUNT)
    return Call(name, [operand[chosen] for operand in operands])


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("host", ["fortran", "llvm"])
def test_a_finite_result_raises_no_exception(host, cpu, tmp_path):
    names = (*SUBJECTS, *ROUNDING, "rem")
    calls = [ordinary(name, dtype) for name in names for dtype in (np.float32, np.float64)]
    anything = ordinary("atan", np.float32).operands
    calls += [Call("cast", anything, target) for target in ("i1", "i4", "u8", "f2")]
    assert raised(calls, Options(host, cpu=cpu), tmp_path / "calls") == []


def test_a_real_overflow_is_raised(tmp_path):
    calls = [Call("exp", [np.full(COUNT, 100, np.float32)])]
    assert raised(calls, Options("fortran"), tmp_path / "calls") == ["overflow"]


def test_reassociation_does_not_undo_the_rounding_in_a_formula(monkeypatch):
    monkeypatch.setenv("FFLAGS", "-Ofast -march=native")
    x = np.linspace(0.01, 8, COUNT, dtype=np.float32)
    names = ("exp", "expm1", "sigmoid", "tanh", "erf", "erfc", "log", "sin", *ROUNDING)
    calls = [Call(name, [operand]) for name in names for operand in (x, x.astype(np.float64))]
    for call, actual in zip(calls, run_calls(calls, "fortran"), strict=True):
        expected = functions.compute(call.function, call.operands, call.dtype)
        tolerance = 200 * np.finfo(call.dtype).eps
        np.testing.assert_allclose(actual, expected, rtol=tolerance, err_msg=call.function)
