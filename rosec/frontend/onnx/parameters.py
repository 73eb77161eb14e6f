"""Which tensors of an ONNX model are its parameters. It depends on the file alone."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto

from rosec.dialects.arrays import Array, Blob
from rosec.dialects.parameters import Parameters, architecture_of
from rosec.errors import RosecError
from rosec.frontend.onnx.loading import all_nodes
from rosec.frontend.onnx.table import ML
from rosec.frontend.onnx.tensors import stored_array
from rosec.text import printable

_REALS = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)
_BYTES = (TensorProto.INT8, TensorProto.UINT8)
_LEARNED = {
    "Imputer": ("imputed_value_floats",),
    "LinearClassifier": ("coefficients", "intercepts"),
    "LinearRegressor": ("coefficients", "intercepts"),
    "Scaler": ("offset", "scale"),
}
"""Trees and support vector machines are left out: fitting one again changes its structure."""

Key: TypeAlias = str | tuple[str, str]
"""A tensor's name, or a node's first output and one of its attributes."""
Holder: TypeAlias = TensorProto | AttributeProto


def graphs_of(model: ModelProto) -> Iterator[GraphProto]:
    yield model.graph
    for node in all_nodes(model.graph.node):
        yield from (each.g for each in node.attribute if each.type == AttributeProto.GRAPH)


def _stored(model: ModelProto) -> dict[str, TensorProto]:
    """Initializers and `Constant` nodes, but for those whose name two subgraphs define."""
    found = [(each.name, each) for graph in graphs_of(model) for each in graph.initializer]
    for node in all_nodes(model.graph.node):
        if node.op_type == "Constant" and len(node.output) == 1:
            found += ((node.output[0], each.t) for each in node.attribute if each.name == "value")
    counts = Counter(name for name, _ in found)
    return {name: tensor for name, tensor in found if counts[name] == 1}


def real_tensors(model: ModelProto, least_rank: int = 1) -> dict[str, TensorProto]:
    """Those of rank 0 are no parameters: exporters write the numbers of a formula so."""
    return {
        name: tensor
        for name, tensor in _stored(model).items()
        if tensor.data_type in _REALS
        and len(tensor.dims) >= least_rank
        and min(tensor.dims, default=1) > 0
    }


def learned_attributes(node: NodeProto) -> dict[tuple[str, str], AttributeProto]:
    """`ai.onnx.ml` keeps in attributes what other operators take as inputs."""
    names = _LEARNED.get(node.op_type, ()) if node.domain == ML and node.output else ()
    found = {each.name: each for each in node.attribute if each.floats}
    return {(node.output[0], name): found[name] for name in names if name in found}


def _uses(model: ModelProto) -> list[tuple[Key, Holder]]:
    tensors, uses = real_tensors(model), list[tuple[Key, Holder]]()
    for node in all_nodes(model.graph.node):
        uses += ((name, tensors[name]) for name in node.input if name in tensors)
        uses += learned_attributes(node).items()
    outputs = (each.name for graph in graphs_of(model) for each in graph.output)
    return uses + [(name, tensors[name]) for name in outputs if name in tensors]


def numbers_of(model: ModelProto) -> dict[Key, int]:
    return {key: number for number, key in enumerate(dict(_uses(model)))}


def trained_keys(model: ModelProto) -> set[Key]:
    """Of the parameters, and of all that a quantiser adds: bytes, biases and scales of any rank."""
    stored, nodes = _stored(model), [*all_nodes(model.graph.node)]
    readers = [
        node for node in nodes if re.search("QLinear|Quantize|QGemm|Integer", node.op_type, re.I)
    ]
    # Dynamic quantisation leaves the weights' scale to a plain product.
    readers += [node for node in nodes if readers and node.op_type == "Mul"]
    names = (name for node in readers for name in node.input if name in stored)
    in_bytes = (name for name, x in stored.items() if x.data_type in _BYTES)
    return {
        *numbers_of(model),
        *in_bytes,
        *(n for n in names if stored[n].data_type != TensorProto.INT64),
    }


def _name(key: Key) -> str:
    return ".".join(map(str, key)) if isinstance(key, tuple) else str(key)


def values_of(key: Key, holder: Holder) -> Array:
    if isinstance(holder, AttributeProto):
        return np.array(holder.floats, np.float32)
    try:
        return stored_array(holder)
    except RosecError as error:
        raise RosecError(f"'{printable(_name(key))}' cannot be used: {error}") from None


def parameters_of(model: ModelProto) -> Parameters:
    """Of a model that has been `separated`."""
    uses, numbers = _uses(model), numbers_of(model)
    return Parameters(
        tuple(map(_name, numbers)),
        tuple(Blob(values_of(key, holder)) for key, holder in dict(uses).items()),
        tuple(numbers[key] for key, _ in uses),
        architecture_of(_Description(model).parts()),
    )


def with_values(model: ModelProto, values: Sequence[Array]) -> ModelProto:
    """A copy with these for its parameters. Each has the shape and type of the one it replaces."""
    copy = ModelProto()
    copy.CopyFrom(model)
    for holder, array in zip(dict(_uses(copy)).values(), values, strict=True):
        if isinstance(holder, AttributeProto):
            holder.floats[:] = array.tolist()
            continue
        for field in ("float_data", "double_data", "int32_data"):
            holder.ClearField(field)
        holder.raw_data = array.astype(array.dtype.newbyteorder("<")).tobytes()
    return copy


class _Description:
    """What decides a model's function. A value goes by its number, and a constant by its bytes."""

    def __init__(self, model: ModelProto, function: FunctionProto | None = None) -> None:
        """A function has names of its own, and none of its numbers is a parameter."""
        self._model, self._function, self._numbered = model, function, 0
        self._stored, real = ({}, {}) if function else (_stored(model), real_tensors(model))
        self._labels: dict[str, object] = {
            name: "parameter" if name in real else _digest(tensor)
            for name, tensor in self._stored.items()
        }

    def parts(self) -> Iterator[object]:
        if function := self._function:
            yield function.domain, function.name, function.overload, self._define(*function.input)
            yield sorted((each.domain, each.version) for each in function.opset_import)
            yield from self._attributes([*function.attribute_proto])
            yield from self._nodes([*function.node])
            yield [*map(self._labels.get, function.output)]
            return
        used = {node.domain for node in all_nodes(self._model.graph.node)}
        yield sorted((s.domain, s.version) for s in self._model.opset_import if s.domain in used)
        for each in self._model.functions:
            yield from _Description(self._model, each).parts()
        yield from self._graph(self._model.graph)

    def _define(self, *names: str) -> int:
        for name in filter(None, names):
            self._labels[name], self._numbered = self._numbered, self._numbered + 1
        return len(names)

    def _graph(self, graph: GraphProto) -> Iterator[object]:
        yield self._define(*(each.name for each in graph.input if each.name not in self._stored))
        for tensor in (each for each in graph.initializer if each.name not in self._stored):
            self._labels[tensor.name] = _digest(tensor)
        for sparse in graph.sparse_initializer:
            self._labels[sparse.values.name] = _digest(sparse.values), _digest(sparse.indices)
        yield from self._nodes([*graph.node])
        yield [self._labels.get(each.name) for each in graph.output]

    def _nodes(self, nodes: list[NodeProto]) -> Iterator[object]:
        for node in nodes:
            if node.op_type == "Constant" and self._stored.keys() & node.output:
                continue
            if node.op_type == "Identity" and len(node.input) == len(node.output) == 1:
                self._labels[node.output[0]] = self._labels.get(node.input[0])
                continue
            operator = f"{node.op_type}:{node.overload}" if node.overload else node.op_type
            yield node.domain, operator, [*map(self._labels.get, node.input)]
            learned = [] if self._function else [name for _, name in learned_attributes(node)]
            yield from learned
            yield from self._attributes([a for a in node.attribute if a.name not in learned])
            yield self._define(*node.output)

    def _attributes(self, attributes: list[AttributeProto]) -> Iterator[object]:
        for attribute in sorted(attributes, key=lambda each: each.name):
            yield attribute.name, attribute.ref_attr_name
            if attribute.type == AttributeProto.GRAPH:
                yield from self._graph(attribute.g)
            elif attribute.type == AttributeProto.TENSOR:
                yield _digest(attribute.t)
            elif attribute.type == AttributeProto.SPARSE_TENSOR:
                sparse = attribute.sparse_tensor
                yield _digest(sparse.values), _digest(sparse.indices)
            else:
                yield attribute.f, attribute.i, attribute.s
                yield [*attribute.floats], [*attribute.ints], [*attribute.strings]


def _digest(tensor: TensorProto) -> str:
    try:
        array = onnx.numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError):
        return "unreadable"  # The importer refuses it if anything reads it.
    content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
    return f"{tensor.data_type} {[*tensor.dims]} {hashlib.sha256(content).hexdigest()}"
