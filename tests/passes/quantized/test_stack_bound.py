"""`NAME_STACK_BYTES` against the painted stack, with right outputs on each kind of core."""

import json
import re

import numpy as np
import onnx.parser
import pytest
from quantized_networks import Network, in_integers

from rosec import api
from rosec.harness.build import built
from rosec.harness.program import Checks
from rosec.onnx_runtime import OnnxRuntime

FLOATS = """
<ir_version: 8, opset_import: ["" : 17]>
g (float[1, 2, 6, 6] x, double[4] a, double[4] b) => (float[1, 4, 6, 6] y, double[4] power) {
    mixed = Conv<pads = [1, 1, 1, 1]>(x, filters)
    y = Tanh(mixed)
    power = Pow(a, b)
}
"""


def stated_bound(artifact):
    bound = int(re.search(rb"#define NET_STACK_BYTES (\d+)", artifact.files["net.h"])[1])
    assert json.loads(artifact.files["net.json"])["stack_bytes"] == bound
    return bound


def run_within_the_bound(model, inputs, cpu, level, **options):
    options = api.Options("mcu", "net", cpu, **options)
    artifact = api.compile_model(model, options)
    with built(artifact, options, checks=Checks(strict=True, flags=(level,))) as program:
        outputs, cost = program.measure(inputs)
    assert cost.stack_bytes <= stated_bound(artifact) < 8192
    return outputs


@pytest.mark.parametrize(
    ("cpu", "level", "weights"),
    [
        ("cortex-m23", "-Og", "embed"),
        ("cortex-m85+nofp", "-O3", "embed"),
        ("rv32imc", "-Os", "file"),
    ],
)
def test_integer_layers(cpu, level, weights):
    net = Network(0)
    x = net.conv(net.input(1, 3, 7, 7), 8, [3, 3])
    y = net.binary("Add", x, net.conv(x, 8, [3, 3], 8, pads=[1] * 4))
    model, inputs = net.model(net.dense(net.flatten(y), 7)), net.sample()
    outputs = run_within_the_bound(model, inputs, cpu, level, weights=weights)
    np.testing.assert_array_equal(outputs, in_integers(model, inputs))


@pytest.mark.parametrize(
    ("cpu", "level"), [("cortex-m0plus", "-O3"), ("cortex-m4+nofp", "-O1"), ("rv32imafc", "-O2")]
)
def test_float_layers_and_the_c_library(cpu, level):
    model, generator = onnx.parser.parse_model(FLOATS), np.random.default_rng(0)
    filters = generator.standard_normal((4, 2, 3, 3), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(filters, "filters"))
    inputs = [generator.random((1, 2, 6, 6), np.float32), *generator.random((2, 4))]
    wanted = OnnxRuntime(model).run(dict(zip("xab", inputs, strict=True)))
    for got, expected in zip(run_within_the_bound(model, inputs, cpu, level), wanted, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5)
