"""Between the flat vector of a model's parameters and a set of weights as the layers read it."""

import operator
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from rosec import weights_file
from rosec.dialects import index, lib
from rosec.dialects.arrays import Array
from rosec.dialects.index import Dim
from rosec.dialects.parameters import Computed, Given, Picked, Trained
from rosec.dialects.status import Status
from rosec.dialects.syntax import DType
from rosec.dialects.types import BufferType, dtype_of, type_of
from rosec.passes.library.weights.checksums import Checksums
from rosec.passes.library.weights.deriving import add_derivation
from rosec.passes.library.weights.layout import WEIGHTS, Layout, Slot
from rosec.passes.library.weights.messages import Messages
from rosec.passes.library.writer import INT64, Writer
from rosec.text import shortened

_LINE, _VECTORS = 16, (2, 4, 8, 16)
"""The sides of a tile that is transposed."""


class Packing:
    def __init__(
        self, module: ModuleOp, layout: Layout, checksums: Checksums, messages: Messages
    ) -> None:
        self._module, self._layout, self._messages = module, layout, messages
        self._movers: dict[object, lib.FuncOp] = {}
        self.place = self._write_place()
        """`(weights, number, values)`, for a set that has been aligned."""
        self.derive = self._write_derive(checksums)
        """`(weights, parameters, message)`, or None where nothing needs all parameters at once."""

    def pack(self) -> lib.FuncOp:
        """`(weights, parameters, message)`. Whatever can fail comes before the first store."""
        layout, offsets = self._layout, self._layout.parameters.offsets
        write = Writer(self._module, "pack_weights", "Stores parameters as the layers read them.")
        weights = write.object(WEIGHTS, is_written=True)
        flat = write.buffer("parameters", layout.dtype, offsets[-1])
        message = self._messages.take(write)
        if self.derive:
            write.pass_on_failure(write.call(self.derive, weights, flat, message))
        layout.align(write, weights)
        for number, offset in enumerate(offsets[:-1]):
            write.invoke(self.place, weights, write.constant(number), lib.Actual(flat, offset))
        return write.finish()

    def _write_place(self) -> lib.FuncOp:
        layout, copies = self._layout, defaultdict(list)
        for slot in layout.slots:
            if isinstance(source := slot.recipe.source, Given):
                copies[source.number].append(slot)
        write = Writer(self._module, "pack_parameter", "Stores one wherever the layers read it.")
        weights, number = write.object(WEIGHTS, is_written=True), write.scalar("number")
        values, pools = write.buffer("values", layout.dtype, 1), layout.pools(write, weights)
        for each, slots in sorted(copies.items()):
            with write.when(number.equals(each)):
                for slot in slots:
                    self._store(write, values, slot, *pools[slot.dtype])
        return write.finish(None)

    def _write_derive(self, checksums: Checksums) -> lib.FuncOp | None:
        layout, parameters, messages = self._layout, self._layout.parameters, self._messages
        sources = [slot.recipe.source for slot in layout.slots]
        assert not any(isinstance(x, Trained) for x in sources), "only an image holds such numbers"
        computed = [*dict.fromkeys(each for each in sources if isinstance(each, Computed))]
        if not computed and not parameters.fixed:
            return None
        derive = add_derivation(self._module, layout, computed) if computed else None
        write = Writer(
            self._module, "pack_derived", "Checks parameters, and stores what follows from them."
        )
        weights = write.object(WEIGHTS, is_written=True)
        flat = write.buffer("parameters", layout.dtype, parameters.offsets[-1])
        message = messages.take(write)
        types = [BufferType(type_of(each).data) for each in derive.args[1:]] if derive else []
        buffers = write.allocate(
            {f"derived{n}": each for n, each in enumerate(types)}, on_heap=True
        )
        for number in sorted(parameters.fixed):
            with np.errstate(over="ignore"):
                values = parameters.tensors[number].array.astype(layout.dtype)
            sums = checksums.start(write)
            checksums.add(write, sums, lib.Actual(flat, parameters.offsets[number]), values.size)
            with write.when(~checksums.equal(write, sums, weights_file.checksum(values.tobytes()))):
                name = shortened(parameters.names[number], weights_file.LONGEST_NAME)
                messages.say(write, message, f"'{name}' has other values, and they are in the code")
                write.leave(Status.ERROR_OTHER_MODEL)
        if derive:
            write.pass_on_failure(write.call(derive, flat, *buffers))
        layout.align(write, weights)
        pools, derived = layout.pools(write, weights), dict(zip(computed, buffers, strict=True))
        for slot in layout.slots:
            if isinstance(source := slot.recipe.source, Computed):
                self._store(write, derived[source], slot, *pools[slot.dtype])
        return write.finish()

    def _store(
        self, write: Writer, source: SSAValue, slot: Slot, pool: SSAValue, start: Dim
    ) -> None:
        mover = self._mover(slot.recipe, dtype_of(pool), is_packing=True)
        write.invoke(mover, source, lib.Actual(pool, start + slot.offset))

    def unpack(self) -> lib.FuncOp:
        """`(weights, parameters)`"""
        layout, offsets = self._layout, self._layout.parameters.offsets
        write = Writer(self._module, "unpack_weights", "Gives the parameters back, bit for bit.")
        weights, flat = (
            write.object(WEIGHTS),
            write.buffer("parameters", layout.dtype, offsets[-1], True),
        )
        pool, start = layout.pools(write, weights)[layout.dtype]
        for number, slot in sorted(layout.keepers.items()):
            mover = self._mover(slot.recipe, layout.dtype, is_packing=False)
            write.invoke(
                mover, lib.Actual(flat, offsets[number]), lib.Actual(pool, start + slot.offset)
            )
        return write.finish()

    def _mover(self, recipe: Picked, dtype: DType, is_packing: bool) -> lib.FuncOp:
        if (key := (recipe.tables, recipe.source.type.size, dtype, is_packing)) in self._movers:
            return self._movers[key]
        shape = np.broadcast_shapes(*(table.array.shape for table in recipe.tables))
        verb = "pack" if is_packing else "unpack"
        write = Writer(self._module, f"{verb}_{'x'.join(map(str, shape))}")
        plain = write.buffer("plain", dtype, recipe.source.type.size, not is_packing)
        packed = write.buffer("packed", dtype, recipe.type.size, is_packing)
        lookups = [_lookup(write, table.array) for table in recipe.tables]
        along = _transposed_axis(recipe, shape) if is_packing else None
        tile = None if along is None else write.local("tile", dtype, _LINE * shape[-1])
        with ExitStack() as loops:
            at: list[Dim] = [0] * len(shape)
            position = index.total([])
            for axis in range(len(shape) - (along is not None)):
                at[axis] = 0 if axis == along else loops.enter_context(write.loop(shape[axis]))
                position += index.total(look(at) for depth, look in lookups if depth == axis + 1)
            if along is None or tile is None:
                ends = [(plain, position), (packed, index.linearize(at, shape))]
                source, target = ends if is_packing else ends[::-1]
                write.store(write.load(*source), *target)
            else:
                line = loops.enter_context(write.loop(-(-shape[along] // _LINE), "line"))
                first = index.minimum(_LINE * line, shape[along] - _LINE)
                with write.loop(shape[-1], "row") as row:
                    rows = (look([*at[:-1], row]) for depth, look in lookups if depth == len(at))
                    start = position + index.total(rows) + first
                    with write.lanes(_LINE) as step:
                        write.store(write.load(plain, start + step), tile, _LINE * row + step)
                with write.lanes(shape[-1]) as at[-1], write.loop(_LINE, "step") as step:
                    at[along], value = first + step, write.load(tile, _LINE * at[-1] + step)
                    write.store(value, packed, index.linearize(at, shape))
        self._movers[key] = write.finish(None)
        return self._movers[key]


def _transposed_axis(recipe: Picked, shape: tuple[int, ...]) -> int | None:
    """An outer one along which the source is contiguous. It is moved a tile at a time."""
    for axis, extent in enumerate(shape[:-1] if shape[-1] in _VECTORS else ()):
        moving = [table.array for table in recipe.tables if table.array.shape[axis] > 1]
        if extent >= _LINE and len(moving) == 1 and (np.diff(moving[0], axis=axis) == 1).all():
            return axis
    return None


def _lookup(write: Writer, table: Array) -> tuple[int, Callable[[list[Dim]], Dim]]:
    """How many of the outer loops a table depends on, and its entry for their indices."""
    depth = max((axis + 1 for axis, extent in enumerate(table.shape) if extent > 1), default=1)
    first, least = int(table.flat[0]), int(table.min())
    steps = [int(np.diff(table, axis=a).flat[0]) if n > 1 else 0 for a, n in enumerate(table.shape)]
    if np.array_equal(first + np.tensordot(steps, np.indices(table.shape), 1), table):
        return depth, lambda at: first + index.total(map(operator.mul, steps, at))
    stored = write.data("positions", (table - least).astype(INT64), "Where a packing reads.")

    def entry(at: list[Dim]) -> Dim:
        own = [0 if extent == 1 else i for i, extent in zip(at[:depth], table.shape, strict=False)]
        value = write.load(stored, index.linearize(own, table.shape[:depth]))
        return least + write.as_index(value, int(table.max()) - least + 1)

    return depth, entry
