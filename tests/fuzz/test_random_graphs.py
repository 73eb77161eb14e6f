"""The first of the graphs that `make fuzz` runs, those that once failed, and the fuzzer itself."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from rosec.checking.same_noise import FORMULAS
from rosec.dialects import nn
from rosec.passes.nn.canonicalize import Canonicalize
from tests.fuzz import saving
from tests.fuzz.cases import OPENINGS, Case, numbered, shrunken
from tests.fuzz.trials import Bench, Trial, trials_of

SHRUNKEN = sorted((Path(__file__).parent / "shrunken").glob("*.onnxtxt"))
QUICK_WAYS = ("llvm", "fortran-quick", "mcu-quick")
OPTIMISED_WAYS = ("fortran", "mcu")


@pytest.fixture(scope="module")
def bench():
    with Bench() as bench:
        yield bench


def faults(trials):
    return [str(trial) for trial in trials if trial.verdict != "passed"]


def operators(case):
    return [node.op_type for node in case.model.graph.node]


@pytest.mark.parametrize("number", range(30))
def test_random_graph(bench, number):
    case = numbered(number)
    onnx.checker.check_model(case.model, full_check=True)
    assert not faults(bench.run(trials_of(number, case))), saving.summary(case)


@pytest.mark.parametrize("theme", OPENINGS)
def test_most_graphs_of_a_theme_hold_its_operators(theme):
    own = {"NonZero", "Compress", "Unique", "NonMaxSuppression", "ConcatFromSequence", "Range"}
    own = {*FORMULAS} if theme == "noise" else own | {"ScatterND"}
    assert sum(not own.isdisjoint(operators(numbered(n, [theme]))) for n in range(12)) >= 8


@pytest.mark.parametrize("path", SHRUNKEN, ids=lambda path: path.stem)
def test_graph_that_once_failed(bench, path):
    case = saving.load(path)
    assert not faults(bench.run([Trial(case, way, "all") for way in QUICK_WAYS]))
    assert not faults(bench.run([Trial(case, way) for way in OPTIMISED_WAYS]))


def test_a_number_always_gives_the_same_case():
    assert saving.to_text(numbered(7)) == saving.to_text(numbered(7)) != saving.to_text(numbered(8))


def test_shrinking_keeps_little_but_the_cause():
    themes = ["views"]  # where a Transpose is a step of its own
    cases = ((number, operators(numbered(number, themes))) for number in range(200))
    number = next(number for number, names in cases if "Transpose" in names and len(names) > 8)
    small = shrunken(number, lambda case: "Transpose" in operators(case), themes)
    assert len(operators(small)) <= 2


@pytest.fixture
def difference():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 17]>
        difference (float[2] a, float[2] b) => (float[2] y) { y = Sub(a, b) }
    """)
    feed = {"a": np.float32([1, 2]), "b": np.float32([5, 3])}
    return Case(model, [feed], {}, {})


def test_a_wrong_pass_is_caught_on_every_target_and_named(bench, difference, monkeypatch):
    def swap_operands(self, context, module):
        for op in module.walk():
            if isinstance(op, nn.MapOp):
                op.operands = op.operands[::-1]

    monkeypatch.setattr(Canonicalize, "apply", swap_operands)
    trials = [Trial(difference, way) for way in QUICK_WAYS] + [Trial(difference, "llvm", "tensors")]
    kinds = [trial.kind for trial in bench.run(trials)]
    assert kinds == [("wrong", "run")] * 3 + [("wrong", "after canonicalize")]


@pytest.mark.parametrize("source", ["syntax error", "int NAME_run(void) { __builtin_trap(); }"])
def test_code_that_fails_does_not_take_its_neighbours_along(bench, difference, source):
    class Broken(Trial):
        def compile(self, name):
            super().compile(name)
            files = {**self.artifact.files, f"{name}.c": source.replace("NAME", name).encode()}
            self.artifact = replace(self.artifact, files=files)

    trials = bench.run([Broken(difference, "mcu-quick"), Trial(difference, "mcu-quick")])
    assert [trial.verdict for trial in trials] == ["crashed", "passed"]
