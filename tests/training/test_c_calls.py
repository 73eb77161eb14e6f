"""Losses, steps and checkpoints through C, against stored results of PyTorch."""

import ctypes
from functools import cache

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from runs import FROZEN, RUNS, SHAPES, STEPS, STORED, batch_of, rate_at
from trainers import SETTINGS, Trainer, model

from rosec import weights_file
from rosec.cli.main import main
from rosec.dialects.status import Status
from rosec.harness.tools import find_tool

GIVEN = {"mse": ["target"], "weighted_mse": ["target", "weight"], "cross_entropy": ["labels"]}


@cache
def stored():
    return dict(np.load(STORED))


def network():
    text = """g (double[n, 4] x) => (double[n, 3] y) {
        a = Gemm <transB = 1> (x, w1, b1)  h = Tanh(a)  y = Gemm <transB = 1> (h, w2, b2) }"""
    return model(text, **{name: stored()[name] for name in SHAPES})


@pytest.fixture(scope="module")
def trainers(tmp_path_factory):
    return cache(lambda t: Trainer(tmp_path_factory.mktemp(t), network(), t, freeze=(FROZEN,)))


@pytest.fixture(
    params=["llvm", *(pytest.param(x, marks=pytest.mark.thorough) for x in ("c", "fortran"))]
)
def build(request, trainers):
    """Called inside a test, which is then skipped if a tool is missing."""
    return lambda: trainers(request.param)


def loss_of(net, name, weights, samples, suffix="", **replaced):
    arrays = [(stored() | replaced)[each][samples] for each in ("x", *GIVEN[name])]
    y, loss, gradient = np.zeros((len(arrays[0]), 3)), np.full(1, np.nan), net.blank + np.nan
    call = f"{name}{suffix}_with", weights, None, len(y), *arrays, y, loss, gradient
    return net.status(*call), loss[0], gradient


def train(net, run, optimizer, weights, steps):
    losses = []
    for step in steps:
        status, loss, gradient = loss_of(net, run.loss, weights, batch_of(step))
        if "lr" in run.settings:
            net.call("optimizer_set", optimizer, SETTINGS.index("lr"), rate_at(run, step))
        net.call("step", optimizer, weights, gradient)
        assert status == 0
        losses.append(loss)
    return losses


def started(net, name="adam", steps=3):
    run = RUNS[name]
    objects = net.optimizer(run.method, **run.settings), net.weights()
    train(net, run, *objects, range(steps))
    return objects


@pytest.mark.parametrize("name", RUNS)
def test_a_hundred_steps_match_pytorch(build, name):
    net, run = build(), RUNS[name]
    optimizer, weights = started(net, name, steps=0)
    losses = train(net, run, optimizer, weights, range(STEPS))
    np.testing.assert_allclose(losses, stored()[f"{name} losses"], rtol=1e-9)
    np.testing.assert_allclose(net.parameters(weights), stored()[f"{name} parameters"], rtol=1e-9)
    assert net.setting(optimizer, "steps") == STEPS


@pytest.mark.thorough
@pytest.mark.parametrize("name", GIVEN)
def test_threads_divide_by_the_whole_batch(tmp_path, name):
    loss = name.removeprefix("weighted_")
    net = Trainer(tmp_path, network(), "llvm", parallel=True, reproducible=True, losses=(loss,))
    alone, divided = (loss_of(net, name, net.weights(), slice(None), x) for x in ("", "_parallel"))
    assert alone[:2] == divided[:2] and alone[0] == 0
    np.testing.assert_array_equal(alone[2], divided[2])


@pytest.mark.parametrize("name", GIVEN)
def test_a_mean_of_nothing_is_zero(build, name):
    net, nothing = build(), {"weight": 0 * stored()["weight"], "labels": np.full(64, -100)}
    for samples in (slice(0), slice(5))[: 1 + (name != "mse")]:
        status, loss, gradient = loss_of(net, name, net.weights(), samples, **nothing)
        assert (status, loss, gradient.any()) == (0, 0, False)
    call = f"{name}_with", net.weights(), None, -1, *[net.blank] * (4 + len(GIVEN[name]))
    assert net.status(*call) == Status.ERROR_SIZE


