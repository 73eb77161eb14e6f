"""`rosec verify` fails wrong code, passes right code, and says so when it could not tell."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from rosec.checking.judging import _settled
from rosec.dialects import nn
from rosec.dialects.arrays import ArrayData, Blob
from rosec.harness.tools import find_tool
from rosec.passes.nn.derivatives import elementwise
from tests.checking import checked_models as models
from tests.checking.checked_models import MEAN, model
from tests.driver import planted_bugs as plant


@pytest.fixture
def verify(rosec):
    find_tool("cc")

    def run(source, *options):
        onnx.save(source, "net.onnx")
        return rosec("verify", "net.onnx", "--target=llvm", *options)

    return run


def write_case(x, y, settings="{}"):
    folder = Path("case/test_data_set_0")
    folder.mkdir(parents=True)
    for name, array in {"input_0": x, "output_0": y}.items():
        onnx.save_tensor(onnx.numpy_helper.from_array(np.float32(array)), folder / f"{name}.pb")
    Path("case/case.json").write_text(settings)
    return "--data=case"


def scale_the_tendency(module):
    for op in module.walk():
        if isinstance(op, nn.ConstantOp) and np.array_equal(op.data.array, np.float32(1e-8)):
            op.data = ArrayData(Blob(np.float32(1.001e-8)))


@pytest.mark.parametrize("batch", ["n", "1"])
def test_a_small_feature_is_judged_on_its_own_scale(verify, monkeypatch, batch):
    assert "\npassed" in verify(models.flux_and_tendency(batch)).out
    plant.after_pass(monkeypatch, "remove-dead-channels", scale_the_tendency)
    result = verify(models.flux_and_tendency(batch))
    assert result.status == 1
    assert "comes from pass 'remove-dead-channels'" in result.out
    assert "first node that departs is 'tendency'" in result.out


def test_the_interpreter_does_not_excuse_an_importers_fault_in_a_small_feature(verify, monkeypatch):
    plant.in_onnx_operator(monkeypatch, "Mul", lambda y: y * 1.01)
    result = verify(models.flux_and_tendency())
    assert result.status == 1
    assert "importer's definition" in result.out and "departs is 'tendency'" in result.out


def test_stored_outputs_are_judged_by_feature_too(verify):
    source = model("g (float[n, 2] x) => (float[n, 2] y) { y = Mul(x, w) }", w=[100, 1e-8])
    result = verify(source, write_case([[1, 1]], [[100, -1e-5]]), "--no-diagnosis")
    assert result.status == 1 and "'y'[0, 1] is 1e-08" in result.err


def test_a_small_derivative_is_judged_on_its_own_scale(verify, monkeypatch):
    source = model(
        """g (float[n, 1] x) => (float[n, 2] y) {
            a = Mul(x, big)  t = Tanh(x)  b = Mul(t, tiny)  y = Concat<axis = 1>(a, b) }""",
        **{"big": 100.0, "tiny": 1e-8},
    )
    assert verify(source, "--derivatives=vjp,jacobian").status == 0
    monkeypatch.setitem(elementwise._SLOPES, "tanh", lambda x, y: 1.01 - y * y)
    assert "the derivative for 'y'" in verify(source, "--derivatives=jvp").err


TAIL = model(
    "g (float[n, 4] x) => (float[n, 1] y) { a = Gemm(x, w, b)  y = Sigmoid(a) }",
    w=(4, 1),
    b=[-14.0],
)


def test_the_reference_may_be_the_inexact_one(verify, monkeypatch):
    np.save("x.npy", np.random.default_rng(0).standard_normal((200, 4)))
    for given in ([], ["--input=x.npy"]):
        said = verify(TAIL, *given).out
        assert "\npassed" in said and "its rounding is in doubt" in said
    # This error is far smaller than the reference's own.
    plant.after_pass(monkeypatch, "remove-dead-channels", shift_the_bias)
    assert verify(TAIL, "--input=x.npy", "--no-diagnosis").status == 1


def test_a_zero_that_the_reference_only_rounds_to_is_right(verify, monkeypatch):
    source = model(
        "g (float[1, 10, 1] x) => (float[1, 6, 2] y) { y = DFT<axis = 1, onesided = 1>(x) }"
    )
    x = np.arange(10.0).reshape(1, 10, 1)
    spectrum = np.fft.rfft(x, axis=1)
    y = np.concatenate([spectrum.real, spectrum.imag], -1)
    y[0, 5, 1] = 2e-6
    assert verify(source, write_case(x, y)).status == 0
    plant.in_onnx_operator(monkeypatch, "DFT", lambda y: y + 5e-4)
    assert verify(source, "--data=case", "--no-diagnosis").status == 1


def shift_the_bias(module):
    for op in module.walk():
        if isinstance(op, nn.ConstantOp) and (op.data.array == -14).all():
            op.data = ArrayData(Blob(op.data.array + np.float32(0.002)))


def test_only_sizes_that_the_model_takes_are_tried(verify, rosec):
    source = model("g (float[batch] x) => (float[4] y) { y = MatMul(x, w) }", w=(9, 4))
    result = verify(source)
    assert "batch=9: error" in result.out and "\npassed" in result.out
    assert "on [9]" in rosec("bench", "net.onnx", "--target=llvm").out
    assert "the nearest is 9" in rosec("bench", "net.onnx", "--target=llvm", "--batch-size=4").err


def test_a_check_that_could_not_have_failed_has_not_passed(verify):
    np.save("x.npy", np.full((5, 3), 1e-9))
    result = verify(models.kelvins(), "--input=x.npy")
    assert (result.status, "passed" in result.out, "INCONCLUSIVE" in result.out) == (1, False, True)
    assert "could not have failed" in result.err
    case = write_case([MEAN], [[0, 0]], '{"allowed_error": 1e30}')
    assert "INCONCLUSIVE" in verify(models.kelvins(), case).out
    np.save("x.npy", np.zeros((0, 3)))
    assert verify(models.kelvins(), "--input=x.npy").status == 1


def test_layers_that_the_inputs_do_not_reach_are_named(verify):
    source = model(
        """g (float[1, 2] x, bool day) => (float[1, 2] y) { y = If(day) <
            then_branch = t () => (float[1, 2] a) { [shortwave] a = MatMul(x, w) },
            else_branch = e () => (float[1, 2] b) { [longwave] b = MatMul(x, v) }> }""",
        **{"w": (2, 2), "v": (2, 2)},
    )
    assert "\npassed" in verify(source).out
    np.savez("night.npz", x=[[1, 2]], day=False)
    result = verify(source, "--input=night.npz")
    assert (result.status, "passed" in result.out) == (0, False)
    assert "partly checked" in result.out and "shortwave'" in result.out
    assert "longwave" not in result.out


def test_stacked_samples_are_calls(verify):
    source = model("g (float[1, 2] x, float[1, 2] h) => (float[1, 2] y) { y = Add(x, h) }")
    np.savez("both.npz", x=np.ones((3, 2)), h=np.ones((1, 2)))
    assert "the given inputs, sample 2: error 0" in verify(source, "--input=both.npz").out
    np.save("x.npy", np.ones((3, 1, 2)))
    assert "\npassed" in verify(source, "--input=x.npy", "--state=h=y").out


@pytest.mark.parametrize(
    "settings",
    [
        *({"allowed_error": x} for x in (np.nan, np.inf, -1, "nan", "1", True, None, 10**400)),
        *({"sets_that_may_miss": x} for x in (np.nan, np.inf, -1, 0.5, "1")),
        *({"exact": "false"}, {"needs_fixed_shapes": 0}, []),
    ],
    ids=lambda settings: str(settings)[:30],
)
def test_a_rule_that_makes_no_sense_is_refused(verify, settings):
    result = verify(models.kelvins(), write_case([MEAN], [[7, 7]], json.dumps(settings)))
    assert (result.status, result.out) == (1, "")
    assert "case.json is not a valid case description" in result.err


def test_the_self_test_takes_a_file_of_samples(rosec):
    onnx.save(models.kelvins(), "net.onnx")
    np.save("x.npy", [291.25, 9e4, 5e-3])
    assert rosec("net.onnx", "--target=mcu", "--self-test-input=x.npy").status == 0
    assert "291.25f" in Path("net_mcu/net_self_test.c").read_text()


def test_verify_builds_with_the_given_flags(verify):
    find_tool("gfortran")
    result = verify(models.kelvins(), "--target=fortran", "--flags=-O1 -g")
    assert " -O1 -g" in result.out and "\npassed" in result.out
    assert "-fnone" in verify(models.kelvins(), "--target=fortran", "--flags=-fnone").err
    assert verify(models.kelvins(), "--flags=-O1 '").status == 2


def test_a_few_ties_are_excused_only_among_many_that_noise_has_shown():
    reference, deviation = np.full(1000, 100, np.uint8), np.repeat([1.0, 0.0], 500)

    def is_excused(count, steps, deviation=deviation):
        own = reference + np.uint8(steps) * (np.arange(1000) >= 1000 - count)
        return np.array_equal(_settled(own, reference, deviation), own)

    assert is_excused(5, 1)
    assert not is_excused(6, 1) and not is_excused(1, 2) and not is_excused(1, 1, 0 * deviation)
