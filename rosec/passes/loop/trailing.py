"""How far below an operand a call's result may start, so that the two can overlap.

A microkernel declares that. For a kernel it follows from the addresses: the stores of each trip of
its outer loops have to stay below all that this trip and the later ones load.
"""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from rosec.dialects import index, loop
from rosec.dialects.arrays import Array
from rosec.dialects.base import IndexedOp, body_of
from rosec.dialects.types import BufferType, dtype_of, extent_of, type_of, variable

_FEWEST_BYTES = 1024
"""Of a result. Smaller ones are not worth a longer search for the plan."""
_MOST_POINTS = 1 << 22


class Trailing:
    """The distances of one module's calls."""

    def __init__(self, module: ModuleOp) -> None:
        self.kernels = {op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp)}
        self._distances: dict[SSAValue, int | None] = {}

    def of(self, call: Operation) -> tuple[SSAValue | None, dict[SSAValue, int]]:
        """Its result, and for each operand that this may overlap, the distance in elements."""
        if isinstance(call, loop.CallOp):
            return call.output, dict(call.alias_distances)
        if not isinstance(call, func.CallOp):
            return None, {}
        *sources, result = body_of(self.kernels[call.callee.root_reference.data]).args
        found = {}
        for source, given in zip(sources, call.operands, strict=False):
            if source not in self._distances:
                self._distances[source] = _distance(source, result)
            distance = self._distances[source]
            if distance is not None and [*call.operands].count(given) == 1:
                found[given] = distance
        return call.operands[-1], found


def _distance(source: SSAValue, result: SSAValue) -> int | None:
    if not isinstance(source.type, BufferType) or dtype_of(source) != dtype_of(result):
        return None
    size = type_of(result).size
    if not isinstance(size, int) or size * dtype_of(result).itemsize < _FEWEST_BYTES:
        return None
    loads = [x for use in source.uses if isinstance(x := use.operation, loop.LoadOp)]
    stores = [x for use in result.uses if isinstance(x := use.operation, loop.StoreOp)]
    if not loads or not stores or len(stores) != len([*result.uses]):
        return None
    nests = [_counters(op) for op in (*loads, *stores)]
    shared = [x for x in nests[0] if all(x in nest for nest in nests) and _runs_in_order(x)]
    ends = [_addresses(op, shared) for op in (*loads, *stores)]
    known = [each for each in ends if each is not None]
    if len(known) < len(ends):
        return None
    lowest = np.min([each[0] for each in known[: len(loads)]], axis=0)
    highest = np.max([each[1] for each in known[len(loads) :]], axis=0)
    distance = max(0, int((np.maximum.accumulate(highest) + 1 - lowest).max()))
    return distance if distance < size else None


def _counters(op: Operation) -> list[SSAValue]:
    """Of the loops around it, outermost first."""
    around = op.parent_op()
    if isinstance(around, loop.ForOp | loop.LanesOp):
        return [*_counters(around), around.index]
    return []


def _runs_in_order(counter: SSAValue) -> bool:
    owner = counter.owner.parent_op()
    return isinstance(owner, loop.ForOp)


def _addresses(op: IndexedOp, shared: Sequence[SSAValue]) -> tuple[Array, Array] | None:
    """The lowest and the highest in each trip of the shared loops, if counters alone give them."""
    counters = _counters(op)
    shape = [n for n in map(extent_of, counters) if isinstance(n, int) and n > 0]
    if len(shape) < len(counters) or math.prod(shape) > _MOST_POINTS:
        return None
    grid = dict[index.Symbol, Array](
        zip(map(variable, counters), np.indices(shape, sparse=True), strict=True)
    )
    if not grid.keys() >= {*index.symbols(op.indices[0])}:
        return None
    addresses = np.broadcast_to(index.evaluate(op.indices[0], grid.__getitem__), shape)
    inner = tuple(range(len(shared), len(shape)))
    return addresses.min(inner).ravel(), addresses.max(inner).ravel()