@pytest.mark.parametrize("label", [-1, 3, 2**40])
def test_a_label_out_of_range(build, label):
    net, labels = build(), np.array([0] * 40 + [label])
    status, *_ = loss_of(net, "cross_entropy", net.weights(), slice(41), labels=labels)
    assert status == Status.ERROR_INDEX


def test_a_gradient_that_is_not_finite_changes_nothing(build):
    optimizer, weights = started(net := build())
    before = net.checkpoint(optimizer, weights)
    # The last is finite, but its square is not.
    for at, value in ((0, np.nan), (35, np.inf), (74, -np.inf), (50, 1e200)):
        (gradient := net.blank + 1)[at] = value
        assert net.status("step", optimizer, weights, gradient) == Status.ERROR_NOT_FINITE
    assert net.checkpoint(optimizer, weights) == before
    (gradient := net.blank + 1)[36:45] = np.nan
    net.call("step", optimizer, weights, gradient)
    np.testing.assert_array_equal(net.parameters(weights)[36:45], stored()[FROZEN])


def test_what_has_no_weight_counts_for_nothing(build):
    net, samples = build(), slice(5)
    weight = stored()["weight"] * (np.arange(3) != 1)
    _, *wanted = loss_of(net, "weighted_mse", net.weights(), samples, weight=weight)
    assert wanted[0] > 0
    for fill in (1e200, np.nan, -np.inf):
        given = {"weight": weight, "target": np.where(weight == 0, fill, stored()["target"])}
        status, *got = loss_of(net, "weighted_mse", net.weights(), samples, **given)
        np.testing.assert_equal([status, *got], [0, *wanted])


@pytest.mark.parametrize(
    ("method", "status"), [("adam", Status.ERROR_NOT_FINITE), ("sgd", Status.OK)]
)
def test_a_gradient_whose_square_overflows(build, method, status):
    optimizer, weights = (net := build()).optimizer(method), net.weights()
    before, gradient = net.checkpoint(optimizer, weights), net.blank + 1
    gradient[50] = -1e160
    assert net.status("step", optimizer, weights, gradient) == status
    assert (net.checkpoint(optimizer, weights) == before) == bool(status)
    gradient[3] = np.nan
    assert net.status("step", optimizer, weights, gradient) == Status.ERROR_NOT_FINITE


def test_settings_out_of_range(build):
    optimizer, weights = started(net := build())
    before = net.checkpoint(optimizer, weights)
    wrong = [(0, -1.0), (0, np.nan), (4, np.inf), (2, 1.0), (1, 0.5), (7, 1.0), (-1, 1.0), (8, 1.0)]
    for setting, value in (*wrong, (4, 0.0)):
        assert net.status("optimizer_set", optimizer, setting, value) == Status.ERROR_SETTING
    assert net.status("optimizer_get", optimizer, 1, np.zeros(1)) == Status.ERROR_SETTING
    assert net.status("step", None, weights, net.blank) == Status.ERROR_SETTING
    assert net.checkpoint(optimizer, weights) == before


@pytest.mark.parametrize("name", ["sgd", "adamw"])
def test_a_checkpoint_continues_to_the_same_bits(build, tmp_path, name):
    net, path = build(), tmp_path / "run.checkpoint"
    net.call("checkpoint_save", *started(net, name, steps=4), path)
    whole = net.checkpoint(*started(net, name, steps=9))
    # The second time, into the library's own weights.
    for weights in (ctypes.c_void_p(), None):
        place = None if weights is None else ctypes.byref(weights)
        net.call("checkpoint_load", ctypes.byref(optimizer := ctypes.c_void_p()), place, path)
        train(net, RUNS[name], optimizer, weights, range(4, 9))
        assert net.checkpoint(optimizer, weights) == whole
    assert [each.name for each in tmp_path.iterdir()] == [path.name]


def resealed(content, word, value):
    header = np.frombuffer(content[:112], "<i8").copy()
    header[word] = value
    seal = np.array(weights_file.checksum(header.tobytes()), "<i8")
    return header.tobytes() + seal.tobytes() + content[128:]


