"""circle files from Samsung's exporter, and the fused GRU."""

import numpy as np
import pytest
from lite_files import EXPORTED, File, random_inputs

from rosec.checking.lite_reference import Micro
from rosec.errors import RosecError
from rosec.frontend import import_model, load_model
from rosec.frontend.tflite.reader import stored_array
from rosec.harness.compare import Rule, compare


def assert_close(got, wanted):
    comparison = compare(["y"], got, wanted, Rule())
    assert comparison.passed, comparison.fault


@pytest.mark.parametrize(
    ("name", "way"), [("image", "mcu"), ("dense", "fortran"), ("attention", "jit")]
)
def test_against_pytorch(build_model, name, way):
    stored = np.load(EXPORTED / f"{name}.npz")
    assert_close(build_model(EXPORTED / f"{name}.circle", way).run([stored["x"]]), [stored["y"]])


def fused_like(keras, **options):
    """What circle's optimiser makes of a Keras GRU: its loop becomes one node."""
    file, body = File(is_circle=True), keras.subgraphs[2]
    g = file.main

    def weights(node):
        return [g.constant(stored_array(x), "float32") for x in node.inputs[1:]]

    recurrent, given = (node for node in body.nodes if node.operator == "FULLY_CONNECTED")
    assert recurrent.inputs[0] in body.inputs
    x = g.node("RESHAPE", [g.input((1, 7, 4)), [7, 1, 4]], g.tensor((7, 1, 4)))
    inputs = [x, *weights(given), *weights(recurrent), g.constant(np.zeros((1, 6)), "float32")]
    last = g.node("GRU", inputs, g.tensor((1, 1, 6)), "GRU", **options)
    head = weights(keras.subgraphs[0].nodes[-1])
    return g.give(g.node("FULLY_CONNECTED", [last, *head], g.tensor((1, 3)))).model()


def test_the_fused_gru_equals_the_loop_that_it_replaces(build_model):
    pytest.importorskip("tflite_micro")
    keras = load_model(EXPORTED / "gru_keras3.tflite")
    inputs = random_inputs(keras, np.random.default_rng(0))
    assert_close(build_model(fused_like(keras)).run(inputs), Micro(keras).run([[inputs]])[0][0])
    with pytest.raises(RosecError, match="return_sequences"):
        import_model(fused_like(keras, return_sequences=True))
