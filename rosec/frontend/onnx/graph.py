"""The walk over a graph's nodes, into subgraphs and functions."""

from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, NodeProto

from rosec.building import limits
from rosec.building.builder import check, current
from rosec.building.tensor import Tensor, constant, stored, vector
from rosec.dialects.arrays import Array
from rosec.dialects.index import Dim
from rosec.errors import Faults, RosecError
from rosec.frontend import known
from rosec.frontend.faults import refusing
from rosec.frontend.noise import Noise
from rosec.frontend.onnx import definitions
from rosec.frontend.onnx.definitions import Definition, Functions, Opsets
from rosec.frontend.onnx.labels import keeps_strings, moved_labels, stored_labels
from rosec.frontend.onnx.order import describe, in_order, label, names_read, needed
from rosec.frontend.onnx.parameters import Key, learned_attributes
from rosec.frontend.onnx.ranks import UnsureRanks
from rosec.frontend.onnx.table import Operator
from rosec.frontend.onnx.tensors import element_type, to_array
from rosec.frontend.onnx.values import Labels, Unavailable, Value

_LONGEST_SHAPE_TENSOR = 64


@dataclass
class Walk:
    """What all the scopes of one import share."""

    functions: Functions
    nodes_imported: int = 0
    from_sizes: set[Tensor] = field(default_factory=set)
    """Small tensors that are computed from shapes."""
    uncounted: set[int] = field(default_factory=set)
    """Hashes of the bodies of loops that data end. Nested ones are not tried as scans again."""
    ranks: UnsureRanks = field(default_factory=UnsureRanks)


