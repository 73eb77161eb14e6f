"""Which parameters have a gradient, and where it lies in the flat vector."""

import json
from pathlib import Path

import numpy as np
import pytest
from derived import interpreted, normal, parse

from rosec import api
from rosec.checking.derivatives import verify_derivatives
from rosec.dialects import nn
from rosec.dialects.interface import Interface
from rosec.driver.compilation import import_function, import_listed
from rosec.errors import RosecError, UsageError
from rosec.frontend.statistics import is_named_as_statistic
from rosec.harness.build import Place
from rosec.passes.nn.derivatives.freezing import why_untrained

LAYERS = "g (double[n, 2] x) => (y) { h = MatMul(x, first)  t = Tanh(h)  y = MatMul(t, last) }"
LITE = Path(__file__).parents[2] / "frontend/tflite/exported"


def layers():
    return parse(LAYERS, first=(2, 3), last=(3, 2))


def options(target="llvm", **others):
    return api.Options(target, derivatives=("gradient",), **others)


def untrained(model, **others):
    parameters = Interface.of(import_listed(model, options(**others))).parameters
    reasons = why_untrained(parameters, others.get("freeze", ()))
    return {name: why for name, why in zip(parameters.names, reasons, strict=True) if why}


def test_tied_weights_get_the_sum_of_their_uses():
    model = parse("g (double[n, 2] x) => (y) { h = MatMul(x, w)  y = MatMul(h, w) }", w=(2, 2))
    x, u, w = normal(5, 2), normal(5, 2, seed=1), normal(2, 2, seed=ord("w")) / 2
    want = (x @ w).T @ u + x.T @ u @ w.T
    np.testing.assert_allclose(interpreted(model, "gradient")([x, u])[1], want.ravel())


def test_tensors_that_an_exporter_merged_get_a_gradient_each():
    text = "g (double[2] x) => (y) { a = Add(x, b)  s = Mul(a, x)  y = Add(s, b) }"
    _, found = interpreted(parse(text, b=np.zeros(2)), "gradient")([np.array([2.0, 3]), np.ones(2)])
    np.testing.assert_array_equal(found, [2, 3, 1, 1])


def test_an_embedding_has_no_real_input():
    model = parse("g (int64[n] at) => (y) { y = Gather(table, at) }", table=(3, 1))
    function = api.jit(model, options(dims={"n": 3}))
    np.testing.assert_array_equal(function.gradient([2, 0, 2], [[1], [2], [4]])[1], [2, 0, 5])


def test_a_frozen_layer_has_zeros_and_no_products():
    x, u = normal(4, 2), normal(4, 2, seed=1)
    whole = interpreted(layers(), "gradient")([x, u])[1]
    part = interpreted(layers(), "gradient", freeze=("f*",))([x, u])[1]
    assert whole.all()
    np.testing.assert_array_equal(part, [*[0] * 6, *whole[6:]])
    module = import_function(layers(), options(freeze=("f*",)), "gradient")
    assert sum(isinstance(op, nn.ContractOp) for op in module.walk()) == 2 + 1


def test_statistics_masks_exponents_and_shapes_are_not_trained():
    text = """g (float[n, 2, 2] x) => (y, z) {
        a = BatchNormalization(x, gain, shift, mean, spread)  b = Sub(a, "in.running_mean")
        c = Pow(b, two)  d = Add(c, causal)  e = Add(d, padding)  s = Softmax(e)
        y = Resize(s, "", scales)  z = Mul(x, other) }"""
    plain = ("gain", "shift", "mean", "spread", "in.running_mean", "other")
    weights = {name: np.float32([1, 2]) + at for at, name in enumerate(plain)}
    special = {"two": [2], "causal": [0, -np.inf], "padding": [0, -1e9], "scales": [1, 1, 2]}
    model = parse(text, **weights, **{name: np.float32(x) for name, x in special.items()})
    assert untrained(model, derivatives_of=("y",)) == {
        **dict.fromkeys(("mean", "spread", "in.running_mean"), "it is a statistic of the data"),
        **dict.fromkeys(("causal", "padding"), "it is a mask, or is not finite"),
        "two": "it is a whole exponent",
        "scales": "the code relies on its values",
        "other": "no output has a slope by it",
    }


