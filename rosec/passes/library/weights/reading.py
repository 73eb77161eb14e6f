"""Reads a weights file, from a stream or from memory. It trusts no length or place in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from rosec import weights_file
from rosec.dialects import index, lib, loop
from rosec.dialects.callers import REALS
from rosec.dialects.index import Dim
from rosec.dialects.status import Status
from rosec.dialects.syntax import DType
from rosec.dialects.types import BufferType
from rosec.passes.library import libc
from rosec.passes.library.staging import overflows_float32
from rosec.passes.library.weights.checksums import Checksums
from rosec.passes.library.weights.layout import WEIGHTS, Layout
from rosec.passes.library.weights.matching import table_types, write_matcher
from rosec.passes.library.weights.messages import Messages, text_constant
from rosec.passes.library.weights.packing import Packing
from rosec.passes.library.writer import INT64, Passed, Writer
from rosec.passes.loop.arithmetic.builder import Number, select
from rosec.weights_file import Header

_CHUNK_BYTES = 256 * 1024
"""Values are summed while they are still in a near cache."""
_STACK_BYTES = 16 * 1024
"""Those of another type pass through so much of the stack."""
_PURPOSE = "Fills a new set, which is of no use after a failure."
_POSITION, _SUMS = 0, 1
"""The words of a cursor: how far it is in memory, and the two sums since the last seal."""


@dataclass(frozen=True)
class Source:
    """A stream, or if that is null, bytes in memory."""

    file: SSAValue
    size: Dim
    content: SSAValue
    cursor: SSAValue

    @classmethod
    def taken(cls, write: Writer) -> "Source":
        file, size = write.object(libc.FILE.data), write.size("content_bytes")
        content, cursor = write.buffer("content", np.int8, size), write.buffer("cursor", INT64, 3)
        return cls(file, size, content, cursor)

    @property
    def passed(self) -> list[Passed]:
        return [self.file, self.size, self.content, self.cursor]


@contextmanager
def opened(write: Writer, path: SSAValue) -> Iterator[Source]:
    """Nothing inside may leave the function."""
    fopen, fclose = (libc.routine(write.module, name) for name in ("fopen", "fclose"))
    file = write.invoke(fopen, path, text_constant(write, "read_mode", "rb")).results[0]
    write.exit_if(write.is_null(file), Status.ERROR_FILE)
    yield Source(file, 1, path, _start(write))
    write.invoke(fclose, file)


def _start(write: Writer) -> SSAValue:
    cursor = write.local("cursor", INT64, 3)
    with write.loop(3) as at:
        write.store(0, cursor, at)
    return cursor


class Reading:
    def __init__(
        self,
        module: ModuleOp,
        layout: Layout,
        checksums: Checksums,
        messages: Messages,
        packing: Packing,
    ) -> None:
        self._module, self._layout, self._packing = module, layout, packing
        offsets = np.array(layout.parameters.offsets, INT64)
        # Each parameter is packed as it arrives. Unless they are needed again, they share one room.
        self._offsets = offsets if packing.derive else 0 * offsets
        self._room = int(offsets[-1] if packing.derive else np.diff(offsets).max(initial=0))
        self._checksums, self._messages = checksums, messages
        self.take = cache(self._write_take)
        """For a type, `(source..., count, values)`."""
        self.check_seal = self._write_check_seal()
        """`(source...)`"""
        self.read = self._write_read()
        """`(weights, source..., message)`, up to the source's end."""

    def loaders(self) -> tuple[lib.FuncOp, lib.FuncOp]:
        """`(weights, path, message)` and `(weights, content, size, message)`, for a new set."""
        read, module = self.read, self._module
        write = Writer(module, "load_weights", _PURPOSE)
        weights, path = write.object(WEIGHTS, is_written=True), write.buffer("path", np.int8, 1)
        message = self._messages.take(write)
        with opened(write, path) as source:
            status = write.call(read, weights, *source.passed, message)
        from_file = write.finish(status)

        write = Writer(module, "decode_weights", _PURPOSE)
        weights = write.object(WEIGHTS, is_written=True)
        content = write.buffer("content", np.int8, index.size("size"))
        size, message = write.size("size"), self._messages.take(write)
        write.exit_if(write.of(size) < 1, Status.ERROR_FORMAT)
        no_file = write.value(lib.NullOp(libc.FILE))
        return from_file, write.finish(
            write.call(read, weights, no_file, size, content, _start(write), message)
        )

    def _write_take(self, dtype: DType) -> lib.FuncOp:
        fread, memmove = (libc.routine(self._module, name) for name in ("fread", "memmove"))
        write = Writer(self._module, f"take_{dtype}", "The next numbers of a file.")
        source, count = Source.taken(write), write.size("count")
        values, length = write.buffer("values", dtype, count), count * dtype.itemsize
        with write.when(write.is_null(source.file)):
            position = write.load(source.cursor, _POSITION)
            write.exit_if(write.of(source.size) - position < write.of(length), Status.ERROR_DAMAGED)
            place = lib.Actual(source.content, write.as_index(position, source.size))
            write.invoke(memmove, values, place, length)
            write.store(position + write.of(length), source.cursor, _POSITION)
        with write.when(~write.is_null(source.file)):
            got = write.call(fread, values, dtype.itemsize, count, source.file)
            write.exit_if(got < write.of(count), Status.ERROR_DAMAGED)
        self._checksums.add(write, _sums(write, source), lib.Actual(values), count)
        return write.finish()

    def _write_check_seal(self) -> lib.FuncOp:
        take = self.take(INT64)
        write = Writer(self._module, "check_seal", "A part of the file ends with its checksum.")
        source, seal = Source.taken(write), write.local("seal", INT64, 2)
        sums = _sums(write, source)
        computed = [write.load(sums, at) for at in range(2)]
        write.pass_on_failure(write.call(take, *source.passed, 2, seal))
        write.exit_if(~self._checksums.equal(write, seal, computed), Status.ERROR_DAMAGED)
        for at in range(2):
            write.store(0, sums, at)
        return write.finish()

    def _write_read(self) -> lib.FuncOp:
        parameters, flat_type = self._layout.parameters, self._layout.dtype
        read_directory, take = self._write_read_directory(), self.take(INT64)
        read_tensor = {dtype: self._write_read_tensor(dtype) for dtype in REALS}
        write = Writer(self._module, "read_weights")
        weights, source = write.object(WEIGHTS, is_written=True), Source.taken(write)
        message, header = self._messages.take(write), write.local("header", INT64, len(Header))
        arrays = {"parameters": BufferType.of(flat_type, [self._room])}
        flat, *tables = write.allocate(arrays | table_types(parameters), on_heap=True)
        is_short = ~write.call(take, *source.passed, len(Header), header).equals(Status.OK)
        write.exit_if(is_short, Status.ERROR_FORMAT)
        word = {each: write.load(header, each.value) for each in Header}
        write.exit_if(~word[Header.MAGIC].equals(weights_file.MAGIC), Status.ERROR_FORMAT)
        with write.when(word[Header.VERSION].equals(1)):
            self._messages.say(write, message, weights_file.UPGRADE)
        write.exit_if(~word[Header.VERSION].equals(weights_file.VERSION), Status.ERROR_FORMAT)
        words, width = word[Header.DIRECTORY_WORDS], word[Header.ELEMENT_BYTES]
        is_sound = (words >= 0) & (words <= weights_file.MOST_DIRECTORY_WORDS)
        write.exit_if(~(is_sound & (width.equals(4) | width.equals(8))), Status.ERROR_DAMAGED)
        status = write.call(read_directory, *source.passed, words + 1, header, *tables, message)
        write.pass_on_failure(status)
        sources, counts = tables
        self._layout.align(write, weights)
        with write.loop(len(parameters.uses), "tensor") as tensor:
            count = write.load(counts, tensor)
            for dtype, read in read_tensor.items():
                with write.when((count > 0) & width.equals(dtype.itemsize)):
                    status = write.call(read, weights, *source.passed, count, tensor, sources, flat)
                    write.pass_on_failure(status)
        write.pass_on_failure(write.call(self.check_seal, *source.passed))
        with write.when(write.is_null(source.file)):
            is_longer = write.load(source.cursor, _POSITION) < write.of(source.size)
            write.exit_if(is_longer, Status.ERROR_DAMAGED)
        with write.when(~write.is_null(source.file)):
            more = write.call(libc.routine(self._module, "fread"), header, 1, 1, source.file)
            write.exit_if(more > 0, Status.ERROR_DAMAGED)
        derive = self._packing.derive
        return write.finish(write.call(derive, weights, flat, message) if derive else Status.OK)

    def _write_read_directory(self) -> lib.FuncOp:
        parameters, take = self._layout.parameters, self.take(INT64)
        match = write_matcher(self._module, parameters, self._messages)
        write = Writer(self._module, "read_directory", "It may be empty, and its room may not.")
        source, room = Source.taken(write), write.size("room")
        header = write.buffer("header", INT64, len(Header))
        tables = [write.argument(hint, type) for hint, type in table_types(parameters).items()]
        message = self._messages.take(write)
        (directory,) = write.allocate({"directory": BufferType.of(INT64, [room])}, on_heap=True)
        with write.when(write.of(room) > 1):
            write.pass_on_failure(write.call(take, *source.passed, room - 1, directory))
        write.pass_on_failure(write.call(self.check_seal, *source.passed))
        return write.finish(write.call(match, room, header, directory, *tables, message))

    def _write_read_tensor(self, dtype: DType) -> lib.FuncOp:
        """Into every parameter that the file has this tensor for."""
        parameters, take = self._layout.parameters, self.take(dtype)
        wanted, total = self._layout.dtype, self._room
        if dtype != wanted:
            take = self._write_take_converted(dtype)
        memmove, numbers = libc.routine(self._module, "memmove"), len(parameters.names)
        write = Writer(self._module, f"read_tensor_{dtype}")
        weights = write.object(WEIGHTS, is_written=True)
        source, count, tensor = Source.taken(write), write.size("count"), write.scalar("tensor")
        sources = write.argument("sources", table_types(parameters)["sources"])
        flat = write.buffer("parameters", wanted, total)
        offsets = write.data("parameter_offsets", self._offsets)

        def find(number: Dim, last: Number) -> list[Number]:
            is_its = write.load(sources, number).equals(tensor)
            return [select(is_its, write.load(offsets, number), last)]

        (last,) = write.fold(numbers, [write.constant(0)], find)
        start = write.as_index(last, max(total, 1), "start")
        most = (_CHUNK_BYTES if dtype == wanted else _STACK_BYTES) // dtype.itemsize
        with write.loop(index.ceil_divide(count, most), "chunk") as chunk:
            length, place = index.minimum(count - most * chunk, most), start + most * chunk
            write.pass_on_failure(write.call(take, *source.passed, length, lib.Actual(flat, place)))
        with (
            write.loop(numbers, "number") as number,
            write.when(write.load(sources, number).equals(tensor)),
        ):
            values, offset = lib.Actual(flat, start), write.load(offsets, number)
            write.invoke(self._packing.place, weights, write.of(number), values)
            with write.when(offset < last):
                copy = lib.Actual(flat, write.as_index(offset, max(total, 1)))
                write.invoke(memmove, copy, values, count * wanted.itemsize)
        return write.finish()

    def _write_take_converted(self, dtype: DType) -> lib.FuncOp:
        take, wanted = self.take(dtype), self._layout.dtype
        write = Writer(self._module, f"take_{dtype}_as_{wanted}")
        source, count = Source.taken(write), write.size("count")
        target = write.buffer("target", wanted, count)
        values = write.local("values", dtype, _STACK_BYTES // dtype.itemsize)
        write.pass_on_failure(write.call(take, *source.passed, count, values))
        with write.loop(count) as at:
            value = write.load(values, at)
            if wanted.itemsize < dtype.itemsize:
                write.exit_if(overflows_float32(value), Status.ERROR_RANGE)
            write.store(value.cast(wanted), target, at)
        return write.finish()


def _sums(write: Writer, source: Source) -> SSAValue:
    return write.value(loop.ViewOp(source.cursor, _SUMS, 2))
