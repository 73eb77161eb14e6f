"""`examples/diffusion`: run on the emulator, and compiled by nvcc."""

import os
import sysconfig
from pathlib import Path

import numpy as np
import onnx
import pytest

from rosec import api
from rosec.harness.tools import MissingToolError, find_command, run_tool
from rosec.onnx_runtime import OnnxRuntime

EXAMPLES = Path(__file__).parents[2] / "examples"
STEPS = 4

COUNTERS = """\
#include <cuda_runtime.h>
inline struct Counting {
    ~Counting() {
        const rosec_emulator::Counters n = rosec_emulator::counters;
        printf("%ld %ld %ld %ld\\n", n.launches, n.transfers, n.allocations, n.synchronisations);
    }
} counting;
"""


def expected_field(steps):
    network = OnnxRuntime(onnx.load(EXAMPLES / "chemistry.onnx"))

    def react(field):
        return network.run({"species": field.reshape(-1, 3)})[0].reshape(field.shape)

    field = np.tile(np.float32([0.25, 0, 0.75]), (30, 50, 1))
    field[:10, :25] = 1, 0, 0
    for _ in range(steps):
        field = react(field)
        inflow = sum(np.roll(field, way, axis) - field for way in (1, -1) for axis in (0, 1))
        field = react(field + 0.2 * inflow)
    return field


def counts(report):
    return [int(word) for word in report.splitlines()[-1].split()]


def test_the_field_is_right_and_the_time_loop_only_launches(tmp_path, monkeypatch):
    (tmp_path / "counters.h").write_text(COUNTERS)
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-include", "counters.h"]
    monkeypatch.setenv("CXX", " ".join([*find_command("c++"), *strict]))
    monkeypatch.setenv("GPU", "emulator")
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    command = [EXAMPLES / "diffusion" / "run.sh", tmp_path, str(STEPS)]
    launches, *others = counts(run_tool("the example", command, timeout=120))

    want = expected_field(STEPS)
    got = np.fromfile(tmp_path / "field.bin", np.float32).reshape(want.shape)
    # B is 30,000 times rarer than the others.
    scales = np.abs(want).max(axis=(0, 1))
    np.testing.assert_allclose(got / scales, want / scales, rtol=0, atol=2e-5)

    assert launches == 2 * STEPS
    assert all(others)
    assert counts(run_tool("the example", ["./diffusion", "1"], tmp_path)) == [2, *others]


def test_nvcc_compiles_it_without_a_warning(tmp_path):
    try:
        nvcc = find_command("nvcc")
    except MissingToolError as error:
        pytest.skip(str(error))
    api.compile_model(EXAMPLES / "chemistry.onnx", "gpu").write(tmp_path / "chemistry")
    flags = ["-std=c++17", "-arch=sm_80", "-Werror=all-warnings", "-Ichemistry", "-c"]
    run_tool("nvcc", [*nvcc, *flags, EXAMPLES / "diffusion" / "diffusion.cu"], tmp_path)
    assert b"diffuse_and_react" in (tmp_path / "diffusion.o").read_bytes()
