"""Which tensors of an ONNX model are its parameters. It depends on the file alone."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import onnx
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto

from rosec.dialects.arrays import Array, Blob
from rosec.dialects.parameters import Parameters, architecture_of
from rosec.errors import RosecError
from rosec.frontend.onnx.loading import all_nodes
from rosec.frontend.onnx.tensors import stored_array
from rosec.text import printable

_REALS = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)


def _graphs(model: ModelProto) -> Iterator[GraphProto]:
    yield model.graph
    for node in all_nodes(model.graph.node):
        yield from (each.g for each in node.attribute if each.type == AttributeProto.GRAPH)


def _stored(model: ModelProto) -> dict[str, TensorProto]:
    """Initializers and `Constant` nodes, but for those whose name two subgraphs define."""
    found = [(each.name, each) for graph in _graphs(model) for each in graph.initializer]
    for node in all_nodes(model.graph.node):
        if node.op_type == "Constant" and len(node.output) == 1:
            found += ((node.output[0], each.t) for each in node.attribute if each.name == "value")
    counts = Counter(name for name, _ in found)
    return {name: tensor for name, tensor in found if counts[name] == 1}


def real_tensors(model: ModelProto) -> dict[str, TensorProto]:
    """Those of rank 0 are left out: exporters write the numbers of a formula so."""
    return {
        name: tensor
        for name, tensor in _stored(model).items()
        if tensor.data_type in _REALS and min(tensor.dims, default=0) > 0
    }


def separated(model: ModelProto) -> ModelProto:
    """The model with a tensor for each parameter, where the exporter has merged equal ones.

    PyTorch's older exporter leaves an `Identity` in the place of the one that it drops. The newer
    leaves no trace, but a shared tensor of one repeated value is a layer that was never trained.
    """
    tensors = real_tensors(model)
    readers = Counter(name for node in all_nodes(model.graph.node) for name in node.input)
    fresh = {name for name in tensors if readers[name] > 1 and _is_uniform(_values(name, tensors))}
    outputs = {each.name for graph in _graphs(model) for each in graph.output}

    def is_alias(node: NodeProto) -> bool:
        is_identity = node.op_type == "Identity" and len(node.input) == len(node.output) == 1
        return is_identity and node.input[0] in tensors and node.output[0] not in outputs

    if not fresh and not any(map(is_alias, model.graph.node)):
        return model
    copy, taken = ModelProto(), {*readers, *outputs, *_stored(model)}
    copy.CopyFrom(model)

    def add(name: str, like: str) -> None:
        copy.graph.initializer.append(tensors[like])
        copy.graph.initializer[-1].name = name
        taken.add(name)

    for position in reversed(range(len(copy.graph.node))):
        if is_alias(node := copy.graph.node[position]):
            add(node.output[0], like=node.input[0])
            del copy.graph.node[position]
    seen = Counter[str]()
    for node in all_nodes(copy.graph.node):
        for position, name in enumerate(node.input):
            seen[name] += 1
            if name in fresh and seen[name] > 1:
                node.input[position] = f"{name}.{seen[name]}"
                while node.input[position] in taken:
                    node.input[position] += "_"
                add(node.input[position], like=name)
    return copy


def _values(name: str, tensors: dict[str, TensorProto]) -> Array:
    try:
        return stored_array(tensors[name])
    except RosecError as error:
        raise RosecError(f"'{printable(str(name))}' cannot be used: {error}") from None


def _is_uniform(array: Array) -> bool:
    return bool(np.all(array == array.flat[0]))


def _uses(model: ModelProto, tensors: dict[str, TensorProto]) -> list[str]:
    reads = [name for node in all_nodes(model.graph.node) for name in node.input]
    reads += (each.name for graph in _graphs(model) for each in graph.output)
    return [name for name in reads if name in tensors]


def parameters_of(model: ModelProto) -> Parameters:
    """Of a model that has been `separated`."""
    uses = _uses(model, tensors := real_tensors(model))
    numbers = {name: number for number, name in enumerate(dict.fromkeys(uses))}
    return Parameters(
        tuple(map(str, numbers)),
        tuple(Blob(_values(name, tensors)) for name in numbers),
        tuple(numbers[name] for name in uses),
        architecture_of(_Description(model).parts()),
    )


def with_values(model: ModelProto, values: Sequence[Array]) -> ModelProto:
    """A copy with these for its parameters. Each has the shape and type of the one it replaces."""
    copy = ModelProto()
    copy.CopyFrom(model)
    tensors = real_tensors(copy)
    for name, array in zip(dict.fromkeys(_uses(copy, tensors)), values, strict=True):
        for field in ("float_data", "double_data", "int32_data"):
            tensors[name].ClearField(field)
        tensors[name].raw_data = array.astype(array.dtype.newbyteorder("<")).tobytes()
    return copy


class _Description:
    """What decides a model's function. A value goes by its number, and a constant by its bytes."""

    def __init__(self, model: ModelProto) -> None:
        self._model, self._stored, self._numbered = model, _stored(model), 0
        real = real_tensors(model)
        self._labels: dict[str, object] = {
            name: "parameter" if name in real else _digest(tensor)
            for name, tensor in self._stored.items()
        }

    def parts(self) -> Iterator[object]:
        used = {node.domain for node in all_nodes(self._model.graph.node)}
        yield sorted((s.domain, s.version) for s in self._model.opset_import if s.domain in used)
        for function in self._model.functions:
            yield function.domain, function.name, self._define(*function.input)
            yield from self._nodes([*function.node])
            yield [*map(self._labels.get, function.output)]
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
            yield node.domain, node.op_type, [*map(self._labels.get, node.input)]
            for attribute in sorted(node.attribute, key=lambda each: each.name):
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
            yield self._define(*node.output)


def _digest(tensor: TensorProto) -> str:
    try:
        array = onnx.numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError):
        return "unreadable"  # The importer refuses it if anything reads it.
    content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
    return f"{tensor.data_type} {[*tensor.dims]} {hashlib.sha256(content).hexdigest()}"
