"""A `loop.for transposing`, as whole vectors and shuffles."""

from collections.abc import Callable

from rosec.backends.llvm.indices import Indices
from rosec.backends.llvm.ir import FunctionBuilder, Value, integer
from rosec.backends.llvm.memory import Memory, Place
from rosec.backends.llvm.shuffles import (
    concatenate,
    deinterleave,
    interleave,
    pick,
    transpose_squares,
)
from rosec.dialects import index, loop
from rosec.dialects.index import Dim, Variable
from rosec.dialects.transposes import Rows, trips
from rosec.dialects.types import variable


class Transposer:
    def __init__(self, function: FunctionBuilder, indices: Indices, memory: Memory) -> None:
        self._function, self._indices, self._memory = function, indices, memory

    def copy(
        self,
        op: loop.ForOp,
        lane: Variable | None,
        place_of: Callable[[loop.LoadOp | loop.StoreOp], Place],
    ) -> None:
        """The loop over lanes stands around this one, or else inside it."""
        lane = lane or next(variable(x.index) for x in op.walk() if isinstance(x, loop.LanesOp))
        source, target = (
            place_of(x) for x in op.walk() if isinstance(x, loop.LoadOp | loop.StoreOp)
        )
        reads_rows = index.stride(target.offset, lane) == 1
        rows, columns = (source, target) if reads_rows else (target, source)
        pitch = index.stride(rows.offset, lane)
        assert pitch is not None
        each = Rows(variable(op.index), lane, pitch, rows.dtype)
        if each.is_interleaved:
            self._interleaved(each, rows, columns, reads_rows)
            return
        block = Variable(op, index.ceil_divide(each.columns, each.side))
        with self._function.counting(integer(trips(block)), "block", always_runs=True) as trip:
            self._indices.bind(block, trip.index)
            # The last block is moved back until it fits.
            first = index.minimum(each.side * index.of(block), each.columns - each.side)
            self._squares(each, first, rows, columns, reads_rows)

    def _interleaved(self, each: Rows, rows: Place, columns: Place, reads_rows: bool) -> None:
        start, lanes = _at(each, rows, 0), trips(each.lane)
        places = [_at(each, columns, n) for n in range(each.columns)]
        if reads_rows:
            whole = self._memory.read(start, lanes * each.columns)
            self._write(deinterleave(self._function, whole, each.columns), places)
        else:
            self._memory.write(interleave(self._function, self._read(places, lanes)), start)

    def _squares(
        self, each: Rows, first: Dim, rows: Place, columns: Place, reads_rows: bool
    ) -> None:
        function, side, lanes = self._function, each.side, trips(each.lane)
        places = [_at(each, columns, first + n) for n in range(side)]
        pieces = [_at(each, rows, first, lane) for lane in range(lanes)]
        # The N-th vector holds the N-th row of every square.
        if reads_rows:
            vectors = [
                concatenate(function, self._read(pieces[n::side], side)) for n in range(side)
            ]
            self._write(transpose_squares(function, vectors), places)
        else:
            vectors = transpose_squares(function, self._read(places, lanes))
            squares = (range(start, start + side) for start in range(0, lanes, side))
            self._write([pick(function, v, square) for square in squares for v in vectors], pieces)

    def _read(self, places: list[Place], lanes: int) -> list[Value]:
        return [self._memory.read(place, lanes) for place in places]

    def _write(self, vectors: list[Value], places: list[Place]) -> None:
        for vector, place in zip(vectors, places, strict=True):
            self._memory.write(vector, place)


def _at(each: Rows, place: Place, column: Dim, lane: int = 0) -> Place:
    return place.where({each.column: column, each.lane: lane})
