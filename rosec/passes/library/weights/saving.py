"""Writes a weights file beside its place, and renames it once it is whole."""

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from rosec import weights_file
from rosec.dialects import lib
from rosec.dialects.status import Status
from rosec.dialects.types import BufferType
from rosec.passes.library import libc
from rosec.passes.library.weights.checksums import Checksums
from rosec.passes.library.weights.layout import WEIGHTS, Layout
from rosec.passes.library.weights.messages import c_string, text_constant
from rosec.passes.library.writer import INT64, Writer

_LONGEST_PATH = 4096
_SUFFIX = ".partial-00"
_ATTEMPTS = 100
"""Others may be saving to the same path, and no file that exists is opened."""


def write_saver(
    module: ModuleOp, layout: Layout, checksums: Checksums, unpack: lib.FuncOp
) -> lib.FuncOp:
    """`(weights, path)`"""
    fill, total = _write_filler(module, layout, checksums), layout.parameters.offsets[-1]
    strlen, memmove, fopen = (libc.routine(module, each) for each in ("strlen", "memmove", "fopen"))
    write = Writer(module, "save_weights", "A failure leaves a file at the path as it was.")
    weights, path = write.object(WEIGHTS), write.buffer("path", np.int8, 1)
    (flat,) = write.allocate({"parameters": BufferType.of(layout.dtype, [total])}, on_heap=True)
    write.pass_on_failure(write.call(unpack, weights, flat))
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
            write.leave(write.call(fill, file, flat, partial, path))
    return write.finish(Status.ERROR_FILE)


def _write_filler(module: ModuleOp, layout: Layout, checksums: Checksums) -> lib.FuncOp:
    fwrite, fclose, rename, remove = (
        libc.routine(module, name) for name in ("fwrite", "fclose", "rename", "remove")
    )
    write, total = Writer(module, "fill_and_rename"), layout.parameters.offsets[-1]
    file, flat = write.object(libc.FILE.data), write.buffer("parameters", layout.dtype, total)
    partial, path = (write.buffer(hint, np.int8, 1) for hint in ("partial", "path"))
    words = np.frombuffer(weights_file.head(layout.parameters, layout.dtype), INT64)
    head, sums = (
        write.data("file_head", words, "A file's header and directory."),
        checksums.start(write),
    )
    written = write.call(fwrite, head, INT64.itemsize, words.size, file)
    if total:
        checksums.add(write, sums, lib.Actual(flat), total)
        written += write.call(fwrite, flat, layout.dtype.itemsize, total, file)
    written += write.call(fwrite, sums, INT64.itemsize, 2, file)
    is_closed = write.call(fclose, file).equals(0)
    with write.when(is_closed & written.equals(words.size + total + 2)):
        write.exit_if(write.call(rename, partial, path).equals(0), Status.OK)
    write.invoke(remove, partial)
    return write.finish(Status.ERROR_FILE)
