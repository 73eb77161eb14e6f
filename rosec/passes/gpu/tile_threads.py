"""Splits the axes of each kernel between the threads of a block and the registers of a thread.

A thread's rows lie as far apart as there are threads along that axis, so neighbouring threads
touch neighbouring elements. Every factor divides its extent, so there are no tails.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from rosec.dialects import kernel
from rosec.dialects.base import body_of
from rosec.dialects.index import Dim, Shape
from rosec.dialects.interface import entry_function
from rosec.dialects.kernel import Role
from rosec.dialects.types import dtype_of, expression, extent_of
from rosec.machine import BLOCK_THREADS
from rosec.passes.kernel.footprint import Work, footprint_of, is_schedulable, nominal
from rosec.passes.kernel.rebuild import Domain, Rebuilder
from rosec.passes.levels import Level
from rosec.passes.rewriting import index_values, kernels
from rosec.passes.schedule.tile_registers import fewest_loops
from rosec.passes.schedule.tiles import Tile

_ACCUMULATOR_BYTES = 256
"""A quarter of a thread's registers. The rest hold the operands that are loaded ahead."""
_MOST_UNROLLED = 16
_LOAD_CYCLES = 2
"""A multiprocessor has a quarter as many units for loads as for arithmetic, but loads vectors."""


@dataclass(frozen=True)
class TileThreads(ModulePass):
    """Give each kernel its threads, and each thread its tile of accumulators."""

    name = "tile-threads"
    takes = (Level.NN, Level.KERNEL)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in kernels(body_of(entry_function(op))):
            sums = sum(max(4, dtype_of(x.result).itemsize) for x in each.reductions)
            room = _ACCUMULATOR_BYTES // sums if sums and is_schedulable(each) else 0
            _Splitter(_best_tile(footprint_of(each).work, room).unroll).rebuild(each)


@lru_cache(maxsize=4096)
def _best_tile(work: Work, room: int) -> Tile:
    return min(_candidates(work, room), key=lambda tile: _cycles(work, tile))


def _candidates(work: Work, room: int) -> Iterator[Tile]:
    whole = {axis: nominal(work.extents[axis]) for axis in work.whole}
    choices = [
        (axis, factor)
        for axis, extent in reversed([*enumerate(work.extents)])
        if axis not in whole and isinstance(extent, int)
        for factor in range(min(extent, _MOST_UNROLLED), 1, -1)
        if extent % factor == 0
    ]
    pairs = ((a, b) for a, b in combinations(choices, 2) if a[0] != b[0])
    for chosen in ((), *((each,) for each in choices), *pairs):
        factors = whole | dict(chosen)
        if not chosen or math.prod(factors.values()) <= room:
            yield Tile(None, 1, tuple(factors.get(axis, 1) for axis in range(len(work.extents))))


def _cycles(work: Work, tile: Tile) -> float:
    """Of the busiest thread. The figures only rank choices."""
    reducing = tile.total(work.arithmetic) + _LOAD_CYCLES * tile.total(work.loads) + work.trips
    rounds = math.ceil(tile.count(work.extents) / BLOCK_THREADS)
    return rounds * (reducing + tile.total(work.epilogue))


@dataclass(frozen=True)
class _Splitter(Rebuilder):
    unroll: tuple[int, ...]

    def domain(self, op: kernel.GenericOp | kernel.ReduceOp) -> Domain:
        if isinstance(op, kernel.ReduceOp):
            return fewest_loops(op, keeps_order=False)
        trips = [extent_of(axis) // rows for axis, rows in zip(op.axes, self.unroll, strict=True)]
        stored = {v: at for at, dim in enumerate(op.store.indices) for v in index_values(dim)}
        apart = [at for at in range(len(trips)) if _keeps_apart(op, at)]
        counts: dict[tuple[Role, int], Dim] = {}
        for at in sorted(apart, key=lambda at: stored.get(op.axes[at], 0)):
            counts[Role.THREADS, at] = trips[at]
        counts |= {(Role.SERIAL, at): trips[at] for at in range(len(trips)) if at not in apart}
        counts |= {(Role.UNROLLED, at): rows for at, rows in enumerate(self.unroll)}
        counts = {key: count for key, count in counts.items() if count != 1}
        if not any(role == Role.THREADS for role, _ in counts):
            counts = {(Role.THREADS, _ONE_THREAD): 1, **counts}

        def old_indices(new: Shape) -> list[Dim]:
            old: list[Dim] = [0] * len(trips)
            for (role, at), position in zip(counts, new, strict=True):
                if at != _ONE_THREAD:
                    old[at] += position * (trips[at] if role == Role.UNROLLED else 1)
            return old

        roles = [role for role, _ in counts]
        hints = ["row" if role == Role.UNROLLED else "i" for role in roles]
        return Domain([*counts.values()], old_indices, roles, hints)


_ONE_THREAD = -1
"""Stands for the axis of a kernel that has no other to share out."""


def _keeps_apart(op: kernel.GenericOp, at: int) -> bool:
    """A scatter's updates of one element stay with one thread, and so in their order."""
    return op.roles[at] == Role.PARALLEL or expression(op.axes[at]) in op.store.indices
