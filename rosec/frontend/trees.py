"""Ensembles of decision trees. All trees descend together, one level in each trip of a scan."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from rosec.building import limits
from rosec.building.builder import check, current, require
from rosec.building.control import Tensors, scan
from rosec.building.tensor import Tensor, constant, gather, iota, where
from rosec.dialects.arrays import Array
from rosec.dialects.index import Dim
from rosec.dialects.syntax import DType
from rosec.frontend.formulas import is_nan

COMPARISONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "LEQ": Tensor.__le__,
    "LT": Tensor.__lt__,
    "GTE": Tensor.__ge__,
    "GT": Tensor.__gt__,
    "EQ": Tensor.equals,
    "NEQ": lambda value, threshold: ~value.equals(threshold),
}
MEMBER = "MEMBER"


@dataclass(frozen=True)
class Forest:
    """The arrays have an element for each node. A leaf is a node that is its own child."""

    roots: Array
    features: Array
    thresholds: Array
    tests: Sequence[str | None]
    """A key of `COMPARISONS`, or `MEMBER`. None for a leaf."""
    if_true: Array
    if_false: Array
    missing_is_true: Array
    members: Mapping[int, Array] = field(default_factory=dict)
    """The set of each `MEMBER` node."""

    def depth(self) -> int:
        count, branches = len(self.tests), np.array([test is not None for test in self.tests])
        columns = (
            self.features,
            self.thresholds,
            self.if_true,
            self.if_false,
            self.missing_is_true,
        )
        check(all(len(column) == count for column in columns), "the node lists differ in length")
        for links in (self.roots, self.if_true, self.if_false):
            check(((links >= 0) & (links < count)).all(), "a tree refers to a node that is missing")
        level, depth = self.roots, 0
        while len(level := level[branches[level]]):
            level, depth = np.union1d(self.if_true[level], self.if_false[level]), depth + 1
            check(
                depth <= limits.TREE_DEPTH,
                f"a tree has a cycle, or exceeds the limit of {limits.TREE_DEPTH:,} levels",
            )
        return depth


def leaves_reached(forest: Forest, x: Tensor) -> Tensor:
    """From `[batch, features]` to a node for `[batch, trees]`."""
    depth = forest.depth()
    check(forest.features.min() >= 0, "a feature's number is negative")
    require(x.shape[1] - 1 - int(forest.features.max()), "a tree tests a feature that is missing")
    kinds = sorted({test for test in forest.tests if test is not None})
    features, if_true, if_false = (
        constant(column, np.int32) for column in (forest.features, forest.if_true, forest.if_false)
    )
    thresholds, samples = constant(_thresholds_in(x.dtype, forest)), iota(x.shape[0]).unsqueeze(1)

    def passes(kind: str, value: Tensor, node: Tensor) -> Tensor:
        if kind != MEMBER:
            return COMPARISONS[kind](value, thresholds.take(0, node))
        rows, sets = _member_table(forest)
        own = constant(_exactly_or_nan(x.dtype, sets)).take(0, constant(rows).take(0, node))
        return own.equals(value.unsqueeze(2)).reduce("or", [2])

    def descend(_: Dim, carried: Tensors) -> Tensors:
        (node,) = carried
        value = gather(x, [samples, features.take(0, node)])
        outcome = passes(kinds[0], value, node)
        for kind in kinds[1:]:
            applies = constant([test == kind for test in forest.tests]).take(0, node)
            outcome = where(applies, passes(kind, value, node), outcome)
        if forest.missing_is_true.any():
            outcome |= is_nan(value) & constant(forest.missing_is_true, np.bool_).take(0, node)
        return [where(outcome, if_true.take(0, node), if_false.take(0, node))]

    roots = constant(forest.roots, np.int32).expand([x.shape[0], len(forest.roots)])
    return scan(depth, [roots], descend)[0] if depth else roots


def _thresholds_in(dtype: DType, forest: Forest) -> Array:
    """Thresholds that send every number of `dtype` the way that the stated ones do.

    `x <= t` needs the largest such number that is not above t, and `x < t` the smallest not below.
    """
    stated = forest.thresholds
    with np.errstate(over="ignore"):
        nearest = stated.astype(dtype)
        below = np.where(nearest > stated, np.nextafter(nearest, dtype.type(-np.inf)), nearest)
        above = np.where(nearest < stated, np.nextafter(nearest, dtype.type(np.inf)), nearest)
    sides = [[test in each for test in forest.tests] for each in (("LEQ", "GT"), ("LT", "GTE"))]
    return np.select(list(np.array(sides)), [below, above], _exactly_or_nan(dtype, stated))


def _exactly_or_nan(dtype: DType, numbers: Array) -> Array:
    """What `dtype` cannot hold equals none of its numbers, and nor does NaN."""
    with np.errstate(over="ignore"):
        nearest = numbers.astype(dtype)
    return np.where(nearest == numbers, nearest, dtype.type(np.nan))


def _member_table(forest: Forest) -> tuple[Array, Array]:
    """A row number for each node, and the sets as rows that are filled up with NaN."""
    shape = len(forest.members), max(1, *map(len, forest.members.values()))
    current().reserve(8 * shape[0] * shape[1])
    rows, sets = np.zeros(len(forest.tests), np.int32), np.full(shape, np.nan)
    for row, (node, members) in enumerate(forest.members.items()):
        rows[node], sets[row, : len(members)] = row, members
    return rows, sets
