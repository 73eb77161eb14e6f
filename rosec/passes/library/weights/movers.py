"""The kernels that move one tensor between its plain order and a packed one."""

import operator
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from rosec.dialects import index, lib
from rosec.dialects.arrays import Array
from rosec.dialects.index import Dim
from rosec.dialects.parameters import Picked
from rosec.dialects.syntax import DType
from rosec.passes.library.writer import INT64, Writer

_LINE, _VECTORS = 16, (2, 4, 8, 16)
"""The sides of a tile that is transposed."""


class Movers:
    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._movers: dict[object, lib.FuncOp] = {}

    def mover(self, recipe: Picked, dtype: DType, is_packing: bool) -> lib.FuncOp:
        if (key := (recipe.tables, recipe.source.type.size, dtype, is_packing)) in self._movers:
            return self._movers[key]
        shape = np.broadcast_shapes(*(table.array.shape for table in recipe.tables))
        verb = "pack" if is_packing else "unpack"
        write = Writer(self._module, f"{verb}_{'x'.join(map(str, shape))}")
        plain = write.buffer("plain", dtype, recipe.source.type.size, not is_packing)
        packed = write.buffer("packed", dtype, recipe.type.size, is_packing)
        lookups = [_lookup(write, table.array) for table in recipe.tables]
        along = _transposed_axis(recipe, shape) if is_packing else None
        tile = None if along is None else write.local("tile", dtype, _LINE * shape[-1])
        with ExitStack() as loops:
            at: list[Dim] = [0] * len(shape)
            position = index.total([])
            for axis in range(len(shape) - (along is not None)):
                at[axis] = 0 if axis == along else loops.enter_context(write.loop(shape[axis]))
                position += index.total(look(at) for depth, look in lookups if depth == axis + 1)
            if along is None or tile is None:
                ends = [(plain, position), (packed, index.linearize(at, shape))]
                source, target = ends if is_packing else ends[::-1]
                write.store(write.load(*source), *target)
            else:
                line = loops.enter_context(write.loop(-(-shape[along] // _LINE), "line"))
                first = index.minimum(_LINE * line, shape[along] - _LINE)
                with write.loop(shape[-1], "row") as row:
                    rows = (look([*at[:-1], row]) for depth, look in lookups if depth == len(at))
                    start = position + index.total(rows) + first
                    with write.lanes(_LINE) as step:
                        write.store(write.load(plain, start + step), tile, _LINE * row + step)
                with write.lanes(shape[-1]) as at[-1], write.loop(_LINE, "step") as step:
                    at[along], value = first + step, write.load(tile, _LINE * at[-1] + step)
                    write.store(value, packed, index.linearize(at, shape))
        self._movers[key] = write.finish(None)
        return self._movers[key]


def _transposed_axis(recipe: Picked, shape: tuple[int, ...]) -> int | None:
    """An outer one along which the source is contiguous. It is moved a tile at a time."""
    for axis, extent in enumerate(shape[:-1] if shape[-1] in _VECTORS else ()):
        moving = [table.array for table in recipe.tables if table.array.shape[axis] > 1]
        if extent >= _LINE and len(moving) == 1 and (np.diff(moving[0], axis=axis) == 1).all():
            return axis
    return None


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
