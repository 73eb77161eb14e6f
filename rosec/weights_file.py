"""`NAME.weights`, format 2, which docs/weights.md describes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from rosec.dialects.arrays import Array, Blob
from rosec.dialects.parameters import Parameters
from rosec.dialects.status import Status
from rosec.dialects.syntax import DType
from rosec.errors import RosecError
from rosec.text import shortened

MAGIC = int.from_bytes(b"ROSECWTS", "little")
VERSION = 2
MODULUS = 2**32 + 15
"""A prime above every 32-bit word, so that no change to one word goes unseen."""
MOST_DIRECTORY_WORDS = 2**22
MOST_AXES = 64
BLOCK_WORDS = 2**14
"""So many 32-bit words can be summed before the second sum has to be reduced."""
UPGRADE = (
    "it has format 1: run 'rosec weights' on its model, or upgrade it with "
    "scripts/upgrade_weights.py (see docs/weights.md)"
)
LONGEST_NAME = 100
"""Of a tensor, in a message."""

_WORD = np.dtype("<i8")


class Header(IntEnum):
    """The position of each 64-bit word."""

    MAGIC, VERSION, ARCHITECTURE, ELEMENT_BYTES, TENSORS, USES, DIRECTORY_WORDS, VALUES = range(8)


class Entry(IntEnum):
    """The directory's words for one tensor. A place counts words from the directory's start."""

    SHAPE_PLACE, RANK, NAME_PLACE, NAME_BYTES = range(4)


def checksum(content: bytes) -> tuple[int, int]:
    """Fletcher's two sums of the unsigned 32-bit words."""
    words, first, second = np.frombuffer(content, "<u4"), 0, 0
    for start in range(0, words.size, BLOCK_WORDS):
        running = np.cumsum(words[start : start + BLOCK_WORDS], dtype=np.int64)
        second = (second + first * running.size + int(running.sum())) % MODULUS
        first = (first + int(running[-1])) % MODULUS
    return first, second


def _sealed(content: bytes) -> bytes:
    return content + np.array(checksum(content), _WORD).tobytes()


def head(parameters: Parameters, dtype: DType) -> bytes:
    """All that precedes the values."""
    entries, rest = list[int](), list[int]()
    start = len(parameters.uses) + len(Entry) * len(parameters.names)
    for name, tensor in zip(parameters.names, parameters.tensors, strict=True):
        text, shape = name.encode(), tensor.array.shape
        entries += [start + len(rest), len(shape), start + len(rest) + len(shape), len(text)]
        rest += [*shape, *np.frombuffer(text + bytes(-len(text) % 8), _WORD).tolist()]
    directory = [*parameters.uses, *entries, *rest]
    counts = len(parameters.names), len(parameters.uses), len(directory), parameters.offsets[-1]
    header = [MAGIC, VERSION, parameters.architecture, dtype.itemsize, *counts]
    return _sealed(np.array([*header, *directory], _WORD).tobytes())


def encoded(parameters: Parameters) -> bytes:
    dtype = parameters.dtype
    return head(parameters, dtype) + _sealed(parameters.flat(dtype.newbyteorder("<")).tobytes())


@dataclass
class Reader:
    content: bytes
    position: int = 0

    def take(self, dtype: DType, count: int) -> Array:
        end = self.position + count * dtype.itemsize
        _require(self.position <= end <= len(self.content))
        start, self.position = self.position, end
        return np.frombuffer(self.content, dtype, count, start)

    def check_seal(self, start: int) -> None:
        sums = checksum(self.content[start : self.position])
        _require(self.take(_WORD, 2).tolist() == [*sums])


def _require(condition: object) -> None:
    if not condition:
        raise RosecError(Status.ERROR_DAMAGED.meaning)


def is_weights(content: bytes) -> bool:
    """Of any format."""
    return int.from_bytes(content[:8], "little") == MAGIC


def decoded(content: bytes) -> Parameters:
    if not is_weights(content) or len(content) < 8 * len(Header):
        raise RosecError(Status.ERROR_FORMAT.meaning)
    reader = Reader(content)
    header = reader.take(_WORD, len(Header)).tolist()
    _, version, architecture, width, count, use_count, words, total = header
    if version != VERSION:
        raise RosecError(UPGRADE if version == 1 else Status.ERROR_FORMAT.meaning)
    directory = reader.take(_WORD, words)
    reader.check_seal(0)
    _require(width in (4, 8) and 0 <= count <= use_count <= words - len(Entry) * count)
    start, values = reader.position, reader.take(np.dtype(f"<f{width}"), total)
    reader.check_seal(start)
    uses, names, tensors = directory[:use_count].tolist(), [], []
    _require(reader.position == len(content) and set(uses) == set(range(count)))
    entries = directory[use_count:][: len(Entry) * count].reshape(count, len(Entry))
    for shape_place, rank, name_place, name_bytes in entries.tolist():
        _require(min(shape_place, name_place, name_bytes) >= 0 and 0 < rank <= MOST_AXES)
        shape = directory[shape_place:][:rank].tolist()
        _require(len(shape) == rank and min(shape) > 0 and math.prod(shape) <= len(values))
        text = directory[name_place:][: name_bytes // 8 + 1].tobytes()[:name_bytes]
        names.append(text.decode(errors="replace"))
        tensors.append(Blob(values[: math.prod(shape)].reshape(shape)))
        values = values[math.prod(shape) :]
    _require(not len(values))
    return Parameters((*names,), (*tensors,), (*uses,), architecture)


def matched(own: Parameters, given: Parameters) -> list[Array]:
    """A file's values for each of a model's parameters, by the rule that generated code follows."""
    sources = dict[int, int]()

    def refuse(reason: str) -> RosecError:
        return RosecError(f"{Status.ERROR_OTHER_MODEL.meaning}: {reason}")

    if len(given.uses) != len(own.uses):
        raise refuse(
            f"that reads its parameters in {len(given.uses)} places, and not {len(own.uses)}"
        )
    for number, source in zip(own.uses, given.uses, strict=True):
        shape, other = own.tensors[number].array.shape, given.tensors[source].array.shape
        subject = f"'{shortened(own.names[number], LONGEST_NAME)}' is {[*shape]} in the model, and"
        if other != shape:
            raise refuse(f"{subject} {[*other]} in the file")
        if sources.setdefault(number, source) != source:
            raise refuse(
                f"{subject} several layers share it, which in the file each have their own"
            )
    if given.architecture != own.architecture:
        raise refuse("that has other nodes, attributes or constants")
    return [given.tensors[sources[number]].array for number in range(len(own.names))]


def converted(own: Parameters, values: Sequence[Array]) -> list[Array]:
    """In the types that the model stores them in. A library may have saved them in a wider one."""
    results = []
    for name, tensor, given in zip(own.names, own.tensors, values, strict=True):
        with np.errstate(all="ignore"):
            results.append(given.astype(tensor.array.dtype, copy=False))
        if np.any(np.isinf(results[-1]) & np.isfinite(given)):
            raise RosecError(
                f"'{shortened(name, LONGEST_NAME)}' is {tensor.array.dtype} in the model, "
                "and a number in the file is too large for that"
            )
    return results
