"""Arrays in files: numpy's `.npy` and `.npz`, and ONNX's `.pb`. Nothing is ever unpickled."""

import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np

from rosec.errors import RosecError
from rosec.harness.arrays import Array
from rosec.text import listed, printable

Contents: TypeAlias = dict[str, Callable[[], Array]]
"""By the name that each was saved under, or by "". An archive's arrays are read on demand."""

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError)


def contents_of(path: Path) -> Contents:
    """The format is told from the content, since files are renamed, and pipes have no suffix."""
    content = path.read_bytes()
    if content.startswith(b"PK"):
        return _archive(path, content)
    if content.startswith(b"\x93NUMPY"):
        name, array = "", _npy(str(path), BytesIO(content))
    else:
        name, array = _tensor(path, content)
    return {name: lambda: array}


def load_array(path: Path, name: str) -> Array:
    """The only array in a file, or else the one of this name."""
    contents = contents_of(path)
    if len(contents) == 1:
        (name,) = contents
    if name not in contents:
        raise RosecError(f"{path} holds {listed(contents)}, and no '{printable(name)}'")
    return contents[name]()


def as_npy(array: Array) -> bytes:
    content = BytesIO()
    np.save(content, array)
    return content.getvalue()


def _archive(path: Path, content: bytes) -> Contents:
    def member(name: str) -> Array:
        try:
            with archive.open(f"{name}.npy") as stream:
                return _npy(f"'{printable(name)}' in {path}", stream)
        except _DAMAGE as error:
            raise RosecError(f"{path} is a damaged .npz file ({error})") from error

    try:
        archive = zipfile.ZipFile(BytesIO(content))
    except _DAMAGE as error:
        raise RosecError(f"{path} is a damaged .npz file ({error})") from error
    if any(name.endswith("data.pkl") for name in archive.namelist()):
        raise RosecError(f"{path} is a pickle from torch.save; use numpy.save(tensor.numpy())")
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    if not names:
        raise RosecError(f"{path} is an archive without arrays")
    return {name: partial(member, name) for name in names}


def _npy(what: str, stream: IO[bytes]) -> Array:
    try:
        array = np.lib.format.read_array(stream, allow_pickle=False)
    except Exception as error:
        # The header is Python's syntax, so numpy lets through whatever Python's parser raises.
        if "allow_pickle" in str(error):
            raise RosecError(
                f"{what} holds pickled objects, which rosec never loads; save an array of numbers"
            ) from error
        raise RosecError(f"{what} is truncated or damaged ({error})") from error
    return _numbers(what, array)


def _tensor(path: Path, content: bytes) -> tuple[str, Array]:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        tensor = onnx.load_tensor_from_string(content)
        array = onnx.numpy_helper.to_array(tensor, str(path.parent))
    except (DecodeError, ValueError, TypeError, KeyError, onnx.checker.ValidationError) as error:
        is_pickle = content.startswith(b"\x80")
        cause = "a pickle, which rosec never loads" if is_pickle else "not a .npy, .npz or .pb file"
        raise RosecError(f"{path} is {cause}; save the array with numpy.save") from error
    return str(tensor.name), _numbers(str(path), array)


def _numbers(what: str, array: Array) -> Array:
    """Row-major, and in this machine's byte order."""
    if array.dtype.kind not in "biuf":
        raise RosecError(f"{what} holds {array.dtype}, and not real numbers or booleans")
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")
