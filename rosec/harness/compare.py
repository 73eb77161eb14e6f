"""When generated code counts as giving the right numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rosec.harness.arrays import Array

RELATIVE_TOLERANCE = {"bfloat16": 6e-2, "float16": 4e-3, "float32": 1e-4, "float64": 1e-9}


@dataclass(frozen=True)
class Rule:
    """Integers and booleans are equal; floats differ by at most r * |want| + a margin.

    r is the type's `RELATIVE_TOLERANCE`. The margin is never more than r * m / 4, where m is the
    largest finite magnitude in the output. NaN and infinities match.
    """

    exact: bool = False
    """Every bit is equal."""
    allowed_error: float = 0.0
    """This much more, absolute, for quantised models."""
    floats_may_change_type: bool = False
    """For `--precision`. The coarser of the two types gives r."""
    products: np.dtype[Any] | None = None
    """The type of the operands of products, if it is coarser than any output's. It gives r."""
    margins: Sequence[Array] | None = field(default=None, compare=False)
    """For each output, narrower ones that broadcast against it: its features differ in scale."""

    def __post_init__(self) -> None:
        if not 0 <= self.allowed_error < np.inf:
            raise ValueError(f"allowed_error is {self.allowed_error}, and not finite and 0 or more")


@dataclass(frozen=True)
class Comparison:
    error: float = 0.0
    """The largest absolute difference."""
    share: float = 0.0
    """The largest difference as a fraction of what the rule allows there."""
    fault: str | None = None
    comparable: bool = True
    """False if the number, types or shapes of the outputs differ, which nothing excuses."""

    @property
    def passed(self) -> bool:
        return self.fault is None


def worst_of(comparisons: Sequence[Comparison]) -> Comparison:
    worst = max(comparisons, key=lambda each: (not each.passed, each.share), default=Comparison())
    return Comparison(
        error=max((each.error for each in comparisons), default=0.0),
        share=worst.share,
        fault=worst.fault,
        comparable=all(each.comparable for each in comparisons),
    )


def compare(
    names: Sequence[str], got: Sequence[Array], want: Sequence[Array], rule: Rule
) -> Comparison:
    if len(got) != len(want):
        return _incomparable(f"there are {len(got)} outputs, and should be {len(want)}")
    margins = rule.margins or [np.array(np.inf)] * len(got)
    outputs = zip(names, got, want, margins, strict=True)
    return worst_of([_compare_one(*each, rule) for each in outputs])


def relative_tolerance(own: np.dtype[Any], *others: np.dtype[Any] | None) -> float:
    """That of the coarsest type; 0 if the first is no float."""
    ratios = [RELATIVE_TOLERANCE.get(x.name, 0.0) for x in (own, *others) if x is not None]
    return ratios[0] and max(ratios)


def magnitudes(array: Array) -> Array:
    """With 0 for what is not finite."""
    return np.where(np.isfinite(array), np.abs(array.astype(np.float64)), 0)


def widest_margin(want: Array, ratio: float) -> float:
    return ratio * float(magnitudes(want).max(initial=0)) / 4


def difference(got: Array, want: Array) -> Array:
    """Absolute, in float64. It is infinite where a NaN or an infinity does not match."""
    measure = _float_error if got.dtype.kind == "f" else _integer_error
    return measure(got.ravel(), want.ravel()).reshape(got.shape)


def _incomparable(fault: str) -> Comparison:
    return Comparison(np.inf, np.inf, fault, comparable=False)


def _compare_one(name: str, got: Array, want: Array, margin: Array, rule: Rule) -> Comparison:
    floats = got.dtype.kind == want.dtype.kind == "f"
    same_type = got.dtype == want.dtype
    if got.shape != want.shape or not (same_type or (floats and rule.floats_may_change_type)):
        return _incomparable(
            f"'{name}' is {got.dtype}{[*got.shape]}, and should be {want.dtype}{[*want.shape]}"
        )
    if got.size == 0:
        return Comparison()
    ratio = relative_tolerance(got.dtype, want.dtype, rule.products)
    tolerance = ratio * magnitudes(want) + np.minimum(margin, widest_margin(want, ratio))
    shape, got, want = got.shape, got.ravel(), want.ravel()
    error, allowed = difference(got, want), rule.allowed_error + np.ravel(tolerance)
    with np.errstate(all="ignore"):
        share = np.where(error == 0, 0.0, np.where(np.isinf(error), np.inf, error / allowed))
    if rule.exact and same_type:
        bits = f"u{got.itemsize}"
        share = np.where(got.view(bits) == want.view(bits), 0.0, np.inf)
    worst = int(share.argmax())
    fault = None
    if wrong := np.count_nonzero(share > 1):
        index = [int(position) for position in np.unravel_index(worst, shape)]
        fault = (
            f"'{name}'{index} is {got[worst]!s}, and should be {want[worst]!s}"
            f" ({wrong} of {got.size} values are off)"
        )
    return Comparison(float(error.max()), float(share[worst]), fault)


def _float_error(got: Array, want: Array) -> Array:
    with np.errstate(all="ignore"):
        distance = np.abs(got.astype(np.float64) - want.astype(np.float64))
    matching = (got == want) | (np.isnan(got) & np.isnan(want))
    return np.where(matching, 0.0, np.where(np.isnan(distance), np.inf, distance))


def _integer_error(got: Array, want: Array) -> Array:
    if got.dtype.kind == "b":
        # As bytes: a C caller sees the difference between true as 1 and as anything else.
        got, want = got.view(np.uint8), want.view(np.uint8)
    # The difference wraps in a signed type, and is exact when it is read as unsigned.
    distance: Array = np.maximum(got, want) - np.minimum(got, want)
    return distance.view(f"u{got.itemsize}").astype(np.float64)
