"""The tree ensembles of `ai.onnx.ml`, in both of their encodings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rosec.building.builder import check, check_choice, choose, current
from rosec.building.tensor import Tensor, concat, constant, where
from rosec.dialects.arrays import Array
from rosec.frontend import trees
from rosec.frontend.onnx.operators.estimators import (
    ONE_CLASS,
    TRANSFORMS,
    Floats,
    Integers,
    as_samples,
    best_label,
    classes_of,
    transformed,
)
from rosec.frontend.onnx.operators.features import single
from rosec.frontend.onnx.table import ML, operator
from rosec.frontend.onnx.values import Labels
from rosec.frontend.trees import Forest

_AGGREGATES: dict[str, tuple[str, np.ufunc, float]] = {
    "AVERAGE": ("add", np.add, 0),
    "SUM": ("add", np.add, 0),
    "MIN": ("min", np.minimum, math.inf),
    "MAX": ("max", np.maximum, -math.inf),
}
"""A reducer, its numpy twin and its identity, in the order of their numbers in TreeEnsemble."""


@dataclass(frozen=True)
class _Votes:
    """Each weight goes to one target, when a sample reaches one node."""

    nodes: Array
    targets: Array
    weights: Array


def _scores(x: Tensor, forest: Forest, votes: _Votes, targets: int, aggregate: str) -> Tensor:
    """A target that gets no vote scores 0."""
    reducer, combine, nothing = choose("aggregate_function", aggregate, _AGGREGATES)
    check(len(votes.nodes) == len(votes.targets) == len(votes.weights), "the leaf lists differ")
    check(((votes.targets >= 0) & (votes.targets < targets)).all(), "a leaf has no such target")
    current().reserve(len(forest.tests) * targets * x.dtype.itemsize)
    table = np.full((len(forest.tests), targets), nothing, x.dtype)
    combine.at(table, (votes.nodes, votes.targets), votes.weights)
    y = trees.look_up_leaves(forest, x, table).reduce(reducer, [1])
    if aggregate == "AVERAGE":
        return y / len(forest.roots)
    return where(y.equals(nothing), 0, y) if nothing else y


# Hit rates are hints for speed.
@operator("TreeEnsemble", domain=ML, wide=True)
def tree_ensemble(
    x: Tensor,
    *,
    tree_roots: Integers,
    nodes_featureids: Integers,
    nodes_splits: Array,
    nodes_modes: Array,
    nodes_truenodeids: Integers,
    nodes_trueleafs: Integers,
    nodes_falsenodeids: Integers,
    nodes_falseleafs: Integers,
    leaf_targetids: Integers,
    leaf_weights: Array,
    n_targets: int,
    aggregate_function: int,
    post_transform: int,
    nodes_missing_value_tracks_true: Integers = (),
    membership_values: Array | None = None,
    nodes_hitrates: Array | None = None,
) -> Tensor:
    """The leaves are listed apart. Here they are numbered after the other nodes."""
    branches, leaves = len(nodes_featureids), np.arange(len(leaf_targetids))
    modes = dict(enumerate([*trees.TESTS, trees.MEMBER]))
    tests = [choose("mode", mode, modes) for mode in nodes_modes.tolist()]

    def column(values: Any) -> Array:
        return np.pad(values, (0, len(leaves)))

    def children(ids: Integers, are_leaves: Integers) -> Array:
        return np.concatenate([np.add(ids, np.multiply(are_leaves, branches)), leaves + branches])

    listed = np.zeros(0) if membership_values is None else membership_values
    sets = np.split(listed, np.flatnonzero(np.isnan(listed)) + 1)
    with_sets = [node for node, test in enumerate(tests) if test == trees.MEMBER]
    check(len(with_sets) <= len(sets), "a node has no membership values")
    forest = Forest(
        np.array(tree_roots),
        column(nodes_featureids),
        column(nodes_splits),
        [*tests, *[None] * len(leaves)],
        children(nodes_truenodeids, nodes_trueleafs),
        children(nodes_falsenodeids, nodes_falseleafs),
        column(nodes_missing_value_tracks_true or [0] * branches),
        dict(zip(with_sets, sets, strict=False)),
    )
    votes = _Votes(leaves + branches, np.array(leaf_targetids), leaf_weights)
    aggregate = choose("aggregate_function", aggregate_function, dict(enumerate(_AGGREGATES)))
    scores = _scores(as_samples(x), forest, votes, n_targets, aggregate)
    return choose("post_transform", post_transform, dict(enumerate(TRANSFORMS.values())))(scores)


def _numbers(attributes: dict[str, Any], name: str) -> Array:
    """Attributes in double precision have names of their own."""
    return np.ravel(attributes.get(f"{name}_as_tensor", attributes.get(name, [])))


def _read_by_ids(attributes: dict[str, Any], prefix: str) -> tuple[Forest, _Votes]:
    """The older encoding, which names a node by its tree's id and its own."""
    tree_ids, modes = attributes["nodes_treeids"], attributes["nodes_modes"]
    names = zip(tree_ids, attributes["nodes_nodeids"], strict=True)
    number = {name: node for node, name in enumerate(names)}
    check(len(number) == len(tree_ids), "two nodes have the same ids")
    meanings = {"LEAF": None, **{f"BRANCH_{name}": name for name in trees.TESTS}}
    tests = [choose("mode", mode, meanings) for mode in modes]

    def children(side: str) -> Array:
        links = enumerate(zip(tests, tree_ids, attributes[f"nodes_{side}nodeids"], strict=True))
        return np.array([number[tree, id] if test else node for node, (test, tree, id) in links])

    is_branch = np.array([test is not None for test in tests])
    forest = Forest(
        np.unique(tree_ids, return_index=True)[1],
        np.where(is_branch, attributes["nodes_featureids"], 0),
        _numbers(attributes, "nodes_values"),
        tests,
        children("true"),
        children("false"),
        np.array(attributes.get("nodes_missing_value_tracks_true") or [0] * len(tests)),
    )
    voters = zip(attributes[f"{prefix}_treeids"], attributes[f"{prefix}_nodeids"], strict=True)
    nodes, targets = np.array([number[name] for name in voters]), attributes[f"{prefix}_ids"]
    return forest, _Votes(nodes, np.array(targets), _numbers(attributes, f"{prefix}_weights"))


