"""Chooses how many samples run through the network together, by estimating each choice."""

import math
from itertools import accumulate
from typing import NamedTuple

from xdsl.ir import Block, Operation

from rosec.dialects import kernel
from rosec.dialects.base import yielded
from rosec.dialects.index import Dim
from rosec.dialects.types import TensorType, dtype_of, extent_of, type_of
from rosec.machine import STACK_SCRATCH_LIMIT, Machine
from rosec.passes import rewriting
from rosec.passes.kernel.footprint import nominal, weight_bytes
from rosec.passes.kernel.versions import in_fallback, is_sparse
from rosec.passes.schedule.batch import Batch
from rosec.passes.schedule.layouts import CALL_CYCLES, Network, Search, trip_count

_WORTHWHILE_GAIN, _WORTHWHILE_SUMMING_GAIN = 1.08, 1.02
"""Over a smaller tile, which needs less scratch and leaves fewer batches without a tile."""
_ALLOCATION_COST = 1.1
"""A factor, for a tile whose scratch has to come from the heap where one sample's does not."""
_MIDDLE_SIZES, _MIDDLE_GAIN = (2, 4), 1.3
"""Each size is another copy of the network, so one for the remainders has to gain more."""
_LARGEST_SIZE = 128
_LARGEST_SUMMING_SIZE, _MIDDLE_SUMMING_SIZES = 32, (4, 8)
"""A tile reads and writes every sum once. The largest still fits a usual batch of training."""
_BLOCK_WORK, _BLOCK_WORK_A_SUM = 2**21, 512
"""Trips of reductions in a block: enough to wake a thread for, and to pass over the sums again."""
_MOST_TILES_IN_BLOCK = 256
"""Each is added to the block's sum, and rounds it."""
_TILES_TO_PACK_FROM = (256, 64, 8)
"""In the mean, packing the selected rows of so many tiles leaves half of one empty."""
_L2_BYTES_PER_CYCLE, _MEMORY_BYTES_PER_CYCLE = 40, 9
"""Bandwidths of one core."""


class TileSize(NamedTuple):
    samples: int
    fewest: int
    """With this many samples left, one more tile is faster than the next size."""
    packed: int | None = None
    """The size of the tiles in which its selected rows go through a sparse branch."""


def choose_sizes(
    block: Block, batch: Batch, ops: list[Operation], machine: Machine
) -> list[TileSize]:
    """The best size, small ones where single samples would wait for large weights, and 1."""
    if not machine.vector_bytes:
        return [TileSize(1, 1)]
    estimate = _Estimate(block, batch, ops, machine)
    cycles = {size: estimate.cycles_per_sample(size) for size in estimate.candidates()}
    best, gain = 1, _WORTHWHILE_SUMMING_GAIN if batch.sums else _WORTHWHILE_GAIN
    for size in cycles:
        if cycles[size] * gain < cycles[best]:
            best = size
    sizes = [1]
    if batch.sums:
        # No tile may overlap, so the remainders are longer.
        middle = (size for size in _MIDDLE_SUMMING_SIZES if 2 * size < best)
        if (size := min(middle, key=cycles.__getitem__, default=1)) > 1:
            sizes[:0] = [size] * (cycles[size] * _MIDDLE_GAIN < cycles[1])
    elif max(estimate.weights.values(), default=0) > machine.l1_bytes:
        for size in _MIDDLE_SIZES:
            if size < best and cycles[size] * _MIDDLE_GAIN < cycles[sizes[0]]:
                sizes.insert(0, size)
    if large := estimate.size_for_distant_weights(best):
        sizes.insert(0, best)
        best = large
    if best == 1 or len(sizes) > 1:
        return [TileSize(size, size) for size in dict.fromkeys([best, *sizes])]
    # A tile costs `best * cycles[best]` however few of its samples are new: the break-even count.
    return [TileSize(best, math.ceil(best * cycles[best] / cycles[1])), TileSize(1, 1)]


def choose_block(block: Block, batch: Batch, ops: list[Operation], tile: int) -> int:
    """How many samples are summed by themselves: a multiple of the tile."""

    def terms(op: Operation) -> int:
        extents = (extent_of(axis) for axis in rewriting.enclosing_axes(op))
        return math.prod(nominal(extent) for extent in extents if extent != batch.extent)

    kernels = (x for op in ops for x in op.walk() if isinstance(x, kernel.GenericOp))
    work = sum(
        trip_count(op) * terms(end)
        for op in kernels
        if not in_fallback(op)
        for end in op.walk()
        if isinstance(end, kernel.YieldOp | kernel.StoreOp)
    )
    sums = sum(nominal(type_of(yielded(block)[at]).size) for at in batch.sums)
    tiles = max(_BLOCK_WORK, _BLOCK_WORK_A_SUM * sums) // (tile * max(work, sums, 1))
    return tile * min(1 << tiles.bit_length(), _MOST_TILES_IN_BLOCK)


