"""Mends drawn integers whose sum has to match an extent, as repeats and lengths do.

Chance would almost never get that right. How the sum is computed does not matter: one element is
changed, and the model's own test of the extent shows what that did.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from xdsl.ir import Operation

from rosec.dialects import nn
from rosec.dialects.arrays import Array
from rosec.driver.probing.ranges import MOST_TRIPS
from rosec.driver.probing.subject import Compute, Subject
from rosec.errors import RosecError

_MOST_ROUNDS, _MOST_STEPS = 6, 2**22


class _FoundError(Exception):
    """Ends a run at the test that was sought."""

    def __init__(self, test: Operation, margin: int) -> None:
        self.test, self.margin = test, margin


def with_fitting_totals(subject: Subject, inputs: Sequence[Array]) -> list[Array]:
    """As they are, where no test fails or no integer has a say in it."""
    tests, inputs = {op for op in subject.body.ops if _is_test(op)}, [*inputs]
    integers = [at for at, x in enumerate(inputs) if x.dtype.kind == "i" and x.size]
    generator = np.random.default_rng(0)

    for _ in range(_MOST_ROUNDS if tests and integers else 0):
        if (failed := _first_test(subject, inputs, tests, None)) is None:
            break
        for at in integers:
            nudged = [*inputs[:at], _changed(inputs[at], 1, generator), *inputs[at + 1 :]]
            moved = _first_test(subject, nudged, tests, failed.test)
            if moved and (slope := moved.margin - failed.margin):
                steps = min(-(failed.margin // abs(slope)), _MOST_STEPS)
                inputs[at] = _changed(inputs[at], steps if slope > 0 else -steps, generator)
                break
        else:
            break
    return inputs


def _is_test(op: Operation) -> bool:
    return isinstance(op, nn.MapOp) and op.function.data == "checked_extent"


def _first_test(
    subject: Subject, inputs: Sequence[Array], tests: set[Operation], sought: Operation | None
) -> _FoundError | None:
    """The one that is `sought`, whatever the others say; or else the first that fails."""

    def hook(op: Operation, operands: list[Array], compute: Compute) -> list[Array]:
        if op not in tests:
            return compute(operands)
        if op is sought or (sought is None and operands[0] < 0):
            raise _FoundError(op, int(operands[0]))
        return operands[:1]

    try:
        with suppress(RosecError):
            next(subject.calls([inputs], hook, MOST_TRIPS))
    except _FoundError as found:
        return found
    return None


def _changed(x: Array, steps: int, generator: np.random.Generator) -> Array:
    """Its sum changes by `steps`, spread at random. No element becomes negative through that."""
    if steps > 0:
        change = generator.multinomial(steps, np.full(x.size, 1 / x.size))
    else:
        spare = np.clip(x.ravel(), 0, _MOST_STEPS // x.size + 1).astype(np.int64)
        change = -generator.multivariate_hypergeometric(spare, min(-steps, int(spare.sum())))
    return np.asarray(x + change.reshape(x.shape), x.dtype)
