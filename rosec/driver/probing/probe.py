"""Calls of a model, with the interpreter's outputs and the errors that right code may have."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from rosec.dialects.arrays import Array
from rosec.dialects.syntax import DType
from rosec.driver.probing.rounding import deviations
from rosec.driver.probing.subject import Stream, Subject
from rosec.harness.compare import magnitudes, relative_tolerance

SAFETY = 8
"""The margin for rounding, in multiples of the furthest that a few runs with noise went."""


class Probe:
    def __init__(
        self,
        subject: Subject,
        stream: Stream,
        coarsest: DType | None = None,
        most_trips: float = math.inf,
    ) -> None:
        """Under `--precision`, `coarsest` is that of the reference and of the code's products."""
        self.subject, self.stream, self.coarsest = subject, stream, coarsest
        self.calls = [*subject.calls(stream, most_trips=most_trips)]

    @cached_property
    def is_finite(self) -> bool:
        return all(np.isfinite(x).all() for c in self.calls for x in (*c.arguments, *c.outputs))

    @cached_property
    def deviations(self) -> list[list[Array]]:
        return deviations(self.subject, self.calls, self.coarsest)

    @cached_property
    def deviations_of_a_runtime(self) -> list[list[Array]]:
        return deviations(self.subject, self.calls, self.coarsest, of_a_runtime=True)

    def margins(self, call: int, of_a_runtime: bool = False) -> list[Array]:
        """For `Rule.margins`: by the scale of each feature, or by rounding where that is more."""
        by_feature = feature_margins(self.subject, self.calls[call].outputs, self.coarsest)
        moved = self.deviations_of_a_runtime if of_a_runtime else self.deviations
        pairs = zip(by_feature, moved[call], strict=True)
        return [np.maximum(margin, SAFETY * deviation) for margin, deviation in pairs]

    def scales(self, call: int) -> list[Array]:
        """For each element, the m that its margin stands for, up to the largest magnitude."""
        scales = []
        for output, margin in zip(self.calls[call].outputs, self.margins(call), strict=True):
            ratio = relative_tolerance(output.dtype, self.coarsest) or 1
            scales.append(np.minimum(4 * margin / ratio, magnitudes(output).max(initial=0)))
        return scales


def feature_margins(
    subject: Subject, outputs: Sequence[Array], coarsest: DType | None = None
) -> list[Array]:
    """r * m / 4, where m is the largest magnitude that a feature has in any sample."""
    margins = []
    for value, output in zip(subject.outputs, outputs, strict=True):
        largest = magnitudes(output).max(subject.sample_axes(value), keepdims=True, initial=0)
        ratio = relative_tolerance(output.dtype, coarsest)
        # What is too small to be normal may be flushed to zero.
        least = np.finfo(output.dtype).tiny if ratio else 0
        margins.append(np.maximum(ratio * largest / 4, least) if ratio else np.zeros(()))
    return margins
