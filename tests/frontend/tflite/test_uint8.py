"""TensorFlow 1's uint8 models, bit for bit against LiteRT's reference kernels."""

import numpy as np
import pytest
from lite_files import File, random_inputs
from operator_cases import SAME, Case, Maker, side_by_side, unsigned_cases

from rosec.checking.expectations import expected_outputs
from rosec.checking.lite_reference import LiteRT
from rosec.dialects.interpreter import interpret
from rosec.frontend import import_model
from rosec.frontend.tflite.signed import COMPUTING
from rosec.options import Options

CASES = unsigned_cases(COMPUTING - {"RESIZE_BILINEAR"})


def assert_equal(model, inputs, outputs):
    ((wanted,),) = LiteRT(model).run([[inputs]])
    for name, got, want in zip(model.output_names, outputs, wanted, strict=True):
        np.testing.assert_array_equal(got, want, name, strict=True)


def assert_interpreted(model):
    inputs = random_inputs(model, np.random.default_rng(0))
    assert_equal(model, inputs, interpret(import_model(model), inputs))


def maker(rows):
    file = File()
    return file, Maker(
        file.main, Case("uint8", "", None, "uint8", ()), rows, np.random.default_rng(1)
    )


@pytest.mark.parametrize("seed", range(2))
def test_each_operator(seed):
    assert len(CASES) == len(COMPUTING) - 1
    assert_interpreted(side_by_side(CASES, 300, seed))


def test_where_the_kernels_of_int8_would_differ():
    file, m = maker(300)
    image, row = m.input(3, 5, 2), m.g.input((300, 4), "uint8", (0.25, 128))
    halves = m.g.constant([[129, 127, 128, 128]], "uint8", (0.5, 128))
    outputs = [
        m.g.node(
            "RESIZE_BILINEAR",
            [image, [9, 9]],
            m.g.like(image, (300, 9, 9, 2)),
            "ResizeBilinear",
            align_corners=True,
        ),
        m.g.node("RELU6", [image], m.result(image.shape, 6)),
        m.g.node(
            "FULLY_CONNECTED",
            [row, halves, None],
            m.g.tensor((300, 1), "uint8", (0.5, 128)),
            "FullyConnected",
        ),
        m.g.node("CONCATENATION", [row, m.input(3)], m.result((300, 7)), "Concatenation", axis=1),
    ]
    assert_interpreted(file.main.give(*outputs).model())


@pytest.mark.parametrize(
    "way", ["jit", *(pytest.param(x, marks=pytest.mark.thorough) for x in ("c", "fortran", "mcu"))]
)
def test_resizing_rounds_ties_as_litert_does(build_model, way):
    file, m = maker(40)
    image = m.input(5, 7, 2)
    outputs = [
        m.g.node(
            "RESIZE_BILINEAR",
            [image, size],
            m.g.like(image, (40, *size, 2)),
            "ResizeBilinear",
            **how,
        )
        for size, how in [
            ([6, 10], {}),
            ([7, 11], {"align_corners": True}),
            ([15, 5], {"half_pixel_centers": True}),
        ]
    ]
    model = file.main.give(*outputs).model()
    inputs = random_inputs(model, np.random.default_rng(0))
    assert_equal(model, inputs, build_model(model, way).run(inputs))


def classifier():
    """As a MobileNet, with a result that an operator reads as uint8."""
    file, m = maker(1)
    x, steps = m.input(6, 6, 3), {"stride_h": 1, "stride_w": 1, "padding": SAME}

    def layer(operator, kind, x, weight, shape, **options):
        operands = [x, weight := m.weights(weight), m.bias(shape[-1], x, weight)]
        return m.g.node(operator, operands, m.result(shape, 2), kind, **options)

    x = layer(
        "CONV_2D", "Conv2D", x, (8, 3, 3, 3), (1, 6, 6, 8), fused_activation_function=3, **steps
    )
    x = layer(
        "DEPTHWISE_CONV_2D",
        "DepthwiseConv2D",
        x,
        (1, 3, 3, 8),
        x.shape,
        depth_multiplier=1,
        **steps,
    )
    x = m.g.node(
        "AVERAGE_POOL_2D", [x], m.g.like(x), "Pool2D", filter_height=2, filter_width=2, **steps
    )
    flat = m.g.node("RESHAPE", [x, [1, -1]], m.g.like(x, (1, 288)))
    scores = layer("FULLY_CONNECTED", "FullyConnected", flat, (5, 288), (1, 5))
    y = m.g.node("SOFTMAX", [scores], m.g.tensor((1, 5), "uint8", (2**-8, 0)), "Softmax", beta=1.0)
    return file.main.give(y, m.g.node("CAST", [scores], m.g.tensor((1, 5), "int32"))).model()


@pytest.mark.parametrize("way", ["jit", "mcu"])
def test_a_whole_network(build_model, way):
    model, dice = classifier(), np.random.default_rng(0)
    calls = [random_inputs(model, dice) for _ in range(4)]
    for inputs, outputs in zip(calls, build_model(model, way).stream(calls), strict=True):
        assert_equal(model, inputs, outputs)


def test_verify_takes_litert():
    model = classifier()
    inputs = random_inputs(model, np.random.default_rng(0))
    assert expected_outputs(model, Options("llvm"), [[inputs]])[0].startswith("LiteRT")
