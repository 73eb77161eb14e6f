"""xDSL's own CSE and DCE may run after any pass."""

import numpy as np
import pytest
from networks_in_text import model, normal
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
from xdsl.transforms.dead_code_elimination import DeadCodeElimination

from rosec.dialects import make_context
from rosec.driver.pipeline import observing
from rosec.passes.levels import verify_level
from tests.passes.quantized.quantized_networks import Network, in_integers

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
    "equal places in a pool": (
        """(float[n,16] x) => (float[n,16] y) {
            a = MatMul(x, w)  b = MatMul(a, w)  c = MatMul(b, w)  d = MatMul(c, v)
            e = MatMul(d, u)  f = MatMul(e, w)  g = MatMul(f, w)  y = MatMul(g, w)
        }""",
        {"w": normal(16, 16) / 4, "v": normal(16, 40) / 4, "u": normal(40, 16) / 6},
    ),
    "a checked index and an unused input": (
        """(float[n,5] x, float[n,5] unused) => (float[n] y) {
            at = ArgMax<axis=1, keepdims=0>(x)  y = Gather(table, at)
        }""",
        {"table": normal(5)},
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
    for upstream in (CommonSubexpressionElimination(), DeadCodeElimination()):
        upstream.apply(make_context(), stage.module)
    stage.module.verify()
    verify_level(stage.module)


@pytest.mark.parametrize("way", ["jit", "mcu-host"])
@pytest.mark.parametrize("name", MODELS)
def test_the_numbers_stay_right(check_model, name, way):
    text, weights = MODELS[name]
    proto = model(f"g {text}", **weights)
    dims = proto.graph.input[0].type.tensor_type.shape.dim
    x = normal(*(dim.dim_value or (19 if way == "jit" else 2) for dim in dims))
    with observing(clean_up):
        check_model(proto, [x] * len(proto.graph.input), way)


@pytest.mark.parametrize("way", ["jit", "fortran", "mcu-host"])
def test_a_library_still_loads_its_weights(check_model, way):
    proto = model("g (float[1,4] x) => (float[1,3] y) { y = MatMul(x, w) }", w=normal(4, 3))
    with observing(clean_up):
        check_model(proto, [normal(1, 4)], way, weights="file")


@pytest.mark.parametrize("way", ["jit", "mcu-host"])
def test_state_is_still_kept(build_model, way):
    proto = model(
        "g (float[3] x, float[3] h) => (float[3] y, float[3] n) { y = Add(x, h)  n = Add(x, h) }"
    )
    with observing(clean_up):
        program = build_model(proto, way, state={"h": "n"})
    x = np.float32([1, 2, 3])
    assert np.array_equal(program.stream([[x]] * 3), [[x], [2 * x], [3 * x]])


def test_microkernels_that_overlap_their_operands_stay_right(check_model):
    net = Network(0)
    y = net.input(1, 2, 24, 6)
    for filters in (8, 8, 8, 2):
        y = net.conv(y, filters, [3, 3], pads=[1, 1, 1, 1])
    proto, inputs = net.model(y), net.sample()
    with observing(clean_up):
        check_model(proto, inputs, "mcu-host", expected=in_integers(proto, inputs), exact=True)
