from pathlib import Path

import numpy as np
import onnx.parser
import pytest

from tests.cli.conftest import command, rosec  # noqa: F401

LAYERS = """
<ir_version: 8, opset_import: ["" : 17]>
layers (float[BATCH, 3] x) => (float[BATCH, 3] y) {
    [first] a = MatMul(x, w0)
    [squash] b = Softsign(a)
    [second] c = MatMul(b, w1)
    [shift] d = Add(c, bias)
    [third] y = MatMul(d, w2)
}
"""


@pytest.fixture
def layers(command):  # noqa: F811
    """`layers(batch)` saves a model of three dense layers, and gives its path."""

    def save(batch="1"):
        model, generator = (
            onnx.parser.parse_model(LAYERS.replace("BATCH", batch)),
            np.random.default_rng(0),
        )
        for name, shape in {"w0": (3, 4), "w1": (4, 5), "bias": (5,), "w2": (5, 3)}.items():
            weights = generator.standard_normal(shape, np.float32)
            model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
        onnx.save(model, "layers.onnx")
        return Path("layers.onnx")

    return save
