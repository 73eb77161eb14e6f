"""The microkernels round as TensorFlow Lite Micro does, on random shapes and every kind of core."""

import json

import numpy as np
import pytest
from lite_files import File, random_inputs
from lite_layers import (
    addition,
    convolution,
    dense,
    elementwise,
    grouped,
    matrices,
    of_nibbles,
    padded,
    pooled,
    transposed,
)
from operator_cases import SAME, VALID, Case, Maker

from rosec import api
from rosec.checking.lite_reference import Micro

pytest.importorskip("tflite_micro")

CORES = [("mcu-host", "cortex-m4"), ("mcu", "cortex-m33"), ("mcu", "cortex-m55")]
OTHER_CORES = [("mcu-host", "cortex-m55"), ("mcu", "cortex-m0")]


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
