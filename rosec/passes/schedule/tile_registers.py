"""Splits the axes of each kernel into loops over tiles, unrolled rows, and lanes.

An extent that is no multiple of its tile needs neither a remainder loop nor a mask: the last tile
is moved back until it fits, and stores some elements a second time with the same values. Where a
kernel adds to its result, it adds 0 the second time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, kernel, nn, scalar
from rosec.dialects.base import body_of
from rosec.dialects.index import Dim, Shape
from rosec.dialects.interface import entry_function
from rosec.dialects.kernel import Role
from rosec.dialects.types import dtype_of, expression, extent_of, shape_of, variable
from rosec.machine import machine_for
from rosec.passes.kernel.footprint import (
    footprint_of,
    is_packable,
    is_scatter,
    is_schedulable,
    nominal,
)
from rosec.passes.kernel.rebuild import Domain, Rebuilder
from rosec.passes.remarks import remark
from rosec.passes.rewriting import (
    dependencies,
    forward,
    index_values,
    insert_before,
    kernels,
    loads,
)
from rosec.passes.schedule import sums, tiles
from rosec.passes.schedule.tiles import Access, Option, Tile

_FEW_LANES = 4
"""The width of a middle version, for sizes between this and a full vector."""


@dataclass(frozen=True)
class TileRegisters(ModulePass):
    """Give each kernel its lanes, its tile of accumulators and its order of loops."""

    name = "tile-registers"

    cpu: str = "native"
    reproducible: bool = False
    """Whether a sum over several axes takes its terms in one order, whatever the layouts are."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        machine = machine_for(self.cpu)
        for each in kernels(body_of(entry_function(op))):
            if is_schedulable(each):
                ranked = sorted(tiles.options(footprint_of(each), machine), key=_cycles)
                if ranked[0].tile.lane_axis is None and machine.vector_bytes:
                    remark(each, f"no lanes: {_why_no_lanes(ranked)}")
                _tile(each, ranked, self.reproducible)
            elif is_scatter(each):
                tile = min(tiles.options(footprint_of(each), machine), key=_cycles).tile
                if tile.lane_axis is None:
                    remark(each, "not tiled: two of its points may store to one element")
                else:
                    _RowScatter(tile.lane_axis, tile.width).rebuild(each)


def _why_no_lanes(ranked: list[Option]) -> str:
    if len(ranked) == 1:
        return "no axis that could run across them is long enough"
    if _strided(ranked[1]):
        return "they would load or store element by element"
    return "they are estimated to be slower"


def _tile(op: kernel.GenericOp, ranked: list[Option], keeps_order: bool) -> None:
    """Lanes along a size come with further kernels, for the calls in which it is too small."""
    extents, best = [extent_of(axis) for axis in op.axes], ranked[0]
    safe = next(option for option in ranked if _fills_lanes(option.tile, extents) == 1)
    if best is safe:
        _Tiler(best, keeps_order).rebuild(op)
        return
    versions = [best, safe]
    if best.tile.width > _FEW_LANES:
        versions.insert(1, replace(best, tile=replace(best.tile, width=_FEW_LANES)))
    result: SSAValue | None = op.into
    done: Dim = 0
    # `filled` steps from 0 to 1 at the first version that fits, so exactly that one runs.
    for option in versions:
        filled = _fills_lanes(option.tile, extents)
        result = insert_before(
            op, _Tiler(option, keeps_order, filled - done).build(op, result).at(op)
        ).result
        done = filled
    assert result is not None
    forward(op, [result])


