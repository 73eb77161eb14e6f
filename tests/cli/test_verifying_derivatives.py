"""`rosec verify --derivatives` passes right derivatives, and finds each kind of wrong one."""

import onnx.parser
import pytest

from rosec.checking.derivatives import verify_derivatives
from rosec.harness.build import Place
from rosec.harness.jit import JitProgram
from rosec.harness.tools import find_tool
from rosec.options import Options
from rosec.passes.nn import differentiate
from rosec.passes.nn.derivatives import elementwise, jacobian, linear, parameters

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


def test_a_slope_that_is_not_finite_is_said_to_be_so(rosec, monkeypatch):
    find_tool("cc")
    onnx.save(MODEL, "net.onnx")
    monkeypatch.setitem(elementwise._SLOPES, "tanh", lambda x, y: y * float("nan"))
    result = rosec("verify", "net.onnx", "--target=llvm", "--derivatives=gradient")
    assert result.status == 1
    assert "is nan, and cannot be checked: in float64 it is nan, which is not finite" in result.out
    assert "FAILED: some values are not finite" in result.out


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


def failed_checks(*functions):
    report = verify_derivatives(MODEL, Options("llvm", derivatives=functions), place=Place.JIT)
    return {label.split(", ")[1] for label, each in report.comparisons.items() if not each.passed}


def test_a_gradient_in_the_wrong_order(monkeypatch):
    right = parameters.concat
    monkeypatch.setattr(parameters, "concat", lambda *given: right(*given).flip(0))
    assert failed_checks("gradient") == {"gradient against differences"}


def test_a_parameter_that_is_left_out(monkeypatch):
    monkeypatch.setattr(differentiate, "trained_numbers", lambda *_: [])
    assert failed_checks("gradient") == {"gradient against differences"}


def test_a_right_slope_whose_own_slope_is_wrong(monkeypatch):
    def slope(x, y):
        held = elementwise.apply("floor", x * 2.0**60) * 2.0**-60
        return 1 - y * y + 1e-4 * (x - held)

    monkeypatch.setitem(elementwise._SLOPES, "tanh", slope)
    wanted = {"hvp against differences", "hessian against differences"}
    assert failed_checks("gradient", "hvp", "hessian") == wanted


def test_one_wrong_element_from_the_generated_code(monkeypatch):
    right = JitProgram.run

    def run(program, inputs):
        results = right(program, inputs)
        results[-1].flat[1] *= 1 + 1e-6
        return results

    monkeypatch.setattr(JitProgram, "run", run)
    assert failed_checks("gradient", "hvp", "hessian") == {
        *(f"{each} against float64" for each in ("gradient", "hvp", "hessian")),
        "hessian against its transpose",
    }
