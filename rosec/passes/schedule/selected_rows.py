"""Within a large tile, runs a sparse branch on small tiles of just the selected rows.

The last small tile repeats the last selected row, so nothing is computed from any other.
"""

from collections.abc import Callable, Sequence

from xdsl.ir import Block, Operation, SSAValue

from rosec.dialects import kernel, nn
from rosec.dialects.base import body_of, index_block
from rosec.dialects.functions import BOOL
from rosec.dialects.index import Dim, Shape, Variable
from rosec.dialects.syntax import DType
from rosec.dialects.types import TensorType, dtype_of, expression, extent_of, shape_of, variable
from rosec.passes import rewriting
from rosec.passes.kernel.body import INDEX, Body, copy_of
from rosec.passes.kernel.rebuild import Rebuilder
from rosec.passes.kernel.versions import is_sparse
from rosec.passes.schedule.batch import Batch


def selects_samples(op: Operation, batch: Batch) -> bool:
    """Whether `op` is a sparse branch whose rows are the samples."""
    guard = op.operands[0].owner if is_sparse(op) else None
    if not isinstance(guard, kernel.GenericOp):
        return False
    reduction = guard.store.value.owner
    if not isinstance(reduction, kernel.ReduceOp) or reduction.function.data != "or":
        return False
    return [*map(extent_of, reduction.axes)] == [batch.extent]


class _Flag(Rebuilder):
    """Of the kernel that asks whether any row is selected, the term of one row."""

    def __init__(self, guard: kernel.GenericOp, row: Dim) -> None:
        self._any, self._row = guard.store.value.owner, row

    def reduction(
        self,
        body: Body,
        op: kernel.ReduceOp,
        bound: dict[Variable, Dim],
        values: dict[SSAValue, SSAValue],
    ) -> SSAValue:
        if op is not self._any:
            return super().reduction(body, op, bound, values)
        return self.copy(body, body_of(op), bound | {variable(op.axes[0]): self._row}, values)


def pack_rows(op: nn.IfOp, batch: Batch, size: int) -> None:
    """The branch keeps the whole batch, and its layers get tiles of `size`."""
    _Packer(op, batch, size).run()


class _Packer:
    def __init__(self, op: nn.IfOp, batch: Batch, size: int) -> None:
        self._op, self._batch, self._size, self._block = op, batch, size, op.then.block
        *self._layers, self._end = map(self._block.detach_op, [*self._block.ops])

    def run(self) -> None:
        places, count = self._list_selected()
        zeros = [self._filled(shape_of(x), 0, dtype_of(x)) for x in self._op.results]
        initial = [self._filled((), True, BOOL), self._filled((), 0, INDEX), *zeros]
        outer, self._block = self._block, Block(arg_types=[x.type for x in initial])
        self._block.add_op(nn.YieldOp(*self._next_tile(places, count, *self._block.args[1:])))
        loop, self._block = nn.WhileOp(initial, self._block), outer
        outer.add_ops([loop.at(self._op), nn.YieldOp(*loop.results[2:])])

    def _add(self, op: kernel.GenericOp | kernel.EmptyOp) -> SSAValue:
        self._block.add_op(op.at(self._op))
        return op.result

    def _formula(self, shape: Shape, dtype: DType, element: Callable[[Body], SSAValue]) -> SSAValue:
        body = Body(shape)
        return self._add(body.finish(element(body), body.indices, TensorType.of(dtype, shape)))

    def _filled(self, shape: Shape, value: int, dtype: DType) -> SSAValue:
        return self._formula(shape, dtype, lambda body: body.constant(value, dtype))

    def _increased(self, counter: SSAValue, amount: Callable[[Body], SSAValue]) -> SSAValue:
        """A copy, as the next value of a carried tensor is written after the last read of it."""
        total = self._formula(
            (), INDEX, lambda body: body.apply("add", body.load(counter, ()), amount(body))
        )
        return self._add(copy_of(total))

    def _list_selected(self) -> Sequence[SSAValue]:
        """Every row is noted in the next free place, which only a selected one then keeps."""
        extent, guard = self._batch.extent, self._op.condition.owner
        assert isinstance(guard, kernel.GenericOp)
        initial = [self._add(kernel.EmptyOp(TensorType.of(INDEX, [extent])))]
        initial.append(self._filled((), 0, INDEX))
        outer, self._block = self._block, index_block([extent], ["row"])
        row = expression(self._block.args[0])
        places, count = (self._block.insert_arg(x.type, at) for at, x in enumerate(initial, 1))

        def flag(body: Body) -> SSAValue:
            return body.apply("cast", _Flag(guard, row).inline(body, guard, ())[0], dtype=INDEX)

        body = Body([])
        free = body.to_index(body.load(count, ()), extent)
        noted = self._add(body.finish(body.from_index(row), [free], places))
        self._block.add_op(kernel.YieldOp(noted, self._increased(count, flag)))
        loop, self._block = kernel.LoopOp(initial, self._block), outer
        outer.add_op(loop.at(self._op))
        return loop.results

    def _next_tile(
        self, places: SSAValue, count: SSAValue, done: SSAValue, *wholes: SSAValue
    ) -> list[SSAValue]:
        def place(body: Body) -> SSAValue:
            last = body.apply("sub", body.load(count, ()), body.constant(1, INDEX))
            own = body.apply("add", body.load(done, ()), body.from_index(body.indices[0]))
            position = body.to_index(body.apply("min", own, last), self._batch.extent)
            return body.load(places, [position])

        rows = self._formula((self._size,), INDEX, place)
        tiles = self._run_layers(rows)
        stored = [self._unpacked(x, rows, whole) for x, whole in zip(tiles, wholes, strict=True)]
        done = self._increased(done, lambda body: body.constant(self._size, INDEX))
        goes_on = self._formula(
            (), BOOL, lambda body: body.apply("lt", body.load(done, ()), body.load(count, ()))
        )
        return [goes_on, done, *stored]

    def _run_layers(self, rows: SSAValue) -> list[SSAValue]:
        """On packed copies of what they read for each sample."""
        own = [value for op in self._layers for value in rewriting.values_of(op)]
        packed: dict[SSAValue, SSAValue] = {}
        for inner in (inner for op in self._layers for inner in op.walk()):
            for at, value in enumerate(inner.operands):
                if self._batch.axis(value) is not None and value not in own:
                    if value not in packed:
                        packed[value] = self._packed(value, rows)
                    inner.operands[at] = packed[value]
        self._block.add_ops(self._layers)
        for value in own:
            self._batch.resized(value, self._size)
        tiles, self._end.operands = [*self._end.operands], []
        return tiles

    def _at_row(self, body: Body, rows: SSAValue, whole: SSAValue) -> Shape:
        """From a small tile's space to that of `whole`."""
        at, axis = [*body.indices], self._batch.axis(whole)
        assert axis is not None
        at[axis] = body.to_index(body.load(rows, [at[axis]]), self._batch.extent)
        return (*at,)

    def _packed(self, whole: SSAValue, rows: SSAValue) -> SSAValue:
        return self._formula(
            self._batch.shape_for(whole, self._size),
            dtype_of(whole),
            lambda body: body.load(whole, self._at_row(body, rows, whole)),
        )

    def _unpacked(self, tile: SSAValue, rows: SSAValue, whole: SSAValue) -> SSAValue:
        body = Body(shape_of(tile))
        at, roles = self._at_row(body, rows, whole), [kernel.Role.SERIAL] * len(body.indices)
        return self._add(body.finish(body.load(tile, body.indices), at, whole, roles))
