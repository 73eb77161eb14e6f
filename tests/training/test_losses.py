"""What a loss takes of a model's outputs, by the interpreter and against numpy."""

import numpy as np
import pytest
from trainers import model

from rosec import api
from rosec.dialects.interface import Interface
from rosec.dialects.interpreter import interpret
from rosec.driver.compilation import import_function
from rosec.errors import UsageError

X = np.array([[1.0, -2], [0.5, 3], [400, 900]])
W = np.array([[1.0, 2, -1], [0.5, -1, 2]])


def evaluated(body, loss, *given, outputs="y", w=W, **options):
    source = model(f"g (double[n, 2] x) => ({outputs}) {{ z = MatMul(x, w)  {body} }}", w=w)
    module = import_function(source, api.Options("llvm", train=True, **options), loss)
    *_, value, gradient = interpret(module, [X, *map(np.array, given)])
    return value, gradient.reshape(w.shape)


def entropy(logits, labels):
    logs = logits - np.logaddexp.reduce(logits, 1, keepdims=True)
    chosen = np.eye(logits.shape[1])[labels]
    return -(logs * chosen).sum(), np.exp(logs) - chosen


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("y = Identity(z)", (3,)),
        ("y = Softmax(z)", (3,)),
        ("y = LogSoftmax(z)", (3,)),
        ("p = Softmax(z)  y = Transpose(p)", (3,)),
        ("a = Constant <value_ints = [1]> ()  p = Softmax(z)  y = Unsqueeze(p, a)", (3, 1)),
        ("a = Constant <value_ints = [1]> ()  u = Unsqueeze(z, a)  y = LogSoftmax(u)", (3, 1)),
    ],
)
def test_probabilities_count_as_their_logits(body, shape):
    """The last sample's class has a probability that rounds to 0."""
    labels = np.array([0, 2, 1])
    loss, gradient = evaluated(body, "cross_entropy", labels.reshape(shape), [0.5])
    total, slopes = entropy(X @ W, labels)
    np.testing.assert_allclose(loss, total / 2, rtol=1e-12)
    np.testing.assert_allclose(gradient, X.T @ slopes / 2, rtol=1e-12)


def test_an_ignored_sample_may_have_logits_that_are_not_finite():
    loss, _ = evaluated("y = Exp(z)", "cross_entropy", [0, 2, -100], [1.0])
    np.testing.assert_allclose(loss, entropy(np.exp(X[:2] @ W), [0, 2])[0], rtol=1e-12)


@pytest.mark.parametrize("body", ["y = Identity(z)", "y = Sigmoid(z)"])
@pytest.mark.parametrize("w", [W[:, :1], W[:, 0]], ids=["column", "vector"])
def test_one_number_is_the_logit_of_class_one(body, w):
    loss, gradient = evaluated(body, "cross_entropy", labels := [1, 0, 0], [1.0], w=w)
    total, slopes = entropy(np.stack([np.zeros(3), X @ W[:, 0]], 1), labels)
    np.testing.assert_allclose(loss, total, rtol=1e-12)
    np.testing.assert_allclose(gradient.ravel(), X.T @ slopes[:, 1], rtol=1e-12)


def test_each_output_has_a_target_a_weight_and_a_factor():
    body, z, weight = "y = Neg(z)  k = ArgMax(z)", X @ W, np.arange(9.0).reshape(3, 3)
    given = 0 * z, 0 * z + 1, weight, 2 * weight, [2.0, 3, 1]
    loss, gradient = evaluated(body, "mse", *given, outputs="z, k, y")
    np.testing.assert_allclose(loss, np.sum(weight * (2 * z**2 + 6 * (z + 1) ** 2)))
    np.testing.assert_allclose(gradient, X.T @ (weight * (4 * z + 12 * (z + 1))))
    given = 0 * z + 1, np.nan * z, [1.0, 0]
    loss, _ = evaluated(body, "mse", *given, outputs="z, y", derivatives_of=("y",))
    np.testing.assert_allclose(loss, np.sum((z + 1) ** 2))


@pytest.mark.parametrize("function", ["gradient", "mse"])
@pytest.mark.parametrize(("of", "is_summed"), [((), False), (("y",), True)])
def test_an_output_that_samples_share_is_not_counted_for_each_tile(function, of, is_summed):
    source = model("g (double[n, 2] x) => (y, q) { y = MatMul(x, w)  q = Tanh(w) }", w=W)
    options = api.Options("llvm", train=True, derivatives_of=of)
    assert (
        Interface.of(import_function(source, options, function)).outputs[-1].is_summed == is_summed
    )


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("gpu", {"train": True}, "no optimiser that runs on a GPU"),
        ("c", {"train": True, "weights": "embed"}, "--weights=embed makes them constants"),
        ("c", {"train": True, "offload": "openmp"}, "--offload makes them constants"),
        ("c", {"train": True, "losses": ("huber",)}, "unknown loss 'huber'"),
        ("c", {"losses": ("mse",)}, "--losses needs --train"),
    ],
)
def test_options_that_are_refused(target, options, message):
    source = model("g (double[n, 2] x) => (y) { y = MatMul(x, w) }", w=W)
    with pytest.raises(UsageError, match=message):
        api.compile_model(source, api.Options(target, **options))