def packing_sizes(
    batch: Batch, ops: list[Operation], best: TileSize, machine: Machine
) -> list[TileSize]:
    """Larger tiles, whose selected rows go through a sparse branch in tiles of the best size."""
    most = 2 * machine.l2_bytes // max(1, _scratch_per_sample(batch, ops, is_packed=True))
    most = 1 << max(1, most).bit_length() - 1
    most = min(most, batch.extent) if isinstance(batch.extent, int) else most
    sizes = dict.fromkeys(min(best.samples * tiles, most) for tiles in _TILES_TO_PACK_FROM)
    return [TileSize(size, size, best.samples) for size in sizes if 1 < best.samples < size]


class _Estimate:
    def __init__(self, block: Block, batch: Batch, ops: list[Operation], machine: Machine) -> None:
        self._batch, self._machine, self._network = batch, machine, Network(block)
        nested = (inner for op in ops for inner in op.walk() if isinstance(inner, kernel.GenericOp))
        self.weights = {op: weight_bytes(op) for op in nested if not in_fallback(op)}
        self._weight_bytes = sum(self.weights.values())
        self._scratch = _scratch_per_sample(batch, ops)

    def candidates(self) -> list[int]:
        """Powers of two, up to two vectors of samples, whose scratch stays near the caches."""
        floats = (dtype_of(op.result) for op in self.weights)
        element = max((dtype.itemsize for dtype in floats if dtype.kind == "f"), default=4)
        most = max(
            2 * self._machine.lanes(element), _LARGEST_SUMMING_SIZE if self._batch.sums else 16
        )
        most = min(most, 2 * self._machine.l2_bytes // max(1, self._scratch))
        if isinstance(self._batch.extent, int):
            most = min(most, self._batch.extent)
        return [1 << power for power in range(max(1, most).bit_length())]

    def size_for_distant_weights(self, usual: int) -> int | None:
        """Weights far beyond L2 are fetched for each tile, so one that fills L2 pays."""
        room = self._machine.l2_bytes // max(1, self._scratch)
        if isinstance(self._batch.extent, int):
            room = min(room, self._batch.extent)
        size = min(1 << max(1, room).bit_length() - 1, _LARGEST_SIZE)
        # A gradient reads each weight in two orders, and does three times the work with it.
        is_distant = self._weight_bytes > (6 if self._batch.sums else 2) * self._machine.l2_bytes
        return size if is_distant and size > usual > 1 else None

    def cycles_per_sample(self, size: int) -> float:
        def resize(extent: Dim) -> Dim:
            return size if extent == self._batch.extent else extent

        search, scratch = Search(self._network, self._machine, resize), size * self._scratch
        total = 0.0
        for op, option in search.solve(self.weights).items():
            points = math.prod(nominal(resize(extent_of(axis))) for axis in op.axes)
            fetching = self.weights[op] * self._cycles_per_byte(scratch + self._weight_bytes)
            stored = points * dtype_of(op.result).itemsize
            storing = stored * self._cycles_per_byte(scratch)
            if any(self._batch.summed_axis(each) is not None for each in op.reductions):
                storing = 2 * stored * self._cycles_per_byte(scratch + self._weight_bytes)
            # Weights are prefetched while the arithmetic runs, but not perfectly: the hypotenuse
            # lies between the larger of the two times and their sum.
            total += trip_count(op) * (math.hypot(search.cycles(option), fetching) + storing)
            total += trip_count(op) * CALL_CYCLES
        # Nobody sums so few samples that one allocation would matter.
        allocates = scratch > STACK_SCRATCH_LIMIT >= self._scratch and not self._batch.sums
        return max(1.0, total) / size * (_ALLOCATION_COST if allocates else 1)

    def _cycles_per_byte(self, working_set: int) -> float:
        if working_set <= self._machine.l1_bytes:
            return 0
        is_in_l2 = working_set <= self._machine.l2_bytes
        return 1 / (_L2_BYTES_PER_CYCLE if is_in_l2 else _MEMORY_BYTES_PER_CYCLE)


def _scratch_per_sample(batch: Batch, ops: list[Operation], is_packed: bool = False) -> int:
    """The peak of live bytes among these operations, from each tensor's live range."""
    last_use = {
        value: position
        for position, op in enumerate(ops)
        for inner in op.walk()
        for value in inner.operands
    }
    changes = [0] * (len(ops) + 1)
    for position, op in enumerate(ops):
        if not isinstance(op, kernel.GenericOp) and not (is_packed and is_sparse(op)):
            bodies = (list(region.block.ops)[:-1] for region in op.regions)
            inside = max((_scratch_per_sample(batch, body) for body in bodies), default=0)
            changes[position] += inside
            changes[position + 1] -= inside
        for value in op.results:
            is_batched = isinstance(value.type, TensorType) and batch.axis(value) is not None
            if is_batched and value in last_use:
                size = nominal(type_of(value).size // batch.extent) * dtype_of(value).itemsize
                # A tensor that is updated in place ends where its successor begins.
                changes[position] += size
                changes[last_use[value] + rewriting.is_only_loaded(value)] -= size
    return max(accumulate(changes))
