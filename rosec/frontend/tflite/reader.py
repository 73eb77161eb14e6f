"""One reader for both formats, over the accessors of their published schema packages.

The accessors fail at an offset outside the file. Indices, counts and sizes are checked here.
"""

import importlib
import inspect
import math
import re
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from rosec.building import limits
from rosec.dialects.arrays import Array
from rosec.errors import RosecError
from rosec.frontend.names import DistinctNames
from rosec.frontend.tflite.custom_options import read_custom_options
from rosec.frontend.tflite.file import Declared, LiteModel, Node, Signature, Subgraph

T = TypeVar("T")

_SCHEMAS = {b"TFL3": "tflite", b"CIR0": "circle_schema.v0_10.circle"}
_NEWEST_VERSION = 3
_OMITTED = -1
_EMPTY_TABLE = struct.pack("<IHHi", 8, 4, 4, 4)
"""A table with no field, from which an accessor reads its default."""
_ONE_BYTE_CODES = 127


class _CorruptError(Exception):
    pass


def is_lite(content: bytes) -> bool:
    return content[4:8] in _SCHEMAS


def read_model(content: bytes, name: str = "the model") -> LiteModel:
    try:
        return _Reader(content).model()
    except _CorruptError as error:
        cause = str(error)
    except (struct.error, TypeError, ValueError, IndexError, OverflowError):
        cause = "an offset or a length reaches outside the file"
    raise RosecError(f"{name} is truncated or corrupt: {cause}; export or download it again")


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._is_circle = content[4:8] == b"CIR0"
        self._package = _SCHEMAS[content[4:8]]
        self._root = _member(self._package, "Model").GetRootAs(content)
        self._budget = 4 * len(content) + 4096
        self._nodes = 0
        self._labels = DistinctNames()

    def model(self) -> LiteModel:
        root = self._root
        if root.Version() > _NEWEST_VERSION:
            raise _CorruptError(f"its schema version is {root.Version()}")
        buffers = [self._data(each) for each in self._tables(root, "Buffers")]
        codes = [self._code(each) for each in self._tables(root, "OperatorCodes")]
        graphs = [self._subgraph(each, buffers, codes) for each in self._tables(root, "Subgraphs")]
        if not graphs:
            raise _CorruptError("it has no subgraph")
        signatures = tuple(map(self._signature, self._tables(root, "SignatureDefs")))
        return LiteModel(self._is_circle, tuple(graphs), signatures, self._content)

    def _spend(self, size: int) -> None:
        """Offsets may point to one place many times, so a small file could describe a vast one."""
        self._budget -= size
        if self._budget < 0:
            raise _CorruptError("its lists are longer than the file")

    def _tables(self, table: Any, field: str) -> Iterator[Any]:
        count = getattr(table, f"{field}Length")()
        self._spend(16 * count)
        return map(getattr(table, field), range(count))

    def _numbers(self, table: Any, field: str) -> Array:
        if table is None or getattr(table, f"{field}IsNone")():
            return np.zeros(0, np.int32)
        numbers: Array = getattr(table, f"{field}AsNumpy")()
        self._spend(len(numbers))
        return numbers

    def _text(self, text: bytes | None) -> str:
        self._spend(len(text or b""))
        return (text or b"").decode(errors="replace")

    def _data(self, buffer: Any) -> Array:
        # A file may keep its weights after the flatbuffer. An offset of 1 is a placeholder.
        if buffer.Offset() > 1:
            return np.frombuffer(self._content, np.uint8, buffer.Size(), buffer.Offset())
        return np.zeros(0, np.uint8) if buffer.DataIsNone() else np.asarray(buffer.DataAsNumpy())

    def _code(self, code: Any) -> tuple[str, bool]:
        # The field of one byte came first. circle's own operators are negative in both.
        old, new = code.DeprecatedBuiltinCode(), code.BuiltinCode()
        number = new if old == _ONE_BYTE_CODES or new else old
        name = _names(self._package, "BuiltinOperator").get(number, f"number {number}")
        return (self._text(code.CustomCode()), True) if name == "CUSTOM" else (name, False)

    def _signature(self, table: Any) -> Signature:
        inputs, outputs = (
            {self._text(each.Name()): each.TensorIndex() for each in self._tables(table, field)}
            for field in ("Inputs", "Outputs")
        )
        return Signature(self._text(table.SignatureKey()), table.SubgraphIndex(), inputs, outputs)

    def _subgraph(
        self, graph: Any, buffers: Sequence[Array], codes: Sequence[tuple[str, bool]]
    ) -> Subgraph:
        def code_of(operator: Any) -> tuple[str, bool]:
            return _at(codes, operator.OpcodeIndex(), "operator code")

        self._nodes += graph.OperatorsLength()
        listing = self._tables(graph, "Operators")
        limits.check_nodes(self._nodes)
        operators = [*listing]
        tensors = [
            self._tensor(*each, buffers) for each in enumerate(self._tables(graph, "Tensors"))
        ]
        for position, operator in enumerate(operators):
            for number in self._numbers(operator, "Outputs")[:1].tolist():
                first, (code, _) = _at(tensors, number, "tensor"), code_of(operator)
                label = self._labels.claim(first.label or f"{code} {position}")
                tensors[number] = replace(first, label=label)

        def listed(table: Any, field: str) -> tuple[Declared, ...]:
            return tuple(_at(tensors, n, "tensor") for n in self._numbers(table, field).tolist())

        def node(operator: Any) -> Node:
            inputs = tuple(
                None if number == _OMITTED else _at(tensors, number, "tensor")
                for number in self._numbers(operator, "Inputs").tolist()
            )
            outputs = listed(operator, "Outputs")
            name, is_custom = code_of(operator)
            if is_custom:
                options = read_custom_options(self._numbers(operator, "CustomOptions").tobytes())
                return Node(name, True, inputs, outputs, options, False)
            return Node(name, False, inputs, outputs, *self._options(operator))

        nodes = tuple(map(node, operators))
        return Subgraph(listed(graph, "Inputs"), listed(graph, "Outputs"), nodes)

    def _tensor(self, position: int, tensor: Any, buffers: Sequence[Array]) -> Declared:
        grid, number = tensor.Quantization(), tensor.Buffer()
        shape, signature = self._numbers(tensor, "Shape"), self._numbers(tensor, "ShapeSignature")
        type_name = _names(self._package, "TensorType").get(tensor.Type(), f"{tensor.Type()}")
        zeros = self._numbers(grid, "ZeroPoint")
        name = self._text(tensor.Name())
        declared = Declared(
            number=position,
            name=name,
            # The converter joins the names of all that it fused.
            label=name.partition(";")[0],
            type_name=type_name.lower(),
            shape=tuple(shape.tolist()),
            open_axes=frozenset(np.flatnonzero(signature < 0).tolist()),
            data=_at(buffers, number, "buffer") if number or buffers else np.zeros(0, np.uint8),
            scales=self._numbers(grid, "Scale"),
            zeros=zeros if len(zeros) else np.zeros(1, np.int64),
            channel_axis=grid.QuantizedDimension() if grid else 0,
            is_variable=bool(tensor.IsVariable()),
            is_sparse=tensor.Sparsity() is not None,
        )
        if len(shape) > limits.RANK or min(declared.shape, default=0) < 0:
            listed = list(declared.shape[: limits.RANK + 1])
            raise _CorruptError(f"the tensor {declared.name[:80]!r} has the shape {listed}")
        if grid and grid.DetailsType():
            raise RosecError(
                f"the tensor {declared.name[:80]!r} is quantised by blocks or in a way of its own; "
                "only one scale for a tensor, or for each channel, is supported"
            )
        return declared

    def _options(self, operator: Any) -> tuple[dict[str, Any], bool]:
        """With whether there are more, which the schema does not know."""
        kind = _names(self._package, "BuiltinOptions").get(operator.BuiltinOptionsType(), "NONE")
        table = operator.BuiltinOptions()
        if kind == "NONE" or table is None:
            return {}, False
        options = _member(self._package, kind)()
        options.Init(table.Bytes, table.Pos)
        found: dict[str, Any] = {}
        for name, (read, default) in _fields(self._package, kind).items():
            value = read(options)
            if isinstance(value, np.ndarray):
                self._spend(len(value))
                found[name] = tuple(value.tolist())
            elif value != default:
                found[name] = self._text(value) if isinstance(value, bytes) else value
        return found, self._sets_fields_from(table, _field_count(self._package, kind))

    def _sets_fields_from(self, table: Any, first: int) -> bool:
        """A table's vtable has its own size, the table's, and each field's offset or 0."""
        vtable = table.Pos - struct.unpack_from("<i", self._content, table.Pos)[0]
        (size,) = struct.unpack_from("<H", self._content, vtable)
        self._spend(size // 2)
        return any(self._content[vtable + 4 + 2 * first : vtable + size])


def _at(items: Sequence[T], number: int, kind: str) -> T:
    if not 0 <= number < len(items):
        raise _CorruptError(f"it refers to {kind} {number}, and has {len(items)}")
    return items[number]


@cache
def _member(package: str, name: str) -> Any:
    return getattr(importlib.import_module(f"{package}.{name}"), name)


@cache
def _names(package: str, enumeration: str) -> dict[int, str]:
    members = vars(_member(package, enumeration))
    return {number: name for name, number in members.items() if not name.startswith("_")}


@cache
def _fields(package: str, kind: str) -> Mapping[str, tuple[Callable[[Any], Any], Any]]:
    """The accessor and the default of each field of a table of options."""
    table = _member(package, kind)
    empty, fields = table.GetRootAs(_EMPTY_TABLE), {}
    for accessor, read in inspect.getmembers(table, inspect.isfunction):
        if read.__code__.co_argcount == 1 and not accessor.endswith(("Length", "IsNone")):
            name = re.sub("(?<!^)(?=[A-Z])", "_", accessor.removesuffix("AsNumpy")).lower()
            fields[name] = read, read(empty)
    return fields


@cache
def _field_count(package: str, kind: str) -> int:
    """With the deprecated ones, which have no accessor. Only the table's builder says."""
    counts: list[int] = []
    importlib.import_module(f"{package}.{kind}").Start(SimpleNamespace(StartObject=counts.append))
    return counts[0]


def stored_array(tensor: Declared) -> Array:
    """The value of a constant."""
    name, count, data = tensor.name, math.prod(tensor.shape), tensor.data
    if tensor.is_sparse:
        raise RosecError(f"'{name}' is stored sparsely; convert the model without sparsity")
    is_packed = tensor.type_name == "int4"
    size = (count + 1) // 2 if is_packed else count * tensor.dtype.itemsize
    if len(data) != size:
        raise RosecError(
            f"the file is corrupt or compressed: '{name}' has {len(data):,} bytes, and "
            f"{tensor.type_name}{list(tensor.shape)} takes {size:,}"
        )
    if is_packed:
        data = (np.stack([data << 4, data], 1).view(np.int8) >> 4).ravel()[:count]
    values = data != 0 if tensor.dtype == np.bool_ else data.view(tensor.dtype)
    return np.require(values, requirements="A").reshape(tensor.shape)
