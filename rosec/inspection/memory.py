"""The memory plan of a lowered module, read back as addresses and times."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from rosec.dialects import loop
from rosec.dialects.base import body_of
from rosec.dialects.index import Dim
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.types import dtype_of, type_of
from rosec.inspection.findings import Buffer, Memory
from rosec.inspection.layers import calls_of, layer_of
from rosec.passes.loop.liveness import Liveness


def memory_of(module: ModuleOp, size: int) -> Memory | None:
    """`size` is that of all the pools together, which is fixed."""
    block, interface = body_of(entry_function(module)), Interface.of(module)
    pools: list[SSAValue] = [op.result for op in block.ops if isinstance(op, loop.PoolOp)]
    calls = calls_of(module)
    if not calls or not size:
        return None
    is_arena = any(isinstance(op, loop.ViewOp) and op.argument is not None for op in block.ops)
    starts = dict.fromkeys(pools, 0) if is_arena else _starts(pools)
    liveness, arguments = Liveness(block), (*interface.inputs, *interface.outputs)
    times = [liveness.time_of(call) for call in calls]
    buffers = []
    for view in (op for op in block.walk() if isinstance(op, loop.ViewOp) and op.buffer in starts):
        born, dies = liveness.lifetime(view.result)
        first, last = bisect_left(times, born), bisect_right(times, dies) - 1
        name, role = layer_of(view), "temporary"
        if view.argument is not None:
            name = arguments[view.argument.data].name
            if view.argument.data < len(interface.inputs):
                role, first, last = "input", 0, max(last, 0)
            else:
                role, first, last = "output", min(first, len(calls) - 1), len(calls) - 1
        dtype = dtype_of(view.result)
        address = starts[view.buffer] + _fixed(view.indices[0]) * dtype.itemsize
        if first <= last and (length := _bytes(view.result)):
            buffers.append(Buffer(name, role, dtype.name, address, length, first, last))
    if not buffers:
        return None
    used = _bytes_in_use(buffers, len(calls))
    return Memory(size, (*map(layer_of, calls),), (*buffers,), used.index(max(used)), max(used))


def _starts(pools: Sequence[SSAValue]) -> dict[SSAValue, int]:
    """One after another, and the widest type first."""
    starts, end = {}, 0
    for pool in sorted(pools, key=lambda pool: -dtype_of(pool).itemsize):
        starts[pool], end = end, end + _bytes(pool)
    return starts


def _bytes_in_use(buffers: Sequence[Buffer], steps: int) -> list[int]:
    used, reached = [0] * steps, [0] * steps
    for buffer in sorted(buffers, key=lambda buffer: buffer.address):
        end = buffer.address + buffer.size
        for step in range(buffer.first_step, buffer.last_step + 1):
            used[step] += max(0, end - max(buffer.address, reached[step]))
            reached[step] = max(reached[step], end)
    return used


def _bytes(buffer: SSAValue) -> int:
    return _fixed(type_of(buffer).size) * dtype_of(buffer).itemsize


def _fixed(dim: Dim) -> int:
    assert isinstance(dim, int), "all that lies in a pool of fixed size has a fixed place"
    return dim
