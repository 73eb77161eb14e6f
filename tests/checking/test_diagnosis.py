"""`rosec verify` finds a bug where it was planted."""

import sys
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

from rosec.backends.c import expressions
from rosec.harness.tools import find_tool
from tests.driver import planted_bugs as plant

EXPORTED = Path(__file__).parents[1] / "frontend" / "tflite" / "exported"

ACCUMULATOR = """
<ir_version: 8, opset_import: ["" : 17]>
accumulator (float[3] x, float[3] h) => (float[3] y, float[3] next) {
    [read] y = Add(x, h)
    [remember] next = Softsign(y)
}
"""


@pytest.fixture
def verify(rosec):
    """What a failing `rosec verify` prints."""
    find_tool("cc")

    def run(model, *options):
        result = rosec("verify", model, "--target=llvm", *options)
        assert result.status == 1
        return result.out

    return run


def saved(text):
    onnx.save(onnx.parser.parse_model(text), "model.onnx")
    return "model.onnx"


def write_case(x, y):
    folder = Path("case/test_data_set_0")
    folder.mkdir(parents=True)
    for name, array in {"input_0": x, "output_0": y}.items():
        onnx.save_tensor(onnx.numpy_helper.from_array(np.float32(array)), folder / f"{name}.pb")


@pytest.mark.parametrize(
    ("name", "node", "batch", "options"),
    [
        ("lower-to-kernels", "squash", "1", ["--precision=f64"]),
        ("fuse", "shift", "n", []),
        ("tile-registers", "third", "1", ["--batch"]),
        ("expand-math", "second", "1", []),
        ("merge-functions", "second", "n", ["--self-test"]),
    ],
)
def test_a_pass_and_a_node_are_named(verify, layers, monkeypatch, name, node, batch, options):
    plant.after_pass(monkeypatch, name, plant.squaring(node))
    said = verify(layers(batch), *options)
    assert f"comes from pass '{name}'" in said
    assert f"first node that departs is '{node}'" in said
    is_optional = name in ("fuse", "tile-registers", "merge-functions")
    assert (f"--disable-pass={name}" in said) == is_optional


def test_the_advice_to_switch_a_pass_off_holds(rosec, layers, monkeypatch):
    find_tool("cc")
    plant.after_pass(monkeypatch, "fuse", plant.squaring("shift"))
    assert rosec("verify", layers(), "--target=llvm", "--disable-pass=fuse").status == 0


def test_a_crash_is_traced_to_the_access_that_is_out_of_bounds(verify, layers, monkeypatch):
    plant.after_pass(monkeypatch, "legalize-types", plant.overreaching("first"))
    said = verify(layers())
    assert "FAILED" not in said
    assert "comes from pass 'legalize-types'" in said
    assert "'first': loop.load reaches index" in said


def test_a_back_end_is_named_when_the_ir_is_right(verify, layers, monkeypatch):
    for tool in ("arm-none-eabi-gcc", "qemu-system-arm"):
        find_tool(tool)
    monkeypatch.setitem(expressions._MATH_NAMES, "abs", "exp")
    said = verify(layers(), "--target=mcu")
    assert "comes from the mcu back end" in said
    assert "first node that departs is 'squash'" in said


@pytest.mark.parametrize("options", [[], ["--batch"]])
def test_a_wrong_operator_is_named(verify, layers, monkeypatch, options):
    plant.in_onnx_operator(monkeypatch, "Add", lambda y: y * 1.01)
    said = verify(layers(), *options)
    assert "comes from the importer's definition" in said
    assert "first node that departs is 'shift'" in said


@pytest.mark.parametrize("place", ["the importer", "pass 'fold-views'"])
def test_a_node_that_spoils_only_the_state_is_named(verify, monkeypatch, place):
    if place == "the importer":
        plant.in_onnx_operator(monkeypatch, "Softsign", lambda y: -y)
    else:
        plant.after_pass(monkeypatch, "fold-views", plant.squaring("remember"))
    said = verify(saved(ACCUMULATOR), "--state=h=next")
    assert f"comes from {place}" in said
    assert "first node that departs is 'remember'" in said


@pytest.mark.parametrize(
    ("operator", "node"), [("CONV_2D", "Conv2D2"), ("STRIDED_SLICE", "strided_slice")]
)
def test_in_tensorflow_lite_an_error_of_one_step_is_found(verify, monkeypatch, operator, node):
    pytest.importorskip("tflite_micro")
    plant.in_lite_operator(monkeypatch, operator, lambda y: y - 1)
    said = verify(EXPORTED / "streaming_int8.tflite")
    assert "comes from the importer's definition" in said
    assert f"first node that departs is '{node}'" in said


def test_rounding_that_a_model_magnifies_is_no_fault_of_an_operator(verify):
    said = verify(
        saved("""
        <ir_version: 8, opset_import: ["" : 17]>
        chaos (float[64] x) => (float[64] y) <float gain = {1e6}> {
            [squash] a = Tanh(x)
            [amplify] b = Mul(a, gain)
            [wave] y = Sin(b)
        }
        """)
    )
    assert "comes from rounding" in said
    assert "first node that departs is 'wave'" in said


def test_stored_outputs_of_another_model_are_blamed(verify, layers, monkeypatch):
    write_case([[1, 2, 3]], [[7, 7, 7]])
    assert "comes from the expected outputs" in verify(layers(), "--data=case")
    assert "comes from" not in verify(layers(), "--data=case", "--no-diagnosis")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "no node can be named: ONNX Runtime is not installed" in verify(layers(), "--data=case")
