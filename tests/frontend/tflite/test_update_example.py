"""The example in `examples/update`. Its firmware compares with TensorFlow Lite Micro's results."""

import os
import shutil
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from lite_files import File
from operator_cases import VALID, Case, Maker

from rosec.harness.tools import MissingToolError, run_tool

pytest.importorskip("tflite_micro")

SCRIPT = Path(__file__).parents[3] / "examples" / "update" / "run.sh"
RELU6 = 3


def streaming(training):
    """The two trainings differ in each scale and zero point, and in which addend is the coarser."""
    g, dice = File().main, np.random.default_rng(training)
    m = Maker(g, Case(f"training{training}", "state", None, "int8", ()), 1, dice)

    def with_past(x, frames):
        name, (_, new, _, channels) = f"past{frames}", x.shape
        handle = g.node("VAR_HANDLE", [], g.tensor((), "resource"), "VarHandle", shared_name=name)
        past = g.node("READ_VARIABLE", [handle], g.like(x, (1, frames, 1, channels)))
        window = g.like(x, (1, frames + new, 1, channels))
        g.node("CONCATENATION", [past, x], window, "Concatenation", axis=1)
        latest = g.node("SLICE", [window, [0, new, 0, 0], past.shape], g.like(past))
        g.node("ASSIGN_VARIABLE", [handle, latest], [])
        return window

    def layer(operator, kind, x, weight, result, **options):
        return g.node(
            operator, [x, weight, m.bias(result.shape[-1], x, weight)], result, kind, **options
        )

    steps, row = {"stride_h": 1, "stride_w": 1, "padding": VALID}, (1, 1, 1, 8)
    x, first = with_past(m.input(1, 1, 10), 2), m.result(row, reach=(3, 14)[training])
    weight = m.weights((8, 3, 1, 10), 0)
    layer("CONV_2D", "Conv2D", x, weight, first, fused_activation_function=RELU6, **steps)
    x, second = with_past(first, 4), m.result(row, reach=(14, 3)[training])
    weight = m.weights((1, 5, 1, 8), 3)
    layer("DEPTHWISE_CONV_2D", "DepthwiseConv2D", x, weight, second, depth_multiplier=1, **steps)
    both = g.node("ADD", [first, second], m.result(row, reach=8), "Add")
    scores = layer("FULLY_CONNECTED", "FullyConnected", both, m.weights((3, 8)), m.result((1, 3)))
    return g.give(g.node("LOGISTIC", [scores], g.tensor((1, 3), "int8", (1 / 256, -128))))


def test_two_streams_share_weights_that_are_then_replaced(tmp_path, monkeypatch):
    if not all(map(shutil.which, ["arm-none-eabi-gcc", "qemu-system-arm"])):
        raise MissingToolError("this needs gcc-arm-none-eabi and qemu-system-arm")
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    models = [tmp_path / "old.tflite", tmp_path / "new.tflite"]
    for training, path in enumerate(models):
        path.write_bytes(streaming(training).content())
    report = run_tool("the example", [SCRIPT, *models, tmp_path], timeout=120).decode()
    agrees = "0 of 400 results differ from TensorFlow Lite Micro's"
    verdicts = [line.partition(": ")[2] for line in report.splitlines()[:5]]
    assert verdicts == [agrees, "rejected, as it is damaged", agrees, "accepted", agrees]
    results = np.fromfile(tmp_path / "after.frames", np.int8).reshape(400, -1)[:, 10:]
    assert len(np.unique(results)) > 20, "the comparison could not have failed"
    assert "rosec_add_scaled(" in (tmp_path / "wake" / "wake.c").read_text()
