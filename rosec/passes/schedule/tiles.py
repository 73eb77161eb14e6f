"""The register tiles that a kernel could have, and a rough count of cycles for each.

`choose-layouts` asks what each choice of lanes would cost, and `tile-registers` applies the best
one that the layouts allow. The figures only rank choices; they do not predict times.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations

from xdsl.ir import SSAValue

from rosec.dialects import index, kernel
from rosec.dialects.index import Shape
from rosec.machine import Machine
from rosec.passes.kernel.footprint import Axes, Counts, Footprint, Resize, Work, nominal, unchanged
from rosec.passes.rewriting import depends_on_data
from rosec.passes.schedule import cores

_NARROWEST_BYTES = 8
"""The smallest part of a vector that SSE and NEON load and store as a vector."""
_TILE_OVERHEAD = 8
"""Cycles to clear a tile's accumulators, and to enter and leave its reduction."""
_MOST_UNROLLED = 16
"""Along one axis. It is as many chains as any machine needs."""
_MOST_UNROLLED_SCALAR = 4
"""Flash is scarce, and further rows save few loads."""
_MOST_INTERLEAVED = 4
"""The longest row that vectorisers turn into shuffles, as NEON's `ld4` does."""
_STALLING_CYCLES = 2
"""For each element of a strided store, or of a strided load that a reduction waits for."""
_GATHERING_CYCLES = 3
"""For each element whose address has to come out of a vector first."""
_SHORT_CALLS = 1.05
"""Lanes along a size are a gamble, because some calls will not fill them."""
_STREAMED_BYTES_PER_CYCLE = 128
"""More than L2 delivers, because most of the wait hides behind arithmetic."""


