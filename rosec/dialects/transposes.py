"""The shapes that a `loop.for transposing` may copy."""

from dataclasses import dataclass

from rosec.dialects.index import Dim, Variable
from rosec.dialects.syntax import DType

_MOST_INTERLEAVED = 4
_LONGEST_SIDE = 4


def trips(counter: Variable) -> int:
    """Of a loop whose count is fixed, as that of lanes always is."""
    assert isinstance(counter.extent, int)
    return counter.extent


@dataclass(frozen=True)
class Rows:
    """Memory in which each lane has a row, and each trip of a loop takes a column."""

    column: Variable
    lane: Variable
    pitch: Dim
    """From one lane's row to the next."""
    dtype: DType

    @property
    def columns(self) -> int:
        return trips(self.column)

    @property
    def is_interleaved(self) -> bool:
        """Whether the rows are short and have no gaps between them."""
        return self.pitch == self.columns <= _MOST_INTERLEAVED

    @property
    def side(self) -> int:
        """Of the squares that are transposed in registers. Their rows are 128 bits at most."""
        return min(_LONGEST_SIDE, 16 // self.dtype.itemsize)

    @property
    def have_shuffles(self) -> bool:
        fills_squares = self.columns >= self.side and trips(self.lane) % self.side == 0
        return self.columns > 1 and (self.is_interleaved or fills_squares)
