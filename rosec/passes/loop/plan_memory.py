"""Lays temporaries out in one pool for each element type, reusing memory by lifetime.

Pools are typed because standard Fortran and C's aliasing rules allow nothing else.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import TypeAlias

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
from rosec.passes.loop import overlaps
from rosec.passes.loop.liveness import Liveness
from rosec.passes.rewriting import insert_before, replace


@dataclass(frozen=True)
class PlanMemory(ModulePass):
    """Place temporaries in pools, so that those with disjoint lifetimes share memory."""

    name = "plan-memory"

    alignment: int = 64
    """Of every buffer, in bytes."""
    arena: bool = False
    """Whether inputs and outputs go in the pools too, and stop being arguments."""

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
        for dtype, buffers in by_type.items():
            offsets, total = _place(buffers, self._alias_distances(buffers, arguments[inputs:]))
            if self.arena and total == 0:
                # C would give it one element, and push the next pool out of alignment.
                total = max(1, self.alignment // dtype.itemsize)
            assert block.first_op is not None
            pool = insert_before(block.first_op, loop.PoolOp(BufferType.of(dtype, [total]))).result
            for buffer, offset in offsets.items():
                position = arguments.index(buffer.op) if buffer.op in arguments else None
                size = type_of(buffer.op.result).size
                replace(buffer.op, loop.ViewOp(pool, offset, size, position))

    def _alias_distances(
        self, buffers: "list[_Buffer]", outputs: list[loop.AllocOp]
    ) -> "_Distances":
        """Where a microkernel is the last to read one buffer and the first to write another."""
        by_value = {SSAValue.get(buffer.op.result): buffer for buffer in buffers}
        distances: _Distances = {}
        for value, result in by_value.items():
            for call in (use.operation for use in value.uses):
                if not isinstance(call, loop.CallOp) or call.output is not value:
                    continue
                unit = max(1, self.alignment // dtype_of(value).itemsize)
                for read, distance in call.alias_distances:
                    source = by_value.get(read)
                    if (
                        source is not None
                        and source.op not in outputs
                        and source.op.parent is call.parent is result.op.parent
                        and source.lifetime[-1] == result.lifetime[0]
                    ):
                        distances[result, source] = distance + -distance % unit
        return distances


@dataclass(frozen=True)
class _Buffer:
    op: loop.AllocOp
    size: Dim
    lifetime: range


_Distances: TypeAlias = dict[tuple[_Buffer, _Buffer], int]
"""By a result and an input: how far below the input the result may start, and overlap it."""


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


def _place(buffers: list[_Buffer], distances: _Distances) -> tuple[dict[_Buffer, Dim], Dim]:
    """Buffers of fixed size first, then those that depend on the call."""
    fixed = {buffer: buffer.size for buffer in buffers if isinstance(buffer.size, int)}
    packed = _overlapping(fixed, distances) if distances else _first_fit(fixed)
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


def _overlapping(sizes: dict[_Buffer, int], distances: _Distances) -> dict[_Buffer, int]:
    numbers = {buffer: number for number, buffer in enumerate(sizes)}
    pairs = {(numbers[y], numbers[x]): distance for (y, x), distance in distances.items()}
    offsets = overlaps.pack([*sizes.values()], [buffer.lifetime for buffer in sizes], pairs)
    return dict(zip(sizes, offsets, strict=True))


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