@dataclass(frozen=True)
class Tile:
    lane_axis: int | None
    width: int
    unroll: tuple[int, ...]
    """For each axis, how many vectors or rows of it have their own accumulators."""

    def span(self, axis: int) -> int:
        return self.unroll[axis] * (self.width if axis == self.lane_axis else 1)

    def copies(self, axes: Axes) -> int:
        """How often one tile holds a value that varies along these axes."""
        return math.prod(self.unroll[axis] for axis in axes)

    def total(self, counts: Counts) -> int:
        return sum(count * self.copies(axes) for axes, count in counts)

    def count(self, extents: Shape) -> float:
        """Along a size, the last tile is half empty on average."""
        spans = (
            (nominal(n), self.span(axis), isinstance(n, int)) for axis, n in enumerate(extents)
        )
        return math.prod(
            -(-n // span) if is_fixed else (n + (span - 1) / 2) / span
            for n, span, is_fixed in spans
        )


@dataclass(frozen=True, eq=False)
class Access:
    """A load or store whose address moves from lane to lane."""

    op: kernel.LoadOp | kernel.StoreOp
    tensor: SSAValue
    axis: int | None
    """The tensor's axis that must be innermost for this to be one vector, if any would do."""
    penalty: float
    """Cycles lost if it goes element by element."""


@dataclass(frozen=True)
class Option:
    tile: Tile
    cycles: float
    """If every access is contiguous."""
    accesses: tuple[Access, ...]


def innermost_axis(shape: Shape) -> int | None:
    return max((axis for axis, extent in enumerate(shape) if extent != 1), default=None)


def options(footprint: Footprint, machine: Machine, resize: Resize = unchanged) -> list[Option]:
    """The best tile without lanes, then the best for each axis that could run across them."""
    work = replace(footprint.work, extents=tuple(map(resize, footprint.work.extents)))
    if footprint.row_axes is not None:
        return list(_scatter_options(footprint, work, machine))
    if machine.is_microcontroller:
        return list(_options_on_core(footprint, work, machine))
    found = [Option(*_best_tile(work, machine, None, 1), ())]
    # Fortran compilers size a loop's vectors by its narrowest type, and pair them for the wider.
    pairs = 2 if footprint.widens else 1
    machine = replace(
        machine,
        vector_bytes=machine.vector_bytes * pairs,
        registers=machine.registers // pairs,
        chains=machine.chains // pairs,
    )
    for axis, (extent, element) in enumerate(zip(work.extents, footprint.lane_bytes, strict=True)):
        width = machine.lanes(element)
        while width > nominal(extent):
            width //= 2
        if width > 1 and width * element >= _NARROWEST_BYTES and axis not in work.whole:
            tile, cycles = _best_tile(work, machine, axis, width)
            cycles *= pairs * (1 if isinstance(extent, int) else _SHORT_CALLS)
            found.append(Option(tile, cycles, tuple(_accesses(footprint, work, tile))))
    return [each for each in found if _shares_panels(each.tile, footprint, machine)] or found


def _options_on_core(footprint: Footprint, work: Work, machine: Machine) -> Iterator[Option]:
    """A microcontroller issues one instruction at a time, whether or not that has lanes."""
    work = replace(work, rolled=cores.clamped_axes(footprint.op))
    yield Option(*_best_tile(work, cores.scalar_core(footprint.op, machine), None, 1), ())
    for axis, width, core in cores.vector_cores(footprint.op, machine):
        if index.at_most(width, work.extents[axis]) and axis not in work.whole:
            tile, cycles = _best_tile(work, core, axis, width)
            accesses = _accesses(footprint, work, tile)
            if machine.has_helium and width == cores.WORD_LANES:
                # Its gathers and scatters take a cycle for each lane.
                accesses = (replace(each, penalty=each.penalty / width) for each in accesses)
            else:
                # Bytes have none, so the whole loop would run lane by lane.
                accesses = (replace(each, penalty=width * cycles) for each in accesses)
            yield Option(tile, cycles, tuple(accesses))


def _scatter_options(footprint: Footprint, work: Work, machine: Machine) -> Iterator[Option]:
    """Nothing may be stored twice, so the vectors have to divide the row."""
    single = Tile(None, 1, (1,) * len(work.extents))
    yield Option(single, _cycles(work, machine, single), ())
    for axis in sorted(footprint.row_axes or ()):
        extent, element = work.extents[axis], footprint.lane_bytes[axis]
        width = math.gcd(extent, machine.lanes(element)) if isinstance(extent, int) else 1
        if width > 1 and width * element >= _NARROWEST_BYTES:
            tile = replace(single, lane_axis=axis, width=width)
            accesses = tuple(_accesses(footprint, work, tile))
            yield Option(tile, _cycles(work, machine, tile), accesses)


def _shares_panels(tile: Tile, footprint: Footprint, machine: Machine) -> bool:
    """Lanes across a large layer's outputs let all batch tiles read one copy of its weights.

    That matters sooner for replaceable ones, of which a program may load many sets.
    """
    if (axis := tile.lane_axis) is None or tile.width < machine.lanes(footprint.lane_bytes[axis]):
        return False
    is_huge = footprint.fixed_bytes[axis] > machine.l2_bytes // 2
    return is_huge or footprint.replaceable_bytes[axis] > machine.l1_bytes


@lru_cache(maxsize=4096)
def _best_tile(work: Work, machine: Machine, axis: int | None, width: int) -> tuple[Tile, float]:
    cycles = {
        tile: _cycles(work, machine, tile) for tile in _candidates(work, machine, axis, width)
    }
    best = min(cycles, key=cycles.__getitem__)
    if axis is not None:
        # Pixels side by side are near in memory. Those of a column may share one set of the cache.
        twins = (
            tile
            for tile in cycles
            if (cycles[tile], tile.unroll[axis]) == (cycles[best], best.unroll[axis])
            and sorted(tile.unroll) == sorted(best.unroll)
        )
        best = min(twins, key=lambda tile: tile.unroll)
    return best, cycles[best]


def _candidates(work: Work, machine: Machine, lane_axis: int | None, width: int) -> Iterator[Tile]:
    """Tiles that unroll up to two axes of their own choice, and fit the registers."""
    whole = {axis: nominal(work.extents[axis]) for axis in work.whole}

    def tile_with(*choices: tuple[int, int]) -> Tile:
        factors = whole | dict(choices)
        return Tile(lane_axis, width, tuple(factors.get(i, 1) for i in range(len(work.extents))))

    yield tile_with()
    if not work.trips:
        # Rows of a few elements, all in one tile, are loaded and stored as shuffled vectors.
        for axis, extent in enumerate(map(nominal, work.extents)):
            if lane_axis not in (None, axis) and extent <= _MOST_INTERLEAVED and not whole:
                yield tile_with((axis, extent))
        return
    # With one axis there is no second side to share loads with, so the first may be long.
    is_one_row = sum(extent != 1 for extent in work.extents) == 1
    most = _MOST_UNROLLED if machine.vector_bytes or is_one_row else _MOST_UNROLLED_SCALAR
    choices = [
        (axis, factor)
        for axis, extent in enumerate(map(nominal, work.extents))
        if axis not in whole and axis not in work.rolled
        for factor in _even_factors(-(-extent // (width if axis == lane_axis else 1)), most)
    ]
    # Accumulators may take three quarters of the registers. Operands need the rest.
    room = machine.registers * 3 // 4 // math.prod(whole.values())
    pairs = ((a, b) for a, b in combinations(choices, 2) if a[0] != b[0] and a[1] * b[1] <= room)
    for chosen in (*((choice,) for choice in choices if choice[1] <= room), *pairs):
        tile = tile_with(*chosen)
        # The smaller operand stays in registers while the larger one streams past.
        held = min((tile.copies(axes) for axes, _ in work.loads), default=1)
        if math.prod(tile.unroll) + (held if len(work.loads) > 1 else 1) < machine.registers:
            yield tile


def _even_factors(count: int, most: int) -> list[int]:
    """For each number of tiles, the smallest factor above 1 that covers `count` with it.

    That is `ceil(count / ceil(count / factor))`, which leaves the least overlap.
    """
    return sorted({-(-count // -(-count // factor)) for factor in range(2, most + 1)} - {1})


def _cycles(work: Work, machine: Machine, tile: Tile) -> float:
    """Throughput of the busiest unit, as in a roofline model, times the number of tiles."""
    arithmetic, loads = tile.total(work.arithmetic), tile.total(work.loads)
    epilogue = math.prod(tile.unroll) * sum(count for _, count in work.epilogue)
    if work.whole:
        # Its points share values, which count once. Those are loads and additions, which overlap.
        epilogue = tile.total(work.epilogue) // 2
    # Each trip of a loop also counts and branches.
    issued = arithmetic + loads + 2 * work.trips
    if machine.vector_bytes:
        # Two arithmetic units, two load units, or latency: `chains` is latency times two units.
        # An eighth of the instructions breaks ties.
        busiest = max(arithmetic, loads, work.trips * machine.chains)
        cycles = (busiest + epilogue) / 2 + issued / 8 + _streaming_cycles(work, machine, tile)
    else:
        cycles = issued + epilogue
    return tile.count(work.extents) * (cycles + (_TILE_OVERHEAD if work.trips else 1))


def _streaming_cycles(work: Work, machine: Machine, tile: Tile) -> float:
    """A tile whose panels do not fit L1 fetches them anew, so narrower panels win."""
    elements = sum(count * math.prod(map(tile.span, axes)) for axes, count in work.loads)
    panels = elements * work.element_bytes
    return panels / _STREAMED_BYTES_PER_CYCLE if panels > machine.l1_bytes else 0


def _accesses(footprint: Footprint, work: Work, tile: Tile) -> Iterator[Access]:
    for each in footprint.traffic:
        if tile.lane_axis is not None and tile.lane_axis in each.strides:
            copies = tile.copies(frozenset(each.strides)) * (each.trips or 1)
            is_store = isinstance(each.op, kernel.StoreOp)
            cycles = _STALLING_CYCLES if is_store or each.trips else 1
            if depends_on_data(*each.op.indices):
                cycles = _GATHERING_CYCLES
            # tiles * vectors in each * elements in a vector * cycles for each
            penalty = tile.count(work.extents) * copies * tile.width * cycles
            yield Access(each.op, each.tensor, each.strides[tile.lane_axis], penalty)
