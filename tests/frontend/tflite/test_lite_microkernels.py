"""The microkernels round as TensorFlow Lite Micro does, on random shapes and every kind of core."""

import numpy as np
import pytest
from lite_files import File, random_inputs
from operator_cases import SAME, Case, Maker

from rosec import api
from rosec.checking.lite_reference import Micro

pytest.importorskip("tflite_micro")

CORES = [("mcu-host", "cortex-m4"), ("mcu", "cortex-m33"), ("mcu", "cortex-m55")]


def result(m, shape):
    """A fine grid saturates, but its factor is near 1, where the first rounding matters."""
    return m.result(shape, m.pick(4, 4, 0.1, 0.002))


def convolution(m, is_depthwise):
    height, width, channels, filters = map(int, m.dice.integers(1, (7, 7, 14, 20)))
    x, window = m.input(height, width, channels), m.pick((1, 1), (3, 3), (2, 3))
    operator, kind = ("DEPTHWISE_CONV_2D", "DepthwiseConv2D")
    options = {"padding": SAME, "stride_h": 1, "stride_w": 1, **m.activation()}
    if is_depthwise:
        filters, options["depth_multiplier"] = channels, 1
        weight = m.weights((1, *window, channels), 3)
    else:
        operator, kind, weight = "CONV_2D", "Conv2D", m.weights((filters, *window, channels), 0)
    y = result(m, (1, height, width, filters))
    return m.g.node(operator, [x, weight, m.bias(filters, x, weight)], y, kind, **options)


def dense(m):
    inputs, filters = map(int, m.dice.integers(1, 70, 2))
    x, weight = m.input(inputs), m.weights((filters, inputs), m.pick(0, None))
    operands, y = [x, weight, m.bias(filters, x, weight)], result(m, (1, filters))
    return m.g.node("FULLY_CONNECTED", operands, y, "FullyConnected", **m.activation())


def addition(m, operator):
    a, b = m.input(203), m.input(203, reach=m.pick(0.3, 4, 9))
    return m.g.node(operator, [a, b], m.result(a.shape, 8), operator.title(), **m.activation())


@pytest.mark.parametrize(("way", "cpu"), CORES)
def test_random_layers(build_model, way, cpu):
    file, dice = File(), np.random.default_rng(CORES.index((way, cpu)))
    m = Maker(file.main, Case("layers", "", None, "int8", ()), 1, dice)
    outputs = [convolution(m, is_depthwise=number % 2) for number in range(16)]
    outputs += [dense(m) for _ in range(5)] + [addition(m, name) for name in ("ADD", "ADD", "SUB")]
    model = file.main.give(*outputs).model()
    source = api.compile_model(model, api.Options("mcu", cpu=cpu)).files["net.c"].decode()
    assert source.count("(&layer") == len(outputs), "a layer has no microkernel"
    stream = [random_inputs(model, dice) for _ in range(20)]
    (wanted,) = Micro(model).run([stream])
    for got, expected in zip(build_model(model, way, cpu=cpu).stream(stream), wanted, strict=True):
        for name, array, reference in zip(model.output_names, got, expected, strict=True):
            np.testing.assert_array_equal(array, reference, name)