def _samples(x: Tensor, attributes: dict[str, Any]) -> Tensor:
    """Integers are compared in the thresholds' precision."""
    if x.dtype.kind != "f" and "nodes_values_as_tensor" in attributes:
        x = x.cast(attributes["nodes_values_as_tensor"].dtype)
    return as_samples(x)


def _with_base(scores: Tensor, base: Floats | Array) -> Tensor:
    return scores + constant(base, scores.dtype).conform(scores.shape[1:]) if len(base) else scores


@operator("TreeEnsembleRegressor", domain=ML)
def tree_regressor(
    x: Tensor, *, n_targets: int, aggregate_function: str, post_transform: str, **lists: Any
) -> Tensor:
    check(n_targets > 1 or post_transform == "NONE", "one target takes no post_transform")
    scores = _scores(
        _samples(x, lists), *_read_by_ids(lists, "target"), n_targets, aggregate_function
    )
    return single(transformed(_with_base(scores, _numbers(lists, "base_values")), post_transform))


@operator("TreeEnsembleClassifier", domain=ML)
def tree_classifier(
    x: Tensor,
    *,
    post_transform: str,
    classlabels_int64s: Integers = (),
    classlabels_strings: Sequence[str] = (),
    **lists: Any,
) -> list[Tensor | Labels]:
    classes, x = classes_of(classlabels_int64s, classlabels_strings), _samples(x, lists)
    (forest, votes), base = _read_by_ids(lists, "class"), _numbers(lists, "base_values")
    if len(classes) == 1:
        check((votes.weights >= 0).all() and (base >= 0).all(), ONE_CLASS)
    is_probability = post_transform == "NONE" and (votes.weights >= 0).all()

    def both(score: Tensor) -> Tensor:
        """From the second class's score alone, which is a probability or else log-odds."""
        return concat([1 - score if is_probability else -score, score], 1)

    if len(classes) == 2 and not votes.targets.any():
        # As scikit-learn's and XGBoost's converters write it: under the first class's number.
        check_choice("post_transform", post_transform, "NONE", "LOGISTIC")
        ranked = scores = both(_with_base(_scores(x, forest, votes, 1, "SUM"), base))
    elif len(classes) == 2 and votes.targets.all() and not base[:-1].any():
        # The first class scores 0 for want of votes, so that score cannot decide the label.
        base = np.pad(base, (1, 0)) if len(base) == 1 else base
        scores = _with_base(_scores(x, forest, votes, 2, "SUM"), base)
        ranked = both(scores.slice(1, 1, 1))
    else:
        ranked = scores = _with_base(_scores(x, forest, votes, len(classes), "SUM"), base)
    return [best_label(ranked, classes), single(transformed(scores, post_transform))]
