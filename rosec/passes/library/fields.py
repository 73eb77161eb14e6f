"""The fields of records that hold a model's own data."""

import numpy as np
from xdsl.ir import SSAValue

from rosec.dialects import lib
from rosec.dialects.arrays import Array
from rosec.dialects.types import BufferType
from rosec.passes.library.writer import Writer
from rosec.passes.rewriting import identifier

_WORD_BYTES = 4
"""Microkernels read bytes a word at a time, so every field starts on one."""


def field_of(name: str, first: Array) -> lib.FieldOp:
    first = np.pad(first, (0, -first.nbytes % _WORD_BYTES // first.itemsize), "edge")
    return lib.FieldOp(name, BufferType.of(first.dtype, first.shape), first)


def field_stem(text: str) -> str:
    """With a number after it, it is neither a keyword nor another field's name."""
    return identifier(text, "value")[:32].lower()


def store_first_values(write: Writer, object: SSAValue, record: lib.RecordOp) -> None:
    for name, field in record.fields.items():
        assert field.first is not None
        member, first = write.member(object, record, name), field.first.array
        stored = None if field.is_uniform else write.data(f"first_{name}", first)
        with write.loop(field.count) as at:
            value = write.load(stored, at) if stored else write.constant(first[0], first.dtype)
            write.store(value, member, at)
