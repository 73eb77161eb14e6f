"""`DequantizePacked`, against ONNX's reference."""

import numpy as np
import pytest
from onnx import parser
from onnx.reference import ReferenceEvaluator

from rosec import api
from rosec.dialects.interpreter import interpret
from rosec.driver.compilation import import_module
from rosec.errors import RosecError
from rosec.frontend.onnx.operators.packed import _FORMATS

BLOCKS = 200


def packed(name, shape, size):
    return parser.parse_model(f"""<ir_version: 10, opset_import: ["": 29]>
        g (uint8[{size}] x) => (float{shape} y)
        {{ y = DequantizePacked <format = "{name}", shape = {shape}> (x) }}""")


def case(name):
    """Random bytes, so some scales are subnormal, infinite or NaN."""
    elements, size, _ = _FORMATS[name]
    model = packed(name, [BLOCKS // 2, 2 * elements], BLOCKS * size)
    x = np.random.default_rng(0).integers(256, size=BLOCKS * size, dtype=np.uint8)
    with np.errstate(all="ignore"):
        return model, x, ReferenceEvaluator(model).run(None, {"x": x})[0]


@pytest.mark.parametrize("name", _FORMATS)
def test_every_format_is_exact(name):
    model, x, wanted = case(name)
    np.testing.assert_array_equal(interpret(import_module(model, api.Options("c")), [x])[0], wanted)


@pytest.mark.parametrize("way", ["jit", "fortran"])
def test_generated_code_is_exact(build_model, way):
    model, x, wanted = case("gguf:q5_k")
    np.testing.assert_array_equal(build_model(model, way).run([x])[0], wanted)


@pytest.mark.parametrize(
    ("name", "shape", "size", "cause"),
    [
        ("gguf:iq2_xxs", [256], 66, "format 'gguf:iq2_xxs' is not supported"),
        ("gguf:q4_0", [2, 16], 18, "a multiple of 32"),
        ("gguf:q4_0", [32], 19, "18"),
    ],
)
def test_refusals(name, shape, size, cause):
    with pytest.raises(RosecError, match=cause):
        import_module(packed(name, shape, size), api.Options("c"))