def _fills_lanes(tile: Tile, extents: list[Dim]) -> Dim:
    """1 if the axis across the lanes is at least one vector long, and otherwise 0."""
    return 1 if tile.lane_axis is None else index.minimum(1, extents[tile.lane_axis] // tile.width)


def _strided(option: Option) -> list[Access]:
    return [a for a in option.accesses if a.axis != tiles.innermost_axis(shape_of(a.tensor))]


def _cycles(option: Option) -> float:
    return option.cycles + sum(access.penalty for access in _strided(option))


@dataclass(frozen=True)
class _RowScatter(Rebuilder):
    """Each element of a row meets its updates in the order that it did, so rows go innermost."""

    axis: int
    width: int

    def domain(self, op: kernel.GenericOp | kernel.ReduceOp) -> Domain:
        if isinstance(op, kernel.ReduceOp):
            return Domain.of(op)
        extents = [extent_of(axis) for axis in op.axes]
        vectors = extents.pop(self.axis) // self.width

        def old_indices(new: Shape) -> list[Dim]:
            *others, vector, lane = new
            return [*others[: self.axis], self.width * vector + lane, *others[self.axis :]]

        roles = [*op.roles, Role.LANES]
        hints = ["i"] * len(op.axes) + [_SPLIT[Role.LANES]]
        return Domain([*extents, vectors, self.width], old_indices, roles, hints)


@dataclass(frozen=True)
class _Tiler(Rebuilder):
    option: Option
    keeps_order: bool
    runs: Dim = 1
    """How often the whole kernel runs: once, or not at all."""

    def domain(self, op: kernel.GenericOp | kernel.ReduceOp) -> Domain:
        if isinstance(op, kernel.GenericOp):
            return self._tiled(op)
        return fewest_loops(op, self.keeps_order and dtype_of(op.result).kind == "f")

    def build(self, op: kernel.GenericOp, into: SSAValue | None = None) -> kernel.GenericOp:
        tiled = super().build(op, into)
        if op.store.function.data == "add":
            sums.count_only(tiled, self._margins(op, tuple(map(expression, tiled.axes))))
        return tiled

    def _counts(self, op: kernel.GenericOp) -> dict[tuple[Role, int], Dim]:
        """The new axes, each by its role and the old axis that it is a part of."""
        tile, extents = self.option.tile, [extent_of(axis) for axis in op.axes]
        order = _loop_order(op, self.option)
        counts = {(Role.PARALLEL, _ONCE): self.runs}
        counts |= {(Role.PARALLEL, a): index.ceil_divide(extents[a], tile.span(a)) for a in order}
        # The longer side first: each of its values is used up before the next is loaded.
        for axis in sorted(order, key=lambda axis: -tile.unroll[axis]):
            counts[Role.UNROLLED, axis] = tile.unroll[axis]
        if tile.lane_axis is not None:
            counts[Role.LANES, tile.lane_axis] = tile.width
        return {key: count for key, count in counts.items() if count != 1}

    def _digits(self, op: kernel.GenericOp, new: Shape) -> Iterator[tuple[int, Dim, Dim, Dim, Dim]]:
        """Each old axis with its extent, and the tile, row and lane that a new point has in it."""
        at = dict(zip(self._counts(op), new, strict=True))
        for axis, extent in enumerate(map(extent_of, op.axes)):
            outer, row, lane = (at.get((role, axis), 0) for role in _SPLIT)
            yield axis, extent, outer, row, lane

    def _tiled(self, op: kernel.GenericOp) -> Domain:
        def old_indices(new: Shape) -> list[Dim]:
            return [self._position(*each) for each in self._digits(op, new)]

        counts = self._counts(op)
        roles = [role for role, _ in counts]
        return Domain(list(counts.values()), old_indices, roles, [_SPLIT[role] for role in roles])

    def _position(self, axis: int, extent: Dim, outer: Dim, row: Dim, lane: Dim) -> Dim:
        """From the new axes (tile, row, lane) to an old one: `span * tile + width * row + lane`.

        The minima move the last tile and the last vector back, to end where the axis does.
        """
        if self.option.tile.span(axis) == 1:
            return outer
        start = self._vector_start(axis, extent, outer, row)
        return index.minimum(start, extent - self._width(axis)) + lane

    def _width(self, axis: int) -> int:
        return self.option.tile.span(axis) // self.option.tile.unroll[axis]

    def _vector_start(self, axis: int, extent: Dim, outer: Dim, row: Dim) -> Dim:
        span, width = self.option.tile.span(axis), self._width(axis)
        # By whole vectors, so that only the very last one is out of alignment.
        covered = index.ceil_divide(extent, width) * width
        first = span * outer
        if index.at_most(span, covered):
            first = index.minimum(first, covered - span)
        return first + width * row

    def _margins(self, op: kernel.GenericOp, new: Shape) -> list[Dim]:
        """One is negative at a point that has been moved back onto another."""
        margins: list[Dim] = []
        for axis, extent, outer, row, lane in self._digits(op, new):
            span, start = self.option.tile.span(axis), self._vector_start(axis, extent, outer, row)
            if extent % span != 0:
                margins.append(start - span * outer)
                margins.append(self._position(axis, extent, outer, row, lane) - start)
        return margins


_ONCE = -1
"""Stands for the axis that runs a version of the kernel once or not at all."""
_SPLIT = {Role.PARALLEL: "i", Role.UNROLLED: "row", Role.LANES: "lane"}


def _loop_order(op: kernel.GenericOp, option: Option) -> list[int]:
    """Axes that select weights go outside, so that a panel of them stays in the nearest cache.

    The rest follow the result's layout, but an access that strides from lane to lane moves to the
    next element first, while its cache lines are at hand.
    """
    varying = dependencies(op)
    weights = (
        load
        for load in loads(op)
        if isinstance(load.tensor.owner, nn.ConstantOp) and load.parent is not body_of(op)
    )
    selecting = {axis for load in weights for axis in varying[load.result]}
    if option.tile.lane_axis is not None and selecting == {op.axes[option.tile.lane_axis]}:
        # A depthwise layer shares no pixel between channels, so it walks through its image once.
        summed = (varying[load.result] for load in loads(op) if load.parent is not body_of(op))
        if all(selecting <= axes for axes in summed):
            selecting.clear()
    stored = {v: at for at, dim in enumerate(op.store.indices) for v in index_values(dim)}
    lasts = (a.op.indices[tiles.innermost_axis(shape_of(a.tensor)) or 0] for a in _strided(option))
    adjacent = index_values(*lasts)
    ranks = [(axis not in selecting, axis in adjacent, stored.get(axis, 0)) for axis in op.axes]
    return sorted(range(len(ranks)), key=ranks.__getitem__)


def fewest_loops(op: kernel.ReduceOp, keeps_order: bool) -> Domain:
    """Axes that follow each other in memory become one, and the longest goes innermost.

    With channels last, a row of a convolution's window is one run of elements. Which axes follow
    each other depends on the layouts, and so on the sizes of the image and of the batch. With
    `keeps_order` the axes are sorted first, and only neighbours in that order are merged.
    """
    extents = [extent_of(axis) for axis in op.axes]
    addresses = [
        index.linearize(load.indices, shape_of(load.tensor))
        for load in loads(op)
        if not is_packable(load)
    ]
    strides = [[index.stride(at, variable(axis)) for at in addresses] for axis in op.axes]

    def continues(major: list[int], minor: list[int]) -> bool:
        """Whether, in every load, one step of `major` goes as far as all of `minor` does."""
        pairs = zip(strides[major[-1]], strides[minor[0]], strict=True)
        is_fixed = all(isinstance(extents[axis], int) for axis in (*major, *minor))
        return is_fixed and all(b is not None and a == b * extents[minor[0]] for a, b in pairs)

    def length(run: list[int]) -> int:
        return nominal(index.product(extents[axis] for axis in run))

    runs = [[axis] for axis in range(len(extents))]
    is_plain = all(isinstance(inner, _ADDRESSED_LINEARLY) for inner in op.body.walk())
    if keeps_order:
        runs.sort(key=length)
        for at in reversed(range(1, len(runs))):
            if is_plain and continues(runs[at - 1], runs[at]):
                runs[at - 1] += runs.pop(at)
    else:
        while is_plain and (
            pair := next((p for p in permutations(runs, 2) if continues(*p)), None)
        ):
            runs = [run for run in runs if run not in pair] + [pair[0] + pair[1]]
        runs.sort(key=length)
    shapes = [tuple(extents[axis] for axis in run) for run in runs]

    def old_indices(new: Shape) -> list[Dim]:
        digits: dict[int, Dim] = {}
        for run, shape, position in zip(runs, shapes, new, strict=True):
            digits.update(zip(run, index.delinearize(position, shape), strict=True))
        return [digits[axis] for axis in range(len(extents))]

    return Domain(list(map(index.product, shapes)), old_indices)


_ADDRESSED_LINEARLY = (kernel.LoadOp, kernel.YieldOp, scalar.ApplyOp, scalar.ConstantOp)
