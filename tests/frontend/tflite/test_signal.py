"""The signal operators, against TensorFlow Lite Micro.

`ROSEC_LITE_SEEDS=10` draws other tables and inputs, and gives every case to every target.
"""

import os
from functools import partial
from itertools import chain

import numpy as np
import pytest
import signal_cases as cases
from lite_files import File, Graph
from signal_cases import FAMILIES, side_by_side, wide_inputs

from rosec.checking.lite_reference import Micro
from rosec.dialects.interface import Interface
from rosec.dialects.interpreter import interpret
from rosec.errors import RosecError
from rosec.frontend import import_model
from rosec.frontend.tflite.table import operators
from rosec.harness.compare import Rule, compare

pytest.importorskip("tflite_micro")

SEEDS = range(int(os.environ.get("ROSEC_LITE_SEEDS", 1)))
BUILDS = [(family, target) for family in FAMILIES for target in ("jit", "mcu", "fortran")]
CALLS = 16


def check(file, run, dice):
    model = file.model()
    stream = [wide_inputs(model, dice) for _ in range(CALLS)]
    (expected,) = Micro(model).run([stream])
    for call, (got, wanted) in enumerate(zip(run(model, stream), expected, strict=True)):
        fault = compare(model.output_names, got, wanted, Rule()).fault
        assert not fault, f"call {call}: {fault}"


def interpreted(model, stream):
    module, count = import_model(model), len(model.output_names)
    state = [first.array for first in Interface.of(module).states]
    for inputs in stream:
        outputs = interpret(module, [*inputs, *state])
        state = outputs[count:]
        yield outputs[:count]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_as_imported(family, seed):
    dice = np.random.default_rng(seed)
    check(side_by_side(FAMILIES[family], dice), interpreted, dice)


# The keyword example's test compiles the operators of the other two families.
@pytest.mark.parametrize(("family", "target"), BUILDS if len(SEEDS) > 1 else BUILDS[:1])
def test_as_compiled(build_model, family, target):
    dice = np.random.default_rng(100)
    file = side_by_side(FAMILIES[family], dice)
    check(file, lambda model, stream: build_model(model, target).stream(stream), dice)


def test_every_operator_has_a_case():
    file = side_by_side(chain(*FAMILIES.values()), np.random.default_rng(0))
    assert {node.operator for node in file.model().nodes} == set(operators(are_custom=True))


def test_a_memory_advances_only_in_the_branch_that_runs():
    file, dice = File(), np.random.default_rng(0)
    g, then, otherwise = file.main, Graph(file), Graph(file)
    then.give(*cases.delay(then, dice))
    otherwise.give(*cases.delay(otherwise, dice, length=7))
    is_negative = g.node(
        "LESS", [g.input((1,)), g.constant([0], "float32")], g.tensor((1,), "bool")
    )
    x = g.input((2, 5), "int16")
    options = {"then_subgraph_index": then.number, "else_subgraph_index": otherwise.number}
    check(g.give(g.node("IF", [is_negative, x], g.like(x), "If", **options)), interpreted, dice)


def shifted(g, dice, name="SignalWindow", **options):
    x = g.input((4,), "int16")
    return [g.custom(name, [x, x], g.like(x), **options)]


def mistyped(g, dice):
    x = g.input((8,), "int16")
    return [g.custom("SignalRfft", [x], g.like(x, (10,)), T=0, fft_length=8)]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (shifted, "the option shift is missing"),
        (partial(shifted, shift=1.5), "no whole number"),
        (partial(shifted, shift=1, gain=2), "the option 'gain' is not supported"),
        (partial(shifted, shift=32), "its shift is 32, and must be from 0 to 31"),
        (partial(shifted, name="ADD"), "the custom operator ADD is not supported"),
        (mistyped, "its option T is 0, which is not int16"),
        (partial(cases.rfft, length=28), "no prime factor above 5"),
        (partial(cases.rfft, length=15), "must be even"),
        (partial(cases.rfft, size=17), "longer than its fft_length"),
        (partial(cases.energy, end=34), "its end_index is 34"),
        (partial(cases.filter_bank, size=39), "its band 7 reaches outside"),
        (partial(cases.pcan, entries=124), "must have 125 entries"),
        (partial(cases.delay, length=-1), r"\(SignalDelay\): its delay_length is -1"),
        (partial(cases.delay, length=2**29), "its memory exceeds the limit"),
        (partial(cases.delay, dtype="float32"), "it takes int16, not float32"),
        (partial(cases.framer, size=2, step=3, prefill=True), "its frame_step is 3"),
        (partial(cases.stacker, left=1, right=0, step=3), "its stacker_step is 3"),
    ],
)
def test_refusals(build, cause):
    with pytest.raises(RosecError, match=cause):
        import_model(side_by_side([build], np.random.default_rng(0)).model())


def test_damaged_options_are_read_or_refused():
    file = side_by_side([cases.energy], None)
    node, refused = file.main.table.operators[0], 0
    whole = node.customOptions
    for at in range(len(whole)):
        for damaged in (whole[:at], *([*whole[:at], n, *whole[at + 1 :]] for n in (0, 39, 255))):
            node.customOptions = damaged
            try:
                import_model(file.model())
            except RosecError:
                refused += 1
    assert refused > 3 * len(whole)
