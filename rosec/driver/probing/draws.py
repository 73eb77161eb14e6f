"""Kinds of random inputs. White noise averages out in a deep model, and patterns do not."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from rosec.dialects import nn
from rosec.dialects.arrays import Array
from rosec.dialects.interpreter import Interpreter
from rosec.dialects.types import shape_of
from rosec.driver.probing.ranges import MOST_TRIPS, Ranges
from rosec.driver.probing.sizes import modest_sizes, sizes_near
from rosec.driver.probing.subject import Stream, Subject
from rosec.driver.probing.totals import with_fitting_totals

_CALLS_IN_A_ROW, _CALLS_WITH_PATCHES = 16, 128
"""For a model that keeps state. One that listens for a word needs time to hear one."""
_MOST_PARTS, _WORK_FOR_PARTS, _WORK_FOR_SAMPLES = 16, 1e9, 0.3e9
_GRAIN = 1 / 8
"""Of the noise on top of a pattern."""


@dataclass(frozen=True)
class Style:
    amplitude: float = 1.0
    offset: float = 0.0
    """Both in standard deviations of what the model expects."""
    has_patches: bool = False
    """Whether neighbouring elements, and calls in a row, are alike."""
    is_scaled: bool = True
    """Whether the model's own scaling is heeded."""
    is_positive: bool = False
    """For logarithms and roots whose arguments could not be traced to the inputs."""

    def deviates(
        self,
        noise: np.random.Generator,
        shapes: np.random.Generator,
        pattern: np.random.Generator,
        shape: tuple[int, ...],
    ) -> Array:
        values = np.asarray(noise.standard_normal(shape))
        if self.has_patches:
            # The first axis has the samples, as a rule.
            widths = [_width(shapes, n) if axis else 1 for axis, n in enumerate(shape)]
            patches = [np.arange(n) // width for n, width in zip(shape, widths, strict=True)]
            levels = pattern.standard_normal(
                [n // w + 1 for n, w in zip(shape, widths, strict=True)]
            )
            values = _GRAIN * values + levels[np.ix_(*patches)]
        if self.is_positive:
            values = 0.25 + 0.75 * np.tanh(abs(values))
        return np.asarray(self.offset + self.amplitude * values)


def _width(generator: np.random.Generator, extent: int) -> int:
    if extent <= 4:
        return int(generator.choice([1, max(extent, 1)]))
    return round(math.pow(extent, generator.uniform(0.25, 0.8)))


UNSCALED = Style(is_scaled=False)


def styles() -> Iterator[Style]:
    """The likeliest first, and then without end."""
    yield Style()
    yield Style(has_patches=True)
    yield Style(amplitude=1 / 4)
    yield UNSCALED
    yield Style(is_scaled=False, is_positive=True)
    yield Style(amplitude=2, has_patches=True)
    yield Style(is_positive=True)
    for seed in count():
        generator = np.random.default_rng(seed)
        amplitude = 2.0 ** generator.choice([-6, -4, -3, -2, -1, 0, 0, 1, 1, 2])
        offset = generator.choice([0, 0, 0, 0, -2, -1, -0.5, 0.5, 1])
        yield Style(amplitude, offset, has_patches=seed % 3 != 2)


class Source:
    """Seeded inputs for one model. The same requests in the same order get the same values."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.sizes = subject, _quick_sizes(subject)
        began = subject.work
        self._ranges, self._seeds = Ranges(subject, self.sizes), count()
        self.work_of_a_sample = (subject.work - began + 1) / next(iter(self.sizes.values()), 1)

    def draw(self, style: Style) -> Stream:
        """Of modest sizes. The model may yet refuse the values."""
        return self._draw(style, self._ranges)

    def of_sizes(self, style: Style, sizes: Mapping[str, int]) -> Stream:
        """Values that the model takes. A larger batch is joined from draws, which is cheaper."""
        batch = next(iter(sizes), "")
        if sizes.get(batch, 0) > self.sizes.get(batch, 0):
            needed = min(math.ceil(sizes[batch] / self.sizes[batch]), _MOST_PARTS)
            parts, began = list[Stream](), self.subject.work
            while len(parts) < needed and self.subject.work - began < _WORK_FOR_PARTS:
                parts.append(self.of_sizes(style, self.sizes))
            return [_joined(self.subject, calls, sizes) for calls in zip(*parts, strict=True)]
        stream = self._draw(
            style, self._ranges if sizes == self.sizes else Ranges(self.subject, sizes)
        )
        if _may_refuse(self.subject):
            for _ in self.subject.calls(stream, most_trips=MOST_TRIPS):
                pass
        return stream

    def _draw(self, style: Style, ranges: Ranges) -> Stream:
        calls = _CALLS_WITH_PATCHES if style.has_patches else _CALLS_IN_A_ROW
        noise = np.random.default_rng(seed := next(self._seeds))
        draw, held = (
            ranges.draw if style.is_scaled else ranges.draw_unscaled,
            int(noise.integers(2, 12)),
        )
        stream = []
        for call in range(calls if self.subject.next_state else 1):
            shapes, pattern = (np.random.default_rng([seed, n]) for n in (1, 2 + call // held))
            inputs = draw(partial(style.deviates, noise, shapes, pattern))
            stream.append(with_fitting_totals(self.subject, inputs))
        return stream


def _quick_sizes(subject: Subject) -> dict[str, int]:
    """Modest ones, with fewer samples where the interpreter takes long over each."""
    interface = subject.interface
    sizes = modest_sizes(interface)
    if (batch := next(iter(sizes.values()), 0)) <= 2:
        return sizes
    works = []
    for samples in (1, 2):
        began = subject.work
        Ranges(subject, sizes_near(interface, samples))
        works.append(subject.work - began)
    affordable = int(_WORK_FOR_SAMPLES / max(1, works[1] - works[0]))
    return sizes if affordable >= batch else sizes_near(interface, max(2, affordable))


def _may_refuse(subject: Subject) -> bool:
    """Whether some values of the inputs could be an error, or never let it end."""
    kinds = (nn.GatherOp, nn.ScatterOp, nn.WhileOp)
    return any(isinstance(op, kinds) for op in subject.body.walk())


def _joined(
    subject: Subject, calls: Sequence[Sequence[Array]], sizes: Mapping[str, int]
) -> list[Array]:
    """One call of these sizes. What the others lack is filled with repeats, chosen at random."""
    generator, joined = np.random.default_rng(0), []
    for value, parts in zip(subject.inputs, zip(*calls, strict=True), strict=True):
        axes = subject.sample_axes(value)
        array = np.concatenate(parts, axes[0]) if axes else parts[0]
        for axis, extent in enumerate(Interpreter({**sizes}).numbers(shape_of(value))):
            if extent != (have := array.shape[axis]):
                array = array.take(
                    [*range(have), *generator.integers(0, have, extent)][:extent], axis
                )
        joined.append(array)
    return with_fitting_totals(subject, joined)
