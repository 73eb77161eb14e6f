"""The linear models and support vector machines of `ai.onnx.ml`."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from rosec.building.builder import agree, check, check_choice, choose, current
from rosec.building.tensor import Tensor, concat, constant, contract, scalar, where
from rosec.frontend.coupling import coupled
from rosec.frontend.formulas import clamp, exp, position_of, sigmoid, softmax, sqrt, tanh
from rosec.frontend.onnx.operators.elementwise import power
from rosec.frontend.onnx.operators.features import Learned, like, real, single
from rosec.frontend.onnx.table import MICROSOFT, ML, operator
from rosec.frontend.onnx.values import Labels

Floats = Sequence[float]
Integers = Sequence[int]
Classes = Integers | Sequence[str]

_LEAST_PROBABILITY = 1e-7
ONE_CLASS = "it has one label, and ONNX does not say what a score against it gives; list both"


def _softmax_of_nonzero(scores: Tensor) -> Tensor:
    return softmax(where(scores.equals(0), -math.inf, scores), [1])


TRANSFORMS: dict[str, Callable[[Tensor], Tensor]] = {
    "NONE": lambda scores: scores,
    "SOFTMAX": lambda scores: softmax(scores, [1]),
    "LOGISTIC": sigmoid,
    "SOFTMAX_ZERO": _softmax_of_nonzero,
}
"""In the order of their numbers in TreeEnsemble."""


def transformed(scores: Tensor, name: str) -> Tensor:
    return choose("post_transform", name, TRANSFORMS)(scores)


def as_samples(x: Tensor) -> Tensor:
    check(x.rank in (1, 2), "the input must be [samples, features] or [features]")
    return real(x.unsqueeze(0) if x.rank == 1 else x)


def _products(x: Tensor, rows: Learned, count: int) -> Tensor:
    flat = like(x, rows)
    check(count > 0 and flat.size % count == 0, f"its {flat.size} numbers do not make {count} rows")
    return contract("bf,cf->bc", x, flat.reshape([count, flat.size // count]))


def _affine(x: Tensor, coefficients: Learned, intercepts: Learned, count: int) -> Tensor:
    y = _products(as_samples(x), coefficients, count)
    if not isinstance(intercepts, Tensor) and not intercepts:
        return y
    return y + like(y, intercepts).conform([count])


def classes_of(integers: Integers, strings: Sequence[str]) -> Classes:
    check(bool(integers) != bool(strings), "it needs labels: either integers or strings")
    return integers or strings


def best_label(scores: Tensor, classes: Classes) -> Tensor | Labels:
    best = position_of("max", scores.conform([scores.shape[0], len(classes)]), 1).squeeze(1)
    if isinstance(classes[0], str):
        check(len(set(classes)) == len(classes), "two classes have the same label")
        return Labels(best, tuple(map(str, classes)))
    return constant(classes, np.int64).take(0, best)


@operator("LinearRegressor", domain=ML)
def linear_regressor(
    x: Tensor, *, coefficients: Learned, targets: int, post_transform: str, intercepts: Learned = ()
) -> Tensor:
    return single(transformed(_affine(x, coefficients, intercepts, targets), post_transform))


# `multi_class` says how the model was trained. `post_transform` does the work.
@operator("LinearClassifier", domain=ML)
def linear_classifier(
    x: Tensor,
    *,
    coefficients: Learned,
    post_transform: str,
    multi_class: int,
    intercepts: Learned = (),
    classlabels_ints: Integers = (),
    classlabels_strings: Sequence[str] = (),
) -> list[Tensor | Labels]:
    classes = classes_of(classlabels_ints, classlabels_strings)
    check(len(classes) > 1, ONE_CLASS)
    count = intercepts.size if isinstance(intercepts, Tensor) else len(intercepts)
    check(count in (0, len(classes)), "it needs a row of coefficients for each class")
    scores = _affine(x, coefficients, intercepts, len(classes))
    return [best_label(scores, classes), single(transformed(scores, post_transform))]


@operator("CDist", domain=MICROSOFT)
def distances(a: Tensor, b: Tensor, *, metric: str = "sqeuclidean") -> Tensor:
    """From each row of `a` to each of `b`."""
    check_choice("metric", metric, "sqeuclidean", "euclidean")
    check(a.rank == b.rank == 2, "both inputs must be matrices")
    agree(a.shape[1], b.shape[1], "the rows differ in length")
    # Expanding the square into products would cancel digits between rows that are close.
    difference = a.unsqueeze(1) - b
    squares = (difference * difference).reduce("add", [2])
    return sqrt(squares, kink="flat") if metric == "euclidean" else squares


def _kernel(x: Tensor, vectors: Floats, count: int, kind: str, parameters: Floats) -> Tensor:
    """`[samples, support vectors]`"""
    check_choice("kernel_type", kind, "LINEAR", "POLY", "RBF", "SIGMOID")
    gamma, offset, degree = parameters or (0, 0, 0)
    if kind == "RBF":
        return exp(distances(x, constant(np.reshape(vectors, (count, -1)), x.dtype)) * -gamma)
    products = _products(x, vectors, count)
    if kind == "LINEAR":
        return products
    shifted = gamma * products + offset
    return power(shifted, scalar(degree, x.dtype)) if kind == "POLY" else tanh(shifted)


@operator("SVMRegressor", domain=ML)
def svm_regressor(
    x: Tensor,
    *,
    coefficients: Floats,
    rho: Floats,
    n_supports: int,
    one_class: int,
    kernel_type: str,
    post_transform: str,
    kernel_params: Floats = (),
    support_vectors: Floats = (),
) -> Tensor:
    check_choice("post_transform", post_transform, "NONE")
    if n_supports:
        x = _kernel(as_samples(x), support_vectors, n_supports, kernel_type, kernel_params)
    y = single(_affine(x, coefficients, rho, 1))
    return where(y > 0, scalar(1, y.dtype), -1) if one_class else y


@operator("SVMClassifier", domain=ML)
def svm_classifier(
    x: Tensor,
    *,
    coefficients: Floats,
    rho: Floats,
    support_vectors: Floats,
    vectors_per_class: Integers,
    kernel_type: str,
    post_transform: str,
    kernel_params: Floats = (),
    classlabels_ints: Integers = (),
    classlabels_strings: Sequence[str] = (),
    prob_a: Floats = (),
    prob_b: Floats = (),
) -> list[Tensor | Labels]:
    """One decision for each pair of classes, which is a vote for one of the two."""
    check_choice("post_transform", post_transform, "NONE")
    classes, count = classes_of(classlabels_ints, classlabels_strings), sum(vectors_per_class)
    check(len(rho) == math.comb(len(classes), 2), "it needs a rho for each pair of classes")
    pairs = list(itertools.combinations(range(len(classes)), 2))
    current().reserve(8 * len(pairs) * (count + len(classes)))
    given = np.reshape(coefficients, (len(classes) - 1, count))
    owners, weights = np.repeat(range(len(classes)), vectors_per_class), []
    for i, j in pairs:
        weights.append(given[j - 1] * (owners == i) + given[i] * (owners == j))
    near = _kernel(as_samples(x), support_vectors, count, kernel_type, kernel_params)
    decisions = _affine(near, np.ravel(weights).tolist(), rho, len(pairs))
    first, second = (
        constant(np.equal.outer(range(len(classes)), side)) for side in np.transpose(pairs)
    )
    votes = where((decisions > 0).unsqueeze(1), first, second).cast(np.int32).reduce("add", [2])
    if prob_a or prob_b:
        scores = _probabilities(decisions, prob_a, prob_b, len(classes))
    else:
        scores = concat([-decisions, decisions], 1) if len(classes) == 2 else decisions
    return [best_label(votes, classes), single(scores)]


def _probabilities(decisions: Tensor, slopes: Floats, offsets: Floats, classes: int) -> Tensor:
    """Platt's sigmoid makes each decision a probability."""
    pairs = math.comb(classes, 2)
    check(len(slopes) == len(offsets) == pairs, "it needs a prob_a and a prob_b for each pair")
    first = sigmoid(-(decisions * like(decisions, slopes) + like(decisions, offsets)))
    first = clamp(first, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    places = np.full((classes, classes), 2 * pairs)
    above = np.triu_indices(classes, 1)
    places[above], places.T[above] = np.arange(pairs), np.arange(pairs) + pairs
    return coupled(concat([first, 1 - first], 1).pad([0], [1]).take(1, constant(places)), classes)
