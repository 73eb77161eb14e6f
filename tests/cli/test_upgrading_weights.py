"""`scripts/upgrade_weights.py`, on files that version 0.1.0 writes. It comes from git's history."""

import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from rosec import frontend
from rosec.driver.weights import file_of
from scripts import upgrade_weights
from scripts.upgrade_weights import Architecture, Released

OPTIONS = ["--target=fortran", "--cpu=x86-64-v3"]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return Released.find(None, tmp_path_factory.mktemp("released"))


@pytest.fixture
def upgrade(command, released):
    """With the released version as an installed program, whose bytecode is then made only once."""
    path = shlex.quote(released.environment["PYTHONPATH"])
    program = Path("released").absolute()
    program.write_text(f'#!/bin/sh\nPYTHONPATH={path} exec {shlex.join(released.command)} "$@"\n')
    program.chmod(0o755)
    return lambda *words: command(upgrade_weights.main, *words, "--released", program)


def network(seed, slope_seed=0):
    """Its matrices are packed, and the product of `slope` and 3 is folded."""
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        g (float[batch, 5] x) => (float[batch, 3] y) <float three = {3}>
        { p = Gemm <transB = 1> (x, w, b) q = Relu(p) r = MatMul(q, v)
          steeper = Mul(slope, three) y = Mul(r, steeper) }""")
    for name, shape in {"w": (19, 5), "b": 19, "v": (19, 3), "slope": 3}.items():
        rng = np.random.default_rng([slope_seed if name == "slope" else seed, ord(name[0])])
        array = rng.standard_normal(shape, np.float32)
        array.flat[0] = -0.0
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def test_weights_come_back_without_their_model(upgrade):
    onnx.save(network(0), "architecture.onnx")
    onnx.save(network(1), "net.onnx")
    subprocess.run(["./released", "net.onnx", *OPTIONS, "--weights=file", "-o", "old"], check=True)
    result = upgrade("old/net.weights", "architecture.onnx", "-o", "new.weights")
    assert Path("new.weights").read_bytes() == file_of(network(1))
    assert "taken from the model, as the file agrees with it: 'slope'" in result.err


def test_a_transformed_constant_needs_its_model(upgrade, released):
    trained = network(1, slope_seed=1)
    old = released.file_of(trained.SerializeToString(), [*OPTIONS, "--weights=file"])
    Path("old.weights").write_bytes(old)
    onnx.save(network(0), "architecture.onnx")
    onnx.save(trained, "trained.onnx")
    result = upgrade("old.weights", "architecture.onnx", "-o", "new.weights", *OPTIONS)
    assert (result.status, Path("new.weights").exists()) == (1, False)
    assert "cannot be recovered exactly; version 0.1.0 transformed 'slope'" in result.err
    assert "give the model that the file was made from" in result.err
    assert upgrade("old.weights", "trained.onnx", "-o", "new.weights", *OPTIONS).status == 0
    assert Path("new.weights").read_bytes() == file_of(trained)

    for content, message in [(old[:-1] + b"\1", "damaged"), (file_of(trained), "has format 2")]:
        Path("bad.weights").write_bytes(content)
        assert message in upgrade("bad.weights", "trained.onnx", "-o", "other", *OPTIONS).err


def test_a_tensorflow_lite_model_is_saved_with_other_values(tmp_path):
    path = Path(__file__).parents[1] / "frontend/tflite/exported/image_float.tflite"
    architecture = Architecture(frontend.load_model(path), fixed=set())
    (tmp_path / "doubled").write_bytes(architecture.saved(2 * architecture.own))
    doubled = frontend.parameters_of(frontend.load_model(tmp_path / "doubled"))
    assert doubled.flat(np.float32).tolist() == (2 * architecture.own).tolist() != []
