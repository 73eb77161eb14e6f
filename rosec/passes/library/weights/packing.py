"""Between the flat vector of a model's parameters and a set of weights as the layers read it."""

from collections import defaultdict
from collections.abc import Container, Sequence
from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from rosec import weights_file
from rosec.dialects import lib
from rosec.dialects.index import Dim
from rosec.dialects.parameters import Computed, Given, Trained
from rosec.dialects.status import Status
from rosec.dialects.types import BufferType, TensorType, dtype_of, type_of
from rosec.passes.library.subnetworks import Subnetworks
from rosec.passes.library.weights import deriving
from rosec.passes.library.weights.checksums import Checksums
from rosec.passes.library.weights.layout import WEIGHTS, Layout, Slot
from rosec.passes.library.weights.messages import Messages
from rosec.passes.library.weights.movers import Movers
from rosec.passes.library.writer import Passed, Writer
from rosec.text import shortened


class Packing:
    def __init__(
        self, networks: Subnetworks, layout: Layout, checksums: Checksums, messages: Messages
    ) -> None:
        self._module, self._layout, self._messages = networks.module, layout, messages
        self._networks, self._mover = networks, Movers(networks.module).mover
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
        derive = self._derivation("derive", computed) if computed else None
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

    def repack(self, changed: Container[int]) -> lib.FuncOp:
        """`(weights, scratch...)`, once these parameters have changed in its flat vector."""
        layout = self._layout
        stale = deriving.following((slot.recipe.source for slot in layout.slots), changed)
        slots = [x for x in layout.slots if x.recipe.source in stale and x not in layout.flat]
        sources = dict.fromkeys(slot.recipe.source for slot in slots)
        computed = [each for each in sources if isinstance(each, Computed)]
        derive = self._derivation("rederive", computed, takes_scratch=True) if computed else None
        write = Writer(self._module, "repack_weights", "Brings what the layers read up to date.")
        weights = write.object(WEIGHTS, is_written=True)
        scratch = [write.argument("scratch", x.type) for x in (derive.args[1:] if derive else ())]
        pools, derived = layout.pools(write, weights), dict(zip(computed, scratch, strict=False))
        pool, start = pools[layout.dtype]
        if derive:
            write.invoke(derive, lib.Actual(pool, start), *scratch)
        for slot in slots:
            if isinstance(source := slot.recipe.source, Given):
                plain = lib.Actual(pool, start + layout.flat[source.number].offset)
                self._store(write, plain, slot, *pools[slot.dtype])
            elif isinstance(source, Computed):
                self._store(write, derived[source], slot, *pools[slot.dtype])
        return write.finish()

    def _derivation(
        self, name: str, wanted: Sequence[Computed], takes_scratch: bool = False
    ) -> lib.FuncOp:
        offsets = self._layout.parameters.offsets
        build = partial(deriving.derived, offsets=offsets, wanted=wanted)
        flat = TensorType.of(self._layout.dtype, offsets[-1:])
        return self._networks.add(name, flat, build, takes_scratch)

    def _store(self, write: Writer, source: Passed, slot: Slot, pool: SSAValue, start: Dim) -> None:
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
