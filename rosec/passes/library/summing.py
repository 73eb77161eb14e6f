"""Calls of a network with summed outputs, on one block of samples after another.

Each block is summed by itself, and the blocks' sums are added in order. So a long float32 sum loses
little, and its bits depend neither on the threads nor on which arguments are copied.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from rosec.dialects import index, lib
from rosec.dialects.callers import Caller
from rosec.dialects.index import Dim
from rosec.dialects.types import BufferType, type_of
from rosec.passes.library.networks import Network
from rosec.passes.library.staging import Plan, Span, Staging, free_size, pooled
from rosec.passes.library.writer import Passed, Writer, actual

_LANES = 8


class Summing:
    """Writes the functions for one library, each of them once."""

    def __init__(self, module: ModuleOp, staging: Staging) -> None:
        self._module, self._staging = module, staging
        self.function = cache(self._write)
        """It takes the network's arguments as that caller holds them."""
        self._block = cache(self._write_block)

    def _write(
        self, network: Network, caller: Caller, copied: frozenset[int], in_threads: bool
    ) -> lib.FuncOp:
        batch, block = network.batch or 0, network.summed_block
        whole = self._staging.function(network, caller, Plan(copied, in_chunks=False))
        rounds = self._write_rounds(network, caller, copied, in_threads)
        name = f"{network.label}{caller.label}_summed{'_by_threads' * in_threads}"
        write = Writer(self._module, name, f"Sums up to {block} samples at once.")
        passed = [*network.sizes, *network.take(write, caller), *network.take_objects(write)]
        with write.when(write.of(batch) <= block):
            write.leave(write.call(whole, *passed))
        if not in_threads:
            return write.finish(write.call(rounds, *passed))
        threads = write.number(write.value(lib.ThreadsOp()))
        slots = threads.apply("min", write.of(index.ceil_divide(batch, block)))
        return write.finish(write.call(rounds, slots, *passed))

    def _write_rounds(
        self, network: Network, caller: Caller, copied: frozenset[int], in_threads: bool
    ) -> lib.FuncOp:
        """In each round, as many blocks run as there are slots for their sums."""
        arguments, batch, block = (
            network.interface.arguments,
            network.batch or 0,
            network.summed_block,
        )
        callee = self._block(network, caller, copied)
        name = f"{network.label}{caller.label}_{'rounds' if in_threads else 'blocks'}"
        write = Writer(self._module, name, "Adds up the sums of the blocks, in their order.")
        slots = write.size(free_size(network, "slots")) if in_threads else 1
        arrays, objects = network.take(write, caller), network.take_objects(write)
        apart = [at for at in network.sums if at in copied or caller.differs_in(arguments[at])]
        types = [_slots(network, at, slots) for at in network.sums]
        views = pooled(write, [*types, *(_slots(network, at, 1) for at in apart)], on_heap=True)
        parts = dict(zip(network.sums, views, strict=False))
        totals = {at: arrays[at] for at in parts} | dict(
            zip(apart, views[len(parts) :], strict=True)
        )
        for at, total in totals.items():
            _for_each(write, network, at, partial(write.store, 0, total))
        with write.loop(index.ceil_divide(batch, block * slots), "round") as round:
            start = round * block * slots
            count = (
                index.minimum(slots, index.ceil_divide(batch - start, block)) if in_threads else 1
            )
            given = (parts.get(at, array) for at, array in enumerate(arrays))
            passed: list[Passed] = [start, slots, *network.sizes, *given, *objects]
            if in_threads:
                launch = lib.LaunchOp(callee.symbol, [*map(actual, [count, *passed])], lib.STATUS)
                write.pass_on_failure(write.number(write.value(launch)))
            else:
                write.pass_on_failure(write.call(callee, 0, *passed))
            with write.loop(count, "slot") as slot:
                for at, part in parts.items():
                    _add(write, network, at, part, slot, totals[at])
        for at in apart:
            self._staging.copy(write, network, caller, at, arrays[at], totals[at], 0, 0)
        return write.finish()

    def _write_block(self, network: Network, caller: Caller, copied: frozenset[int]) -> lib.FuncOp:
        batch, block = network.batch or 0, network.summed_block
        caller = replace(caller, holds_sums=False)
        plan = Plan(copied.difference(network.sums), Span.SOME, in_chunks=False)
        callee = self._staging.function(network, caller, plan)
        write = Writer(self._module, f"{network.label}{caller.label}_block", "Fills one slot.")
        slot, start = write.index("slot", batch), write.index("start", batch)
        slots = write.size(free_size(network, "slots"))
        counts = {at: _slots(network, at, slots).size for at in network.sums}
        arrays = network.take(write, caller, counts=counts)
        given = (
            lib.Actual(array, slot * _slots(network, at, 1).size if at in counts else 0)
            for at, array in enumerate(arrays)
        )
        first, objects = start + slot * block, network.take_objects(write)
        count = index.minimum(block, batch - first)
        return write.finish(write.call(callee, first, count, *network.sizes, *given, *objects))


def _slots(network: Network, position: int, count: Dim) -> BufferType:
    """Room for so many copies of a sum, of which no two share a line of the cache."""
    own = type_of(network.buffers[position])
    line = lib.ALIGNMENT // own.dtype.itemsize
    return BufferType.of(own.dtype, [count * line * index.ceil_divide(own.size, line)])


def _add(
    write: Writer, network: Network, position: int, parts: SSAValue, slot: Dim, total: SSAValue
) -> None:
    start = slot * _slots(network, position, 1).size

    def step(at: Dim) -> None:
        write.store(write.load(total, at) + write.load(parts, start + at), total, at)

    _for_each(write, network, position, step)


def _for_each(write: Writer, network: Network, position: int, step: Callable[[Dim], None]) -> None:
    """Of an argument's elements."""
    write.for_each(type_of(network.buffers[position]).size, _LANES, "vector", step)
