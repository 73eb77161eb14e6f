"""The example in `examples/adapt`: a float last layer learns on top of int8 filters."""

import os
import re
import shutil
import sysconfig
from pathlib import Path

import numpy as np
import onnx

from rosec.harness.tools import MissingToolError, run_tool
from rosec.onnx_runtime import OnnxRuntime

SCRIPT = Path(__file__).parents[2] / "examples" / "adapt" / "run.sh"


def test_a_last_layer_adapts_and_goes_back_into_the_model(tmp_path, monkeypatch):
    if not all(map(shutil.which, ["arm-none-eabi-gcc", "qemu-system-arm"])):
        raise MissingToolError("this needs gcc-arm-none-eabi and qemu-system-arm")
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    report = run_tool("the example", [SCRIPT, tmp_path], timeout=120).decode()
    before, after = map(int, re.findall(r"(\d+)% right", report))
    assert before < 50 and after >= 95
    assert "rosec_conv(" in (tmp_path / "vibration" / "vibration.c").read_text()

    # The faster machine once more, with numpy's noise.
    dice, conditions = np.random.default_rng(0), np.arange(60) % 3
    turns = 2 * np.pi * 1.75 * np.arange(128)
    tones = 0.7 * np.sin(np.outer(np.array([0, 0.12, 0.3])[conditions], turns))
    readings = np.float32(np.sin(0.03 * turns) + tones + dice.normal(0, 0.2, tones.shape))

    def right(name):
        runtime = OnnxRuntime(onnx.load(tmp_path / name))
        found = [runtime.run({"readings": x[None, None]})[0].argmax() for x in readings]
        return np.mean(found == conditions)

    assert right("vibration.onnx") < 0.7 and right("adapted.onnx") >= 0.95
