"""Writes a file beside its place, and renames it once it is whole."""

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from rosec import weights_file
from rosec.dialects import lib
from rosec.dialects.status import Status
from rosec.dialects.types import BufferType, dtype_of
from rosec.passes.library import libc
from rosec.passes.library.weights.checksums import Checksums
from rosec.passes.library.weights.layout import WEIGHTS, Layout
from rosec.passes.library.weights.messages import c_string, text_constant
from rosec.passes.library.writer import INT64, Passed, Writer

_LONGEST_PATH = 4096
_SUFFIX = ".partial-00"
_ATTEMPTS = 100
"""Others may be saving to the same path, and no file that exists is opened."""


class Saving:
    def __init__(self, module: ModuleOp, layout: Layout, checksums: Checksums) -> None:
        self._module, self._layout, self._checksums = module, layout, checksums
        self._fwrite = libc.routine(module, "fwrite")
        self.put = self._write_put()
        """`(file, parameters)`, which writes a whole weights file."""

    def saver(self, unpack: lib.FuncOp) -> lib.FuncOp:
        """`(weights, path)`"""
        flat_type = BufferType.of(self._layout.dtype, self._layout.parameters.offsets[-1:])
        write = Writer(
            self._module, "save_weights", "A failure leaves a file at the path as it was."
        )
        weights, path = write.object(WEIGHTS), write.buffer("path", np.int8, 1)
        (flat,) = write.allocate({"parameters": flat_type}, on_heap=True)
        write.pass_on_failure(write.call(unpack, weights, flat))
        return replace_file(write, path, self.put, flat)

    def put_sealed(self, write: Writer, file: SSAValue, values: SSAValue, count: int) -> None:
        """These numbers, and their checksum."""
        sums = self._checksums.start(write)
        if count:
            self._checksums.add(write, sums, lib.Actual(values), count)
            self._put(write, file, values, count)
        self._put(write, file, sums, 2)

    def _put(self, write: Writer, file: SSAValue, values: SSAValue, count: int) -> None:
        written = write.call(self._fwrite, values, dtype_of(values).itemsize, count, file)
        write.exit_if(written < count, Status.ERROR_FILE)

    def _write_put(self) -> lib.FuncOp:
        layout, write = self._layout, Writer(self._module, "put_weights")
        file, total = write.object(libc.FILE.data), layout.parameters.offsets[-1]
        flat = write.buffer("parameters", layout.dtype, total)
        words = np.frombuffer(weights_file.head(layout.parameters, layout.dtype), INT64)
        head = write.data("file_head", words, "A file's header and directory.")
        self._put(write, file, head, words.size)
        self.put_sealed(write, file, flat, total)
        return write.finish()


def replace_file(write: Writer, path: SSAValue, put: lib.FuncOp, *content: Passed) -> lib.FuncOp:
    """Finish a function with this. `put` takes a stream and `content`."""
    strlen, memmove, fopen, fclose, rename, remove = (
        libc.routine(write.module, name)
        for name in ("strlen", "memmove", "fopen", "fclose", "rename", "remove")
    )
    length, suffix = write.call(strlen, path), c_string(_SUFFIX)
    write.exit_if(length >= _LONGEST_PATH, Status.ERROR_FILE)
    partial, end = (
        write.local("partial", np.int8, _LONGEST_PATH + suffix.size),
        write.as_index(length, _LONGEST_PATH, "end"),
    )
    write.invoke(memmove, partial, path, length)
    write.invoke(
        memmove, lib.Actual(partial, end), write.data("suffix", suffix, _SUFFIX), suffix.size
    )
    mode = text_constant(write, "write_mode", "wbx")
    with write.loop(_ATTEMPTS, "attempt") as attempt:
        for place, digit in enumerate((attempt // 10, attempt % 10), len(_SUFFIX) - 2):
            write.store(write.of(digit + ord("0")).unchecked_cast(np.int8), partial, end + place)
        file = write.invoke(fopen, partial, mode).results[0]
        with write.when(~write.is_null(file)):
            is_whole = write.call(put, file, *content).equals(Status.OK)
            is_closed = write.call(fclose, file).equals(0)
            with write.when(is_whole & is_closed):
                write.exit_if(write.call(rename, partial, path).equals(0), Status.OK)
            write.invoke(remove, partial)
            write.leave(Status.ERROR_FILE)
    return write.finish(Status.ERROR_FILE)
