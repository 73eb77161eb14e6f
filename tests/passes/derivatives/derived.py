"""Models from text, and their derivatives as the interpreter runs them."""

from functools import partial

import numpy as np
import onnx.parser
from onnx import numpy_helper

from rosec import api
from rosec.dialects.interpreter import interpret
from rosec.driver.compilation import import_function


def parse(text, **weights):
    """A graph in ONNX's text syntax. A weight is an array, or the shape of a random one."""
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 20]>' + text)
    for name, weight in weights.items():
        array = normal(*weight, seed=ord(name[0])) / 2 if isinstance(weight, tuple) else weight
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def interpreted(model, function, **options):
    """`run` or a derivative, which takes and gives a list of arrays."""
    options = api.Options(
        "llvm", derivatives=("jvp", function)[: 1 + (function != "run")], **options
    )
    module = import_function(model, options, function)
    module.verify()
    return partial(interpret, module)


def assert_near(got, want, tolerance):
    """Relative to the largest element. NaN is near nothing."""
    assert got.shape == want.shape
    allowed = tolerance * np.abs(want).max(initial=0)
    np.testing.assert_allclose(got, want, rtol=0, atol=allowed, equal_nan=False)
