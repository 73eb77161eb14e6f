"""`examples/netcdf`, on a smaller field, `ensemble` and `lorenz96`. Each checks its results."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from rosec.harness.program import ExecutionError
from rosec.harness.tools import MissingToolError, run_tool

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    # Containers run tests as root, and these are Open MPI's settings for that.
    monkeypatch.setenv("OMPI_ALLOW_RUN_AS_ROOT", "1")
    monkeypatch.setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
    monkeypatch.setenv("OMPI_MCA_btl", "self,vader")


def require(*tools):
    if not all(map(shutil.which, tools)):
        raise MissingToolError(f"this needs {', '.join(tools)}; 'make test-tools' installs them")


def test_all_four_ways_agree_with_onnx_runtime(tmp_path):
    require("mpifort", "mpirun", "nf-config")
    command = [EXAMPLES / "netcdf" / "run.sh", tmp_path, "10007"]
    report = run_tool("the example", command, timeout=120).decode()
    ways = [line[:15].strip() for line in report.splitlines()]
    assert ways == ["one call", "cell by cell", "OpenMP", "MPI"]


def test_an_ensemble_agrees_with_onnx_runtime_and_not_with_a_wrong_member(tmp_path):
    require("mpifort", "mpirun")
    report = run_tool("the example", [EXAMPLES / "ensemble" / "run.sh", tmp_path], timeout=120)
    assert [line.split()[0] for line in report.decode().splitlines()] == ["mean:", "spread:"]
    shutil.copy(tmp_path / "member1.weights", tmp_path / "member5.weights")
    with pytest.raises(ExecutionError, match="differs from ONNX Runtime"):
        run_tool("the example", [shutil.which("mpirun"), "-n", "1", "./ensemble"], tmp_path)


def test_a_closure_is_tuned_inside_its_solver(tmp_path):
    require("mpifort", "mpirun")
    report = run_tool("the example", [EXAMPLES / "lorenz96" / "run.sh", tmp_path], timeout=300)
    *runs, restart, agreement = report.decode().splitlines()
    assert [int(line.split()[2]) for line in runs] == [0, 200, 0, 70, 70, 200]
    first, last = (float(line.split()[-1]) for line in runs[:2])
    assert last < first / 10
    assert "same bits" in restart and agreement.startswith("ONNX Runtime agrees")
    check = [sys.executable, EXAMPLES / "lorenz96" / "closure.py", "check", "closure.onnx"]
    with pytest.raises(ExecutionError, match="differs from the solver"):
        run_tool("the check", check, tmp_path)
