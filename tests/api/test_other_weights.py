"""A jitted function takes new weights, and compiles nothing for them."""

import pickle
import re

import numpy as np
import onnx
import pytest

import rosec
from rosec.driver import compilation

FILE = rosec.Options("llvm", weights="file", derivatives=["jacobian"])


def affine(scale):
    return onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        g (float[batch, 2] x) => (float[batch, 1] y)
        <float[2, 1] w = {{{scale}, {2 * scale}}}, float[1] b = {{7}}> {{ y = Gemm(x, w, b) }}""")


@pytest.fixture(scope="module")
def function():
    return rosec.jit(affine(1), FILE)


def test_every_form_gives_a_new_function_and_leaves_the_old(function, tmp_path, monkeypatch):
    content = rosec.compile_model(affine(3), FILE).files["net.weights"]
    (tmp_path / "net.weights").write_bytes(content)
    onnx.save(affine(3), tmp_path / "net.onnx")
    monkeypatch.delattr(compilation, "compile_model")
    paths = [tmp_path / "net.weights", str(tmp_path / "net.onnx")]
    for weights in [*paths, content, affine(3), {"w": [[3], [6]]}, np.array([3.0, 6, 7])]:
        new = function.with_weights(weights)
        assert (new([1, 10]).item(), function([1, 10]).item()) == (70, 28)
        assert {k: v.tolist() for k, v in new.parameters.items()} == {"w": [[3], [6]], "b": [7]}
    assert new.jacobian([1, 10])[1].tolist() == [[3, 6]]
    assert pickle.loads(pickle.dumps(new))([1, 10]).item() == 70


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"w": [3, 6]}, "'w' is [2, 1], and was given shape [2]"),
        ({"v": [1]}, "'v' is not one of"),
        ({"b": [1j]}, "'b' takes real numbers"),
        ({"b": [1e300]}, "too large for 32 bits"),
        ([1, 2], "is [3], and was given shape [2]"),
        (None, "takes real numbers"),
        (b"", "not a weights file"),
        ("absent.weights", "cannot read absent.weights"),
    ],
)
def test_what_does_not_fit_is_refused(function, weights, message):
    with pytest.raises(rosec.RosecError, match=re.escape(message)):
        function.with_weights(weights)


def test_embedded_weights_stay():
    with pytest.raises(rosec.UsageError, match='weights="file"'):
        rosec.jit(affine(1)).with_weights(affine(2))
