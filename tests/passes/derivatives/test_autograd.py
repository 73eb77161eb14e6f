"""Against PyTorch's autograd, whose results `scripts/export_autograd.py` stored."""

from pathlib import Path

import numpy as np
import pytest
from derived import assert_near, interpreted, normal

from rosec import api
from rosec.harness.build import WAYS, built
from rosec.harness.program import Checks
from rosec.options import FIRST_DERIVATIVES

STORED = Path(__file__).with_name("autograd")


def check(name, functions, tolerance, dtype=np.float64):
    stored = np.load(STORED / f"{name}.npz")
    x, y, jacobian = stored["x"].astype(dtype), stored["y"], stored["jacobian"]
    v, u = normal(*x.shape, seed=1).astype(dtype), normal(*y.shape, seed=2).astype(dtype)
    matrices = jacobian.reshape(len(x), y[0].size, x[0].size)
    wanted = {
        "jvp": ([x, v], (matrices @ v.reshape(len(x), -1, 1)).reshape(y.shape)),
        "vjp": ([x, u], (u.reshape(len(x), 1, -1) @ matrices).reshape(x.shape)),
        "jacobian": ([x], jacobian),
    }
    for function, run in functions.items():
        inputs, derivative = wanted[function]
        for got, want in zip(run(inputs), [y, derivative], strict=True):
            assert_near(got, want, tolerance)


@pytest.mark.parametrize("name", sorted(path.stem for path in STORED.glob("*.onnx")))
def test_the_rules(name):
    functions = {each: interpreted(STORED / f"{name}.onnx", each) for each in FIRST_DERIVATIVES}
    # ONNX keeps the constants of activations, such as 1/6, as float32.
    check(name, functions, 1e-7 if name == "kinks" else 1e-12)


@pytest.mark.parametrize(
    ("name", "way", "precision", "function"),
    [
        ("dense", "jit", "f64", "jacobian"),
        ("recurrent", "fortran", "f64", "vjp"),
        ("image", "mcu", "f32", "vjp"),
        ("attention", "llvm", "f32", "jvp"),
        ("messages", "mcu-host", "f64", "vjp"),
        ("kinks", "fortran", "f32", "jvp"),
        ("ties", "jit", "f32", "vjp"),
    ],
)
def test_generated_code(name, way, precision, function):
    target, place = WAYS[way]
    # A fixed size builds sooner, but leaves a Jacobian with no batch.
    dims = {"batch": len(np.load(STORED / f"{name}.npz")["x"])} if function != "jacobian" else {}
    options = api.Options(target, precision=precision, derivatives=(function,), dims=dims)
    artifact = api.compile_model(STORED / f"{name}.onnx", options)
    with built(artifact, options, place, Checks(strict=True), function) as program:
        tolerance, dtype = (1e-12, np.float64) if precision == "f64" else (1e-5, np.float32)
        check(name, {function: program.run}, tolerance, dtype)
