"""Build the derivatives of a model, run them, and check them against the model and each other.

The tangent must match central differences of the model, interpreted in float64. The adjoint must
give the same inner product, and the Jacobian must reproduce both.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TypeAlias

import numpy as np

from rosec.checking.cases import Case
from rosec.checking.differences import differences
from rosec.checking.judging import Judge
from rosec.checking.stored import stored_inputs, with_seed
from rosec.checking.verify import Report, loaded
from rosec.dialects import make_context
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
from rosec.harness.build import AS_USERS_DO, Place, built_together
from rosec.harness.compare import (
    RELATIVE_TOLERANCE,
    Comparison,
    Rule,
    compare,
    relative_tolerance,
    worst_of,
)
from rosec.harness.manifest import Argument
from rosec.harness.program import Checks, Program
from rosec.harness.samples import affordable_batch, batch_position
from rosec.options import FIRST_DERIVATIVES, Options
from rosec.passes.nn.derivatives.signature import positions
from rosec.targets import target_for

BATCH_SIZES = (1, 37)
_DIFFERENCES = {**RELATIVE_TOLERANCE, "float64": 1e-6}
"""Differences themselves are no more exact."""
_ADJOINT = {**RELATIVE_TOLERANCE, "float64": 1e-12}

Arrays: TypeAlias = Mapping[int, Array]
"""By the position of an input, or of an output."""


def verify_derivatives(
    source: compilation.Source,
    options: Options,
    case: Case | None = None,
    place: Place = Place.TARGET,
    checks: Checks = AS_USERS_DO,
) -> Report:
    """At the inputs of a case, or at random ones. `jvp` is added, since it checks the others."""
    functions = tuple(each for each in FIRST_DERIVATIVES if each in ("jvp", *options.derivatives))
    options = replace(options, derivatives=functions)
    comparisons: dict[str, Comparison] = {}
    descriptions = []
    model, options = loaded(source, options)
    for fixed, points in _points(model, options, case):
        artifact = compilation.compile_model(model, fixed)
        entries = json.loads(artifact.files[f"{artifact.name}.json"])["functions"]
        with built_together(artifact, fixed, functions, place, checks) as programs:
            subject = _Derivatives(model, fixed, programs, entries[functions[-1]]["batch"])
            for label, inputs in (points or subject.random_points()).items():
                comparisons |= {f"{label}, {name}": found for name, found in subject.check(inputs)}
            descriptions += [program.description for program in programs.values()]
    reference = "central differences in float64, by rosec's interpreter"
    return Report("; ".join(dict.fromkeys(descriptions)), reference, comparisons)


def _points(
    model: Model, options: Options, case: Case | None
) -> list[tuple[Options, dict[str, list[Array]]]]:
    """Each compilation that is needed, with the inputs that it takes."""
    if case is None:
        return [(options, {})]
    groups: dict[tuple[tuple[str, tuple[int, ...]], ...], dict[str, list[Array]]] = {}
    for data in case.data_sets:
        inputs = stored_inputs(model, options, data)
        is_fixed = case.needs_fixed_shapes or not target_for(options).has_open_shapes
        shapes = tuple((name, array.shape) for name, array in inputs.items() if is_fixed)
        fixed = replace(options, shapes={**dict(shapes), **options.shapes})
        interface = Interface.of(compilation.import_module(model, fixed))
        call = with_seed(interface, model, data, [*inputs.values()])
        groups.setdefault(shapes, {})[data.label] = call
    return [(replace(options, shapes={**dict(s), **options.shapes}), x) for s, x in groups.items()]


class _Derivatives:
    def __init__(
        self, model: Model, options: Options, programs: Mapping[str, Program], batch: str | None
    ) -> None:
        self._model = compilation.import_module(model, replace(options, precision="f64"))
        self._programs, self._batch, self._options = programs, batch, options
        self._judge, self._saved = Judge(model, options, programs["jvp"].manifest), model
        interface, self._manifest = Interface.of(self._model), programs["jvp"].manifest
        self._state = [first.array for first in interface.states]
        xs, ys = (x[: len(x) - len(self._state)] for x in (interface.inputs, interface.outputs))
        self._inputs = self._manifest.inputs[: len(xs)]
        self._outputs = self._manifest.outputs[: len(ys)]
        self._by = positions(xs, options.derivatives_by, "input")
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

    def _scales(self, function: str, inputs: Sequence[Array]) -> list[Array]:
        """Of each element that a derivative gives, the model's own outputs first."""
        module = compilation.import_module(self._saved, self._options)
        target_for(self._options).differentiation(function).apply(make_context(), module)
        subject = Subject(module, batch_position(self._manifest))
        return Probe(subject, [inputs], self._factor_type).scales(0)

    def check(self, given: Sequence[Array]) -> Iterator[tuple[str, Comparison]]:
        xs = [each.converted(x) for each, x in zip(self._inputs, given, strict=True)]
        ys, count = self._interpret(xs), len(self._outputs)
        if not _are_finite([ys[o] for o in self._of]):
            raise RosecError("the model's outputs are not finite; give other inputs with --data")
        vs = {i: self._direction(xs[i]) for i in self._by}
        results = {"jvp": self._programs["jvp"].run([*xs, *vs.values()])}
        ts = dict(zip(self._of, results["jvp"][count:], strict=True))
        scales = self._scales("jvp", [*xs, *vs.values()])
        of_ts = dict(zip(self._of, scales[count:], strict=True))
        rounded = [np.maximum(scales[o], np.abs(ys[o])) for o in self._of]
        quotients = differences(partial(self._moved, xs, vs), rounded, self._coarsest)
        slopes = dict(zip(self._of, quotients, strict=True))
        doubts = {o: slopes[o].doubt for o in self._of}
        nearest = {o: slopes[o].nearest(ts[o]) for o in self._of}
        slack = {o: doubts[o] + slopes[o].noise for o in self._of}
        yield (
            "jvp against differences",
            self._near(self._outputs, ts, nearest, of_ts, _DIFFERENCES, slack),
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
        names = [each.name for each in self._outputs]
        ratios = [relative_tolerance(y.dtype, self._factor_type) for y in self._outputs]
        margins = [ratio * scale / 4 for ratio, scale in zip(ratios, scales, strict=False)]
        rule = Rule(floats_may_change_type=True, products=self._factor_type, margins=margins)
        yield "outputs", worst_of([compare(names, x[:count], ys, rule) for x in results.values()])

    def _interpret(self, xs: Sequence[Array]) -> list[Array]:
        wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in xs]
        return interpret(self._model, [*wide, *self._state])[: len(self._outputs)]

    def _moved(self, xs: Sequence[Array], vs: Arrays, step: float) -> list[Array]:
        moved = {i: np.asarray(xs[i] + step * v.astype(np.float64)) for i, v in vs.items()}
        ys = self._interpret([moved.get(i, x) for i, x in enumerate(xs)])
        return [ys[o] for o in self._of]

    def _direction(self, x: Array) -> Array:
        """In proportion to each element, as inputs may differ by many orders of magnitude."""
        sizes = np.where(x == 0, _largest(x) or 1, np.abs(np.nan_to_num(x, posinf=1, neginf=1)))
        return np.asarray(self._random.standard_normal(x.shape) * sizes, x.dtype)

    def _weights(self, t: Array, own_scale: Array, doubt: Array) -> Array:
        """Every feature counts alike, but for elements that rounding may put across a kink."""
        # What is all but zero would get a weight whose gradient drowns the others.
        scale = np.where(own_scale > np.finfo(t.dtype).tiny ** 0.5, own_scale, _largest(t) or 1)
        is_sure = doubt <= RELATIVE_TOLERANCE[self._coarsest.name] * scale
        largest = math.sqrt(np.finfo(t.dtype).max)
        weights = self._random.standard_normal(t.shape) * np.minimum(1 / scale, largest)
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
                _within(arguments[i].name, got[i], want[i], scales[i], ratio, slack.get(i, 0))
                for i in got
            ]
        )

    def _adjoint(self, us: Arrays, ts: Arrays, gs: Arrays, vs: Arrays) -> Comparison:
        """Relative to the sums or, where they happen to cancel, to the norm of their terms."""
        terms = [
            np.concatenate([(a[i].astype(np.float64) * b[i]).ravel() for i in a])
            for a, b in ((us, ts), (gs, vs))
        ]
        if not _are_finite(terms):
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
            axes = [*[0] * bool(self._batch), *filter(None, rows + columns)]
            if self._batch and 0 not in rows + columns:
                # Where all samples share both sides, each has the same block.
                block = block[:1]
            forward[o] += np.einsum(block, axes, vs[i].astype(np.float64), columns, rows)
            backward[i] += np.einsum(block, axes, us[o].astype(np.float64), rows, columns)
        return forward, backward

    def _axes(self, argument: Argument, first: int) -> list[int]:
        """Labels for `einsum`, with 0 for the batch."""
        return [0 if n == self._batch else first + axis for axis, n in enumerate(argument.shape)]


def _are_finite(arrays: Sequence[Array]) -> bool:
    return all(np.isfinite(array).all() for array in arrays)


def _largest(x: Array) -> float:
    return float(np.abs(x[np.isfinite(x)]).max(initial=0))


def _within(
    name: str, got: Array, want: Array, scale: Array, ratio: float, slack: Array | float
) -> Comparison:
    """As `Rule` has it, with a ratio of its own. No value that is not finite passes."""
    with np.errstate(all="ignore"):
        error = np.nan_to_num(np.abs(got.astype(np.float64) - want), nan=np.inf, posinf=np.inf)
        allowed = ratio * (np.abs(want.astype(np.float64)) + scale / 4) + slack
        share = np.nan_to_num(np.where(error == 0, 0, error / allowed), nan=np.inf, posinf=np.inf)
    fault = None
    if wrong := np.count_nonzero(share > 1):
        at = tuple(map(int, np.unravel_index(share.argmax(), share.shape)))
        fault = (
            f"the derivative for '{name}'{[*at]} is {got[at]!s}, and should be {want[at]!s}"
            f" ({wrong} of {got.size} values are off)"
        )
    return Comparison(float(np.max(error, initial=0)), float(share.max(initial=0)), fault)
