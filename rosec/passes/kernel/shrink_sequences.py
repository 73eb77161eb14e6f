"""Keeps one row of a sequence in place of all of them, where a loop has no use for the rest.

A recurrent layer is imported with its input projection hoisted and with every state stacked.
Both take memory in proportion to the number of steps, for each sample of a tile.
"""

from dataclasses import dataclass, replace
from typing import Self

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from rosec.dialects import functions, index, kernel, nn
from rosec.dialects.base import body_of, yielded
from rosec.dialects.index import Dim, Shape
from rosec.dialects.interface import entry_function
from rosec.dialects.types import (
    TensorType,
    dtype_of,
    expression,
    extent_of,
    shape_of,
    type_of,
    variable,
)
from rosec.machine import machine_for
from rosec.passes import rewriting
from rosec.passes.kernel.body import Body
from rosec.passes.kernel.footprint import weight_bytes
from rosec.passes.kernel.rebuild import Domain, Rebuilder


@dataclass(frozen=True)
class ShrinkSequences(ModulePass):
    """Compute a loop's inputs step by step, and stack no rows that later layers can do without."""

    name = "shrink-sequences"

    cpu: str = "native"
    fuse_reductions: bool = False
    """Whether a reduction over a loop's stacked rows moves into that loop, which saves memory."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block, machine = body_of(entry_function(op)), machine_for(self.cpu)
        for each in reversed(list(rewriting.tensor_ops(block))):
            if isinstance(each, kernel.LoopOp):
                for position in range(len(each.results)):
                    writer = _stacking_kernel(each, position)
                    if not writer or _keep_last_row(each, position, writer):
                        continue
                    if self.fuse_reductions:
                        _reduce_as_it_goes(each, position, writer)
            # Large weights stay hoisted, where all steps share one fetch of them.
            elif isinstance(each, kernel.GenericOp) and (
                not machine.vector_bytes or weight_bytes(each) <= machine.l1_bytes
            ):
                _sink(each)


def _with(items: Shape, axis: int, item: Dim) -> Shape:
    return (*items[:axis], item, *items[axis + 1 :])


def _sink(producer: kernel.GenericOp) -> None:
    """Move a kernel into the loop that reads one row of its result in each step."""
    readers = rewriting.readers(producer.result)
    if not (readers and producer.is_formula and rewriting.is_only_loaded(producer.result)):
        return
    loop = next(iter(rewriting.loops_around(readers[0])), None)
    if loop is None or loop.parent is not producer.parent:
        return
    if not all(map(loop.is_ancestor, readers)):
        return
    step, count = expression(loop.index), extent_of(loop.index)
    shape = shape_of(producer.result)
    for axis, row in enumerate(readers[0].indices):
        is_walked = row in (step, count - 1 - step) and shape[axis] == count
        if is_walked and all(load.indices[axis] == row for load in readers):
            type = TensorType.of(dtype_of(producer.result), _with(shape, axis, 1))
            body = Body(type.shape)
            value, _ = Rebuilder().inline(body, producer, _with(body.indices, axis, row))
            moved = body.finish(value, body.indices, type).at(producer)
            body_of(loop).insert_op_before(moved, body_of(loop).first_op or moved)
            for load in readers:
                rewriting.replace(load, kernel.LoadOp(moved.result, _with(load.indices, axis, 0)))
            rewriting.erase(producer)
            return


def _stacking_kernel(loop: kernel.LoopOp, position: int) -> kernel.GenericOp | None:
    """That which stores each step's row, if only kernels after the loop read the rows."""
    initial, stack, result = loop.operands[position], loop.carried[position], loop.results[position]
    writer, step = yielded(body_of(loop))[position].owner, expression(loop.index)
    if (
        isinstance(initial.owner, kernel.EmptyOp)
        and isinstance(writer, kernel.GenericOp)
        and writer.into is stack
        and all(value.has_one_use() for value in (initial, stack, writer.result))
        and writer.store.indices == (step, *map(expression, writer.axes))
        and rewriting.is_only_loaded(result)
    ):
        return writer
    return None


def _keep_last_row(loop: kernel.LoopOp, position: int, writer: kernel.GenericOp) -> bool:
    """Let each step overwrite the row of the one before, if only the last is read afterwards."""
    stack, result = loop.carried[position], loop.results[position]
    if any(load.indices[0] != extent_of(loop.index) - 1 for load in rewriting.readers(result)):
        return False
    shape = _with(shape_of(stack), 0, 1)
    for value in (loop.operands[position], stack, writer.result, result):
        rewriting.rearrange(value, shape, lambda old: _with(old, 0, 0))
    return True


