"""Guesses about expressions of sizes, from their values at sample sizes.

A guess only picks a form. It becomes a requirement, so each call checks it.
"""

import numpy as np

from rosec.building.builder import agree, varies_in_loop
from rosec.dialects import index
from rosec.dialects.index import Dim

_SIMPLE_ATOMS = 3
_SAMPLES = 4096


def holds_when_large(margin: Dim) -> bool:
    """Whether `margin` seems to be 0 or more for all but small sizes."""
    if index.counts(margin):
        return False
    dice = np.random.default_rng(0)
    trials = {size: dice.integers(500, 5000, 32) for size in index.symbols(margin)}
    return not varies_in_loop(margin) and bool(np.all(index.evaluate(margin, trials.get) >= 0))


def simplified(extent: Dim) -> Dim:
    """`extent` as `rise * ((size + shift) // period) + rest`, if it seems to be that.

    Exporters spell a crop with masks and sentinels, and each layer would build on the last.
    """
    sizes = index.symbols(extent)
    is_simple = len(list(index.nested_atoms(extent))) <= _SIMPLE_ATOMS
    if is_simple or len(sizes) != 1 or varies_in_loop(extent) or index.counts(extent):
        return extent
    tried = np.arange(1, _SAMPLES)
    values = index.evaluate(extent, lambda _: tried)
    steps = np.flatnonzero(np.diff(values)).tolist()
    if len(steps) < 2:
        return extent
    period, rise = steps[1] - steps[0], int(values[steps[1]] - values[steps[0]])
    stairs = rise * ((index.of(sizes[0]) + -(steps[0] + 2) % period) // period)
    guess = stairs + int(values[0] - index.evaluate(stairs, lambda _: 1))
    if not np.array_equal(index.evaluate(guess, lambda _: tried), values):
        return extent
    agree(extent, guess, f"a slice must have {guess} elements")
    return guess
