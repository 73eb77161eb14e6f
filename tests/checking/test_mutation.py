"""Each layer of the generated code is damaged in turn, and both checks have to notice."""

from pathlib import Path

import numpy as np
import pytest

from rosec import api
from rosec.checking.verify import verify_on_random_inputs
from rosec.dialects.arrays import ArrayData, Blob
from rosec.harness.build import Place
from scripts.mutants import weights_of
from tests.checking import checked_models as models
from tests.driver import planted_bugs as plant

STREAMING = Path(__file__).parents[1] / "frontend/tflite/exported/streaming_int8.tflite"

MODELS = {
    "kelvins": models.kelvins,
    "flux and tendency": models.flux_and_tendency,
    "one flux and one tendency": lambda: models.flux_and_tendency(batch=1),
    "embedding": models.embedding,
    "detector": models.detector,
    "streaming": lambda: STREAMING,
}


def verdicts(source):
    """Whether `verify` passes, and whether the self-test does, which keeps no state."""
    report = verify_on_random_inputs(source, api.Options("llvm"), Place.JIT)
    assert not report.blind_spots.names
    return report.passed, models.self_test_status(source, stateless=True) == 0


@pytest.mark.parametrize("name", MODELS)
def test_both_checks_pass_right_code_and_notice_each_damaged_layer(monkeypatch, name):
    source, pending, counts = MODELS[name](), [], []

    def damage(module):
        counts.append(len(weights := weights_of(module)))
        for at in pending:
            spoil = np.negative if at % 2 else np.zeros_like
            weights[at].data = ArrayData(Blob(spoil(weights[at].data.array)))

    # After the model that the checks interpret has been taken.
    plant.after_pass(monkeypatch, "remove-dead-channels", damage)
    assert verdicts(source) == (True, True)
    assert counts[0] > 0
    for at in range(counts[0]):
        pending[:] = [at]
        assert verdicts(source) == (False, False), f"weights number {at}"


@pytest.mark.parametrize("make", [models.kelvins, models.folded_kelvins])
def test_both_checks_notice_the_temperatures_sign(monkeypatch, make):
    assert verdicts(make()) == (True, True)
    flipped = weights_of(api.import_module(make(temperature=-1), api.Options("llvm")))

    def damage(module):
        for weights, other in zip(weights_of(module), flipped, strict=True):
            weights.data = other.data

    plant.after_pass(monkeypatch, "remove-dead-channels", damage)
    assert verdicts(make()) == (False, False)


def test_white_noise_would_not_check_the_detector():
    run, dice = api.jit(models.detector()), np.random.default_rng(0)
    assert not any(run(dice.integers(-128, 128, (1, 1, 8, 24))).any() for _ in range(20))
