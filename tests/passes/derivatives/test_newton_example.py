"""The example in `examples/newton`."""

import os
import sysconfig
from itertools import pairwise
from pathlib import Path

import pytest

from rosec.harness.tools import find_tool, run_tool

EXAMPLE = Path(__file__).parents[3] / "examples" / "newton"
ROUNDING = 1e-14


def slow_steps(report):
    """Those in which a correction is more than a small multiple of the last one's square."""
    steps = [[*map(float, line.split()[1:])] for line in report.splitlines() if line[:2] == "  "]
    assert len(steps) == 30 and min(map(len, steps)) >= 3
    return [each for each in steps if any(b > 5 * a**2 + ROUNDING for a, b in pairwise(each))]


def test_convergence_is_quadratic(tmp_path, monkeypatch):
    compiler = find_tool("gfortran")
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    output = run_tool("the example", [EXAMPLE / "run.sh", tmp_path], timeout=300).decode()
    report = output.partition("correction\n")[2]
    assert not slow_steps(report)
    network, equations = ([*map(float, line.split()[1:])] for line in report.splitlines()[-2:])
    assert network == pytest.approx(equations, rel=0.1)

    # A Jacobian that is off by a thousandth still converges, but only linearly.
    source = (EXAMPLE / "implicit.f90").read_text().replace("-dt * jac", "-1.001 * dt * jac")
    (tmp_path / "rough.f90").write_text(source)
    build = [compiler, "-Irates", "rough.f90", "rates/librates.a", "-o", "rough"]
    run_tool("the build", build, tmp_path)
    output = run_tool("the program", [tmp_path / "rough"]).decode()
    assert len(slow_steps(output.partition("correction\n")[2])) > 20
