"""Sums the cotangents that reach each value."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from rosec.building.builder import proves
from rosec.building.tensor import Tensor, concat, full, iota, replaced, scatter
from rosec.dialects.index import Dim
from rosec.dialects.types import shape_of
from rosec.passes.nn.derivatives.elementwise import Tangent, total
from rosec.passes.nn.derivatives.replay import zeros_like


class _Piece(NamedTuple):
    """The cotangent of neighbouring positions along one axis."""

    axis: int
    start: Dim
    cotangent: Tensor

    @property
    def end(self) -> Dim:
        return self.start + self.cotangent.shape[self.axis]


class Cotangents:
    def __init__(self) -> None:
        self._sums: dict[SSAValue, Tangent] = {}
        self._pieces: dict[SSAValue, list[_Piece]] = defaultdict(list)
        """Held back, so that slices such as a cell's gates are joined and not padded and added."""

    def add(self, value: SSAValue, cotangent: Tensor) -> None:
        """Axes along which the value was broadcast are summed."""
        shape = shape_of(value)
        aligned = (*[1] * (cotangent.rank - len(shape)), *shape)
        stretched = [a for a, extent in enumerate(aligned) if extent != cotangent.shape[a]]
        summed = cotangent.reduce("add", stretched).reshape(shape)
        self._sums[value] = total([self._sums.get(value), summed])

    def add_slice(
        self, value: SSAValue, starts: Sequence[Dim], steps: Sequence[int], cotangent: Tensor
    ) -> None:
        shape = shape_of(value)
        whole = [(0, 1, extent) for extent in shape]
        ranges = list(zip(starts, steps, cotangent.shape, strict=True))
        cut = [axis for axis in range(len(shape)) if ranges[axis] != whole[axis]]
        for axis in cut:
            piece = _piece(cotangent, axis, starts[axis], steps[axis], shape[axis])
            if len(cut) == 1:
                self._pieces[value].append(piece)
                return
            cotangent = _joined([piece], shape[axis])
        self.add(value, cotangent)

    def take(self, value: SSAValue) -> Tangent:
        """The sum so far, which is then forgotten."""
        rows: list[list[_Piece]] = []
        pieces = self._pieces.pop(value, [])
        for piece in sorted(pieces, key=lambda p: p.start if isinstance(p.start, int) else 0):
            fitting = (
                row
                for row in rows
                if row[-1].axis == piece.axis and proves(piece.start - row[-1].end)
            )
            if (row := next(fitting, None)) is None:
                rows.append(row := [])
            row.append(piece)
        joined = [_joined(row, shape_of(value)[row[0].axis]) for row in rows]
        return total([self._sums.pop(value, None), *joined])

    def take_explicit(self, value: SSAValue) -> Tensor:
        cotangent = self.take(value)
        return zeros_like(value) if cotangent is None else cotangent


def _piece(x: Tensor, axis: int, start: Dim, step: int, extent: Dim) -> _Piece:
    """With the elements in rising order, and zeros where the slice skipped."""
    count = x.shape[axis]
    if not proves(count - 1):
        # An empty slice may start anywhere.
        at = [iota(n).along(a, x.rank) for a, n in enumerate(x.shape)]
        at[axis] = at[axis] * step + start
        return _Piece(
            axis, 0, scatter("add", full(replaced(x.shape, axis, extent), 0, x.dtype), x, at)
        )
    if step < 0:
        x, start, step = x.flip(axis), start + step * (count - 1), -step
    if step > 1:
        none = [0] * (x.rank + 1)
        spread = x.unsqueeze(axis + 1).pad(none, replaced(none, axis + 1, step - 1))
        x = spread.reshape(replaced(x.shape, axis, count * step))
        x = x.slice(axis, 0, (count - 1) * step + 1)
    return _Piece(axis, start, x)


def _joined(pieces: Sequence[_Piece], extent: Dim) -> Tensor:
    """Pieces in rising order, with zeros around and between them."""
    axis, parts, reached = pieces[0].axis, [], pieces[0].start
    for piece in pieces:
        x = piece.cotangent
        if piece.start != reached:
            parts.append(full(replaced(x.shape, axis, piece.start - reached), 0, x.dtype))
        parts.append(x)
        reached = piece.end
    none = [0] * parts[0].rank
    before, after = replaced(none, axis, pieces[0].start), replaced(none, axis, extent - reached)
    return concat(parts, axis).pad(before, after)
