"""Lays temporaries out in one pool for each element type, reusing memory by lifetime.

Pools are typed because standard Fortran allows nothing else. In an arena they are a union.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations
from typing import TypeAlias

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, loop
from rosec.dialects.base import body_of
from rosec.dialects.index import Dim
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.syntax import DType
from rosec.dialects.types import BufferType, dtype_of, type_of
from rosec.errors import RosecError
from rosec.passes.loop import overlaps
from rosec.passes.loop.liveness import Liveness
from rosec.passes.loop.trailing import Trailing
from rosec.passes.rewriting import insert_before, replace


@dataclass(frozen=True)
class PlanMemory(ModulePass):
    """Place temporaries in pools, so that those with disjoint lifetimes share memory."""

    name = "plan-memory"

    alignment: int = 64
    """Of every buffer, in bytes."""
    arena: bool = False
    """Whether inputs and outputs go in the pools too, and all pools share one memory."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function, inputs = entry_function(op), len(Interface.of(op).inputs)
        block = body_of(function)
        arguments = _allocate_arguments(function) if self.arena else []
        liveness = Liveness(block)
        by_type: dict[DType, list[_Buffer]] = defaultdict(list)
        for alloc in (each for each in block.walk() if isinstance(each, loop.AllocOp)):
            first, last = liveness.lifetime(alloc.result)
            if alloc in arguments:
                is_input = arguments.index(alloc) < inputs
                first, last = (0, last) if is_input else (first, liveness.end)
            unit = max(1, self.alignment // dtype_of(alloc.result).itemsize)
            size = index.ceil_divide(type_of(alloc.result).size, unit) * unit
            by_type[dtype_of(alloc.result)].append(_Buffer(alloc, size, range(first, last + 1)))
        everything = [buffer for buffers in by_type.values() for buffer in buffers]
        shared = {}
        if self.arena and everything:
            distances = self._alias_distances(op, everything, arguments[inputs:])
            shared = self._in_one_arena(everything, distances, arguments)
        for dtype, buffers in by_type.items():
            offsets, total = shared[dtype] if shared else _place(buffers)
            assert block.first_op is not None
            pool = insert_before(block.first_op, loop.PoolOp(BufferType.of(dtype, [total]))).result
            for buffer, offset in offsets.items():
                position = arguments.index(buffer.op) if buffer.op in arguments else None
                size = type_of(buffer.op.result).size
                replace(buffer.op, loop.ViewOp(pool, offset, size, position))

    def _alias_distances(
        self, module: ModuleOp, buffers: "list[_Buffer]", outputs: list[loop.AllocOp]
    ) -> "_Distances":
        """Where a call is the last to read one buffer and the first to write another."""
        by_value = {SSAValue.get(buffer.op.result): buffer for buffer in buffers}
        distances: _Distances = {}
        trailing = Trailing(module)
        for call in entry_function(module).walk():
            written, reads = trailing.of(call)
            if written is None or (result := by_value.get(written)) is None:
                continue
            unit = max(1, self.alignment // dtype_of(written).itemsize)
            for read, distance in reads.items():
                source = by_value.get(read)
                if (
                    source is not None
                    and source.op not in outputs
                    and source.op.parent is call.parent is result.op.parent
                    and source.lifetime[-1] == result.lifetime[0]
                ):
                    distances[result, source] = distance + -distance % unit
        return distances

    def _in_one_arena(
        self, buffers: "list[_Buffer]", distances: "_Distances", arguments: list[loop.AllocOp]
    ) -> "dict[DType, _Plan]":
        """Planned in bytes. Every pool starts where the arena does."""
        widths = {buffer: dtype_of(buffer.op.result).itemsize for buffer in buffers}
        sizes = [x.size * widths[x] for x in buffers if isinstance(x.size, int)]
        if len(sizes) < len(buffers):
            raise RosecError("an arena needs fixed shapes")
        numbers = {buffer: number for number, buffer in enumerate(buffers)}
        pairs = {(numbers[y], numbers[x]): n * widths[y] for (y, x), n in distances.items()}
        # The caller's compiler may reorder its accesses of two types, unless one is a byte.
        exposed = {n: dtype_of(x.op.result) for x, n in numbers.items() if x.op in arguments}
        typed = [n for n, dtype in exposed.items() if dtype != np.int8]
        apart = [(a, b) for a, b in combinations(typed, 2) if exposed[a] != exposed[b]]
        lifetimes = [buffer.lifetime for buffer in buffers]
        starts = overlaps.pack(sizes, [*widths.values()], lifetimes, pairs, apart)
        plans: dict[DType, _Plan] = {}
        for buffer, start, size in zip(buffers, starts, sizes, strict=True):
            dtype, width = dtype_of(buffer.op.result), widths[buffer]
            offsets, total = plans.get(dtype, ({}, 1))
            offsets[buffer] = start // width
            plans[dtype] = offsets, index.maximum(total, (start + size) // width)
        return plans


@dataclass(frozen=True)
class _Buffer:
    op: loop.AllocOp
    size: Dim
    lifetime: range


_Distances: TypeAlias = dict[tuple[_Buffer, _Buffer], int]
"""By a result and an input: how far below the input the result may start, and overlap it."""
_Plan: TypeAlias = tuple[dict[_Buffer, Dim], Dim]
"""The offsets in a pool, and its size."""


def _allocate_arguments(function: func.FuncOp) -> list[loop.AllocOp]:
    block, allocs = body_of(function), []
    start = block.first_op
    assert start is not None
    for argument in block.args:
        allocs.append(insert_before(start, loop.AllocOp(BufferType(type_of(argument).data))))
        argument.replace_all_uses_with(allocs[-1].result)
        block.erase_arg(argument)
    function.function_type = FunctionType.from_lists((), ())
    return allocs


def _place(buffers: list[_Buffer]) -> _Plan:
    """Buffers of fixed size first, then those that depend on the call."""
    fixed = {buffer: buffer.size for buffer in buffers if isinstance(buffer.size, int)}
    packed = _first_fit(fixed)
    offsets = dict[_Buffer, Dim](packed)
    total: Dim = max((packed[buffer] + size for buffer, size in fixed.items()), default=0)
    slots: list[_Slot] = []
    for buffer in sorted((b for b in buffers if b not in fixed), key=lambda b: b.lifetime.start):
        free = [each for each in slots if each.tenants[-1].lifetime.stop <= buffer.lifetime.start]
        roomy = (each for each in free if _fits(buffer, each.largest))
        if slot := next(roomy, None):
            slot.tenants.append(buffer)
        elif slot := next((each for each in free if _fits(each.largest, buffer)), None):
            slot.tenants.append(buffer)
            slot.largest = buffer
        else:
            slots.append(_Slot([buffer], buffer))
    for slot in slots:
        offsets |= dict.fromkeys(slot.tenants, total)
        total += slot.largest.size
    return offsets, total


@dataclass
class _Slot:
    """A place for buffers whose sizes depend on the call, one after another."""

    tenants: list[_Buffer]
    largest: _Buffer


def _fits(one: _Buffer, other: _Buffer) -> bool:
    """By their elements, since the algebra cannot always see through the rounding of a size."""
    elements = (type_of(each.op.result).size for each in (one, other))
    return index.at_most(one.size, other.size) or index.at_most(*elements)


def _first_fit(sizes: dict[_Buffer, int]) -> dict[_Buffer, int]:
    """The largest first, each in the lowest gap that is free for its whole life."""
    taken: dict[int, list[tuple[int, int]]] = defaultdict(list)
    offsets = {}
    for buffer in sorted(sizes, key=lambda buffer: -sizes[buffer]):
        offset = 0
        for start, stop in sorted({span for time in buffer.lifetime for span in taken[time]}):
            if offset + sizes[buffer] <= start:
                break
            offset = max(offset, stop)
        offsets[buffer] = offset
        for time in buffer.lifetime:
            taken[time].append((offset, offset + sizes[buffer]))
    return offsets
