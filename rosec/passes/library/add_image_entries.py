"""Builds what firmware calls to check an image, and to use it where it lies."""

import zlib
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec import weights_image
from rosec.dialects import lib, loop
from rosec.dialects.index import Dim
from rosec.dialects.status import Status
from rosec.passes.library.form_image import SCALES, ZERO_POINTS
from rosec.passes.library.weights.layout import WEIGHTS
from rosec.passes.library.writer import Writer
from rosec.passes.loop.arithmetic.builder import Number
from rosec.weights_image import FINGERPRINT_BYTES, HEADER_BYTES, MAGIC

_RESIDUE = zlib.crc32(bytes(4)) ^ 0xFFFFFFFF
"""What CRC-32's register holds after any message that ends with its own checksum."""
_POLYNOMIAL = 0xEDB88320


@dataclass(frozen=True)
class AddImageEntries(ModulePass):
    """Add the functions that check an image and point into it. It needs `form-image` first."""

    name = "add-image-entries"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if (record := lib.records_of(op).get(WEIGHTS)) is None or record.fingerprint is None:
            return
        check, name = _check(op, record), lib.name_of(op)
        purpose = (
            f"Checks an image, which is aligned to {record.alignment} bytes, and points into it. "
            "It has to stay as it is while it is in use. A failure changes nothing. With NULL for "
            "`weights`, this only checks."
        )
        write = Writer(op, f"{name}_weights_from_bytes", purpose, is_public=True)
        handle = write.argument("weights", lib.HandleType(WEIGHTS), is_written=True)
        weights = _checked(write, check, record)
        with write.when(~write.is_null(handle)):
            write.add(lib.PublishOp(weights, handle))
        write.finish()

        purpose = "The same for the library's own weights, of which it has none until then."
        write = Writer(op, f"{name}_init_from_bytes", purpose, is_public=True)
        write.add(lib.PublishOp(_checked(write, check, record)))
        write.finish().add_role("C init_from_bytes")

        purpose = "Does nothing, as nothing was allocated. With it, one program suits every target."
        write = Writer(op, f"{name}_weights_free", purpose, is_public=True)
        write.object(WEIGHTS, is_written=True)
        write.finish(None)
        if SCALES in record.fields:
            _quantization(op, record)


def _take(write: Writer, record: lib.RecordOp, c_type: str = "") -> tuple[SSAValue, Number]:
    image = write.buffer("image", np.int8, weights_image.size_of(record), c_type=c_type)
    return image, write.scalar("bytes")


def _checked(write: Writer, check: lib.FuncOp, record: lib.RecordOp) -> SSAValue:
    image, size = _take(write, record, "void")
    write.pass_on_failure(write.call(check, image, size))
    fields = write.value(loop.ViewOp(image, HEADER_BYTES, record.bytes))
    return write.value(lib.OverlayOp(fields, WEIGHTS), "inside")


def _check(module: ModuleOp, record: lib.RecordOp) -> lib.FuncOp:
    purpose = "Reads no further than the caller's size, and takes no length from the image."
    write = Writer(module, "check_image", purpose)
    (image, size), length = _take(write, record), weights_image.size_of(record)
    expected = write.data("image_header", np.frombuffer(weights_image.header(record), np.int8))

    def expect(start: int, count: int, otherwise: Status) -> None:
        with write.loop(count) as at:
            found, wanted = (write.load(x, start + at).cast(np.int32) for x in (image, expected))
            write.exit_if(~found.equals(wanted), otherwise)

    write.exit_if(write.is_null(image), Status.ERROR_FORMAT)
    write.exit_if((write.address(image) & (record.alignment - 1)) > 0, Status.ERROR_FORMAT)
    write.exit_if(size < len(MAGIC), Status.ERROR_FORMAT)
    expect(0, len(MAGIC), Status.ERROR_FORMAT)
    write.exit_if(size < HEADER_BYTES, Status.ERROR_DAMAGED)
    # First where it can, so that a damaged fingerprint is not taken for another model's.
    with write.when(size.equals(length)):
        register = _crc(write, image, length)
        write.exit_if(~register.equals(_signed(_RESIDUE)), Status.ERROR_DAMAGED)
    expect(HEADER_BYTES - FINGERPRINT_BYTES, FINGERPRINT_BYTES, Status.ERROR_OTHER_MODEL)
    write.exit_if(~size.equals(length), Status.ERROR_DAMAGED)
    return write.finish()


def _crc(write: Writer, image: SSAValue, length: int) -> Number:
    """Four bits at a time, for which the table takes 64 bytes and not 1,024."""
    entries = np.arange(16)
    for _ in range(4):
        entries = (entries >> 1) ^ (entries & 1) * _POLYNOMIAL
    table = write.data("crc_table", entries.astype(np.int32))

    def step(at: Dim, register: Number) -> list[Number]:
        register ^= write.load(image, at).cast(np.int32) & 0xFF
        for _ in range(2):
            low = write.as_index((register & 15).cast(np.int64), len(entries))
            register = write.load(table, low) ^ ((register >> 4) & 0x0FFFFFFF)
        return [register]

    return write.fold(length, [write.constant(-1, np.int32)], step)[0]


def _signed(word: int) -> int:
    return word - (word >> 31 << 32)


def _quantization(module: ModuleOp, record: lib.RecordOp) -> None:
    count = record.fields[SCALES].count
    write = Writer(module, "copy_quantization")
    weights = write.object(WEIGHTS)
    write.exit_if(write.is_null(weights), Status.ERROR_NOT_LOADED)
    for name, array in _grids(write, record).items():
        with write.loop(count) as at:
            write.store(write.load(write.member(weights, record, name), at), array, at)
    copy = write.finish()

    purpose = (
        f"Gives {count} of each, for the inputs and then the outputs: real = scale * (value - zero "
        "point). A scale is 0 where the model states none. NULL stands for the library's own."
    )
    write = Writer(module, f"{lib.name_of(module)}_weights_quantization", purpose, is_public=True)
    weights, arrays = write.object(WEIGHTS), _grids(write, record).values()
    with write.when(write.is_null(weights)):
        write.leave(write.call(copy, write.own(WEIGHTS), *arrays))
    write.finish(write.call(copy, weights, *arrays))


def _grids(write: Writer, record: lib.RecordOp) -> dict[str, SSAValue]:
    fields = {name: record.fields[name] for name in (SCALES, ZERO_POINTS)}
    return {name: write.buffer(name, x.type.dtype, x.count, True) for name, x in fields.items()}
