"""Between the flat vector of a model's parameters and a set of weights as the layers read it."""

import operator
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np
from xdsl.dialects.builtin import ModuleOp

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
from rosec.passes.library.weights.layout import WEIGHTS, Layout
from rosec.passes.library.weights.messages import Messages
from rosec.passes.library.writer import INT64, Writer
from rosec.text import shortened


class Packing:
    def __init__(self, module: ModuleOp, layout: Layout) -> None:
        self._module, self._layout = module, layout
        self._movers: dict[object, lib.FuncOp] = {}

    def pack(self, checksums: Checksums, messages: Messages) -> lib.FuncOp:
        """`(weights, parameters, message)`. Whatever can fail comes before the first store."""
        layout, parameters = self._layout, self._layout.parameters
        sources = (slot.recipe.source for slot in layout.slots)
        computed = [*dict.fromkeys(each for each in sources if isinstance(each, Computed))]
        derive = add_derivation(self._module, layout, computed) if computed else None
        write = Writer(self._module, "pack_weights", "Stores parameters as the layers read them.")
        weights = write.object(WEIGHTS, is_written=True)
        flat = write.buffer("parameters", layout.dtype, parameters.offsets[-1])
        message = messages.take(write)
        types = [BufferType(type_of(each).data) for each in derive.args[1:]] if derive else []
        buffers = write.allocate(
            {f"derived{n}": each for n, each in enumerate(types)}, on_heap=True
        )
        for number in sorted(parameters.fixed):
            values = parameters.flat(layout.dtype)[slice(*parameters.offsets[number : number + 2])]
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
            pool, start = pools[slot.dtype]
            source = slot.recipe.source
            assert not isinstance(source, Trained), "only an image holds such numbers"
            origin = (
                lib.Actual(flat, parameters.offsets[source.number])
                if isinstance(source, Given)
                else lib.Actual(derived[source])
            )
            mover = self._mover(slot.recipe, dtype_of(pool), is_packing=True)
            write.invoke(mover, origin, lib.Actual(pool, start + slot.offset))
        return write.finish()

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
        with ExitStack() as loops:
            at, position = list[Dim](), index.total([])
            for extent in shape:
                at.append(loops.enter_context(write.loop(extent)))
                position += index.total(look(at) for depth, look in lookups if depth == len(at))
            ends = [(plain, position), (packed, index.linearize(at, shape))]
            source, target = ends if is_packing else ends[::-1]
            write.store(write.load(*source), *target)
        self._movers[key] = write.finish(None)
        return self._movers[key]


def _lookup(write: Writer, table: Array) -> tuple[int, Callable[[list[Dim]], Dim]]:
    """How many of the outer loops a table depends on, and its entry for their indices."""
    depth = max((axis + 1 for axis, extent in enumerate(table.shape) if extent > 1), default=1)
    first, least = int(table.flat[0]), int(table.min())
    steps = [int(np.diff(table, axis=a).flat[0]) if n > 1 else 0 for a, n in enumerate(table.shape)]
    if np.array_equal(first + np.tensordot(steps, np.indices(table.shape), 1), table):
        return depth, lambda at: first + index.total(map(operator.mul, steps, at))
    stored = write.data("positions", (table - least).astype(INT64), "Where a packing reads.")

    def entry(at: list[Dim]) -> Dim:
        own = [0 if extent == 1 else i for i, extent in zip(at, table.shape, strict=False)]
        value = write.load(stored, index.linearize(own, table.shape[:depth]))
        return least + write.as_index(value, int(table.max()) - least + 1)

    return depth, entry
