"""Each element of the gradient must match its float64 form, and that must match differences."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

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
    functions: ClassVar[tuple[str, ...]] = ("gradient",)
    is_by_parameters = True

    def _check(self, xs: Sequence[Array], ys: Sequence[Array]) -> Iterator[tuple[str, Comparison]]:
        us, count = self._cotangents(ys), len(ys)
        (name,) = self.functions
        got = self._programs[name].run([*xs, *us])
        want, margins = self._expected("gradient", [*xs, *us])
        entries, exact = self._entries["parameters"], self._tensors(want[count])
        yield f"{name} against float64", self._flat_matching(got[-1], want[-1], margins[-1])

        vs = [self._direction(values) for values in self._values]
        # What is not trained stays where it is, so any gradient by it is an error.
        moves = [v * entry["trained"] for v, entry in zip(vs, entries, strict=True)]

        def along(step: float) -> list[Array]:
            values = [x + step * v for x, v in zip(self._values, moves, strict=True)]
            return self._chosen(self._interpret(xs, self._with(values)))

        terms = [g * v for g, v in zip(exact, vs, strict=True)]
        yield f"{name} against differences", against_differences(terms, us, along)
        yield f"outputs of {name}", self._same_outputs([got], ys, margins)

    def _flat_matching(self, *flats: Array) -> Comparison:
        """A gradient, what it should be, and the margins of that."""
        rows = zip(self._entries["parameters"], *map(self._tensors, flats), strict=True)
        # A long sum may happen to cancel its few samples of noise, but not in a whole tensor.
        found = [
            self._matching(entry["name"], own, right, np.maximum(margin, margin.mean()))
            for entry, own, right, margin in rows
        ]
        return worst_of(found)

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
