"""Gives the threads of a block one scratch, without any call having to allocate."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntAttr, ModuleOp, StringAttr
from xdsl.passes import ModulePass

from rosec.dialects import index, lib
from rosec.dialects.base import body_of
from rosec.errors import RosecError
from rosec.machine import BLOCK_SHARED_BYTES, KIB
from rosec.passes.gpu.choose_gpu_schedule import SAMPLE
from rosec.passes.gpu.launched import tile_count
from rosec.passes.levels import Level
from rosec.passes.library.networks import Network, networks_of

_ALL_SLOTS_BYTES = 128 * KIB * KIB
_LARGEST_SLOT_BYTES = 256 * KIB * KIB
"""Static data on the GPU has a shadow on the host, whose code and data share 2 GiB."""
_CALLS_AT_ONCE = 4
_MOST_SLOTS = 1024
"""About as many blocks as are resident on the largest GPUs."""


@dataclass(frozen=True)
class PlaceBlockScratch(ModulePass):
    """Put a block's scratch in shared memory, or in static slots if it is too large for that."""

    name = "place-block-scratch"
    takes = (Level.LIBRARY,)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for network in (each for each in networks_of(op) if not each.kind.endswith(SAMPLE)):
            for each in body_of(network.function).ops:
                if isinstance(each, lib.AllocateOp):
                    _place(each, network)


def _place(op: lib.AllocateOp, network: Network) -> None:
    size = op.offsets[-1]
    if not isinstance(size, int):
        names = [each.name for each in index.symbols(size) if isinstance(each, index.Size)]
        raise RosecError(
            f"a call on a GPU allocates nothing, and the scratch of {network.kind} grows with "
            f"{' and '.join(map(repr, names))}; fix that with --dim {names[0]}=N"
        )
    if size > _LARGEST_SLOT_BYTES:
        raise RosecError(
            f"{network.kind} needs {size:,} bytes of scratch for one block of a GPU, and the "
            f"limit is {_LARGEST_SLOT_BYTES:,}; give it a batch of smaller samples"
        )
    is_shared = size <= BLOCK_SHARED_BYTES
    op.place_name = StringAttr((lib.Place.SHARED if is_shared else lib.Place.SLOTS).value)
    if not is_shared:
        tiles = tile_count(network)
        useful = min(_MOST_SLOTS, _CALLS_AT_ONCE * tiles) if isinstance(tiles, int) else _MOST_SLOTS
        op.slots = IntAttr(max(1, min(useful, _ALL_SLOTS_BYTES // size)))
