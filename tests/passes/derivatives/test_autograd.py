"""Against PyTorch's autograd, whose results `scripts/export_autograd.py` stored."""

from pathlib import Path

import numpy as np
import pytest
from derived import assert_near, interpreted, normal

from rosec import api
from rosec.dialects.interface import Interface
from rosec.driver.compilation import import_listed
from rosec.harness.build import WAYS, built
from rosec.harness.program import Checks
from rosec.options import FIRST_DERIVATIVES
from rosec.passes.nn.derivatives.freezing import trained_numbers

STORED = Path(__file__).with_name("autograd")
GRADIENT = api.Options("llvm", derivatives=("gradient",))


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
    # Its batch is fixed, so its Jacobian spans all samples.
    names = ("jvp", "vjp") if name == "forces" else FIRST_DERIVATIVES
    functions = {each: interpreted(STORED / f"{name}.onnx", each) for each in names}
    # ONNX keeps the constants of activations, such as 1/6, as float32.
    check(name, functions, 1e-7 if name == "kinks" else 1e-12)


def check_products(name, functions, tolerance, dtype=np.float64):
    stored = np.load(STORED / f"{name}.npz")
    x, u, v = (stored[key].astype(dtype) for key in "xuv")
    # PyTorch has NaN for the norm of zeros.
    is_known = np.isfinite(stored["hvp"])
    for function, run in functions.items():
        y, found = run({"gradient": [x, u], "hvp": [x, u, v], "hessian": [x]}[function])
        assert_near(y, stored["y"], tolerance)
        assert np.isfinite(found).all()
        if function == "hessian":
            # Where the batch is fixed, the block spans all samples.
            rows = len(x) if found.size < y.size * x.size**2 else 1
            us, vs = u.reshape(rows, -1), v.reshape(rows, -1)
            blocks = found.reshape(*us.shape, vs.shape[1], vs.shape[1])
            found = np.einsum("noij,no,nj->ni", blocks, us, vs).reshape(x.shape)
        if function == "gradient":
            check_gradient(name, found, stored, tolerance)
        else:
            assert_near(found[is_known], stored["hvp"][is_known], tolerance)


def check_gradient(name, flat, stored, tolerance):
    """The exporter renames some tensors, transposes them, and reorders their gates."""
    wanted = {key.removeprefix("by "): stored[key] for key in stored if key.startswith("by ")}
    parameters = Interface.of(import_listed(STORED / f"{name}.onnx", GRADIENT)).parameters
    tensors = np.split(flat, parameters.offsets[1:-1])
    trained = trained_numbers(parameters, ())
    assert not any(each.any() for number, each in enumerate(tensors) if number not in trained)
    got = np.concatenate([tensors[number] for number in trained])
    want = np.concatenate([each.ravel() for each in wanted.values()])
    assert_near(np.sort(got), np.sort(want), tolerance)
    for own, tensor in zip(parameters.names, tensors, strict=True):
        if own in wanted:
            assert np.abs(tensor - wanted[own].ravel()).max() <= tolerance * np.abs(want).max()


@pytest.mark.parametrize("name", sorted(path.stem for path in STORED.glob("*.onnx")))
def test_gradients_and_second_derivatives(name):
    names = ["hvp", *["gradient"] * (name not in ("kinks", "ties"))]
    # The interpreter would take seconds over these.
    names += ["hessian"] * (name not in ("image", "recurrent"))
    functions = {each: interpreted(STORED / f"{name}.onnx", each) for each in names}
    check_products(name, functions, 1e-7 if name == "kinks" else 1e-12)


@pytest.mark.parametrize(
    ("name", "way", "precision", "function"),
    [
        ("forces", "c", "f64", "gradient"),
        ("messages", "mcu", "f32", "gradient"),
        *(
            pytest.param(*each, marks=pytest.mark.thorough)
            for each in [
                ("ties", "jit", "f32", "hessian"),
                ("recurrent", "fortran", "f64", "gradient"),
                ("image", "llvm", "f32", "gradient"),
                ("attention", "mcu", "f32", "hvp"),
                ("kinks", "fortran", "f32", "hvp"),
                ("dense", "gpu-host", "f32", "hessian"),
            ]
        ),
    ],
)
def test_their_generated_code(name, way, precision, function):
    check_built(check_products, name, way, precision, function)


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
    check_built(check, name, way, precision, function)


def check_built(check, name, way, precision, function):
    target, place = WAYS[way]
    # A fixed size builds sooner, but leaves a Jacobian with no batch.
    is_fixed = function not in ("jacobian", "hessian") and name != "forces"
    dims = {"batch": len(np.load(STORED / f"{name}.npz")["x"])} if is_fixed else {}
    options = api.Options(target, precision=precision, derivatives=(function,), dims=dims)
    artifact = api.compile_model(STORED / f"{name}.onnx", options)
    with built(artifact, options, place, Checks(strict=True), function) as program:
        tolerance, dtype = (1e-12, np.float64) if precision == "f64" else (1e-5, np.float32)
        check(name, {function: program.run}, tolerance, dtype)
