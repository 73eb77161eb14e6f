"""The code of one training, with the image of another, against TensorFlow Lite Micro.

`ROSEC_LITE_SEEDS=10` draws other settings, and tries every case that has trained numbers.
"""

import os

import numpy as np
import pytest
from lite_files import random_inputs
from operator_cases import CASES, side_by_side

from rosec import api
from rosec.artifact import Artifact
from rosec.checking.lite_reference import Micro
from rosec.harness.build import Place, built
from rosec.harness.compare import Rule, compare
from rosec.harness.program import Checks

pytest.importorskip("tflite_micro")

SEEDS = range(int(os.environ.get("ROSEC_LITE_SEEDS", 1)))
TRAINED = [
    case
    for case in CASES
    if "micro" in case.runtimes
    and (case.dtype in ("int8", "int16") or case.family in ("layers", "state"))
]
PARTS = 7


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("part", range(PARTS if len(SEEDS) > 1 else 1))
def test_each_operator_takes_another_training(part, seed):
    old, new = (side_by_side(TRAINED[part::PARTS], 1, seed, training) for training in (0, 1))
    cpu = ("cortex-m4", "cortex-m55", "cortex-m0")[(seed + part) % 3]
    options = api.Options("mcu", cpu=cpu, weights="file")
    code, image = (api.compile_model(model, options).files for model in (old, new))
    assert code["net.weights"] != image["net.weights"]
    updated = Artifact("net", {**code, "net.weights": image["net.weights"]})
    dice = np.random.default_rng(seed)
    stream = [random_inputs(new, dice) for _ in range(20)]
    with built(updated, options, Place.TARGET, Checks(strict=True)) as program:
        results = program.stream(stream)
    for got, wanted in zip(results, Micro(new).run([stream])[0], strict=True):
        assert compare(new.output_names, got, wanted, Rule()).fault is None
