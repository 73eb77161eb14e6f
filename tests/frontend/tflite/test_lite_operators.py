"""Generated code for every operator, against TensorFlow Lite Micro and LiteRT.

Cases share a model, side by side, to save builds. `ROSEC_LITE_SEEDS=10` draws other scales and
settings, and gives every case to every target.
"""

import os

import numpy as np
import pytest
from lite_files import random_inputs
from operator_cases import CASES, side_by_side

from rosec.checking.lite_reference import LiteRT, Micro
from rosec.frontend.tflite.table import operators
from rosec.harness.compare import Rule, compare
from scripts.operators_page import PAGE, lite_section

pytest.importorskip("tflite_micro")

SEEDS = range(int(os.environ.get("ROSEC_LITE_SEEDS", 1)))
RUNTIMES = {"micro": Micro, "litert": LiteRT}
FAMILIES = sorted({case.family for case in CASES})
MANY_ROWS = 2000
PARTS = {"mcu": 4, "fortran": 19}
"""A Fortran routine with many arguments takes long to build."""
SHARES = [(target, part) for target, count in PARTS.items() for part in range(count)]


def check(build_model, cases, target, rows, calls, seed, **options):
    """Each runtime gets a model of the cases that it can run, with the same inputs."""
    model, dice = side_by_side(cases, rows, seed), np.random.default_rng(seed)
    stream = [random_inputs(model, dice) for _ in range(calls)]
    results = build_model(model, target, **options).stream(stream)
    steps = {case.name: case.steps_from_litert for case in cases}
    faults = []
    for name, runtime in RUNTIMES.items():
        own = side_by_side([case for case in cases if name in case.runtimes], rows, seed)
        inputs, outputs = (
            [at for at, x in enumerate(names) if case_of(x) in set(map(case_of, own.output_names))]
            for names in (model.input_names, model.output_names)
        )
        (expected,) = runtime(own).run([[[call[at] for at in inputs] for call in stream]])
        for got, wanted in zip(results, expected, strict=True):
            for at, array in zip(outputs, wanted, strict=True):
                output = model.output_names[at]
                rule = Rule(allowed_error=steps[case_of(output)] * (name == "litert"))
                if fault := compare([output], [got[at]], [array], rule).fault:
                    faults.append(f"{name}: {fault}")
    assert not faults, "\n".join(faults[:20])


def case_of(tensor_name):
    return tensor_name.partition("/")[0]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_thousands_of_samples(build_model, family, seed):
    cases = [case for case in CASES if case.family == family]
    check(build_model, cases, "jit", MANY_ROWS, 6 if family == "state" else 1, seed)


FIRST_SHARES = [
    pytest.param(target, part, marks=[pytest.mark.thorough] * (target == "mcu" and part > 0))
    for target, part in SHARES[:5]
]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("target", "part"), SHARES if len(SEEDS) > 1 else FIRST_SHARES)
def test_a_stream_of_single_samples(build_model, target, part, seed):
    options = {"cpu": ("cortex-m4", "cortex-m55", "cortex-m0")[seed % 3]} if target == "mcu" else {}
    check(build_model, CASES[part :: PARTS[target]], target, 1, 20, seed + 100, **options)


def test_every_operator_has_a_case():
    nodes = (node for graph in side_by_side(CASES, 1, 0).subgraphs for node in graph.nodes)
    untested = set(operators()) - {node.operator for node in nodes}
    assert untested == {"GRU", "INSTANCE_NORM", "RMS_NORM"}, "those are in test_circle.py"


def test_the_manual_lists_the_table():
    assert PAGE.read_text().endswith(lite_section()), "run python -m scripts.operators_page"
