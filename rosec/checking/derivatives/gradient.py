"""Each element of the gradient must match its float64 form, and that must match differences."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from rosec.checking.derivatives.base import Check, against_differences
from rosec.dialects import nn
from rosec.dialects.arrays import ArrayData, Blob
from rosec.dialects.interface import Interface
from rosec.driver import compilation
from rosec.harness.arrays import Array
from rosec.harness.compare import Comparison, worst_of


class Gradient(Check):
    functions = ("gradient",)

    def _check(self, xs: Sequence[Array], ys: Sequence[Array]) -> Iterator[tuple[str, Comparison]]:
        us, count = self._cotangents(ys), len(ys)
        got = self._programs["gradient"].run([*xs, *us])
        want, margins = self._expected("gradient", [*xs, *us])
        entries, exact = self._entries["parameters"], self._tensors(want[count])
        rows = zip(
            entries, self._tensors(got[count]), exact, self._tensors(margins[count]), strict=True
        )
        # A long sum may happen to cancel its few samples of noise, but not in a whole tensor.
        found = [
            self._matching(entry["name"], own, right, np.maximum(margin, margin.mean()))
            for entry, own, right, margin in rows
        ]
        yield "gradient against float64", worst_of(found)

        vs = [self._direction(values) for values in self._values]
        # What is not trained stays where it is, so any gradient by it is an error.
        moves = [v * entry["trained"] for v, entry in zip(vs, entries, strict=True)]

        def along(step: float) -> list[Array]:
            values = [x + step * v for x, v in zip(self._values, moves, strict=True)]
            return self._chosen(self._interpret(xs, self._with(values)))

        terms = [g * v for g, v in zip(exact, vs, strict=True)]
        yield "gradient against differences", against_differences(terms, us, along)
        yield "outputs of gradient", self._same_outputs([got], ys, margins)

    def _tensors(self, flat: Array) -> list[Array]:
        """As `NAME.json` lays them out."""
        entries = self._entries["parameters"]
        ranges = pairwise([*(each["offset"] for each in entries), flat.size])
        return [flat[a:b].reshape(x["shape"]) for x, (a, b) in zip(entries, ranges, strict=True)]

    @cached_property
    def _listed(self) -> ModuleOp:
        with compilation.without_warnings():
            return compilation.import_listed(self._saved, replace(self._options, precision="f64"))

    @cached_property
    def _values(self) -> list[Array]:
        parameters = Interface.of(self._listed).parameters
        assert parameters is not None
        return self._tensors(parameters.flat(np.dtype(np.float64)))

    def _with(self, values: Sequence[Array]) -> ModuleOp:
        for op in (each for each in self._listed.walk() if isinstance(each, nn.ConstantOp)):
            if (number := nn.parameter_number(op.result)) is not None:
                op.data = ArrayData(Blob(values[number]))
        return self._listed
