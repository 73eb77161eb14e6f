"""`rosec-window.h`: a window that slides over an image with its channels last."""

from dataclasses import dataclass

import numpy as np

from rosec.dialects.arrays import Array
from rosec.dialects.microkernel.settings import Int8, Int16, Settings


@dataclass(frozen=True)
class Axis(Settings):
    extent: Int16
    positions: Int16
    taps: Int16 = 1
    stride: Int16 = 1
    dilation: Int16 = 1
    before: Int16 = 0
    """The padding before the image."""

    def places(self, tap: int) -> Array:
        """What this tap reads at each position. It may lie outside the image."""
        return np.arange(self.positions) * self.stride - self.before + tap * self.dilation


@dataclass(frozen=True)
class Window(Settings):
    trained = ("padding",)

    y: Axis
    x: Axis
    channels: Int16
    padding: Int8
    """The value outside the image."""

    @property
    def image_size(self) -> int:
        return self.y.extent * self.x.extent * self.channels

    @property
    def pixels(self) -> int:
        """Of the result."""
        return self.y.positions * self.x.positions

    @property
    def taps(self) -> int:
        return self.y.taps * self.x.taps

    def seen_by(self, tap: int, image: Array) -> Array:
        """What a tap reads of a flat image, as `[pixel, channel]`. Taps count row by row."""
        rows, columns = self.y.places(tap // self.x.taps), self.x.places(tap % self.x.taps)
        in_y = (rows >= 0) & (rows < self.y.extent)
        in_x = (columns >= 0) & (columns < self.x.extent)
        seen = np.full((len(rows), len(columns), self.channels), self.padding, image.dtype)
        grid = image.reshape(self.y.extent, self.x.extent, self.channels)
        seen[np.ix_(in_y, in_x)] = grid[np.ix_(rows[in_y], columns[in_x])]
        return seen.reshape(-1, self.channels)

    def alias_distance(self, filters: int, tile: int, copies_windows: bool) -> int:
        """How far below the image a result must start, to overwrite nothing before its last read.

        Pixels are computed in order, `tile` at a time. When a pixel's window is read, the results
        of the earlier tiles have been stored, and those of its own too unless the windows are
        copied first. All these must end at or below the lowest element that the window reads:

            result + stored * filters <= image + lowest * channels
        """
        rows, columns = (np.clip(axis.places(0), 0, axis.extent - 1) for axis in (self.y, self.x))
        lowest = np.add.outer(rows * self.x.extent, columns).ravel()
        stored = np.arange(len(lowest)) // tile * tile + (0 if copies_windows else tile)
        return int((stored * filters - lowest * self.channels).max(initial=0))
