"""Whether outputs are right, each feature on its own scale, when the reference rounds too."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from rosec.checking.expectations import input_types
from rosec.checking.ties import replays
from rosec.driver.compilation import import_module
from rosec.driver.example import type_of_products, with_integer_layers
from rosec.driver.probing.coverage import BlindSpots, Coverage
from rosec.driver.probing.probe import SAFETY, Probe, feature_margins
from rosec.driver.probing.rounding import is_exact, rounds
from rosec.driver.probing.subject import Stream, Subject
from rosec.frontend import Model
from rosec.harness.arrays import Array
from rosec.harness.compare import Comparison, Rule, compare, difference, magnitudes
from rosec.harness.manifest import Manifest
from rosec.harness.samples import batch_position
from rosec.options import Options

_JUMP = 1 / 1024
"""Of an output's largest magnitude: less than a step of 8 bits, and far more than floats round."""
_JUMPS_FOR_A_STRAGGLER = 100


class Verdict(NamedTuple):
    comparison: Comparison
    wanted: Sequence[Array]
    rule: Rule
    """With these two, `compare` gives the same verdict."""
    overruled: int = 0
    """How many of the wanted values are the interpreter's, and not the reference's."""


class Judge:
    def __init__(
        self, model: Model, options: Options, manifest: Manifest, stored: Rule | None = None
    ) -> None:
        """Stored outputs come with a rule, which has to be met whatever else is right."""
        self.module, self._options = import_module(model, options), options
        self._model = model
        self._batch = batch_position(manifest)
        self.subject = Subject(self.module, self._batch)
        rule = stored or Rule()
        self._is_final = stored is not None or is_exact(self.subject)
        """Whether the reference cannot be the one that is off."""
        products, is_converted = type_of_products(options), options.precision is not None
        self.rule = replace(rule, floats_may_change_type=is_converted, products=products)
        self.saved_types = input_types(model)
        """Of the inputs, as the reference takes them."""
        reals = (dtype for dtype in self.saved_types.values() if dtype.kind == "f")
        self.coarsest = products or (min(reals, default=None) if is_converted else None)
        self._names = [each.name for each in self.subject.interface.outputs][
            : len(self.subject.outputs)
        ]

    def verdicts(
        self, stream: Stream, got: Iterable[Sequence[Array]], wanted: Stream
    ) -> Iterator[Verdict]:
        """For each call. The model is interpreted only if the scales of the features do not do."""
        probe = cache(lambda: Probe(self.subject, stream, self.coarsest))
        exact = cache(lambda: Probe(self._as_compiled, stream))
        shaken = cache(lambda: Probe(self._with_inexact_constants, stream, self.coarsest))
        replayed = cache(lambda: replays(self._model, self._options, stream))
        for call, (outputs, want) in enumerate(zip(got, wanted, strict=True)):
            loose = self._verdict(outputs, want, None)
            is_settled = self._is_final and not loose.comparison.passed
            if is_settled or self.rule.exact or not loose.comparison.comparable:
                yield loose
                continue
            margins = feature_margins(self.subject, want, self.coarsest)
            if (verdict := self._verdict(outputs, want, margins)).comparison.passed:
                yield verdict
                continue
            nearest = [*map(_nearest, outputs, want, exact().calls[call].outputs)]
            if not self._verdict(outputs, nearest, None).comparison.passed:
                yield loose
                continue
            margins = probe().margins(call)
            if (verdict := self._verdict(outputs, want, margins)).comparison.passed:
                yield verdict
                continue
            settled = [*map(_settled, nearest, want, probe().deviations_of_a_runtime[call])]
            overruled = sum(map(np.count_nonzero, map(difference, settled, want)))
            verdict = self._verdict(outputs, settled, margins)
            if not verdict.comparison.passed:
                # Only margins widen, since noise on constants also breaks a Resize's ties.
                verdict = self._verdict(outputs, settled, shaken().margins(call))
            if not verdict.comparison.passed and call < len(replayed()):
                theirs, ours = replayed()[call]
                with_own_ties = self._verdict(outputs, ours, margins)
                is_reproduced = self._verdict(theirs, want, margins).comparison.passed
                if is_reproduced and with_own_ties.comparison.passed:
                    verdict = self._verdict(outputs, nearest, margins)
                    overruled = sum(map(np.count_nonzero, map(difference, nearest, want)))
            yield verdict._replace(overruled=int(overruled))

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(self.subject, self._notices)

    def blind_spots(self, streams: Sequence[Stream]) -> BlindSpots:
        reach = None
        for stream in streams:
            reach = self.coverage.measure(Probe(self.subject, stream, self.coarsest), reach)
            if all(reach.values()):
                break
        assert reach is not None
        return self.coverage.blind_spots(reach)

    def _notices(self, probe: Probe, call: int, outputs: Sequence[Array]) -> bool:
        want = probe.calls[call].outputs
        loose = self._verdict(outputs, want, None).comparison
        if not loose.passed or not loose.error:
            return not loose.passed
        return not self._verdict(outputs, want, probe.margins(call)).comparison.passed

    def _verdict(
        self, got: Sequence[Array], want: Sequence[Array], margins: Sequence[Array] | None
    ) -> Verdict:
        rule = replace(self.rule, margins=margins)
        return Verdict(compare(self._names, got, want, rule), want, rule)

    @cached_property
    def _with_inexact_constants(self) -> Subject:
        """A reference computes windows and roots of unity in its own precision."""
        return Subject(self.module, self._batch, also_varies=rounds)

    @cached_property
    def _as_compiled(self) -> Subject:
        return Subject(with_integer_layers(self.module, self._options))


def _nearest(got: Array, reference: Array, own: Array) -> Array:
    """In the reference's type, which decides the tolerance."""
    with np.errstate(all="ignore"):
        is_nearer = difference(got, own) < difference(got, reference)
        return np.where(is_nearer, own.astype(reference.dtype), reference)


def _settled(nearest: Array, reference: Array, deviation: Array) -> Array:
    """The interpreter's value stands, where the reference's rounding explains the distance."""
    distance = difference(nearest, reference)
    is_explained = distance <= SAFETY * deviation
    # A tie that is broken the other way moves a value by a whole step. A few runs with noise show
    # most of the places where that can happen, and not all.
    jumps = deviation[deviation > _JUMP * magnitudes(reference).max(initial=0)]
    if _JUMPS_FOR_A_STRAGGLER * np.count_nonzero(~is_explained) <= jumps.size:
        is_explained |= distance <= jumps.max(initial=0)
    return np.where(is_explained, nearest, reference)