@pytest.mark.parametrize(
    ("name", "is_statistic"),
    [
        ("ConstantFolding/sequential/normalization/truediv_recip:0", True),
        ("model/normalization_1/Sub/y", True),
        ("bn/moving_variance:0", True),
        ("sequential/layer_normalization/sub", False),
        ("sequential/batch_normalization/batchnorm/sub:0", False),
        ("dense/MatMul;model/normalization/truediv", False),
    ],
)
def test_statistics_by_name(name, is_statistic):
    assert is_named_as_statistic(name) == is_statistic


@pytest.mark.parametrize(
    ("name", "pattern", "frozen"),
    [
        ("attention", "layers.0.weight", {"onnx::MatMul_44"}),
        ("recurrent", "layers.1.*", {"onnx::GRU_300", "onnx::GRU_301", "onnx::GRU_302"}),
    ],
)
def test_numbered_tensors_are_frozen_by_their_layers(name, pattern, frozen):
    model = Path(__file__).with_name("autograd") / f"{name}.onnx"
    assert untrained(model, freeze=(pattern,)).keys() == frozen


def test_what_cannot_be_frozen():
    with pytest.raises(RosecError, match=r"'w\*' matches no parameter.*\n  'first'\n  'last'"):
        api.compile_model(layers(), options(freeze=("last", "w*")))
    with pytest.raises(RosecError, match="no parameter is left to train\n  'first': it is frozen"):
        api.compile_model(layers(), options(freeze=("*",)))
    with pytest.raises(RosecError, match="no real parameters"):
        api.compile_model(parse("g (float[2] x) => (y) { y = Exp(x) }"), options())
    with pytest.raises(UsageError, match="--freeze needs"):
        api.Options("llvm", derivatives=("vjp",), freeze=("last",))


def test_embedded_weights_are_listed_and_stay_in_the_code():
    files = api.compile_model(layers(), options("mcu", freeze=("last",))).files
    assert json.loads(files["net.json"])["parameters"] == [
        {"name": "first", "shape": [2, 3], "offset": 0, "trained": True},
        {"name": "last", "shape": [3, 2], "offset": 6, "trained": False, "reason": "it is frozen"},
    ]
    assert b"#define NET_PARAMETERS 12 " in files["net.h"] and "net.weights" not in files


def test_inspect_lists_them():
    report = api.inspect_model(layers(), options("mcu", freeze=("last",)))
    assert "6  [3, 2]  last       no: it is frozen" in str(report)
    assert "trained: 6 of the parameters' 12 numbers" in str(report)
    assert "<td>no: it is frozen</td>" in report.to_html()


def test_a_weight_that_was_folded_into_two_is_pointed_out(caplog):
    w = normal(2, 3)
    api.compile_model(parse(LAYERS, first=w, last=w.T), options("mcu"))
    assert "'last' is the transpose of 'first'" in caplog.text


STEP = """g (double[1, 2] x, double[1, 2] h) => (y, next) {
    a = MatMul(h, w)  s = Add(a, x)  next = Tanh(s)  y = Mul(next, v) }"""
MIXING = """g (double[n, 2] x) => (y) <int64[1] first = {0}> {
    h = MatMul(x, w)  m = ReduceMean(h, first)  t = Tanh(m)  s = Mul(h, t)  y = Mul(s, v) }"""


@pytest.mark.parametrize(
    ("text", "others"),
    [
        (STEP, {"state": {"h": "next"}}),
        (MIXING, {}),
        pytest.param(STEP, {"batch": True, "weights": "file"}, marks=pytest.mark.thorough),
    ],
    ids=["state", "mixing", "batch"],
)
def test_with_other_options(text, others):
    report = verify_derivatives(parse(text, w=(2, 2), v=(2,)), options(**others), place=Place.JIT)
    assert report.passed, report.worst.fault


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "others"), [("streaming_float", {}), ("image_float", {"weights": "file"})]
)
def test_tensorflow_lite_in_firmware(name, others):
    report = verify_derivatives(LITE / f"{name}.tflite", options("mcu", **others))
    assert report.passed, report.worst.fault
