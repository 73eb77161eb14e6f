"""`rosec verify` and `rosec bench`."""

import json
import platform
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from rosec.harness.tools import find_tool

W = np.arange(1, 7, dtype=np.float32).reshape(2, 3)
SHIFT = np.array([10, 20, 30], np.float32)
TOOLS = {
    "fortran": ["gfortran"],
    "llvm": ["cc"],
    "c": ["cc"],
    "mcu": ["arm-none-eabi-gcc", "qemu-system-arm"],
}


def need_tools(target):
    for tool in TOOLS[target]:
        find_tool(tool)


def write_case(errors):
    """A data set for each error, which is added to its outputs, each with another batch size."""
    for number, error in enumerate(errors):
        folder = Path(f"case/test_data_set_{number}")
        folder.mkdir(parents=True)
        x = np.ones((number + 2, 2), np.float32)
        for name, array in {
            "input_0": x,
            "input_1": SHIFT,
            "output_0": x @ W + SHIFT + error,
        }.items():
            onnx.save_tensor(onnx.numpy_helper.from_array(array), folder / f"{name}.pb")


def test_verify_names_its_reference_and_the_worst_error(rosec, target):
    need_tools(target)
    result = rosec("verify", "affine.onnx", f"--target={target}")
    assert result.status == 0
    assert "reference: ONNX Runtime" in result.out
    assert "passed: worst error" in result.out
    assert ("QEMU" if target == "mcu" else "batch=37") in result.out


def test_verify_uses_the_interpreter_without_onnx_runtime(rosec, monkeypatch):
    need_tools("llvm")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    result = rosec("verify", "affine.onnx", "--target=llvm")
    assert result.status == 0
    assert "rosec's interpreter, since ONNX Runtime is not installed" in result.out


@pytest.mark.parametrize("target", ["fortran", "llvm"])
def test_verify_follows_the_model_options(rosec, target):
    need_tools(target)
    np.save("shift.npy", SHIFT)
    options = ["--bind", "shift=shift.npy", "--precision=f64", "--weights=file"]
    result = rosec("verify", "affine.onnx", f"--target={target}", *options)
    assert result.status == 0
    assert "reference: ONNX Runtime" in result.out


def test_verify_takes_a_case_folder(rosec, target):
    need_tools(target)
    write_case([0, 0])
    result = rosec("verify", "affine.onnx", f"--target={target}", "--data", "case")
    assert result.status == 0
    assert "test_data_set_1: error 0" in result.out


@pytest.mark.parametrize(
    ("settings", "status"),
    [({}, 1), ({"allowed_error": 0.6}, 0), ({"sets_that_may_miss": 1}, 0), ({"exact": True}, 1)],
)
def test_verify_fails_on_a_wrong_number_unless_the_case_allows_it(rosec, settings, status):
    need_tools("llvm")
    write_case([0, 0.5])
    Path("case/case.json").write_text(json.dumps(settings))
    result = rosec("verify", "affine.onnx", "--target=llvm", "--data", "case")
    assert result.status == status
    assert "worst error 0.5" in result.out


def test_verify_does_not_pass_an_empty_case(rosec):
    result = rosec("verify", "affine.onnx", "--target=llvm", "--data", ".")
    assert result.status == 1
    assert "no test_data_set" in result.err


def test_bench_times_hosts_and_counts_instructions_on_a_board(rosec, target):
    need_tools(target)
    sizes = [] if target == "mcu" else ["--batch-size", "7"]
    result = rosec("bench", "affine.onnx", f"--target={target}", *sizes)
    figure = r"[\d.]+ ns a sample, on \[7, 2\]"
    counts = r"\d+ instructions.*\n *\d+ cycles \(an estimate"
    assert re.search(counts if target == "mcu" else figure, result.out)


@pytest.mark.parametrize("target", ["fortran", "llvm"])
def test_verify_calls_the_parallel_function(rosec, target, monkeypatch):
    need_tools(target)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    result = rosec("verify", "affine.onnx", f"--target={target}", "--parallel")
    assert result.status == 0
    assert "affine_run_parallel" in result.out


@pytest.mark.skipif(platform.machine() != "x86_64", reason="AArch64 is emulated only elsewhere")
@pytest.mark.parametrize("target", ["fortran", "llvm"])
def test_code_for_aarch64_is_verified_under_an_emulator_and_never_timed(rosec, target):
    for tool in ("aarch64-cc", "aarch64-gfortran", "qemu-aarch64"):
        find_tool(tool)
    words = ["affine.onnx", f"--target={target}", "--cpu=neoverse-n1"]
    result = rosec("verify", *words)
    assert result.status == 0
    assert "under qemu-aarch64" in result.out
    assert rosec("bench", *words).status == 2


def test_verify_takes_the_users_own_inputs(rosec):
    np.save("x.npy", np.float64([1, 2]))
    np.save("shift.npy", np.zeros(3))
    words = ["verify", "affine.onnx", "--target=llvm", "--input=shift=shift.npy"]
    result = rosec(*words, "--input=x.npy")
    assert (result.status, "the given inputs: error 0\n" in result.out) == (0, True)
    result = rosec(*words)
    assert (result.status, "'x'" in result.err) == (1, True)
