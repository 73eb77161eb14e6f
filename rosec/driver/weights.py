"""Between a model and its weights file. Only an image for firmware needs compiling."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from google.protobuf.message import EncodeError
from onnx import ModelProto

from rosec import checkpoint_file, weights_file
from rosec.dialects.arrays import Array, Blob
from rosec.dialects.parameters import Parameters
from rosec.dialects.status import Status
from rosec.driver.compilation import compile_model, trained_parameters
from rosec.errors import RosecError
from rosec.frontend import Model, parameters_of
from rosec.frontend.onnx import parameters as onnx_parameters
from rosec.frontend.onnx.separating import separated
from rosec.options import Options
from rosec.text import listed

_MOST_NAMED = 4

_log = logging.getLogger("rosec")


def file_of(model: Model) -> bytes:
    """`NAME.weights`, as any compilation for a host writes it."""
    if not (parameters := parameters_of(model)).tensors:
        raise RosecError(
            "the model has no real parameters for a file to hold; quantised weights are part of a "
            "host's code, and --target=mcu writes them as an image"
        )
    return weights_file.encoded(parameters)


def image_of(model: Model, options: Options) -> bytes:
    """`NAME.weights`, as a compilation for a microcontroller writes it."""
    plain = replace(options, weights="file", self_test=False, self_test_inputs={})
    artifact = compile_model(model, plain)
    return artifact.files[f"{artifact.name}.weights"]


def model_with(model: Model, path: Path) -> bytes:
    """The ONNX file of this model with the weights of that file, and no external data."""
    return _model_with(model, path, _read_file)


def model_trained_by_firmware(model: Model, options: Options, path: Path) -> bytes:
    """Likewise for a file with the bytes of a `NAME_parameters`."""
    trained = trained_parameters(model, options)
    return _model_with(model, path, lambda _, content: trained.decoded(content))


def file_from(model: Model, path: Path) -> bytes:
    """The model's weights file with the weights of a checkpoint, or of another such file."""
    own = parameters_of(model)
    with _about(path):
        values = _read_file(own, path.read_bytes())
    return weights_file.encoded(replace(own, tensors=(*map(Blob, values),)))


def _read_file(own: Parameters, content: bytes) -> list[Array]:
    if not weights_file.is_weights(content := checkpoint_file.weights_in(content)):
        raise RosecError(
            f"{Status.ERROR_FORMAT.meaning}; if firmware saved it, add --target=mcu --train and "
            "the other options that the firmware was compiled with"
        )
    return weights_file.matched(own, weights_file.decoded(content))


@contextmanager
def _about(path: Path) -> Iterator[None]:
    try:
        yield
    except RosecError as error:
        raise RosecError(f"{path}: {error}") from None


def _model_with(
    model: Model, path: Path, read: Callable[[Parameters, bytes], Sequence[Array]]
) -> bytes:
    if not isinstance(model, ModelProto):
        raise RosecError("--from writes ONNX, and needs an ONNX model")
    apart = separated(model)
    own = onnx_parameters.parameters_of(apart)
    with _about(path):
        given = read(own, path.read_bytes())
        values = weights_file.converted(own, given)
    rows = zip(own.names, given, values, strict=True)
    if rounded := [name for name, a, b in rows if not np.array_equal(a, b, equal_nan=True)]:
        names = listed(rounded[:_MOST_NAMED]) + ", ..." * (len(rounded) > _MOST_NAMED)
        _log.warning("warning: the file has more digits than the model's type keeps of %s", names)
    is_same = all(
        a.tobytes() == b.array.tobytes() for a, b in zip(values, own.tensors, strict=True)
    )
    try:
        result = model if is_same else onnx_parameters.with_values(apart, values)
        return bytes(result.SerializeToString())
    except (EncodeError, ValueError):
        raise RosecError("the model exceeds the 2 GiB that one ONNX file holds") from None
