"""Heavy layers under a mask of rows, against ONNX Runtime."""

import json

import numpy as np
import onnx.parser
import pytest
from onnx import numpy_helper

from benchmarks.masks import masked_network
from rosec import api
from rosec.checking.evaluators import evaluate
from rosec.dialects import nn
from rosec.driver import pipeline
from rosec.onnx_runtime import OnnxRuntime

WIDTHS = (3, 24, 20, 3)
REGIMES = """<ir_version: 10, opset_import: ["" : 18]>
g (float[n, 3] x) => (float[n, 3] y, float[n, 3] z) <float zero = {0}, int64[1] first = {0}> {
    lead = Gather <axis = 1> (x, first)  m = Greater(lead, zero)
    l = Log(lead)  s = Mul(x, l)  a = MatMul(s, w0)  h = Tanh(a)
    hot = MatMul(h, w1)  b = MatMul(x, w2)  k = Sigmoid(b)  cold = MatMul(k, w3)
    y = Where(m, hot, cold)  other = MatMul(h, w3)  z = Where(m, other, x)
}"""
"""Both sides are heavy, one has two results, and it has no value in the other's rows."""


def regimes():
    model, dice = onnx.parser.parse_model(REGIMES), np.random.default_rng(0)
    for k, shape in enumerate([(3, 40), (40, 3)] * 2):
        weight = dice.standard_normal(shape, np.float32) / 4
        model.graph.initializer.append(numpy_helper.from_array(weight, f"w{k}"))
    return model


def rows(count, share):
    dice = np.random.default_rng(count)
    x = dice.standard_normal((count, 3), np.float32)
    x[:, 0] = (abs(x[:, 0]) + 0.1) * np.where(dice.random(count) < share, 1, -1)
    return x


def assert_agrees(model, run, counts):
    reference = OnnxRuntime(model)
    for x in (rows(count, share) for count in counts for share in (0, 0.02, 0.5, 1)):
        for got, wanted in zip(run([x]), reference.run({"x": x}), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


def after_tiling(model, **options):
    """The module, and the artifact."""
    modules = []

    def keep(stage):
        if stage.name == "tile-batch":
            modules.append(stage.module.clone())

    with pipeline.observing(keep):
        artifact = api.compile_model(
            model, api.Options("c", name="net", cpu="x86-64-v3", **options)
        )
    return modules[0], artifact


def count_of(kind, module):
    return sum(isinstance(op, kind) for op in module.walk())


@pytest.mark.parametrize("way", ["jit", "fortran", pytest.param("c", marks=pytest.mark.thorough)])
def test_every_size_of_tile(build_model, way):
    model = masked_network(WIDTHS)
    assert_agrees(model, build_model(model, way).run, [1, 21, 150, 2500, 10_000])


@pytest.mark.thorough
def test_two_regimes(build_model):
    assert_agrees(model := regimes(), build_model(model).run, [3, 1300])


def test_a_fixed_batch_is_packed_too():
    module, _ = after_tiling(model := masked_network(WIDTHS), dims={"batch": 40})
    module.verify()
    assert count_of(nn.WhileOp, module)
    assert_agrees(model, lambda inputs: evaluate(module, inputs), [40])


def test_both_regimes_are_packed_and_keep_their_batch_and_a_fixed_scratch():
    module, artifact = after_tiling(regimes(), parallel=True)
    assert count_of(nn.WhileOp, module) == 6
    assert_agrees(regimes(), lambda inputs: evaluate(module, inputs), [130])
    run = json.loads(artifact.files["net.json"])["functions"]["run"]
    assert run["batch"] == "n" and isinstance(run["scratch_bytes"], int)


def test_light_layers_stay_a_select():
    assert not count_of(nn.IfOp, after_tiling(masked_network((3, 4, 3)))[0])


@pytest.mark.thorough
def test_a_sample_has_the_same_bits_wherever_it_is_packed():
    function = api.jit(masked_network(WIDTHS), api.Options("llvm", reproducible=True))
    x = rows(1200, 0.3)
    np.testing.assert_array_equal(function(x)[:60], [function(row[None])[0] for row in x[:60]])
