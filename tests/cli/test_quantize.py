"""`--quantize` in each command."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import rosec as package
from rosec.harness.tools import MissingToolError, find_tool, run_tool
from tests.quantizing.networks import mlp, network, normal

X = normal(100, 8)
QUANTIZE = ("net.onnx", "--quantize", "x.npy")


@pytest.fixture(autouse=True)
def files(rosec):
    onnx.save(mlp(), "net.onnx")
    np.save("x.npy", X)


def content_of(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_the_code_says_where_it_came_from_and_another_process_writes_the_same(rosec):
    result = rosec(*QUANTIZE, "--target=mcu")
    assert (result.status, result.out) == (0, "")
    assert result.err.startswith("quantised to int8 on 80 samples; against the float model on 20")
    fields = json.loads(Path("net_mcu/net.json").read_text())
    assert fields["model_sha256"] == hashlib.sha256(Path("net.onnx").read_bytes()).hexdigest()
    option = f"--quantize x=sha256:{hashlib.sha256(X.tobytes()).hexdigest()[:16]}"
    assert option in fields["options"] and option in Path("net_mcu/net.c").read_text()[:600]
    assert f"SNR {fields['calibration']['outputs'][0]['snr']:.1f} dB" in result.err
    assert {x["dtype"] for x in fields["functions"]["run"]["inputs"]} == {"float32"}
    command = [sys.executable, "-m", "rosec.cli.main", *QUANTIZE, "--target=mcu", "-o", "again"]
    environment = {**os.environ, "PYTHONHASHSEED": "1"}
    again = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert again.stderr.splitlines()[:-1] == result.err.splitlines()[:-1]
    assert content_of("again") == content_of("net_mcu")
    artifact = package.compile_model("net.onnx", package.Options("mcu", quantize={"x": X}))
    assert artifact.files == content_of("net_mcu")


def test_verify_compares_with_the_int8_model(rosec):
    result = rosec("verify", *QUANTIZE, "--target=c", "--input", "x.npy", "--self-test")
    assert result.status == 0 and "reference: ONNX Runtime" in result.out
    assert result.err.count("quantised to int8") == 1


def test_bench_and_inspect_see_the_microkernels(rosec):
    result = rosec("inspect", *QUANTIZE, "--target=mcu", "--json")
    assert [x["microkernel"] for x in json.loads(result.out)["layers"]].count("dense") == 2
    find_tool("arm-none-eabi-gcc"), find_tool("qemu-system-arm")
    result = rosec("bench", *QUANTIZE, "--target=mcu")
    assert result.status == 0 and "instructions a call" in result.out


def test_run_takes_samples_of_several_inputs(rosec):
    text = "(float[n, 8] a, float[n, 8] b) => (float[n, 4] y) { s = Sub(a, b) y = MatMul(s, w) }"
    onnx.save(network(text, w=(w := normal(8, 4))), "two.onnx")
    np.save("b.npy", b := normal(100, 8, seed=2))
    np.savez("both.npz", b=b, a=X, labels=np.arange(3))
    assert rosec("run", "two.onnx", "both.npz", "--quantize=both.npz", "-o", "one").status == 0
    named = ("--quantize", "b=b.npy", "--quantize", "x.npy")
    assert rosec("run", "two.onnx", "both.npz", *named, "-o", "two").status == 0
    got, want = np.load("one/output_0.npy"), (X - b) @ w
    assert 1e-3 < np.std(got - want) / np.std(want) < 0.05
    assert np.array_equal(np.load("two/output_0.npy"), got)
    np.save("b.npy", b[:70])
    assert "differ: 100 for 'a', 70 for 'b'" in rosec("run", "two.onnx", "both.npz", *named).err


def test_a_retrained_model_gives_an_image_for_the_same_firmware(rosec):
    assert rosec(*QUANTIZE, "--target=mcu", "--weights=file").status == 0
    onnx.save(mlp(seed=2), "net.onnx")
    np.save("x.npy", 3 * X + 1)
    assert rosec("weights", *QUANTIZE, "--target=mcu", "-o", "new.weights").status == 0
    old, new = Path("net_mcu/net.weights").read_bytes(), Path("new.weights").read_bytes()
    assert old[:32] == new[:32] and old != new


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (X[:4], "at least 5 different samples, and found 4;"),
        (X[0], "and found 1;"),
        (X[:0], "and found 0;"),
        (np.zeros((90, 8)), "and found 1 among the 90 given"),
        (np.where(np.arange(100)[:, None] == 41, np.nan, X), "sample 41 of 'x' holds NaN"),
        (np.where(np.arange(100)[:, None] == 7, -np.inf, X), "sample 7 of 'x' holds NaN"),
        (X.T, "float32[batch, 8] was given shape [8, 100], which would fit with its axes reversed"),
    ],
)
def test_bad_samples_are_refused_and_nothing_is_written(rosec, samples, message):
    np.save("x.npy", samples)
    result = rosec(*QUANTIZE, "--target=mcu")
    assert result.status == 1 and message in result.err and not Path("net_mcu").exists()


def test_models_and_options_that_do_not_go_with_it(rosec, monkeypatch):
    def refusal(*words):
        result = rosec(*words, "--quantize=x.npy", "--target=mcu")
        return result.status, result.err.splitlines()[-1].removeprefix("rosec: error: ")[:28]

    options = package.Options("mcu", quantize={"x": X})
    onnx.save(package.quantize_model("net.onnx", options).model, "int8.onnx")
    lite = Path(__file__).parents[1] / "frontend/tflite/exported/image_int8.tflite"
    assert refusal("int8.onnx") == (1, "the model is quantised alrea")
    assert refusal(lite) == (1, "--quantize takes ONNX models")
    assert refusal("00-import.mlir") == (2, "--quantize needs the model i")
    assert refusal("net.onnx", "--derivatives=jvp") == (2, "--quantize rounds each layer")
    assert refusal("verify", "net.onnx", "--data=.") == (2, "--data holds the float model")
    monkeypatch.setitem(sys.modules, "onnxruntime.quantization", None)
    assert "pip install 'rosec[quantize]'" in rosec(*QUANTIZE, "--target=mcu").err


@pytest.mark.parametrize("option", ["--quantize x.npy", "--quantize=a=b=x.npy"])
def test_cmake_compiles_again_when_the_samples_change(option):
    if not (cmake := shutil.which("cmake")):
        raise MissingToolError("this needs cmake")
    # Only the calls count here; the firmware example runs the real command.
    script = Path("counting").absolute()
    script.write_text('#!/bin/sh\necho >> calls\nmkdir -p "$5"\ntouch "$5/net.c"\n')
    script.chmod(0o755)
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(user C)\nfind_package(rosec)\n"
        f"rosec_add_model(net MODEL net.onnx TARGET mcu OPTIONS --cpu=cortex-m4 {option})\n"
    )
    folder = Path(package.__file__).parent / "cmake"
    run_tool("cmake", [cmake, "-B", "b", f"-Drosec_DIR={folder}", f"-DROSEC_EXECUTABLE={script}"])
    run_tool("cmake", [cmake, "b"])
    assert Path("calls").read_text() == "\n"
    np.save("x.npy", 2 * X)
    run_tool("cmake", [cmake, "--build", "b"])
    assert Path("calls").read_text() == "\n\n"
