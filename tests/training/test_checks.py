"""`rosec verify --train` passes what is right, and finds a fault in each part of training."""

import re

import numpy as np
import onnx
import pytest
from trainers import model

from rosec import api
from rosec.checking.derivatives import verify_derivatives
from rosec.cli.main import main
from rosec.passes.library.weights import deriving
from rosec.passes.nn import differentiate_loss
from rosec.passes.nn.training.optimizers import Sgd


def normal(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape).astype(np.float32) / 2


def failures(source, target="llvm", **options):
    report = verify_derivatives(source, api.Options(target, train=True, **options))
    assert any("adamw" in label for label in report.comparisons)
    return {key.split(", ", 1)[1] for key, found in report.comparisons.items() if not found.passed}


def test_faults_are_found_where_they_are(monkeypatch):
    step = Sgd.step
    monkeypatch.setattr(Sgd, "step", lambda x, *rest: step(x._replace(momentum=x.decay), *rest))
    monkeypatch.setattr(differentiate_loss, "squared_errors", lambda y, target: abs(y - target))
    monkeypatch.setattr(deriving, "following", lambda *_: set())
    text = "g (float[1, 3] x) => (y) { v = Neg(w)  z = MatMul(x, v)  y = Softmax(z) }"
    assert failures(model(text, w=normal(3, 2))) == {
        *(f"{loss}, {part}" for loss in ("mse", "weighted_mse") for part in ("loss", "gradient")),
        *(f"{method}, repacking" for method in ("sgd", "adam", "adamw")),
        "sgd, parameters",
    }


def test_faults_in_firmware_are_found_on_the_board(monkeypatch, tmp_path, capsys):
    step = Sgd.step
    monkeypatch.setattr(Sgd, "step", lambda x, *rest: step(x._replace(momentum=x.decay), *rest))
    monkeypatch.setattr(differentiate_loss, "squared_errors", lambda y, target: abs(y - target))
    text = "g (float[1, 3] x) => (float[1, 2] y) { h = Add(x, b)  y = MatMul(h, w) }"
    onnx.save(model(text, b=normal(3), w=normal(3, 2)), path := tmp_path / "net.onnx")
    assert main(["verify", str(path), "--target=mcu", "--train", "--losses=mse", "--freeze=b"]) == 1
    lines = re.findall(r"  sample 0, (.*?): (error )?", capsys.readouterr().out)
    assert {"backward against float64", "adam, outputs", "plain_sgd, parameters"} < {*dict(lines)}
    assert {label for label, passed in lines if not passed} == {
        *(f"{loss}, {part}" for loss in ("mse", "weighted_mse") for part in ("loss", "gradient")),
        "sgd, parameters",
    }


IMAGE = """g (float[n, 16, 8, 8] x) => (y) {
    a = Conv <pads = [1, 1, 1, 1]> (x, filters)  b = BatchNormalization(a, scale, bias, mean, var)
    c = Tanh(b)  d = GlobalAveragePool(c)  e = Flatten(d)  z = Gemm <transB = 1> (e, w)
    y = Sigmoid(z) }"""


@pytest.mark.thorough
@pytest.mark.parametrize("target", ["llvm", "c", "fortran"])
def test_what_follows_from_parameters_is_derived_again(target):
    tensors = {"filters": normal(16, 16, 3, 3) / 8, "w": normal(1, 16), "var": 1 + normal(16) ** 2}
    source = model(IMAGE, **tensors, **dict.fromkeys(["scale", "bias", "mean"], normal(16)))
    assert failures(source, target, freeze=("bias",)) == set()
