"""`hvp` must match its float64 form, and that must match differences of the adjoint.

The Hessian must reproduce it, whichever of its two inputs takes the tangents.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from rosec.checking.derivatives.base import DIFFERENCES, Arrays, Check, against_differences, within
from rosec.checking.derivatives.differences import differences
from rosec.harness.arrays import Array
from rosec.harness.compare import RELATIVE_TOLERANCE, Comparison, magnitudes, worst_of


class Second(Check):
    functions = ("hvp", "hessian")

    def _check(self, xs: Sequence[Array], ys: Sequence[Array]) -> Iterator[tuple[str, Comparison]]:
        us, vs = self._cotangents(ys), {i: self._direction(xs[i]) for i in self._by}
        arguments, count, results = [*xs, *us, *vs.values()], len(ys), []
        want, margins = self._expected("hvp", arguments)
        exact, allowed = want[count:], margins[count:]

        def matching(got: Sequence[Array], right: Sequence[Array]) -> Comparison:
            rows = zip(self._by, got, right, allowed, strict=True)
            return worst_of([self._matching(self._inputs[i].name, *row) for i, *row in rows])

        slopes = self._against_differences(xs, us, vs, exact, allowed)
        if "hvp" in self._programs:
            results.append(self._programs["hvp"].run(arguments))
            yield "hvp against float64", matching(results[-1][count:], exact)
            yield "hvp against differences", slopes
        if "hessian" in self._programs:
            results.append(self._programs["hessian"].run(xs))
            by_last, by_first = self._products(results[-1][count:], us, vs)
            yield "hessian against float64", matching(by_last, exact)
            yield "hessian against differences", slopes
            yield "hessian against its transpose", matching(by_first, by_last)
        yield f"outputs of {' and '.join(self._programs)}", self._same_outputs(results, ys, margins)

    def _against_differences(
        self,
        xs: Sequence[Array],
        us: Sequence[Array],
        vs: Arrays,
        products: Sequence[Array],
        margins: Sequence[Array],
    ) -> Comparison:
        """They are slopes of the adjoint, which in its turn has to be that of the model."""

        def outputs(step: float) -> list[Array]:
            return self._chosen(self._interpret(self._moved(xs, vs, step)))

        def gradients(step: float) -> list[Array]:
            arguments = [*self._moved(xs, vs, step), *us]
            return self._interpret(arguments, self._exact("vjp"))[len(self._outputs) :]

        first, ratio = gradients(0), RELATIVE_TOLERANCE[self._coarsest.name]
        terms = [g * v for g, v in zip(first, vs.values(), strict=True)]
        found = [against_differences(terms, us, outputs)]
        sizes = [np.array(magnitudes(g).max(initial=0)) for g in first]
        slopes = differences(gradients, sizes, np.dtype(np.float64))
        for i, own, slope, margin in zip(vs, products, slopes, margins, strict=True):
            scale = np.minimum(4 * margin / ratio, magnitudes(own).max(initial=0))
            name, slack = self._inputs[i].name, slope.doubt + slope.noise
            found.append(
                within(name, own, slope.nearest(own), scale, DIFFERENCES["float64"], slack)
            )
        return worst_of(found)

    def _products(
        self, blocks: Sequence[Array], us: Sequence[Array], vs: Arrays
    ) -> tuple[list[Array], list[Array]]:
        """What `hvp` gives, with the tangents on each block's last input, and on its first."""
        by_last, by_first = ({i: np.zeros(v.shape) for i, v in vs.items()} for _ in range(2))
        triples = product(zip(self._of, us, strict=True), vs, vs)
        for ((o, u), i, j), block in zip(triples, blocks, strict=True):
            rows = self._axes(self._outputs[o], 1)
            first, last = self._axes(self._inputs[i], 18), self._axes(self._inputs[j], 35)
            weighted = (*self._labelled(block, rows, first, last), u, rows)
            by_last[i] += np.einsum(*weighted, vs[j], last, first)
            by_first[j] += np.einsum(*weighted, vs[i], first, last)
        return [*by_last.values()], [*by_first.values()]
