"""Convolution and pooling over `[batch, channels, space...]`."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from rosec.building import limits
from rosec.building.builder import agree, check, larger, require
from rosec.building.tensor import Operand, Tensor, concat, emit, full, gather, grid, iota, replaced
from rosec.dialects import index, nn
from rosec.dialects.index import Dim, Shape


@dataclass(frozen=True)
class Window:
    """How a window moves over the last axes of a tensor, and the padding that it sees."""

    kernel: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    before: Sequence[Dim]
    after: Sequence[Dim]

    @property
    def rank(self) -> int:
        return len(self.kernel)

    @property
    def spans(self) -> list[int]:
        return [(k - 1) * gap + 1 for k, gap in zip(self.kernel, self.dilations, strict=True)]

    def positions(self, space: Shape) -> Shape:
        lists = zip(space, self.before, self.after, self.spans, self.strides, strict=True)
        return tuple((n + low + high - span) // step + 1 for n, low, high, span, step in lists)

    def padded(self, x: Tensor, value: Operand) -> Tensor:
        x = x.pad(self.before, self.after, value)
        for extent, span in zip(x.shape[-self.rank :], self.spans, strict=True):
            require(extent - span, f"a window of {span} does not fit in an extent of {extent}")
        return x


def same_padding(extent: Dim, span: int, stride: int) -> Dim:
    """The padding, of both sides together, that gives a position for each stride begun."""
    needed = (index.ceil_divide(extent, stride) - 1) * stride + span - extent
    return needed if span >= stride else larger(needed, 0)


def convolve(x: Tensor, weight: Tensor, window: Window, groups: int = 1) -> Tensor:
    channels = weight.shape[1] * groups
    agree(x.shape[1], channels, f"{x.shape[1]} channels do not match the weight's {channels}")
    x = window.padded(x.conform(replaced(x.shape, 1, channels)), 0)
    return emit(nn.ConvOp(x.value, weight.value, window.strides, window.dilations, groups))


def pool(function: str, x: Tensor, window: Window, padding: Operand) -> Tensor:
    ones = [1] * (x.rank - window.rank)
    lists = ([*ones, *numbers] for numbers in (window.kernel, window.strides, window.dilations))
    return emit(nn.PoolOp(function, window.padded(x, padding).value, *lists))


def patches(x: Tensor, window: Window, padding: Operand) -> Tensor:
    """What the window sees at each position: `[leading..., positions..., kernel...]`."""
    leading = x.rank - window.rank
    axes = grid((*x.shape[:leading], *window.positions(x.shape[leading:]), *window.kernel))
    lists = zip(
        axes[leading : x.rank], window.strides, axes[x.rank :], window.dilations, strict=True
    )
    inside = [position * step + tap * gap for position, step, tap, gap in lists]
    return gather(window.padded(x, padding), [*axes[:leading], *inside])


def crop_or_pad(x: Tensor, axis: int, start: Dim, count: Dim) -> Tensor:
    """`count` elements from `start` on, with zeros where they lie outside the axis."""
    before, after = larger(-start, 0), larger(start + count - x.shape[axis], 0)
    zeros = [0] * x.rank
    padded = x.pad(replaced(zeros, axis, before), replaced(zeros, axis, after))
    return padded.slice(axis, start + before, count)


@dataclass(frozen=True)
class _Phases:
    """Neighbouring outputs within one stride of a transposed convolution, with as many taps each.

    Phase `p` of stride `q` sums `x[q - delay - t * gap] * w[first + p + t * pitch]` over taps `t`.
    """

    count: int
    taps: int
    first: int = 0
    pitch: int = 1
    delay: int = 0
    gap: int = 1


def _phases(kernel: int, stride: int, dilation: int) -> list[_Phases]:
    if dilation == 1:
        taps, longer = divmod(kernel, stride)
        runs = [
            _Phases(longer, taps + 1, 0, stride),
            _Phases(stride - longer, taps, longer, stride),
        ]
        return [run for run in runs if run.count]
    common = math.gcd(stride, dilation)
    pitch, runs = stride // common, []
    firsts = {tap * dilation % stride: tap for tap in range(min(kernel, pitch))}
    for phase in range(stride):
        first = firsts.get(phase, 0)
        taps = len(range(first, kernel, pitch)) if phase in firsts else 0
        runs.append(_Phases(1, taps, first, pitch, first * dilation // stride, dilation // common))
    return runs


def swap_channels(weight: Tensor, groups: int) -> Tensor:
    """Within each group, the filters become the channels, and the channels the filters."""
    grouped = weight.reshape([groups, weight.shape[0] // groups, *weight.shape[1:]])
    shape = [groups * weight.shape[1], grouped.shape[1], *weight.shape[2:]]
    return grouped.move_axis(1, 2).reshape(shape)


def convolve_transposed(x: Tensor, weight: Tensor, window: Window, groups: int) -> Tensor:
    """The whole result, ignoring the window's padding, with zeros up to a multiple of the stride.

    Each phase of the stride is a plain convolution, so no inserted zero is ever multiplied.
    `weight` is `[channels, filters / groups, kernel...]`.
    """
    check(weight.shape[0] % groups == 0, f"{weight.shape[0]} channels in {groups} groups")
    dilated = math.prod(
        s for s, gap in zip(window.strides, window.dilations, strict=True) if gap > 1
    )
    most = limits.TRANSPOSED_PHASES
    check(dilated <= most, f"with dilations, its strides exceed the limit of {most:,} together")
    weight = swap_channels(weight, groups)
    strides_made = [
        extent + (span - 1) // stride
        for extent, span, stride in zip(x.shape[2:], window.spans, window.strides, strict=True)
    ]
    runs = list(map(_phases, window.kernel, window.strides, window.dilations))
    parts = [
        _convolve_phases(x, weight, phases, strides_made, groups)
        for phases in itertools.product(*runs)
    ]
    for axis in reversed(range(window.rank)):
        width = len(runs[axis])
        parts = [concat(parts[i : i + width], 3 + 2 * axis) for i in range(0, len(parts), width)]
    space = [count * stride for count, stride in zip(strides_made, window.strides, strict=True)]
    return parts[0].reshape([x.shape[0], weight.shape[0], *space])


def _convolve_phases(
    x: Tensor, weight: Tensor, phases: Sequence[_Phases], strides_made: Sequence[Dim], groups: int
) -> Tensor:
    """`[batch, filters, stride, phase, stride, phase, ...]`"""
    rank, (filters, channels) = len(phases), weight.shape[:2]
    counts, taps = [run.count for run in phases], [run.taps for run in phases]
    pairs = [axis for first in range(2, 2 + rank) for axis in (first + rank, first)]
    shape = (x.shape[0], filters, *counts, *strides_made)
    if 0 in taps:
        return full(shape, 0, x.dtype).transpose(0, 1, *pairs)
    axes = grid((filters, *counts, channels, *taps))
    picked = [
        phase + (run.taps - 1 - tap) * run.pitch + run.first
        for run, phase, tap in zip(phases, axes[1 : rank + 1], axes[rank + 2 :], strict=True)
    ]
    weight = gather(weight, [axes[0], axes[rank + 1], *picked])
    weight = weight.reshape([filters * math.prod(counts), channels, *taps])
    before = [run.delay + (run.taps - 1) * run.gap for run in phases]
    after = [m - n - run.delay for m, n, run in zip(strides_made, x.shape[2:], phases, strict=True)]
    window = Window(taps, [1] * rank, [run.gap for run in phases], before, after)
    return convolve(x, weight, window, groups).reshape(shape).transpose(0, 1, *pairs)


def flat_positions(shape: Shape) -> Tensor:
    """The row-major offset of every element."""
    return iota(index.product(shape)).reshape(shape)