@dataclass(frozen=True)
class _OverSteps(Rebuilder):
    """A reduction after a loop that takes in each row once. It rebuilds as one step's share."""

    loop: kernel.LoopOp
    reader: kernel.GenericOp
    sums: kernel.ReduceOp
    rows: kernel.LoadOp
    row: SSAValue | None = None

    @classmethod
    def find(cls, loop: kernel.LoopOp, stacked: SSAValue) -> Self | None:
        rows = stacked.get_user_of_unique_use()
        if not isinstance(rows, kernel.LoadOp):
            return None
        sums = rows.parent_op()
        reader = sums and sums.parent_op()
        if not (isinstance(sums, kernel.ReduceOp) and isinstance(reader, kernel.GenericOp)):
            return None
        found = cls(loop, reader, sums, rows)
        is_small = index.at_most(2 * found.type.size, type_of(stacked).size)
        return found if is_small and found._walks_steps and found._may_move else None

    @property
    def type(self) -> TensorType:
        return TensorType.of(dtype_of(self.sums.result), [*map(extent_of, self.reader.axes)])

    @property
    def _time(self) -> int:
        return [*map(expression, self.sums.axes)].index(self.rows.indices[0])

    @property
    def _walks_steps(self) -> bool:
        if self.rows.indices[0] not in map(expression, self.sums.axes):
            return False
        return extent_of(self.sums.axes[self._time]) == extent_of(self.loop.index)

    @property
    def _may_move(self) -> bool:
        """Whether all else that it uses exists before the loop, or is a constant."""
        used = (value for op in self.sums.walk() for value in op.operands)
        return _follows(self.reader, self.loop) and all(
            isinstance(source := value.owner, Block | nn.ConstantOp)
            or value is self.rows.tensor
            or self.sums.is_ancestor(source)
            or _follows(self.loop, source)
            for value in used
        )

    def domain(self, op: kernel.GenericOp | kernel.ReduceOp) -> Domain:
        if op is not self.sums:
            return super().domain(op)
        time, step = self._time, expression(self.loop.index)
        extents = _with(tuple(map(extent_of, op.axes)), time, 1)
        return Domain(extents, lambda point: _with(point, time, step))

    def load(self, body: Body, op: kernel.LoadOp, indices: Shape) -> SSAValue:
        if op is self.rows and self.row is not None:
            return body.load(self.row, indices[1:])
        return super().load(body, op, indices)


def _follows(op: Operation, earlier: Operation) -> bool:
    return op.parent is earlier.parent and earlier.is_before_in_block(op)


def _reduce_as_it_goes(loop: kernel.LoopOp, position: int, writer: kernel.GenericOp) -> None:
    """Carry a later layer's partial results in place of the rows, if nothing else reads those."""
    stack, result = loop.carried[position], loop.results[position]
    if (found := _OverSteps.find(loop, result)) is None:
        return
    reader, sums, type = found.reader, found.sums, found.type
    for source in (load.tensor.owner for load in rewriting.loads(sums)):
        if isinstance(source, nn.ConstantOp) and _follows(source, loop):
            assert loop.parent is not None
            rewriting.insert_before(loop, loop.parent.detach_op(source))
    function, body = sums.function.data, Body(type.shape)
    identity = body.constant(functions.identity(function, type.dtype), type.dtype)
    empty, start = loop.operands[position].owner, body.finish(identity, body.indices, type)
    assert isinstance(empty, kernel.EmptyOp)
    rewriting.replace(empty, start).at(reader)
    for value in (stack, result):
        Rewriter.replace_value_with_new_type(value, type)
    stack, result = loop.carried[position], loop.results[position]

    body = Body(shape := [*map(extent_of, writer.axes)])
    value, _ = Rebuilder().inline(body, writer, body.indices)
    row = body.finish(value, body.indices, TensorType.of(dtype_of(value), shape))
    found = replace(found, row=rewriting.insert_before(writer, row.at(writer)).result)

    body = Body(type.shape)
    bound = dict(zip(map(variable, reader.axes), body.indices, strict=True))
    share = found.reduction(body, sums, bound, {})
    value = body.apply(function, body.load(stack, body.indices), share)
    rewriting.replace(writer, body.finish(value, body.indices, type)).at(reader)
    rewriting.replace(sums, kernel.LoadOp(result, [*map(expression, reader.axes)]))
