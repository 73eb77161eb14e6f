"""Parsing an ONNX file, and reading its external data."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath

import onnx
from google.protobuf.message import DecodeError

from rosec.building import limits
from rosec.errors import RosecError


def parse_onnx(content: bytes, path: Path) -> onnx.ModelProto:
    """The model with all its weights. A name that ends in `.onnxtxt` means ONNX's text syntax."""
    model = _parse(content, path)
    try:
        _load_external_data(model, path)
    except OSError as error:
        raise RosecError(f"cannot read {error.filename or path}: {error.strerror}") from None
    return model


def _parse(content: bytes, path: Path) -> onnx.ModelProto:
    try:
        if path.suffix == ".onnxtxt":
            return onnx.parser.parse_model(content.decode())
        model = onnx.load_model_from_string(content)
    except (onnx.parser.ParseError, UnicodeDecodeError) as error:
        raise RosecError(f"{path} is not in ONNX's text syntax: {error}") from None
    except DecodeError as error:
        # Protobuf's own limit on depth lies just above ours.
        if "MaxDepth" in str(error):
            limits.check_nesting(limits.NESTING + 1)
        model = onnx.ModelProto()
    if not model.HasField("graph"):
        raise RosecError(
            f"{path} is truncated, corrupt or not an ONNX, TensorFlow Lite or circle model; "
            "export or download it again"
        )
    return model


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """The nodes, and those of their subgraphs."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                yield from all_nodes(attribute.g.node)


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    yield from model.graph.initializer
    for body in (model.graph.node, *(function.node for function in model.functions)):
        for node in all_nodes(body):
            for attribute in node.attribute:
                yield from (attribute.t, *attribute.g.initializer)


def _load_external_data(model: onnx.ModelProto, path: Path) -> None:
    # onnx's own loader refuses symbolic links, of which download caches are made.
    external = [t for t in _tensors(model) if t.data_location == onnx.TensorProto.EXTERNAL]
    places = [_place(tensor, path) for tensor in external]
    limits.check_weights(sum(length for _, _, length in places))
    for tensor, (source, offset, length) in zip(external, places, strict=True):
        with source.open("rb") as file:
            file.seek(offset)
            tensor.raw_data = file.read(length)
        tensor.ClearField("data_location")
        del tensor.external_data[:]


def _place(tensor: onnx.TensorProto, model: Path) -> tuple[Path, int, int]:
    """The file, offset and length of a tensor's data."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    path = _external_path(model, str(entries.get("location", "")))
    try:
        offset = int(entries.get("offset", 0))
        length = int(entries.get("length", 0)) or _byte_count(tensor)
    except (ValueError, KeyError):
        offset = length = -1
    if min(offset, length) < 0:
        raise RosecError(f"the external data entry of '{tensor.name}' is corrupt; export it again")
    if offset + length > path.stat().st_size:
        raise RosecError(
            f"{path} is truncated: it ends inside the weight '{tensor.name}'; copy it again"
        )
    return path, offset, length


def _byte_count(tensor: onnx.TensorProto) -> int:
    return math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize


def _external_path(model: Path, location: str) -> Path:
    # Windows' rules take both kinds of slash, and drive letters.
    written = PureWindowsPath(location)
    if written.anchor or ".." in written.parts or "\0" in location:
        raise RosecError(
            f"the external data location {location!r} is absolute or outside the model's folder; "
            "save the model again with its data beside it"
        )
    # If the model is a link, its data lies beside the link or beside what that points to.
    paths = [each.parent / PurePosixPath(*written.parts) for each in (model, model.resolve())]
    for path in paths:
        if path.is_file():
            return path
    raise RosecError(f"the external data file {paths[0]} is missing; copy it along with the model")