def test_a_damaged_or_foreign_checkpoint_changes_nothing(build, tmp_path):
    net, path = build(), tmp_path / "bad.checkpoint"
    good = net.checkpoint(*started(net))
    net.call("init", net.folder / "net.weights")
    cases = [(good[:n], Status.ERROR_DAMAGED) for n in range(16, len(good), 37)]
    cases += [(good + b"\0", Status.ERROR_DAMAGED), (b"", Status.ERROR_FORMAT)]
    for at in range(16, len(good), 29):
        cases.append((good[:at] + bytes([good[at] ^ 4]) + good[at + 1 :], Status.ERROR_DAMAGED))
    cases += [
        ((net.folder / "net.weights").read_bytes(), Status.ERROR_FORMAT),
        (resealed(good, 1, 2), Status.ERROR_FORMAT),
        *((resealed(good, word, 4), Status.ERROR_OTHER_MODEL) for word in (2, 3, 4)),
        *((resealed(good, word, -1), Status.ERROR_DAMAGED) for word in (5, 6, 7, 8)),
    ]
    optimizer, weights, own = ctypes.c_void_p(), ctypes.c_void_p(), net.parameters(None)
    for content, status in cases:
        path.write_bytes(content)
        for place in (ctypes.byref(weights), None):
            assert net.status("checkpoint_load", ctypes.byref(optimizer), place, path) == status
    assert not optimizer and not weights
    np.testing.assert_array_equal(net.parameters(None), own)


def test_a_checkpoint_that_cannot_be_written_leaves_nothing(build, tmp_path):
    objects = started(net := build())
    (taken := tmp_path / "folder").mkdir()
    for path in (taken, tmp_path / "missing" / "run.checkpoint", None):
        assert net.status("checkpoint_save", *objects, path) == Status.ERROR_FILE
    assert [*tmp_path.iterdir()] == [taken]


def test_a_checkpoint_goes_back_into_onnx(build, tmp_path, capsys):
    optimizer, weights = started(net := build())
    content, (old, new) = net.checkpoint(optimizer, weights), (tmp_path / x for x in "ab")
    onnx.save(network(), old)
    (path := tmp_path / "run.checkpoint").write_bytes(content)
    command = ["weights", str(old), "--from", str(path), "-o", str(new)]
    assert main(command) == 0
    found = [numpy_helper.to_array(each).ravel() for each in onnx.load(new).graph.initializer]
    np.testing.assert_array_equal(np.concatenate(found), net.parameters(weights))
    path.write_bytes(content[:200] + bytes(8) + content[208:])
    assert main([*command[:-1], str(tmp_path / "c")]) != 0
    assert "damaged" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("target", "variables"),
    [
        ("c", ["CFLAGS=-Ofast -fPIC"]),
        pytest.param("c", ["CC=clang", "CFLAGS=-Ofast -fPIC"], marks=pytest.mark.thorough),
        pytest.param("fortran", ["FFLAGS=-Ofast -fPIC"], marks=pytest.mark.thorough),
    ],
)
def test_fast_math_does_not_hide_a_nan(tmp_path, target, variables):
    if "CC=clang" in variables:
        variables = [f"CC={find_tool('clang')}", variables[1]]
    source = model("g (float[1, 8] x) => (y) { y = MatMul(x, w) }", w=np.ones((8, 5), np.float32))
    net = Trainer(tmp_path, source, target, variables, losses=("none",))
    optimizer, weights = net.optimizer("adam"), net.weights()
    for at, value in ((3, np.nan), (39, np.nan), (3, np.inf), (39, -np.inf), (39, 2e19)):
        (gradient := net.blank + 1)[at] = value
        assert net.status("step", optimizer, weights, gradient) == Status.ERROR_NOT_FINITE
    assert net.status("optimizer_set", optimizer, 0, np.nan) == Status.ERROR_SETTING
    assert net.status("optimizer_set", optimizer, 4, 1e-50) == Status.ERROR_SETTING
    # Once it is clipped, its square is finite.
    net.call("optimizer_set", optimizer, SETTINGS.index("max_norm"), 1.0)
    net.call("step", optimizer, weights, net.blank + 1e30)
    np.testing.assert_allclose(net.parameters(weights), 0.999, rtol=1e-6)
