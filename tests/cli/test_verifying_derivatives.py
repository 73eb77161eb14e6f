"""`rosec verify --derivatives` passes right derivatives, and finds each kind of wrong one."""

import onnx.parser
import pytest

from rosec.checking.derivatives import verify_derivatives
from rosec.harness.build import Place
from rosec.harness.tools import find_tool
from rosec.options import Options
from rosec.passes.nn.derivatives import elementwise, jacobian, linear

MODEL = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["" : 17]>
g (double[2] x) => (double[2] y) <double[2, 2] w = {0.1, 0.2, 0.3, 0.4}> {
    product = MatMul(x, w)
    y = Tanh(product)
}""")


def test_a_model_with_a_shared_input(rosec):
    find_tool("cc")
    words = ["--target=llvm", "--precision=f64", "--derivatives=vjp,jacobian"]
    result = rosec("verify", "affine.onnx", *words)
    assert result.status == 0
    for check in ("jvp against differences", "adjoint identity", "jacobian against vjp"):
        assert f"batch=37, {check}: error" in result.out


def test_a_wrong_slope_fails_the_command(rosec, monkeypatch):
    find_tool("cc")
    onnx.save(MODEL, "net.onnx")
    monkeypatch.setitem(elementwise._SLOPES, "tanh", lambda x, y: 1.00001 - y * y)
    result = rosec("verify", "net.onnx", "--target=llvm", "--derivatives=jvp")
    assert result.status == 1
    assert "the derivatives fail a check: the derivative for 'y'" in result.err


@pytest.mark.parametrize(
    ("function", "owner", "name", "spoil", "check"),
    [
        ("vjp", linear, "contract", lambda x: x * (1 + 1e-10), "adjoint identity"),
        ("jacobian", jacobian.Jacobian, "_matrices", lambda x: x.transpose(1, 0), "against jvp"),
    ],
)
def test_planted_faults(monkeypatch, function, owner, name, spoil, check):
    right = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: spoil(right(*arguments)))
    report = verify_derivatives(MODEL, Options("llvm", derivatives=(function,)), place=Place.JIT)
    failed = [label for label, comparison in report.comparisons.items() if not comparison.passed]
    assert failed and all(label.endswith(check) for label in failed)
