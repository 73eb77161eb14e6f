"""The microkernels round as TensorFlow Lite Micro does, on random shapes and every kind of core."""

import json

import numpy as np
import pytest
from lite_files import File, random_inputs
from operator_cases import SAME, VALID, Case, Maker

from rosec import api
from rosec.checking.lite_reference import Micro

pytest.importorskip("tflite_micro")

CORES = [("mcu-host", "cortex-m4"), ("mcu", "cortex-m33"), ("mcu", "cortex-m55")]
OTHER_CORES = [("mcu-host", "cortex-m55"), ("mcu", "cortex-m0")]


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


def sliding(m):
    strides = {"stride_h": m.pick(1, 2), "stride_w": m.pick(1, 2)}
    return {"padding": m.pick(SAME, VALID), **strides, **m.activation()}


def positions(x, window, options):
    steps = options["stride_h"], options["stride_w"]
    spans = window if options["padding"] == VALID else (1, 1)
    return [(n - k) // s + 1 for n, k, s in zip(x.shape[1:3], spans, steps, strict=True)]


def grouped(m, groups, channels, filters, x=None):
    """`channels` and `filters` are those of one group."""
    x, options = x or m.input(6, 7, groups * channels), sliding(m)
    window, count = m.pick((1, 1), (3, 3), (2, 4)), groups * filters
    y = result(m, (1, *positions(x, window, options), count))
    if channels == 1 and groups > 1:
        weight, options["depth_multiplier"] = m.weights((1, *window, count), 3), filters
        operator, kind = "DEPTHWISE_CONV_2D", "DepthwiseConv2D"
    else:
        operator, kind, weight = "CONV_2D", "Conv2D", m.weights((count, *window, channels), 0)
    return m.g.node(operator, [x, weight, m.bias(count, x, weight)], y, kind, **options)


def padded(m):
    x = m.input(5, 4, 6)
    return m.g.node("PAD", [x, [[0, 0], [1, 0], [2, 1], [0, 0]]], m.g.like(x, (1, 6, 7, 6)))


def transposed(m, taps, stride, padding):
    x, weight = m.input(3, 4, 5), m.weights((6, taps, taps, 5), 0)
    extra = max(taps - stride, 0) * (padding == VALID)
    shape = [1, 3 * stride + extra, 4 * stride + extra, 6]
    operands, steps = [shape, weight, x, m.bias(6, x, weight)], {"stride_h": stride}
    steps |= {"stride_w": stride, "padding": padding}
    return m.g.node("TRANSPOSE_CONV", operands, result(m, shape), "TransposeConv", **steps)


def pooled(m, operator, channels):
    x, options, (height, width) = m.input(9, 8, channels), sliding(m), m.pick((2, 2), (3, 3))
    y = m.g.like(x, (1, *positions(x, (height, width), options), channels))
    options |= {"filter_height": height, "filter_width": width}
    return m.g.node(operator, [x], y, "Pool2D", **options)


def elementwise(m, operator, channels):
    x = m.input(3, 5, channels)
    if operator == "PRELU":
        return m.g.node(operator, [x, m.weights((1, 1, channels))], result(m, x.shape))
    operands = [x, m.input(*m.pick((1, 1, channels), (3, 5, 1)))]
    return m.g.node(operator, operands, result(m, x.shape), operator.title(), **m.activation())


def matrices(m, heads, rows, terms, columns):
    a, b = m.input(heads, rows, terms), m.input(heads, terms, columns)
    return m.g.node("BATCH_MATMUL", [a, b], m.result((1, heads, rows, columns), 40), "BatchMatMul")


def of_nibbles(m, shape):
    values = m.dice.integers(-8, 8, shape).ravel().astype(np.uint8) & 15
    pairs = np.pad(values, (0, len(values) % 2)).reshape(-1, 2)
    data = (pairs[:, 0] | pairs[:, 1] << 4).tobytes()
    weight, x = m.g.tensor(shape, "int4", (0.02, 0), data=data), m.input(*shape[1:])
    operands = [x, weight, m.bias(shape[0], x, weight)]
    if len(shape) == 2:
        return m.g.node("FULLY_CONNECTED", operands, result(m, (1, shape[0])), "FullyConnected")
    y, steps = result(m, (1, *shape[1:3], shape[0])), {"stride_h": 1, "stride_w": 1}
    return m.g.node("CONV_2D", operands, y, "Conv2D", padding=SAME, **steps)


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
    check(build_model, model, dice, way, cpu)


def check(build_model, model, dice, way, cpu):
    stream = [random_inputs(model, dice) for _ in range(20)]
    (wanted,) = Micro(model).run([stream])
    for got, expected in zip(build_model(model, way, cpu=cpu).stream(stream), wanted, strict=True):
        for name, array, reference in zip(model.output_names, got, expected, strict=True):
            np.testing.assert_array_equal(array, reference, name)


@pytest.mark.parametrize(("way", "cpu"), CORES[1:] + OTHER_CORES)
def test_layers_that_are_rewritten_or_run_across_lanes(build_model, way, cpu):
    file, dice = File(), np.random.default_rng([1, (CORES + OTHER_CORES).index((way, cpu))])
    m, wide = (Maker(file.main, Case(x, "", None, x, ()), 1, dice) for x in ("int8", "int16"))
    outputs = [
        *(grouped(m, *each) for each in ((3, 4, 5), (5, 1, 2), (7, 1, 1))),
        *(grouped(wide, *each) for each in ((1, 16, 9), (1, 3, 4), (2, 8, 4), (6, 1, 1))),
        grouped(m, 6, 1, 1, padded(m)),
        *(transposed(m, 3, 2, SAME), transposed(m, 2, 3, VALID), transposed(wide, 4, 2, SAME)),
        *(pooled(m, "MAX_POOL_2D", 19), pooled(m, "AVERAGE_POOL_2D", 6)),
        *(elementwise(m, name, 7) for name in ("MUL", "ADD", "PRELU")),
        *(
            matrices(m, 2, 3, 21, 6),
            dense(wide),
            of_nibbles(m, (7, 37)),
            of_nibbles(m, (5, 3, 2, 3)),
        ),
    ]
    model = file.main.give(*outputs).model()
    check(build_model, model, dice, way, cpu)


def arena_bytes(build):
    file = File()
    y = build(Maker(file.main, Case("", "", None, "int8", ()), 1, np.random.default_rng(0)))
    files = api.compile_model(file.main.give(y).model(), api.Options("mcu")).files
    return json.loads(files["net.json"])["arena_bytes"]


def test_padding_takes_no_memory():
    def pool(m, x, padding, side):
        options = {"filter_height": 3, "filter_width": 3, "stride_h": 1, "stride_w": 1}
        y = m.g.like(x, (1, side, side, 16))
        return m.g.node("MAX_POOL_2D", [x], y, "Pool2D", padding=padding, **options)

    def depthwise(m):
        x, weight = m.input(20, 20, 16), m.weights((1, 3, 3, 16), 3)
        wider = m.g.node("PAD", [x, [[0, 0], [1, 1], [1, 1], [0, 0]]], m.g.like(x, (1, 22, 22, 16)))
        options = {"padding": VALID, "stride_h": 1, "stride_w": 1, "depth_multiplier": 1}
        operands = [wider, weight, m.bias(16, x, weight)]
        return m.g.node("DEPTHWISE_CONV_2D", operands, m.g.like(x), "DepthwiseConv2D", **options)

    image = 20 * 20 * 16
    assert arena_bytes(depthwise) < 1.1 * image
    assert arena_bytes(lambda m: pool(m, m.input(20, 20, 16), SAME, 20)) < 1.2 * image
