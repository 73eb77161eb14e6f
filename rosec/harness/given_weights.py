"""New weights for a function in Python, in any of the forms that a caller may have them."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto

from rosec import frontend, weights_file
from rosec.dialects.arrays import Array, Blob
from rosec.dialects.parameters import Parameters
from rosec.errors import RosecError
from rosec.text import printable

Weights: TypeAlias = (
    str | os.PathLike[str] | bytes | ModelProto | Mapping[str, ArrayLike] | ArrayLike
)


def file_with(own: Parameters, weights: Weights) -> bytes:
    """A weights file with the names of `own`, and the values of `weights`."""
    return weights_file.encoded(replace(own, tensors=(*map(Blob, _values(own, weights)),)))


def _values(own: Parameters, weights: Weights) -> list[Array]:
    if isinstance(weights, str | os.PathLike):
        return weights_file.matched(own, _read(Path(weights)))
    if isinstance(weights, bytes | bytearray | memoryview):
        return weights_file.matched(own, weights_file.decoded(bytes(weights)))
    if isinstance(weights, ModelProto):
        return weights_file.matched(own, frontend.parameters_of(weights))
    arrays = [each.array for each in own.tensors]
    if isinstance(weights, Mapping):
        numbers = {name: number for number, name in enumerate(own.names)}
        for name, given in weights.items():
            subject = f"'{printable(str(name))}'"
            if name not in numbers:
                raise RosecError(f"{subject} is not one of the function's parameters")
            arrays[numbers[name]] = _reals(subject, arrays[numbers[name]].shape, given)
        return arrays
    flat = _reals("the vector of parameters", (own.offsets[-1],), weights)
    return [
        flat[at : at + x.size].reshape(x.shape) for at, x in zip(own.offsets, arrays, strict=False)
    ]


def _read(path: Path) -> Parameters:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise RosecError(f"cannot read {path}: {error.strerror}") from None
    if weights_file.is_weights(content):
        return weights_file.decoded(content)
    return frontend.parameters_of(frontend.load_model(path))


def _reals(subject: str, shape: tuple[int, ...], given: object) -> Array:
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise RosecError(f"{subject} was given no array: {error}") from None
    if array.dtype.kind not in "fiu" or np.ma.is_masked(given):
        raise RosecError(f"{subject} takes real numbers, none of them masked")
    if array.shape != shape:
        raise RosecError(f"{subject} is {[*shape]}, and was given shape {[*array.shape]}")
    return array.astype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)
