"""The math functions under the traps that host programs set."""

import platform
import shlex

import numpy as np
import pytest

from rosec.harness.tools import find_tool, run_tool
from rosec.options import Options
from scripts.measure_ulps import Call, compile_calls, inputs_of
from tests.passes.arithmetic.math_cases import ORDINARY_COUNT as COUNT
from tests.passes.arithmetic.math_cases import calls_with_finite_results

CPUS = ["native", "x86-64", "x86-64-v3"] if platform.machine() == "x86_64" else ["native"]
"""AVX-512 masks the lanes that are not chosen, which hides what they would raise elsewhere."""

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


def raised(calls, options, folder, compiler=None, flags=None):
    """The exceptions that `-ffpe-trap=invalid,zero,overflow` would stop at, in a user's build.

    Each call is run in turn, while the others get operands that are harmless.
    """
    compile_calls(calls, options).write(folder)
    inputs = inputs_of(calls)
    slots = len(inputs) + len(calls)
    arguments = ", ".join(f"(void *)slots[{n}]" for n in range(slots))
    caller = CALLER.format(slots=slots, count=COUNT, inputs=len(inputs), arguments=arguments)
    (folder / "caller.c").write_text(caller)
    compiler = compiler or [find_tool("gfortran" if options.target == "fortran" else "cc")]
    if flags is None:
        run_tool("make", [find_tool("make"), f"FC={shlex.join(compiler)}"], folder)
    library = ["libcalls.a"] if flags is None else [*flags, "calls.f90"]
    library += ["-nofor-main"] * compiler[0].endswith("ifx")
    run_tool("cc", [find_tool("cc"), "-c", "caller.c"], folder)
    run_tool("the linker", [*compiler, "caller.o", *library, "-lm", "-o", "caller"], folder)
    harmless = {
        id(array): np.full_like(array, 1.5 if call.function == "acosh" else 0.5)
        for call in calls
        for array in call.operands
    }
    found = []
    for call in calls:
        chosen = harmless | {id(array): array for array in call.operands}
        data = b"".join(chosen[id(array)].tobytes().ljust(8 * COUNT, b"\0") for array in inputs)
        exceptions = run_tool("the caller", [folder / "caller"], stdin=data).decode().split()
        found += (f"{name} in {call.function} of {call.operands[0].dtype}" for name in exceptions)
    return found


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("host", ["fortran", "llvm"])
def test_a_finite_result_raises_no_exception(host, cpu, tmp_path):
    calls = calls_with_finite_results()
    assert raised(calls, Options(host, cpu=cpu), tmp_path / "calls") == []


def test_a_real_overflow_is_raised(tmp_path):
    calls = [Call("exp", [np.full(COUNT, 100, np.float32)])]
    assert raised(calls, Options("fortran"), tmp_path / "calls") == ["overflow in exp of float32"]
