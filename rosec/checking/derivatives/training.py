"""Losses and steps must match PyTorch's formulas, which are written again here in numpy."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rosec.building.builder import Builder
from rosec.building.tensor import Tensor
from rosec.checking.derivatives.base import largest, within
from rosec.checking.derivatives.gradient import Gradient
from rosec.dialects import index
from rosec.dialects.base import body_of
from rosec.dialects.interface import entry_function
from rosec.dialects.status import Status
from rosec.dialects.training import ENTRIES, IGNORED_LABEL, WEIGHTED, Method, Setting
from rosec.harness.arrays import Array
from rosec.harness.compare import RELATIVE_TOLERANCE, Comparison, Rule, compare, worst_of
from rosec.harness.learning import BACKWARD
from rosec.harness.stepping import STEPPING, STEPS
from rosec.options import Options
from rosec.passes.nn.derivatives.replay import Replay, types_of
from rosec.passes.nn.training.logits import class_axis, gives_probabilities

_SETTINGS = {
    **{Setting.LR: 0.01, Setting.MOMENTUM: 0.8, Setting.BETA1: 0.7, Setting.BETA2: 0.95},
    **{Setting.EPS: 1e-3, Setting.WEIGHT_DECAY: 0.1},
}
"""Each is large enough to show in a few steps."""
_SPOILT = 2
"""The step whose gradient has a NaN."""


def training_functions(options: Options) -> list[str]:
    """The programs that these checks need."""
    entries = [entry for loss in options.chosen_losses for entry in ENTRIES[loss]]
    return [*[BACKWARD] * (options.target == "mcu"), *entries, STEPPING] * options.train


class Backward(Gradient):
    """Firmware's gradient for a cotangent of the caller's."""

    functions = (BACKWARD,)


class _Term(NamedTuple):
    """One output's part in a loss."""

    loss: float
    cotangent: Array


class Losses(Gradient):
    functions = tuple(entry for entries in ENTRIES.values() for entry in entries)

    def _check(self, xs: Sequence[Array], ys: Sequence[Array]) -> Iterator[tuple[str, Comparison]]:
        for name, program in self._programs.items():
            dtype, chosen = program.manifest.outputs[-2].dtype, self._chosen(ys)
            if name == "cross_entropy":
                kinds = self._classes()
                given = [_labels(y, *kind) for y, kind in zip(chosen, kinds, strict=True)]
            else:
                noise = (largest(y) or 1 for y in chosen)
                given = [
                    np.asarray(y + size * self._random.uniform(0.5, 1, y.shape), dtype)
                    for y, size in zip(chosen, noise, strict=True)
                ]
                weights = [np.asarray(self._random.uniform(0, 2, y.shape), dtype) for y in chosen]
                given += weights * (name == WEIGHTED)
            *got, loss, gradient = program.run([*xs, *given])
            own = [y.astype(np.float64) for y in self._chosen(got)]
            if name == "cross_entropy":
                rows = zip(own, given, kinds, strict=True)
                terms = [_cross_entropy(y, labels, *kind) for y, labels, kind in rows]
            else:
                factors = weights if name == WEIGHTED else [np.ones(y.shape) for y in own]
                terms = [*map(_squared_error, own, given, factors)]
            want, margins = self._expected("gradient", [*xs, *(x.cotangent for x in terms)])
            total, ratio = math.fsum(x.loss for x in terms), RELATIVE_TOLERANCE[self._coarsest.name]
            found = within(name, loss, np.array(total), name == "cross_entropy", ratio, 0)
            yield f"{name}, loss", _reworded(found, f"{name} gives {loss}, and should give {total}")
            yield f"{name}, gradient", self._flat_matching(gradient, want[-1], margins[-1])
            yield f"outputs of {name}", self._same_outputs([got], ys, margins)

    def _classes(self) -> list[tuple[int, bool]]:
        """For each output in the loss, their axis, and whether it holds their probabilities."""
        block, builder = body_of(entry_function(self._exact("run"))), Builder()
        batch = index.size(name) if (name := self._entries["functions"]["run"]["batch"]) else None
        with builder.active():
            inputs = [Tensor(builder.add_input("x", each)) for each in types_of(block.args)]
            ys = Replay().run(block, inputs)
            return [(class_axis(ys[o], batch), gives_probabilities(ys[o], batch)) for o in self._of]


def _squared_error(y: Array, target: Array, weight: Array) -> _Term:
    share = weight / (weight.sum(dtype=np.float64) or 1)
    return _Term(float(np.sum(share * (y - target) ** 2)), np.asarray(2 * share * (y - target)))


def _per_class(y: Array, axis: int, is_probability: bool) -> Array:
    """With the classes last. One number stands for two."""
    rows = np.moveaxis(y if axis < y.ndim else y[..., None], axis, -1)
    if rows.shape[-1] > 1:
        return rows
    return np.concatenate([1 - rows if is_probability else 0 * rows, rows], -1)


def _labels(y: Array, axis: int, is_probability: bool) -> Array:
    """The second choice, whose term is not lost in rounding, unless its probability is."""
    rows = _per_class(y, axis, is_probability)
    labels = np.array(np.argsort(rows, -1)[..., -2], np.int64)
    is_lost = is_probability & (np.sort(rows, -1)[..., -2] < 1e-2)
    is_left_out = np.arange(labels.size).reshape(labels.shape) % 5 == 4
    return np.where(is_lost | is_left_out, IGNORED_LABEL, labels)


