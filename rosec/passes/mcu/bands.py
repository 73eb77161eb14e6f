"""Which rows of each image a run of microkernels holds, when all of them advance together.

A convolution slides down its first input, and an elementwise routine works on corresponding
elements of both of its inputs. No other can be given part of an image.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from xdsl.ir import SSAValue

from rosec.dialects import index, loop
from rosec.dialects.index import Dim
from rosec.dialects.microkernel.convolutions import PIXELS_IN_TILE, Convolution
from rosec.dialects.microkernel.elementwise import Binary
from rosec.dialects.microkernel.window import Axis, Window
from rosec.dialects.types import type_of


def length(buffer: SSAValue) -> int:
    size = type_of(buffer).size
    assert isinstance(size, int), "an arena has fixed shapes"
    return size


@dataclass(frozen=True)
class Step:
    call: loop.CallOp
    window: Window | None
    """None if it is elementwise."""

    @classmethod
    def of(cls, call: loop.CallOp) -> Self | None:
        microkernel = call.microkernel.data
        if call.indices or not isinstance(microkernel, Convolution | Binary):
            return None
        return cls(call, microkernel.window if isinstance(microkernel, Convolution) else None)

    @property
    def down(self) -> Axis | None:
        return self.window.y if self.window else None

    @property
    def inputs(self) -> Sequence[SSAValue]:
        return self.call.buffers[: 1 if self.window else 2]

    @property
    def scratch(self) -> Sequence[SSAValue]:
        return self.call.buffers[self.call.reads.data + 1 :]

    def fills_tiles(self, rows: int) -> bool:
        return self.window is None or rows * self.window.x.positions % PIXELS_IN_TILE == 0


@dataclass(frozen=True)
class Band:
    """Trip 0 computes `rate` rows of an image from row `start`, and reads rows from `oldest` on.

    Each trip moves both by `rate`. Rows above and below the image are counted, and never touched.
    """

    height: int
    pitch: int
    rate: int
    start: int
    oldest: int

    @property
    def held(self) -> int:
        return self.start + self.rate - self.oldest

    def moved(self, row: int, trip: Dim) -> Dim:
        """Where a row of trip 0 has got to, or the edge of the image while it is outside."""
        return index.minimum(index.maximum(row + self.rate * trip, 0), self.height)


def bands_of(steps: Sequence[Step]) -> dict[SSAValue, Band] | None:
    """For each step's result, with the fewest rows a trip that make whole tiles of pixels."""
    if (heights := _heights(steps)) is None:
        return None
    for rate in (1, 2, PIXELS_IN_TILE):
        bands = _advancing(steps, heights, rate)
        if bands and all(step.fills_tiles(bands[step.call.output].rate) for step in steps):
            return bands
    return None


def trips(bands: Sequence[Band]) -> range:
    first = min(-band.start // band.rate for band in bands)
    return range(first, max(-((band.start - band.height) // band.rate) for band in bands))


def _heights(steps: Sequence[Step]) -> dict[SSAValue, int] | None:
    """None if an image is reshaped on its way, or if nothing says how one divides into rows."""
    heights: dict[SSAValue, int] = {}
    for step in steps:
        given = {heights[x] for x in step.inputs if x in heights}
        if len(given := given | {step.down.extent} if step.down else given) != 1:
            return None
        heights[step.call.output] = step.down.positions if step.down else given.pop()
    return heights


def _advancing(
    steps: Sequence[Step], heights: dict[SSAValue, int], last_rate: int
) -> dict[SSAValue, Band] | None:
    """From the last step back: each stays just ahead of all that read it."""
    bands: dict[SSAValue, Band] = {}
    wanted: dict[SSAValue, list[tuple[int, range]]] = {}
    for step in reversed(steps):
        result = step.call.output
        readers = wanted.get(result, [(last_rate, range(last_rate))])
        rate, *others = {rate for rate, _ in readers}
        if others:
            return None
        start = max(rows.stop for _, rows in readers) - rate
        oldest = min(start, *(rows.start for _, rows in readers))
        bands[result] = Band(
            heights[result], length(result) // heights[result], rate, start, oldest
        )
        down = step.down or Axis(1, 1)
        top = start * down.stride - down.before
        bottom = top + (rate - 1) * down.stride + (down.taps - 1) * down.dilation
        for x in step.inputs:
            wanted.setdefault(x, []).append((rate * down.stride, range(top, bottom + 1)))
    return bands
