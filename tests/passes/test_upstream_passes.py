"""xDSL's own CSE and DCE may run after any pass on tensors."""

import numpy as np
import pytest
from networks_in_text import model, normal
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
from xdsl.transforms.dead_code_elimination import DeadCodeElimination

from rosec.dialects import make_context
from rosec.driver.pipeline import observing

MODELS = {
    "equal outputs": (
        "(float[n,5] x) => (float[n,5] y, float[n,5] z) { y = Tanh(x)  z = Identity(y) }",
        {},
    ),
    "equal buffers": (
        """(float[n,5] x) => (float[n,10] y, float[n,10] z) {
            t = Tanh(x)  y = Concat<axis=1>(x, t)  z = Concat<axis=1>(t, x)
        }""",
        {},
    ),
    "equal first states": (
        """(float[4,n,3] x) => (float[4,1,n,6] y, float[1,n,6] h, float[1,n,6] c) {
            y, h, c = LSTM<hidden_size=6>(x, w, r)
        }""",
        {"w": normal(1, 24, 3), "r": normal(1, 24, 6)},
    ),
    "branches": (
        """(float[n,5] x) => (float[n,5] y, float[n,5] z) {
            s = ReduceSum<keepdims=0>(x)  c = Greater(s, zero)
            y, z = If(c) <
                then_branch = t () => (float[n,5] a, float[n,5] b) { a = Sin(x)  b = Sin(x) },
                else_branch = e () => (float[n,5] d, float[n,5] f) { d = Neg(x)  f = Neg(x) }>
        }""",
        {"zero": np.float32(0)},
    ),
    "padded convolutions": (
        """(float[n,16,8,8] x) => (float[n,16,4,4] y) {
            a = Conv<pads=[1,1,1,1]>(x, w)  r = Relu(a)  b = Conv<pads=[1,1,1,1]>(r, w)
            c = Conv(b, k)  y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(c)
        }""",
        {"w": normal(16, 16, 3, 3) / 12, "k": normal(16, 16, 1, 1)},
    ),
}


def clean_up(stage):
    if "lower-to-loops" in (step.name for step in stage.remaining):
        for upstream in (CommonSubexpressionElimination(), DeadCodeElimination()):
            upstream.apply(make_context(), stage.module)
            stage.module.verify()


@pytest.mark.parametrize("way", ["jit", "mcu-host"])
@pytest.mark.parametrize("name", MODELS)
def test_the_numbers_stay_right(check_model, name, way):
    text, weights = MODELS[name]
    proto = model(f"g {text}", **weights)
    dims = proto.graph.input[0].type.tensor_type.shape.dim
    x = normal(*(dim.dim_value or (19 if way == "jit" else 2) for dim in dims))
    with observing(clean_up):
        check_model(proto, [x], way)
