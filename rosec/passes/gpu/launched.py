"""The functions that a grid runs: one for each schedule."""

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from rosec.dialects import index, lib, loop
from rosec.dialects.base import Spread, body_of
from rosec.dialects.callers import C
from rosec.dialects.index import Dim
from rosec.dialects.types import BufferType, dtype_of, extent_of
from rosec.machine import BLOCK_THREADS
from rosec.passes.gpu.choose_gpu_schedule import pitch
from rosec.passes.library import libc
from rosec.passes.library.guards import check_rooms
from rosec.passes.library.networks import Network
from rosec.passes.library.writer import Inserter, Passed, Writer
from rosec.passes.rewriting import name_hint

MOST_BLOCKS = 2**32 // BLOCK_THREADS - 1
"""HIP counts a grid's threads in 32 bits."""


class Launched(NamedTuple):
    function: lib.FuncOp
    blocks: Dim


def can_fail(network: Network) -> bool:
    return any(isinstance(op, lib.ExitOp) for op in network.function.walk())


def grid_loop(network: Network) -> loop.ForOp | None:
    loops = (op for op in body_of(network.function).ops if isinstance(op, loop.ForOp))
    return next((op for op in loops if op.spread == Spread.BLOCKS), None)


def tile_count(network: Network) -> Dim:
    tiles = grid_loop(network)
    return 1 if tiles is None else extent_of(tiles.index)


def _start(module: ModuleOp, label: str, purpose: str) -> Writer:
    symbol = f"{lib.name_of(module)}_{label}_kernel"
    return Writer(module, symbol, purpose).link_as(lib.Linkage.GRID)


def _run(write: Writer, network: Network, *arguments: Passed) -> None:
    status = write.call(network.function, *arguments)
    if can_fail(network):
        write.invoke(libc.routine(write.module, "rosec_report"), status)


def by_blocks(module: ModuleOp, network: Network) -> Launched:
    end = body_of(network.function).last_op
    assert end is not None
    check_rooms(Inserter(end), network.interface, network.buffers)
    share = "One block takes everything" if tile_count(network) == 1 else "A block takes a tile"
    write = _start(module, network.label, f"{share} through the whole network.")
    arrays, objects = network.take(write, C), network.take_objects(write)
    _run(write, network, *network.sizes, *arrays, *objects)
    scratch = (op for op in body_of(network.function).ops if isinstance(op, lib.AllocateOp))
    most = next((op.slots.data for op in scratch if op.slots is not None), MOST_BLOCKS)
    return Launched(write.finish(None), index.minimum(tile_count(network), most))


def by_threads(module: ModuleOp, network: Network) -> Launched:
    """The samples pass through shared memory, so that a warp reads and writes whole lines."""
    write, batch = _start(module, network.label, "A thread takes one sample."), network.batch
    assert batch is not None
    arrays, objects = network.take(write, C), network.take_objects(write)
    arguments = network.interface.arguments
    pitches = {
        at: pitch(each, network.interface.dims)
        for at, each in enumerate(arguments)
        if batch in each.shape
    }
    types = [BufferType.of(dtype_of(arrays[at]), [BLOCK_THREADS * n]) for at, n in pitches.items()]
    buffers = write.add(lib.AllocateOp(types, lib.Place.SHARED)).results
    staged = dict[int, SSAValue](zip(pitches, buffers, strict=True))
    for at, buffer in staged.items():
        buffer.name_hint = name_hint(f"{arguments[at].name}_tile", "x")
    tiles = index.ceil_divide(batch, BLOCK_THREADS)

    def copy(at: int, first: Dim) -> None:
        shape, axis = arguments[at].shape, arguments[at].shape.index(batch)
        before, after = index.product(shape[:axis]), index.product(shape[axis + 1 :])
        with write.loop(before * BLOCK_THREADS * after, "i", Spread.THREADS) as i:
            row, sample, column = index.delinearize(i, (before, BLOCK_THREADS, after))
            in_row = (first + sample) * after + column
            whole = arrays[at], row * batch * after + in_row
            own = staged[at], sample * pitches[at] + row * after + column
            source, target = (whole, own) if network.is_input(at) else (own, whole)
            with write.when(write.of(in_row) < write.of(batch * after)):
                write.store(write.load(*source), *target)

    with write.loop(tiles, "tile", Spread.GRID) as tile:
        first = BLOCK_THREADS * tile
        for at in filter(network.is_input, staged):
            copy(at, first)
        write.add(lib.BarrierOp())
        with (
            write.loop(BLOCK_THREADS, "thread", Spread.THREADS) as thread,
            write.when(write.of(first + thread) < write.of(batch)),
        ):
            passed = [
                lib.Actual(staged[at], thread * pitches[at]) if at in staged else array
                for at, array in enumerate(arrays)
            ]
            _run(write, network, 1, *passed, *objects)
        write.add(lib.BarrierOp())
        for at in (at for at in staged if not network.is_input(at)):
            copy(at, first)
    return Launched(write.finish(None), tiles)
