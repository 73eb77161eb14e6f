"""What the checks of all derivatives share: the model in float64, inputs, and tolerances."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from rosec.checking.derivatives.differences import differences
from rosec.checking.judging import Judge
from rosec.dialects.interface import Interface
from rosec.dialects.interpreter import interpret
from rosec.driver import compilation
from rosec.driver.probing.draws import Source
from rosec.driver.probing.probe import Probe
from rosec.driver.probing.search import Search
from rosec.driver.probing.sizes import sizes_near
from rosec.driver.probing.subject import Subject
from rosec.errors import RosecError
from rosec.frontend import Model
from rosec.harness.arrays import Array
from rosec.harness.compare import (
    RELATIVE_TOLERANCE,
    Comparison,
    Rule,
    compare,
    worst_of,
)
from rosec.harness.manifest import Argument
from rosec.harness.program import Program
from rosec.harness.samples import affordable_batch, batch_position
from rosec.options import Options
from rosec.passes.nn.derivatives.signature import positions

BATCH_SIZES = (1, 37)
DIFFERENCES = {**RELATIVE_TOLERANCE, "float64": 1e-6}
"""Differences themselves are no more exact."""

Arrays: TypeAlias = Mapping[int, Array]
"""By the position of an input, or of an output."""


class Check(ABC):
    functions: ClassVar[tuple[str, ...]]
    """Those that it checks. It is given a program for some of them."""
    is_by_parameters: ClassVar[bool] = False

    def __init__(
        self,
        model: Model,
        options: Options,
        programs: Mapping[str, Program],
        manifest: Mapping[str, Any],
    ) -> None:
        self._programs, self._options, self._entries = programs, options, manifest
        self._saved, self._manifest = model, next(iter(programs.values())).manifest
        last = [*programs][-1]
        if self.is_by_parameters:
            # Firmware that trains need not have a gradient, and has no batch.
            last = "gradient" if "gradient" in manifest["functions"] else "run"
        self._batch: str | None = manifest["functions"][last]["batch"]
        self._exact, self._judge = cache(self._in_float64), Judge(model, options, self._manifest)
        interface = Interface.of(self._exact("run"))
        self._state = [first.array for first in interface.states]
        xs, ys = (x[: len(x) - len(self._state)] for x in (interface.inputs, interface.outputs))
        self._inputs = self._manifest.inputs[: len(xs)]
        self._outputs = self._manifest.outputs[: len(ys)]
        self._by = [] if self.is_by_parameters else positions(xs, options.derivatives_by, "input")
        self._of = positions(ys, options.derivatives_of, "output")
        arguments = (*self._inputs, *self._outputs)
        reals = (each.dtype for each in arguments if each.dtype.kind == "f")
        self._factor_type = self._judge.rule.products
        self._coarsest = self._factor_type or min(reals, key=lambda dtype: dtype.itemsize)
        self._random = np.random.default_rng(0)

    def random_points(self) -> dict[str, list[Array]]:
        subject, points = self._judge.subject, {}
        style = Search(source := Source(subject), self._judge.coverage).best()[0].style
        for seed, wanted in enumerate(BATCH_SIZES):
            batch = min(affordable_batch(each.manifest, wanted) for each in self._programs.values())
            sizes = sizes_near(subject.interface, batch)
            label = next((f"{name}={size}" for name, size in sizes.items()), f"sample {seed}")
            points[label] = [*source.of_sizes(style, sizes)[0]]
        return points

    def check(self, given: Sequence[Array]) -> Iterator[tuple[str, Comparison]]:
        xs = [each.converted(x) for each, x in zip(self._inputs, given, strict=True)]
        ys = self._interpret(xs)
        if not are_finite([ys[o] for o in self._of]):
            raise RosecError("the model's outputs are not finite; give other inputs with --data")
        return self._check(xs, ys)

    @abstractmethod
    def _check(self, xs: Sequence[Array], ys: Sequence[Array]) -> Iterator[tuple[str, Comparison]]:
        """At these inputs, for which the model gives `ys` in float64."""

    def _in_float64(self, function: str) -> ModuleOp:
        with compilation.without_warnings():
            options = replace(self._options, precision="f64")
            return compilation.import_function(self._saved, options, function)

    def _interpret(self, xs: Sequence[Array], module: ModuleOp | None = None) -> list[Array]:
        results = interpret(module or self._exact("run"), [*_widened(xs), *self._state])
        return results[: len(results) - len(self._state)]

    def _moved(self, xs: Sequence[Array], vs: Arrays, step: float) -> list[Array]:
        moved = {i: np.asarray(xs[i] + step * v.astype(np.float64)) for i, v in vs.items()}
        return [moved.get(i, x) for i, x in enumerate(xs)]

    def _chosen(self, ys: Sequence[Array]) -> list[Array]:
        return [ys[o] for o in self._of]

    def _direction(self, x: Array) -> Array:
        """In proportion to each element, as inputs may differ by many orders of magnitude."""
        sizes = np.where(x == 0, largest(x) or 1, np.abs(np.nan_to_num(x, posinf=1, neginf=1)))
        return np.asarray(self._random.standard_normal(x.shape) * sizes, x.dtype)

    def _cotangents(self, ys: Sequence[Array]) -> list[Array]:
        """Every output counts alike, unless its size is beyond what the code could scale."""
        sizes = (np.clip(largest(ys[o]) or 1, *_limits(self._outputs[o].dtype)) for o in self._of)
        return [
            np.asarray(self._random.standard_normal(ys[o].shape) / size, self._outputs[o].dtype)
            for o, size in zip(self._of, sizes, strict=True)
        ]

    def _axes(self, argument: Argument, first: int) -> list[int]:
        """Labels for `einsum`, with 0 for the batch."""
        return [0 if n == self._batch else first + axis for axis, n in enumerate(argument.shape)]

    def _labelled(self, block: Array, *sides: list[int]) -> tuple[Array, list[int]]:
        """A Jacobian or a Hessian, and its own labels, from those of its output and inputs."""
        labels = [label for side in sides for label in side]
        if self._batch and 0 not in labels:
            # Where all samples share every side, each has the same block.
            block = block[:1]
        return block.astype(np.float64), [*[0] * bool(self._batch), *filter(None, labels)]

    def _expected(self, function: str, xs: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        """Its results in float64, and how far the code's rounding may move each element."""
        subject = Subject(self._exact(function), batch_position(self._manifest))
        probe = Probe(subject, [_widened(xs)], self._coarsest)
        return probe.calls[0].outputs, probe.margins(0)

    def _matching(self, name: str, got: Array, want: Array, margin: Array) -> Comparison:
        return within(name, got, want, 0, RELATIVE_TOLERANCE[self._coarsest.name], margin)

    def _same_outputs(
        self, results: Iterable[Sequence[Array]], ys: Sequence[Array], margins: Sequence[Array]
    ) -> Comparison:
        """The model's own, which each derivative gives first."""
        names = [each.name for each in self._outputs]
        rule = Rule(
            floats_may_change_type=True, products=self._factor_type, margins=margins[: len(ys)]
        )
        return worst_of([compare(names, each[: len(ys)], ys, rule) for each in results])


