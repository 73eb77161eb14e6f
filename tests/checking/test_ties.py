"""A quantised model's ties may go either way, and nothing else may."""

from dataclasses import replace

import numpy as np
import pytest

import rosec
from rosec.checking import judging
from rosec.checking.expectations import expected_outputs
from rosec.driver.compilation import import_module
from rosec.driver.example import with_integer_layers
from rosec.driver.probing.subject import Subject
from rosec.passes.nn.quantized.linear import Linear
from tests.checking.checked_models import model
from tests.driver import planted_bugs as plant

OPTIONS = rosec.Options("llvm")
STREAM = [[x] for x in np.random.default_rng(0).standard_normal((2, 1, 8, 16, 16), np.float32)]
# The pool keeps its input's scale, so a quarter of its results are ties.
POOLED = model(
    """g (float[1, 8, 16, 16] x) => (float[1, 6, 6, 6] y) {
        a = QuantizeLinear(x, step, zero)  b = DequantizeLinear(a, step, zero)
        c = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(b)
        d = QuantizeLinear(c, step, zero)  e = DequantizeLinear(d, step, zero)
        w = DequantizeLinear(bytes, fine, zero)  f = Conv(e, w)
        h = QuantizeLinear(f, coarse, zero)  y = DequantizeLinear(h, coarse, zero) }""",
    **{"step": 0.0313, "fine": 0.0021, "coarse": 0.0571, "zero": np.int8(3)},
    bytes=np.random.default_rng(1).integers(-127, 128, (6, 8, 3, 3), np.int8),
)


@pytest.fixture
def passes(monkeypatch):
    """Judges what the integer layers give, which needs no compiler."""
    monkeypatch.setattr(judging, "batch_position", lambda manifest: 0)

    def judge(damage=np.asarray):
        compiled = Subject(with_integer_layers(import_module(POOLED, OPTIONS), OPTIONS))
        got = [[damage(call.outputs[0])] for call in compiled.calls(STREAM)]
        _, (wanted,) = expected_outputs(POOLED, OPTIONS, [STREAM])
        verdicts = judging.Judge(POOLED, OPTIONS, None).verdicts(STREAM, got, wanted)
        return [verdict.comparison.passed for verdict in verdicts]

    return judge


def test_ties_that_noise_does_not_show_are_excused(passes, monkeypatch):
    monkeypatch.setattr(judging, "_settled", lambda nearest, reference, deviation: reference)
    assert all(passes())
    monkeypatch.setattr(judging, "replays", lambda *_: [])
    assert not all(passes())


def test_one_output_that_is_two_steps_off_is_not(passes):
    assert not any(passes(lambda y: y + np.float32(0.1142) * (y == y.max())))


def test_an_importer_that_rounds_more_than_ties_is_not(passes, monkeypatch):
    plant.in_onnx_operator(monkeypatch, "AveragePool", lambda y: y + 0.3 * 0.0313)
    assert not any(passes())


def test_integer_layers_that_round_more_than_ties_are_not(passes, monkeypatch):
    sound = Linear.rounded
    monkeypatch.setattr(
        Linear, "rounded", lambda x, *rest: sound(replace(x, offset=x.offset + 0.3), *rest)
    )
    assert not any(passes())
