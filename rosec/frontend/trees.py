"""Ensembles of decision trees. All trees descend together, one level in each trip of a scan."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rosec.building import limits
from rosec.building.builder import check, current, require
from rosec.building.control import Tensors, scan
from rosec.building.tensor import Tensor, apply, constant, gather, iota, where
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
}
TESTS = (*COMPARISONS, "NEQ")
"""In the order that ONNX numbers them."""
MEMBER = "MEMBER"


@dataclass(frozen=True)
class Forest:
    """The arrays have an element for each node. A leaf is a node that is its own child."""

    roots: Array
    features: Array
    thresholds: Array
    tests: Sequence[str | None]
    """One of `TESTS`, or `MEMBER`. None for a leaf."""
    if_true: Array
    if_false: Array
    missing_is_true: Array
    members: Mapping[int, Array] = field(default_factory=dict)
    """The set of each `MEMBER` node."""

    def levels(self) -> list[Array]:
        """The nodes that a walk may stand on after each number of steps."""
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
        levels = [self.roots]
        while len(forks := levels[-1][branches[levels[-1]]]):
            levels.append(np.union1d(self.if_true[forks], self.if_false[forks]))
            check(
                len(levels) - 1 <= limits.TREE_DEPTH,
                f"a tree has a cycle, or exceeds the limit of {limits.TREE_DEPTH:,} levels",
            )
        return levels


def look_up_leaves(forest: Forest, x: Tensor, table: Array) -> Tensor:
    """From `[batch, features]` to `[batch, trees, ...]`: the row of `table` for each leaf reached.

    A walk stands on a *place*: a root, or one side of a fork. The two sides are neighbours, so a
    step adds its test's outcome to the first. A leaf above the last level forks into itself.
    """
    levels, forest = forest.levels(), _without_inequalities(forest)
    check(forest.features.min() >= 0, "a feature's number is negative")
    require(x.shape[1] - 1 - int(forest.features.max()), "a tree tests a feature that is missing")
    kinds = sorted({test for test in forest.tests if test is not None})
    is_branch = np.array([test is not None for test in forest.tests])
    depth, forks = len(levels) - 1, np.zeros(len(is_branch), bool)
    for level in levels[:-1]:
        forks[level] = True
    sides = np.stack([forest.if_false, forest.if_true], 1)[forks]
    nodes = np.concatenate([forest.roots, sides.ravel()])
    firsts = np.where(forks, len(forest.roots) + 2 * (np.cumsum(forks) - 1), 0)

    def column(values: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        return constant(np.asarray(values, dtype)[nodes])

    features = column(forest.features, np.min_scalar_type(-1 - int(forest.features.max())))
    samples = iota(x.shape[0]).unsqueeze(1)
    thresholds = column(np.where(is_branch, _thresholds_in(x.dtype, forest), 0), x.dtype)
    following = column(firsts, np.int32)

    def passes(kind: str, value: Tensor, place: Tensor) -> Tensor:
        if kind != MEMBER:
            return COMPARISONS[kind](value, thresholds.take(0, place))
        rows, sets = _member_table(forest)
        own = constant(_exactly_or_nan(x.dtype, sets)).take(0, column(rows).take(0, place))
        return own.equals(value.unsqueeze(2)).reduce("or", [2])

    def descend(_: Dim, carried: Tensors) -> Tensors:
        (place,) = carried
        value = gather(x, [samples, features.take(0, place)])
        outcome = passes(kinds[0], value, place)
        for kind in kinds[1:]:
            applies = column([test == kind for test in forest.tests]).take(0, place)
            outcome = where(applies, passes(kind, value, place), outcome)
        if forest.missing_is_true.any():
            outcome |= is_nan(value) & column(forest.missing_is_true, np.bool_).take(0, place)
        return [apply("unchecked_add", following.take(0, place), outcome.cast(np.int32))]

    roots = constant(np.arange(len(forest.roots)), np.int32)
    roots = roots.expand([x.shape[0], len(forest.roots)])
    return column(table).take(0, scan(depth, [roots], descend)[0] if depth else roots)


def _without_inequalities(forest: Forest) -> Forest:
    """They become equalities with their sides exchanged. NaN is unequal to everything."""
    swaps = np.array([test == "NEQ" for test in forest.tests])
    return replace(
        forest,
        tests=["EQ" if test == "NEQ" else test for test in forest.tests],
        if_true=np.where(swaps, forest.if_false, forest.if_true),
        if_false=np.where(swaps, forest.if_true, forest.if_false),
        missing_is_true=np.where(swaps, 0, forest.missing_is_true),
    )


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