def against_differences(
    terms: Sequence[Array], us: Sequence[Array], along: Callable[[float], Sequence[Array]]
) -> Comparison:
    """The sum of `terms` is the slope at 0 of the product of `us` and `along`, all in float64."""

    @cache
    def products(step: float) -> Array:
        return np.concatenate([(u * y).ravel() for u, y in zip(us, along(step), strict=True)])

    flat = np.concatenate([each.ravel() for each in terms])
    if not are_finite([flat]):
        return Comparison(np.inf, np.inf, "a gradient is not finite")
    slope, size = np.array(math.fsum(flat)), np.array(np.linalg.norm(products(0)))

    def change(step: float) -> list[Array]:
        return [np.sum(products(step) - products(0))]

    (found,) = differences(change, [size], np.dtype(np.float64))
    quotient, slack = found.nearest(slope), found.doubt + found.noise
    scale = 4 * np.linalg.norm(flat)
    result = within("", slope, quotient, scale, DIFFERENCES["float64"], slack)
    fault = f"the slope along a direction is {slope}, but differences give {quotient}"
    return result if result.passed else replace(result, fault=fault)


def _limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    most = float(np.finfo(dtype).max) ** 0.25
    return 1 / most, most


def _widened(xs: Sequence[Array]) -> list[Array]:
    return [x.astype(np.float64) if x.dtype.kind == "f" else x for x in xs]


def are_finite(arrays: Sequence[Array]) -> bool:
    return all(np.isfinite(array).all() for array in arrays)


def largest(x: Array) -> float:
    return float(np.abs(x[np.isfinite(x)]).max(initial=0))


def within(
    name: str, got: Array, want: Array, scale: Array | float, ratio: float, slack: Array | float
) -> Comparison:
    """As `Rule` has it, with a ratio of its own. No value that is not finite passes."""
    with np.errstate(all="ignore"):
        error = np.nan_to_num(np.abs(got.astype(np.float64) - want), nan=np.inf, posinf=np.inf)
        allowed = ratio * (np.abs(want.astype(np.float64)) + scale / 4) + slack
        share = np.nan_to_num(np.where(error == 0, 0, error / allowed), nan=np.inf, posinf=np.inf)
    fault = None
    if wrong := np.count_nonzero(share > 1):
        at = tuple(map(int, np.unravel_index(share.argmax(), share.shape)))
        fault = f"the derivative for '{name}'{[*at]} is {got[at]!s}, " + (
            f"and should be {want[at]!s} ({wrong} of {got.size} values are off)"
            if np.isfinite(want[at])
            else f"and cannot be checked: in float64 it is {want[at]!s}, which is not finite "
            f"({np.count_nonzero(~np.isfinite(want))} of {want.size} values are so)"
        )
    return Comparison(float(np.max(error, initial=0)), float(share.max(initial=0)), fault)