@dataclass(frozen=True)
class Scope:
    walk: Walk
    opsets: Opsets
    values: ChainMap[str, Value] = field(default_factory=ChainMap)
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)
    """Of the function call that is being expanded."""
    prefix: str = ""
    """What comes before the names of nodes in a function."""
    anonymous: bool = False
    """Inside ONNX's own functions, every operation takes the name of the call."""
    depth: int = 0
    noise: Noise = field(default_factory=Noise)

    def nested(self, **changes: Any) -> "Scope":
        limits.check_nesting(self.depth + 1)
        return replace(self, depth=self.depth + 1, **changes)

    def stored(self, key: Key, array: Array) -> Tensor:
        """A function has names of its own, and none of its numbers is a parameter."""
        return constant(array) if self.prefix else stored(key, array)

    def tensor(self, name: str, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Value:
        if isinstance(tensor, onnx.TensorProto) and tensor.data_type == onnx.TensorProto.STRING:
            return stored_labels(tensor)
        return self.stored(name, to_array(tensor))

    def read(self, name: str) -> Value:
        check(not name or name in self.values, f"nothing defines '{name}'")
        value = self.values[name] if name else None
        if isinstance(value, Unavailable) and value.reason:
            raise RosecError(f"'{name}' cannot be used: {value.reason}")
        return value


@dataclass(frozen=True)
class Subgraph:
    """A graph attribute. Calling it builds its operations in the current block."""

    graph: onnx.GraphProto
    scope: Scope

    def on_trip(self, trip: Tensor | Dim) -> "Subgraph":
        """As the body of a loop, whose random nodes draw anew in each trip."""
        return Subgraph(self.graph, replace(self.scope, noise=self.scope.noise.on_trip(trip)))

    def __call__(self, *arguments: Any) -> list[Any]:
        names = [value.name for value in self.graph.input]
        check(
            len(names) == len(arguments),
            f"its body takes {len(names)} inputs, not {len(arguments)}",
        )
        values = self.scope.values.new_child(dict(zip(names, arguments, strict=True)))
        outputs = [value.name for value in self.graph.output]
        results = import_graph(self.graph, outputs, self.scope.nested(values=values))
        self.scope.walk.ranks.insist(results)
        return results


def import_graph(graph: onnx.GraphProto, outputs: Sequence[str], scope: Scope) -> list[Value]:
    tensors: dict[str, Any] = {tensor.name: tensor for tensor in graph.initializer}
    tensors.update({sparse.values.name: sparse for sparse in graph.sparse_initializer})
    for name, tensor in tensors.items():
        if name not in scope.values.maps[0]:
            with current().located(str(name)):
                try:
                    scope.values[name] = scope.tensor(name, tensor)
                except RosecError as error:
                    scope.values[name] = Unavailable(str(error))
    return _import_nodes(graph.node, outputs, scope)


def _import_nodes(nodes: Sequence[NodeProto], outputs: Sequence[str], scope: Scope) -> list[Value]:
    nodes, read = needed(nodes, outputs)
    scope.walk.nodes_imported += len(nodes)
    limits.check_nodes(scope.walk.nodes_imported)
    faults: list[str] = []
    for node in in_order(nodes):
        results: Sequence[Value] = [Unavailable()] * len(node.output)
        try:
            results = _import_node(node, read, scope) or results
        except limits.LimitError:
            raise
        except RosecError as error:
            lines = error.lines if isinstance(error, Faults) else [str(error)]
            faults += [line if scope.anonymous else f"{describe(node)}: {line}" for line in lines]
        for position, name in enumerate(node.output):
            check(not name or name not in scope.values.maps[0], f"'{name}' is defined twice")
            missing = Unavailable(f"output {position} of {node.op_type} is not supported")
            scope.values[name] = results[position] if position < len(results) else missing
    if faults:
        raise Faults(faults)
    return [scope.read(name) for name in outputs]


def _import_node(node: NodeProto, read: Collection[str], scope: Scope) -> Sequence[Value] | None:
    """The node's results, or None if they are lost to a fault that was reported before."""
    attributes = _resolve_attributes(node, scope)
    definition = definitions.find(node, attributes, scope.opsets, scope.walk.functions)
    inputs = [scope.read(name) for name in node.input]
    if any(scope.values.get(name) == Unavailable() for name in names_read(node)):
        if nested := definitions.unsupported_inside(node, scope.opsets, scope.walk.functions):
            raise Faults(nested)
        return None
    name = scope.prefix if scope.anonymous else scope.prefix + label(node)
    first = next(filter(None, node.output))
    scope = replace(scope, noise=scope.noise.of_node(str(first), name))
    with current().located(name):
        if not isinstance(definition.meaning, Operator):
            return _expand(definition, node, inputs, attributes, name, read, scope)
        if node.op_type == "Constant" and "value" in attributes and not scope.prefix:
            return [scope.tensor(node.output[0], attributes["value"].t)]
        attributes = {**definition.defaults, **attributes}
        results = _apply(definition.meaning, definition.opset, node, inputs, attributes, scope)
        tensors = [value for value in inputs if isinstance(value, Tensor)]
        if node.op_type in ("Shape", "Size") or not scope.walk.from_sizes.isdisjoint(tensors):
            results = [_settle(value, scope.walk) for value in results]
        scope.walk.ranks.follow(node, inputs, results)
        return results


def _resolve_attributes(node: NodeProto, scope: Scope) -> dict[str, AttributeProto]:
    attributes = {}
    for attribute in node.attribute:
        if not attribute.ref_attr_name:
            attributes[attribute.name] = attribute
        elif attribute.ref_attr_name in scope.attributes:
            attributes[attribute.name] = scope.attributes[attribute.ref_attr_name]
    return attributes


_THRESHOLDS = ("nodes_values_as_tensor", "nodes_splits", "membership_values")
"""Of trees, which round them in the direction that each test needs, under any `--precision`."""


def _attribute_value(attribute: AttributeProto, scope: Scope) -> Any:
    match attribute.type:
        case AttributeProto.GRAPH:
            return Subgraph(attribute.g, scope)
        case AttributeProto.TENSOR:
            return to_array(attribute.t, as_stored=attribute.name in _THRESHOLDS)
        case AttributeProto.SPARSE_TENSOR:
            return to_array(attribute.sparse_tensor)
        case AttributeProto.STRING:
            return attribute.s.decode(errors="replace")
        case AttributeProto.STRINGS:
            return [text.decode(errors="replace") for text in attribute.strings]
    return onnx.helper.get_attribute_value(attribute)


def _apply(
    operator: Operator,
    opset: int,
    node: NodeProto,
    inputs: list[Value],
    attributes: Mapping[str, AttributeProto],
    scope: Scope,
) -> list[Value]:
    while inputs and inputs[-1] is None and not node.input[len(inputs) - 1]:
        inputs = inputs[:-1]
    if labels := moved_labels(node, inputs):
        if keeps_strings(node):
            return [labels]
        (moved,) = _apply(operator, opset, node, [labels.indices, *inputs[1:]], attributes, scope)
        assert isinstance(moved, Tensor)
        return [Labels(moved, labels.names)]
    plain = all(value is None or isinstance(value, Tensor) for value in inputs)
    check(plain or operator.structured, "it takes tensors, not sequences")
    halves = operator.wide and any(_has_type(value, np.float16) for value in inputs)
    arguments = _converted(inputs, np.float16, np.float32) if halves else inputs
    context = {"opset": opset, "outputs": len(node.output), "noise": scope.noise}
    keywords: dict[str, Any] = {
        key: value for key, value in context.items() if key in operator.parameters
    }
    with refusing(inputs, "attributes"):
        keywords.update({key: _attribute_value(value, scope) for key, value in attributes.items()})
        for key, attribute in learned_attributes(node).items():
            numbers = np.array(attribute.floats, element_type(onnx.TensorProto.FLOAT))
            keywords[attribute.name] = scope.stored(key, numbers)
        built = operator.build(*arguments, **keywords)
    results = built if isinstance(built, list) else [built]
    return _converted(results, np.float32, np.float16) if halves else results


def _has_type(value: Value, dtype: type) -> bool:
    return isinstance(value, Tensor) and value.dtype == dtype


def _converted(values: Sequence[Any], source: type, target: type) -> list[Value]:
    return [value.cast(target) if _has_type(value, source) else value for value in values]


def _settle(value: Value, walk: Walk) -> Value:
    """Restate a piece of a shape directly, so that it mentions only the sizes it depends on."""
    if not isinstance(value, Tensor) or value.size not in range(_LONGEST_SHAPE_TENSOR + 1):
        return value
    elements = known.elements(value)
    if elements is None:
        return value
    if elements.dtype != object:
        return constant(elements)
    if (dims := known.maybe_dims(value)) is not None:
        value = vector(dims, value.dtype).reshape(value.shape)
    walk.from_sizes.add(value)
    return value


def _expand(
    definition: Definition,
    node: NodeProto,
    inputs: list[Value],
    attributes: Mapping[str, AttributeProto],
    name: str,
    read: Collection[str],
    scope: Scope,
) -> list[Value]:
    builtin = not isinstance(definition.meaning, onnx.FunctionProto)
    function = definitions.body(definition, node, attributes, inputs)
    check(len(inputs) <= len(function.input), f"the function takes {len(function.input)} inputs")
    inputs = inputs + [None] * (len(function.input) - len(inputs))
    anonymous = builtin or scope.anonymous
    inner = scope.nested(
        opsets={**scope.opsets, **definitions.opsets_of(function)},
        values=ChainMap(dict(zip(function.input, inputs, strict=True))),
        attributes={**definition.defaults, **attributes},
        prefix=name if anonymous else f"{name}/",
        anonymous=anonymous,
    )
    builder, precision = current(), current().precision
    if builtin and inputs and _has_type(inputs[0], np.float64):
        # ONNX's bodies compute their constants in float32 whatever the operands are.
        builder.precision = np.dtype(np.float64)
    pairs = zip(function.output, node.output, strict=False)
    wanted = [own if outer in read else "" for own, outer in pairs]
    try:
        return _import_nodes(function.node, wanted, inner)
    finally:
        builder.precision = precision
