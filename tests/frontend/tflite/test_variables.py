"""Variables persist between calls, unless the model is compiled as stateless."""

import numpy as np
import pytest
from lite_files import EXPORTED, File, random_inputs
from operator_cases import CASES, Maker, lstm

from rosec.checking.lite_reference import Micro
from rosec.dialects.interface import Interface
from rosec.frontend import import_model, load_model


def integer_lstm(steps):
    file = File()
    case = next(case for case in CASES if case.build is lstm and case.dtype == "int8")
    return file.main.give(lstm(Maker(file.main, case, 1, np.random.default_rng(1)), steps)).model()


def test_a_stream_of_steps_gives_the_whole_sequence(build_model):
    whole, single = integer_lstm(9), integer_lstm(1)
    (x,) = random_inputs(whole, np.random.default_rng(0))
    steps = build_model(single).stream([[row.reshape(1, 1, 5)] for row in x.reshape(9, 5)])
    (wanted,) = build_model(whole).run([x])
    assert np.array_equal(np.reshape(steps, (9, 4)), wanted.reshape(9, 4))


@pytest.mark.parametrize("name", ["streaming_int8", "lstm_keras2"])
def test_reset_and_stateless_give_the_first_call_again(build_model, name):
    model = load_model(EXPORTED / f"{name}.tflite")
    inputs, program = random_inputs(model, np.random.default_rng(0)), build_model(model)
    first, second = program.step(inputs), program.step(inputs)
    assert not np.array_equal(first, second)
    program.reset()
    assert np.array_equal(program.step(inputs), first)
    for outputs in build_model(model, stateless=True).stream([inputs, inputs]):
        np.testing.assert_allclose(outputs, first, rtol=1e-5)


def test_a_variable_that_is_never_written_is_a_constant():
    file = File()
    g = file.main
    handle = g.node("VAR_HANDLE", [], g.tensor((), "resource"), "VarHandle", shared_name="v")
    value = g.node("READ_VARIABLE", [handle], g.tensor((2,)))
    g.give(g.node("ADD", [g.input((2,)), value], g.tensor((2,))))
    assert not Interface.of(import_model(file.model())).states
    g.node("ASSIGN_VARIABLE", [handle, g.input((2,))], [])
    assert len(Interface.of(import_model(file.model())).states) == 1


def test_a_quantised_variable_that_is_never_started_holds_its_zero_point(build_model):
    pytest.importorskip("tflite_micro")
    file = File()
    g = file.main
    x = g.input((3,), "int8", (0.5, -37))
    handle = g.node("VAR_HANDLE", [], g.tensor((), "resource"), "VarHandle", shared_name="v")
    total = g.node("ADD", [g.node("READ_VARIABLE", [handle], g.like(x)), x], g.like(x), "Add")
    g.node("ASSIGN_VARIABLE", [handle, total], [])
    model, stream = g.give(total).model(), [[np.int8([-37, -30, 5])]] * 2
    sums = [[[-37, -30, 5]], [[-37, -23, 47]]]
    assert np.array_equal(Micro(model).run([stream])[0], sums)
    assert np.array_equal(build_model(model).stream(stream), sums)
