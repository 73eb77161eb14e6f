"""The benchmark times only what is right, and reports what it timed."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks import adam_steps, networks, tables
from benchmarks.results import Results, Row
from benchmarks.workloads import flops_of
from rosec.harness.tools import find_tool

ROOT = Path(__file__).parents[2]


def speed(folder, workload, *words):
    quick = ["--one-peer", "--turns=1", "--seconds=0.001", "--batch-size=5", "--target=llvm"]
    command = [sys.executable, "-m", "benchmarks.speed", workload, "--folder", folder]
    return subprocess.run([*command, *quick, *words], cwd=ROOT, capture_output=True, text=True)


def test_each_contender_is_checked_before_it_is_timed(tmp_path):
    find_tool("cc")
    model = tmp_path / "net.onnx"
    model.write_bytes(networks.dense([3, 4, 2]).SerializeToString())
    result = speed(tmp_path, model)
    assert result.returncode == 0, result.stderr
    rows = json.loads((tmp_path / "peers.json").read_text())["rows"]
    assert [(row["batch"], *row["nanoseconds"]) for row in rows] == [
        (batch, "ONNX Runtime", "llvm") for batch in (1, 5)
    ]
    assert result.stdout == (tmp_path / "peers.md").read_text()
    assert "llvm" in ElementTree.parse(tmp_path / "peers.svg").getroot().itertext()

    model.write_bytes(networks.dense([3, 4, 2], "Tanh").SerializeToString())
    stale = speed(tmp_path, model, "--step=time")
    assert stale.returncode == 1
    assert "Failed: net at 5, llvm" in stale.stdout


@pytest.mark.parametrize(
    ("model", "multiply_adds"),
    [
        (networks.dense([3, 8, 2]), 3 * 8 + 8 * 2),
        (networks.convolutions([2, 5], [7, 6], 3), 2 * 5 * 9 * 42),
        (networks.recurrent("GRU", 3, 4, 10), 10 * 12 * (3 + 4) + 4 * 2),
    ],
)
def test_the_work_of_a_sample(model, multiply_adds):
    assert flops_of(model) == 2 * multiply_adds


def test_means_are_geometric_and_leave_out_the_extra_models():
    def row(name, runtime, other, in_means=True):
        return Row(name, in_means, 0, 8, {"ONNX Runtime": runtime, "Other": other, "llvm": 1.0})

    rows = [row("a", 2, 4), row("b", 8, 0.5), row("c", 0.1, 0.1, in_means=False)]
    results = Results(rows=rows, costs={row.workload: {} for row in rows})
    report = "".join(tables.against_peers(results, ["llvm"], ["ONNX Runtime", "Other"]))
    report = " ".join(report.split())
    assert "llvm over ONNX Runtime | 4.00× | 2.00×, a |" in report
    assert "llvm over the fastest peer | 1.00× | 0.50×, b |" in report


def test_a_step_that_moves_the_output_otherwise_is_a_fault():
    y, loss = np.arange(6, dtype=np.float32), np.array(2, np.float32)
    steps = [y, loss, y + 0.01, loss]
    assert adam_steps.fault_in(steps, steps) is None
    assert "change" in adam_steps.fault_in([y, loss, y + 0.0103, loss], steps)
    assert adam_steps.fault_in([y, loss + 1, y + 0.01, loss], steps)


@pytest.mark.thorough
def test_derivatives_and_steps_are_built_once(tmp_path):
    find_tool("cc")
    model = tmp_path / "net.onnx"
    model.write_bytes(networks.dense([3, 4, 2]).SerializeToString())
    command = [sys.executable, "-m", "benchmarks.derivatives", model, "--folder", tmp_path]
    command += ["--no-peer", "--turns=1", "--seconds=0.001", "--target=llvm"]
    command += ["--functions", "gradient", "adam"]
    for builds in (2, 0):
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
        assert result.stderr.count("building") == builds
        assert all(word in result.stdout for word in ("gradient", "Adam on 32", "Adam on 256"))
