"""A firmware's weights image: a header, the record that the code reads in place, and a CRC-32.

It is compiled output. The fingerprint in its header says which code it was laid out for.
"""

import struct
import zlib

from rosec.dialects import lib

MAGIC = b"ROSECIMG"
FINGERPRINT_BYTES = 16
_HEADER = struct.Struct(f"<{len(MAGIC)}sq{FINGERPRINT_BYTES}s")
"""The magic, the image's whole size, and the fingerprint."""
_CHECKSUM = struct.Struct("<I")
HEADER_BYTES = _HEADER.size


def size_of(record: lib.RecordOp) -> int:
    return HEADER_BYTES + record.bytes + _CHECKSUM.size


def header(record: lib.RecordOp) -> bytes:
    """The same in every image for one code."""
    assert record.fingerprint is not None
    return _HEADER.pack(MAGIC, size_of(record), bytes.fromhex(record.fingerprint.data))


def encoded(record: lib.RecordOp) -> bytes:
    arrays = (field.first.array for field in record.fields.values() if field.first)
    fields = b"".join(each.astype(each.dtype.newbyteorder("<")).tobytes() for each in arrays)
    content = header(record) + fields.ljust(record.bytes, b"\0")
    return content + _CHECKSUM.pack(zlib.crc32(content))
