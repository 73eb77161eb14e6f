"""The kernels that move one tensor between its plain order and a packed one."""

import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from rosec.dialects import index, lib
from rosec.dialects.arrays import Array
from rosec.dialects.index import Dim
from rosec.dialects.parameters import Picked
from rosec.dialects.syntax import DType
from rosec.passes.library.writer import INT64, Writer

_VECTORS = (2, 4, 8, 16)
_SQUARE_BYTES = 16
"""Of a row of the squares that are transposed. Compilers shuffle wider ones far more slowly."""


class Movers:
    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._movers: dict[object, lib.FuncOp] = {}

    def mover(self, recipe: Picked, dtype: DType, is_packing: bool) -> lib.FuncOp:
        """`(plain, packed)`"""
        if (key := (recipe.tables, recipe.source.type.size, dtype, is_packing)) not in self._movers:
            self._movers[key] = _Mover(self._module, recipe, dtype, is_packing).function()
        return self._movers[key]


class _Mover:
    """It packs by vectors along an axis on which the plain order is contiguous, if there is one."""

    def __init__(self, module: ModuleOp, recipe: Picked, dtype: DType, is_packing: bool) -> None:
        self._tables, self._dtype = [table.array for table in recipe.tables], dtype
        self._shape = np.broadcast_shapes(*(table.shape for table in self._tables))
        verb, self._is_packing = "pack" if is_packing else "unpack", is_packing
        self._write = write = Writer(module, f"{verb}_{'x'.join(map(str, self._shape))}")
        self._plain = write.buffer("plain", dtype, recipe.source.type.size, not is_packing)
        self._packed = write.buffer("packed", dtype, recipe.type.size, is_packing)
        self._lookups = [_lookup(write, table) for table in self._tables]
        self._at: list[Dim] = [0] * len(self._shape)

    def function(self) -> lib.FuncOp:
        last, side = len(self._shape) - 1, _SQUARE_BYTES // self._dtype.itemsize
        fits = self._is_packing and side in _VECTORS and self._shape[last] >= side
        along = next((x for x in range(last, -1, -1) if fits and self._is_line(x, side)), None)
        with ExitStack() as loops:
            position = index.total([])
            for axis in range(last + (along is None)):
                if axis != along:
                    self._at[axis] = loops.enter_context(self._write.loop(self._shape[axis]))
                position += self._entries(axis, self._at)
            if along is None:
                ends = [(self._plain, position), (self._packed, self._place({}))]
                source, target = ends if self._is_packing else ends[::-1]
                self._write.store(self._write.load(*source), *target)
            elif along == last:
                self._copy(position + self._entries(last, self._at))
            else:
                self._transpose(position, along, side)
        return self._write.finish(None)

    def _is_line(self, axis: int, least: int) -> bool:
        moving = [table for table in self._tables if table.shape[axis] > 1]
        is_long = self._shape[axis] >= least and len(moving) == 1
        return is_long and bool((np.diff(moving[0], axis=axis) == 1).all())

    def _entries(self, axis: int, at: list[Dim]) -> Dim:
        """Of the tables for which this is the innermost axis."""
        return index.total(look(at) for depth, look in self._lookups if depth == axis + 1)

    def _place(self, moved: dict[int, Dim]) -> Dim:
        return index.linearize([moved.get(axis, x) for axis, x in enumerate(self._at)], self._shape)

    @contextmanager
    def _pieces(self, axis: int, width: int) -> Iterator[Dim]:
        """Where each starts. The last moves back until it fits."""
        extent = self._shape[axis]
        with self._write.loop(-(-extent // width), "piece") as piece:
            yield index.minimum(width * piece, extent - width)

    def _copy(self, position: Dim) -> None:
        write, last = self._write, len(self._shape) - 1
        width = max(each for each in _VECTORS if each <= self._shape[last])
        with self._pieces(last, width) as first, write.lanes(width) as lane:
            value = write.load(self._plain, position + first + lane)
            write.store(value, self._packed, self._place({last: first + lane}))

    def _transpose(self, position: Dim, along: int, side: int) -> None:
        write, last = self._write, len(self._shape) - 1
        square = write.local("square", self._dtype, side * side)
        with self._pieces(along, side) as column, self._pieces(last, side) as first:
            with write.lanes(side) as lane, write.loop(side, "row") as row:
                start = position + self._entries(last, [*self._at[:-1], first + row]) + column
                write.store(write.load(self._plain, start + lane), square, side * lane + row)
            with write.loop(side, "step") as step, write.lanes(side) as lane:
                place = self._place({along: column + step, last: first + lane})
                write.store(write.load(square, side * step + lane), self._packed, place)


def _lookup(write: Writer, table: Array) -> tuple[int, Callable[[list[Dim]], Dim]]:
    """How many of the outer loops a table depends on, and its entry for their indices."""
    depth = max((axis + 1 for axis, extent in enumerate(table.shape) if extent > 1), default=1)
    first, least = int(table.flat[0]), int(table.min())
    steps = [int(np.diff(table, axis=a).flat[0]) if n > 1 else 0 for a, n in enumerate(table.shape)]
    if np.array_equal(first + np.tensordot(steps, np.indices(table.shape), 1), table):
        return depth, lambda at: first + index.total(map(operator.mul, steps, at))
    stored = write.data("positions", (table - least).astype(INT64), "Where a packing reads.")

    def entry(at: list[Dim]) -> Dim:
        own = [0 if extent == 1 else i for i, extent in zip(at[:depth], table.shape, strict=False)]
        value = write.load(stored, index.linearize(own, table.shape[:depth]))
        return least + write.as_index(value, int(table.max()) - least + 1)

    return depth, entry