def _cross_entropy(y: Array, labels: Array, axis: int, is_probability: bool) -> _Term:
    rows, counts = _per_class(y, axis, is_probability), (labels != IGNORED_LABEL)[..., None]
    is_chosen, count = np.arange(rows.shape[-1]) == labels[..., None], counts.sum() or 1
    if is_probability:
        chosen = np.where(is_chosen, rows, 1)
        logs, slopes = np.log(chosen), -(is_chosen / chosen)
    else:
        logs = rows - np.logaddexp.reduce(rows, -1, keepdims=True)
        slopes = counts * np.exp(logs) - is_chosen
    if slopes.size > y.size:
        slopes = slopes[..., 1:] - is_probability * slopes[..., :1]
    cotangent = np.moveaxis(slopes, -1, axis).reshape(y.shape) / count
    return _Term(-float(logs[is_chosen].sum()) / count, np.asarray(cotangent))


class Steps(Gradient):
    functions = (STEPPING,)

    def _check(self, xs: Sequence[Array], ys: Sequence[Array]) -> Iterator[tuple[str, Comparison]]:
        program, entries = self._programs[STEPPING], self._entries["parameters"]
        sizes = [math.prod(each["shape"]) for each in entries]
        trained = np.repeat([each["trained"] for each in entries], sizes)
        dtype, count = program.manifest.outputs[-2].dtype, len(ys) + 1
        # The larger ones are clipped.
        scales, most = np.resize([1, 0.1], (STEPS, 1)), 0.5 * math.sqrt(trained.sum())
        gradients = (scales * self._random.standard_normal((STEPS, trained.size))).astype(dtype)
        gradients[_SPOILT, np.flatnonzero(trained)[-1]] = np.nan
        is_firmware, chosen = self._options.target == "mcu", _SETTINGS | {Setting.MAX_NORM: most}
        runs = {x.name.lower(): (x, {key: chosen[key] for key in x.defaults}) for x in Method}
        if is_firmware:
            runs["plain_sgd"] = Method.SGD, runs["sgd"][1] | {Setting.MOMENTUM: 0}
        for name, (method, settings) in runs.items():
            listed = np.array([settings.get(each, -1) for each in Setting])
            us = [] if is_firmware else self._cotangents(ys)
            given = [*xs, *us, np.array(method.value), listed, gradients]
            *outputs, before, after, statuses = program.run(given)
            start = before[trained].astype(np.float64)
            want = _stepped(method, settings, start, np.delete(gradients, _SPOILT, 0)[:, trained])
            slack = RELATIVE_TOLERANCE[dtype.name] * (np.abs(want - start) + settings[Setting.LR])
            near = within("", after[trained], want, 0, 4 * STEPS * np.finfo(dtype).eps, slack)
            kept = [
                before[~trained],
                np.int32(Status.ERROR_NOT_FINITE) * (np.arange(STEPS) == _SPOILT),
            ]
            names = ["the parameters that are not trained", "the statuses"]
            same = compare(names, [after[~trained], statuses], kept, Rule(exact=True))
            fault = f"after {name}, a parameter is off by {near.error:.2g}"
            yield f"{name}, parameters", worst_of([_reworded(near, fault), same])
            if is_firmware:
                yield f"{name}, outputs", self._after_steps(xs, outputs, after, trained)
                continue
            names = [each.name for each in program.manifest.outputs[:count]]
            yield f"{name}, repacking", compare(names, outputs[:count], outputs[count:], Rule())

    def _after_steps(
        self, xs: Sequence[Array], outputs: Sequence[Array], after: Array, trained: Array
    ) -> Comparison:
        """Firmware packs nothing, so its layers must read what the steps wrote."""
        flat = np.where(trained, after, np.concatenate([each.ravel() for each in self._values]))
        want = self._interpret(xs, self._with(self._tensors(flat)))
        return self._same_outputs([outputs], want, self._expected("run", xs)[1])


def _stepped(
    method: Method, settings: Mapping[Setting, float], p: Array, gradients: Array
) -> Array:
    rate, decay = settings[Setting.LR], settings[Setting.WEIGHT_DECAY]
    mean = square = np.zeros_like(p)
    for step, g in enumerate(gradients.astype(np.float64), 1):
        g = g * min(1, settings[Setting.MAX_NORM] / (np.linalg.norm(g) + 1e-6))
        p, g = (p * (1 - rate * decay), g) if method is Method.ADAMW else (p, g + decay * p)
        if method is Method.SGD:
            mean = settings[Setting.MOMENTUM] * mean + g
            p = p - rate * mean
            continue
        a, b = settings[Setting.BETA1], settings[Setting.BETA2]
        mean, square = a * mean + (1 - a) * g, b * square + (1 - b) * g * g
        spread = np.sqrt(square / (1 - b**step)) + settings[Setting.EPS]
        p = p - rate * mean / (1 - a**step) / spread
    return p


def _reworded(comparison: Comparison, fault: str) -> Comparison:
    return comparison if comparison.passed else replace(comparison, fault=fault)
