"""Strided accesses that a surrounding loop makes contiguous, done a block at a time.

In `for c { lanes l { ... x[8*l + c] ... } }` each lane walks along a row, and each trip wants a
column. Element by element that costs two instructions a lane. So the rows are transposed into a
local array before the loop, or for a store out of one after it, for a few instructions a vector.
The copies are ordinary loops, marked `transposing` so that a printer can choose shuffles for them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, lib, loop
from rosec.dialects.base import body_of
from rosec.dialects.index import Dim, Variable
from rosec.dialects.lib import storage_of
from rosec.dialects.transposes import Rows, trips
from rosec.dialects.types import dtype_of, variable
from rosec.passes.library.writer import Inserter
from rosec.passes.rewriting import erase, replace

Access: TypeAlias = loop.LoadOp | loop.StoreOp

_STAGING_BYTES = 16 * 1024
"""Of all the local arrays in one kernel. They must stay in the nearest cache."""


@dataclass(frozen=True)
class StageTransposes(ModulePass):
    """Copy strided rows to or from local columns, where a vector unit does that by shuffles."""

    name = "stage-transposes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in lib.functions_of(op).values():
            for along, planned in _plan(function).items():
                _stage(function, along, planned)


@dataclass(frozen=True)
class Transposition:
    access: Access
    rows: Rows
    inner: tuple[Variable, ...]
    """Of the loops inside the one along the rows which move the address."""
    partner: Access | None
    """If the loop does nothing but copy, its contiguous end, which serves as the local array."""

    @property
    def axes(self) -> tuple[Variable, ...]:
        return (*self.inner, self.rows.column, self.rows.lane)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(trips, self.axes))


def _plan(function: lib.FuncOp) -> dict[loop.ForOp, list[Transposition]]:
    """For each loop, what is transposed before or after it."""
    planned: dict[loop.ForOp, list[Transposition]] = defaultdict(list)
    room = _STAGING_BYTES
    for op in function.walk():
        if isinstance(op, Access) and (found := _find(op)):
            along, each = found
            needed = 0 if each.partner else math.prod(each.shape) * dtype_of(op.buffer).itemsize
            if needed <= room:
                planned[along].append(each)
                room -= needed
    return planned


def _stage(function: lib.FuncOp, along: loop.ForOp, planned: list[Transposition]) -> None:
    for each in planned:
        if each.partner:
            _copy(along, each, each.partner.buffer, each.partner.indices[0])
            erase(along)
            return
    for each in planned:
        access, top = each.access, body_of(function).first_op
        assert top is not None
        local = Inserter(top).local("columns", dtype_of(access.buffer), math.prod(each.shape))
        offset = index.linearize(map(index.of, each.axes), each.shape)
        nest = _copy(along, each, local, offset)
        if isinstance(access, loop.LoadOp):
            replace(access, loop.LoadOp(local, offset))
        else:
            assert along.parent is not None
            along.parent.insert_op_after(along.parent.detach_op(nest), along)
            replace(access, loop.StoreOp(access.value, local, offset))


def _copy(along: loop.ForOp, each: Transposition, columns: SSAValue, offset: Dim) -> Operation:
    """Before the loop: from the rows to the columns for a load, and the other way for a store."""
    write, lane = Inserter(along), each.rows.lane
    assert isinstance(lane.key, SSAValue)
    is_in_lanes = not along.is_ancestor(lane.key.owner)
    with ExitStack() as groups:
        at = {axis: groups.enter_context(write.loop(trips(axis), "group")) for axis in each.inner}
        with write.loop(each.rows.columns, "column") as column, ExitStack() as lanes:
            at[each.rows.column] = column
            at[lane] = (
                index.of(lane) if is_in_lanes else lanes.enter_context(write.lanes(trips(lane)))
            )
            ends = [(each.access.buffer, each.access.indices[0]), (columns, offset)]
            (source, read), (target, written) = (
                ends if isinstance(each.access, loop.LoadOp) else ends[::-1]
            )
            value = write.load(source, index.substitute(read, at))
            write.store(value, target, index.substitute(written, at))
    nest = along.prev_op
    assert nest is not None
    [op for op in nest.walk() if isinstance(op, loop.ForOp)][-1].transposes = UnitAttr()
    return nest


def _loops_around(op: Operation) -> Iterator[loop.ForOp | loop.LanesOp]:
    """From the inside out, as far as the first branch."""
    while isinstance(parent := op.parent_op(), loop.ForOp | loop.LanesOp):
        yield parent
        op = parent


def _find(access: Access) -> tuple[loop.ForOp, Transposition] | None:
    nest, offset = list(_loops_around(access)), access.indices[0]
    lanes = next((op for op in nest if isinstance(op, loop.LanesOp)), None)
    if lanes is None:
        return None
    lane = variable(lanes.index)
    pitch = index.stride(offset, lane)
    if pitch is None or pitch in (0, 1, -1):
        return None
    inner: tuple[Variable, ...] = ()
    for op in nest:
        counter = variable(op.index)
        if not isinstance(counter.extent, int) or counter.extent < 1:
            return None
        if isinstance(op, loop.LanesOp) or counter not in index.symbols(offset):
            continue
        if index.stride(offset, counter) == 1:
            rows = Rows(counter, lane, pitch, dtype_of(access.buffer))
            partner = _partner(op, access, lane)
            each = Transposition(access, rows, inner, partner)
            if rows.have_shuffles and _is_known_before(op, each, lanes) and _may_reorder(op, each):
                return op, each
        inner = (counter, *inner)
    return None


def _is_known_before(along: loop.ForOp, each: Transposition, lanes: loop.LanesOp) -> bool:
    """Whether the rest of the address is there before the loop, and the same in every lane."""
    indices = (v for v in each.access.variables if variable(v) not in each.axes)
    return not any(
        along.is_ancestor(value.owner)
        or (isinstance(value.owner, Operation) and lanes.is_ancestor(value.owner))
        for value in (each.access.buffer, *indices)
    )


def _may_reorder(along: loop.ForOp, each: Transposition) -> bool:
    offset, storage = each.access.indices[0], storage_of(each.access.buffer)
    kinds = Counter(
        type(op)
        for op in along.walk()
        if isinstance(op, Access) and storage_of(op.buffer) is storage
    )
    if isinstance(each.access, loop.LoadOp):
        return not kinds[loop.StoreOp]
    return kinds.total() == 1 and _writes_each_once(offset, each.axes)


def _writes_each_once(offset: Dim, axes: Sequence[Variable]) -> bool:
    """True if, in some order, each axis steps over all that those before it cover."""
    steps = {axis: index.stride(offset, axis) for axis in axes}
    covered: Dim = 1
    while steps:
        fitting = {a: s for a, s in steps.items() if s is not None and index.at_most(covered, s)}
        least = (a for a in fitting if all(index.at_most(fitting[a], s) for s in fitting.values()))
        axis = next(least, None)
        if axis is None or set(index.symbols(fitting[axis])) & set(axes):
            return False
        covered += fitting[axis] * (trips(axis) - 1)
        del steps[axis]
    return True


def _statements(op: Operation) -> list[Operation]:
    return [each for each in body_of(op).ops if not isinstance(each, loop.YieldOp)]


def _partner(along: loop.ForOp, access: Access, lane: Variable) -> Access | None:
    ops = _statements(along)
    counters = [variable(along.index)]
    while len(ops) == 1 and isinstance(ops[0], loop.ForOp | loop.LanesOp):
        counters.append(variable(ops[0].index))
        ops = _statements(ops[0])
    match ops:
        case [loop.LoadOp() as load, loop.StoreOp() as store] if store.value is load.result:
            other = store if access is load else load
            if (
                lane in counters
                and set(index.symbols(access.indices[0])) >= set(counters)
                and all(isinstance(counter.extent, int) for counter in counters)
                and index.stride(other.indices[0], lane) == 1
                and storage_of(load.buffer) is not storage_of(store.buffer)
                and _writes_each_once(store.indices[0], counters)
            ):
                return other
    return None
