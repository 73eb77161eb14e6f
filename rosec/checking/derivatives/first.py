"""The tangent must match central differences of the model, interpreted in float64.

The adjoint must give the same inner product, and the Jacobian must reproduce both.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from rosec.checking.derivatives.base import DIFFERENCES, Arrays, Check, are_finite, largest, within
from rosec.checking.derivatives.differences import differences
from rosec.driver import compilation
from rosec.driver.probing.probe import Probe
from rosec.driver.probing.subject import Subject
from rosec.harness.arrays import Array
from rosec.harness.compare import (
    RELATIVE_TOLERANCE,
    Comparison,
    relative_tolerance,
    worst_of,
)
from rosec.harness.manifest import Argument
from rosec.harness.samples import batch_position
from rosec.options import FIRST_DERIVATIVES

_ADJOINT = {**RELATIVE_TOLERANCE, "float64": 1e-12}


class First(Check):
    functions = FIRST_DERIVATIVES

    def _scales(self, function: str, inputs: Sequence[Array]) -> list[Array]:
        """Of each element that a derivative gives, the model's own outputs first."""
        module = compilation.import_function(self._saved, self._options, function)
        subject = Subject(module, batch_position(self._manifest))
        return Probe(subject, [inputs], self._factor_type).scales(0)

    def _check(self, xs: Sequence[Array], ys: Sequence[Array]) -> Iterator[tuple[str, Comparison]]:
        count = len(self._outputs)
        vs = {i: self._direction(xs[i]) for i in self._by}
        results = {"jvp": self._programs["jvp"].run([*xs, *vs.values()])}
        ts = dict(zip(self._of, results["jvp"][count:], strict=True))
        scales = self._scales("jvp", [*xs, *vs.values()])
        of_ts = dict(zip(self._of, scales[count:], strict=True))
        rounded = [np.maximum(scales[o], np.abs(ys[o])) for o in self._of]
        quotients = differences(
            lambda step: self._chosen(self._interpret(self._moved(xs, vs, step))),
            rounded,
            self._coarsest,
        )
        slopes = dict(zip(self._of, quotients, strict=True))
        doubts = {o: slopes[o].doubt for o in self._of}
        nearest = {o: slopes[o].nearest(ts[o]) for o in self._of}
        slack = {o: doubts[o] + slopes[o].noise for o in self._of}
        yield (
            "jvp against differences",
            self._near(self._outputs, ts, nearest, of_ts, DIFFERENCES, slack),
        )

        us, gs = {o: self._weights(ts[o], of_ts[o], doubts[o]) for o in self._of}, {}
        if "vjp" in self._programs:
            results["vjp"] = self._programs["vjp"].run([*xs, *us.values()])
            gs = dict(zip(self._by, results["vjp"][count:], strict=True))
            yield "adjoint identity", self._adjoint(us, ts, gs, vs)
        if "jacobian" in self._programs:
            results["jacobian"] = self._programs["jacobian"].run(xs)
            forward, backward = self._products(results["jacobian"][count:], us, vs)
            found = self._near(self._outputs, forward, ts, of_ts, RELATIVE_TOLERANCE, doubts)
            yield "jacobian against jvp", found
            if gs:
                of_gs = dict(zip(gs, self._scales("vjp", [*xs, *us.values()])[count:], strict=True))
                found = self._near(self._inputs, backward, gs, of_gs, RELATIVE_TOLERANCE, {})
                yield "jacobian against vjp", found
        ratios = [relative_tolerance(y.dtype, self._factor_type) for y in self._outputs]
        margins = [ratio * scale / 4 for ratio, scale in zip(ratios, scales, strict=False)]
        yield "outputs", self._same_outputs(results.values(), ys, margins)

    def _weights(self, t: Array, own_scale: Array, doubt: Array) -> Array:
        """Every feature counts alike, but for elements that rounding may put across a kink."""
        # What is all but zero would get a weight whose gradient drowns the others.
        scale = np.where(own_scale > np.finfo(t.dtype).tiny ** 0.5, own_scale, largest(t) or 1)
        is_sure = doubt <= RELATIVE_TOLERANCE[self._coarsest.name] * scale
        most = math.sqrt(np.finfo(t.dtype).max)
        weights = self._random.standard_normal(t.shape) * np.minimum(1 / scale, most)
        return np.asarray(weights * (is_sure | (self._coarsest == np.float64)), t.dtype)

    def _near(
        self,
        arguments: Sequence[Argument],
        got: Arrays,
        want: Arrays,
        scales: Arrays,
        tolerances: Mapping[str, float],
        slack: Arrays,
    ) -> Comparison:
        ratio = tolerances[self._coarsest.name]
        return worst_of(
            [
                within(arguments[i].name, got[i], want[i], scales[i], ratio, slack.get(i, 0))
                for i in got
            ]
        )

    def _adjoint(self, us: Arrays, ts: Arrays, gs: Arrays, vs: Arrays) -> Comparison:
        """Relative to the sums or, where they happen to cancel, to the norm of their terms."""
        terms = [
            np.concatenate([(a[i].astype(np.float64) * b[i]).ravel() for i in a])
            for a, b in ((us, ts), (gs, vs))
        ]
        if not are_finite(terms):
            return Comparison(np.inf, np.inf, "a tangent or a gradient is not finite")
        left, right = map(math.fsum, terms)
        error = abs(left - right) / (max(abs(left), *(math.hypot(*x) for x in terms)) or 1)
        share = error / _ADJOINT[self._coarsest.name]
        fault = f"<u, Jv> is {left!r}, but <J'u, v> is {right!r}" if share > 1 else None
        return Comparison(error, share, fault)

    def _products(self, blocks: Sequence[Array], us: Arrays, vs: Arrays) -> tuple[Arrays, Arrays]:
        """The Jacobian times the tangents, and its transpose times the cotangents."""
        forward = {o: np.zeros(u.shape) for o, u in us.items()}
        backward = {i: np.zeros(v.shape) for i, v in vs.items()}
        for (o, i), block in zip(product(us, vs), blocks, strict=True):
            rows, columns = self._axes(self._outputs[o], 1), self._axes(self._inputs[i], 26)
            labelled = self._labelled(block, rows, columns)
            forward[o] += np.einsum(*labelled, vs[i], columns, rows)
            backward[i] += np.einsum(*labelled, us[o], rows, columns)
        return forward, backward
