"""Gives the pools of each network their memory."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from rosec.dialects import index, lib, loop
from rosec.dialects.base import body_of
from rosec.dialects.syntax import DTYPE_NAMES
from rosec.dialects.types import BufferType, dtype_of, type_of
from rosec.errors import NotLoweredError
from rosec.machine import STACK_SCRATCH_LIMIT
from rosec.passes.library.networks import Network, networks_of
from rosec.passes.library.writer import Inserter
from rosec.passes.rewriting import erase, forward, insert_before

ARENA = "arena"


@dataclass(frozen=True)
class AllocateScratch(ModulePass):
    """Put each call's pools on the stack or the heap, or those of all calls in one arena."""

    name = "allocate-scratch"

    arena: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.arena:
            _share_arena(op, networks_of(op))
            return
        for network in networks_of(op):
            _allocate(network)


def _pools(network: Network) -> list[loop.PoolOp]:
    return [op for op in body_of(network.function).ops if isinstance(op, loop.PoolOp)]


def _allocate(network: Network) -> None:
    for unused in [pool for pool in _pools(network) if pool.result.first_use is None]:
        erase(unused)
    if not (pools := _pools(network)):
        return
    types = {f"scratch_{DTYPE_NAMES[dtype_of(pool.result)]}": pool.result.type for pool in pools}
    needed = index.total(each.size * each.dtype.itemsize for each in types.values())
    on_heap = not isinstance(needed, int) or needed > STACK_SCRATCH_LIMIT
    for pool, buffer in zip(pools, Inserter(pools[0]).allocate(types, on_heap), strict=True):
        forward(pool, [buffer])


def _share_arena(module: ModuleOp, networks: list[Network]) -> None:
    """Only one function runs at a time, so each type gets the room of its largest pool."""
    if any(network.interface.dims or network.buffers for network in networks):
        raise NotLoweredError("an arena needs fixed shapes, and plan-memory{arena=true} first")
    pools, types = [pool for each in networks for pool in _pools(each)], dict[str, BufferType]()
    for type in sorted((type_of(pool.result) for pool in pools), key=lambda each: each.dtype.name):
        room = types.get(DTYPE_NAMES[type.dtype], BufferType.of(type.dtype, [1])).size
        types[DTYPE_NAMES[type.dtype]] = BufferType.of(type.dtype, [index.maximum(room, type.size)])
    record = lib.RecordOp(
        ARENA, [lib.FieldOp(name, type) for name, type in types.items()], is_union=True
    )
    module.body.block.add_op(record)
    for pool in pools:
        write = Inserter(pool)
        forward(pool, [write.member(write.own(ARENA), record, DTYPE_NAMES[dtype_of(pool.result)])])
    # Bytes may alias anything.
    if sum(type.dtype != np.int8 for type in types.values()) > 1:
        for network in networks:
            _mark_changes_of_type(network)


def _mark_changes_of_type(network: Network) -> None:
    """A compiler takes pointers to two types to be apart, even if they came from one union."""
    for op in [*network.function.walk()]:
        if isinstance(op, lib.CallOp | loop.CallOp | lib.ReturnOp | loop.IfOp | loop.WhileOp):
            insert_before(op, lib.RetypeOp(Inserter(op).own(ARENA)))
