"""A checkpoint, format 1, which docs/training.md describes. It ends with a whole weights file."""

from enum import IntEnum

import numpy as np

from rosec.dialects.training import Method, Setting
from rosec.errors import RosecError
from rosec.weights_file import Reader

MAGIC = int.from_bytes(b"ROSECOPT", "little")
VERSION = 1
NO_CHECKPOINT = "the file is not a checkpoint of format 1"


class Header(IntEnum):
    """The position of each 64-bit word. The settings follow."""

    MAGIC, VERSION, ELEMENT_BYTES, TRAINED, TRAINED_HASH, METHOD, STEPS = range(7)


HEADER_WORDS = len(Header) + len(Setting)


def weights_in(content: bytes) -> bytes:
    """The weights file of a checkpoint. Any other file is given back whole."""
    if int.from_bytes(content[:8], "little") != MAGIC:
        return content
    reader = Reader(content)
    header = reader.take(np.dtype("<i8"), HEADER_WORDS).tolist()
    if header[Header.VERSION] != VERSION:
        raise RosecError(NO_CHECKPOINT)
    reader.check_seal(0)
    start, width, method = reader.position, header[Header.ELEMENT_BYTES], header[Header.METHOD]
    if width not in (4, 8) or method not in range(len(Method)):
        raise RosecError(NO_CHECKPOINT)
    reader.take(np.dtype(f"<f{width}"), Method(method).moments * header[Header.TRAINED])
    reader.check_seal(start)
    return content[reader.position :]
