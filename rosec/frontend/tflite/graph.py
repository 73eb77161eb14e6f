"""The walk over a subgraph's nodes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rosec.building import limits
from rosec.building.builder import check, current
from rosec.building.tensor import Tensor, stored
from rosec.errors import Faults, RosecError
from rosec.frontend.faults import refusing
from rosec.frontend.tflite.file import Declared, LiteModel, Node, Subgraph
from rosec.frontend.tflite.reader import stored_array
from rosec.frontend.tflite.table import Operator, operators
from rosec.frontend.tflite.values import Input, Memory, Piece, Value, Variable, element_type

_CONTEXT = ("walk", "outputs", "out", "memory")
"""The keywords of an operator that are no options."""


@dataclass
class Walk:
    """What all the subgraphs of one import share."""

    model: LiteModel
    variables: dict[Variable, Tensor] = field(default_factory=dict)
    """The value of each, at the node that is being imported."""
    is_starting: bool = False
    """In the subgraph that creates variables. Elsewhere, one that nothing reads is dropped."""
    has_other_shapes: bool = False
    """Whether some result has had another size than the file declares."""
    _nodes_imported: int = 0
    _depth: int = 0

    def call(self, graph: Subgraph, arguments: Sequence[Value]) -> list[Value]:
        """Build a subgraph's operations in the current block."""
        count = len(graph.inputs)
        check(count == len(arguments), f"its subgraph takes {count} inputs, not {len(arguments)}")
        self._nodes_imported += len(graph.nodes) + 1
        limits.check_nodes(self._nodes_imported)
        limits.check_nesting(self._depth)
        self._depth += 1
        try:
            return self._import(graph, dict(zip(graph.inputs, arguments, strict=True)))
        finally:
            self._depth -= 1

    def _import(self, graph: Subgraph, values: dict[Declared, Value]) -> list[Value]:
        faults: list[str] = []
        lost: set[Declared | None] = set()
        for node in graph.nodes:
            try:
                if lost.isdisjoint(node.inputs):
                    values.update(zip(node.outputs, self._results(node, values), strict=True))
                    continue
            except limits.LimitError:
                raise
            except RosecError as error:
                lines = error.lines if isinstance(error, Faults) else [str(error)]
                faults += [f"{describe(node)}: {line}" for line in lines]
            lost.update(node.outputs)
        if faults:
            raise Faults(faults)
        return [self._read(output, values) for output in graph.outputs]

    def _read(self, tensor: Declared, values: dict[Declared, Value]) -> Value:
        if tensor in self.variables:
            return self.variables[tensor]
        if tensor not in values:
            check(len(tensor.data) or 0 in tensor.shape, f"nothing defines '{tensor.name}'")
            limits.check_shape(tensor.shape)
            current().reserve(len(tensor.data))
            with current().located(label(tensor)), np.errstate(over="ignore"):
                values[tensor] = stored(tensor, stored_array(tensor).astype(element_type(tensor)))
        return values[tensor]

    def _results(self, node: Node, values: dict[Declared, Value]) -> list[Value]:
        operator = operators(node.is_custom)[node.operator]
        inputs: list[Value | None] = []
        for declared in node.inputs:
            value = self._read(declared, values) if declared else None
            inputs.append(
                Input(value, declared) if declared and isinstance(value, Tensor) else value
            )
        while inputs and inputs[-1] is None:
            inputs.pop()
        own = self._memory_of(node) if operator.remembers else []
        memory, out = [self.variables[key] for key in own], [*node.outputs, None][0]
        context = {"walk": self, "outputs": node.outputs, "out": out, "memory": memory}
        with refusing(inputs, "options"):
            check(not node.has_newer_options, "it has an option that is newer than rosec's schema")
            check(own or not operator.remembers, "it has a memory, so CALL_ONCE cannot run it")
            _check_inputs(node, operator, inputs)
            with current().located(label(node.outputs[0]) if node.outputs else node.operator):
                results = _checked(node, _apply(operator, inputs, node.options, context))
            self.variables.update(zip(own, memory, strict=True))
            self.has_other_shapes |= any(map(_has_other_size, results, node.outputs))
            return results

    def _memory_of(self, node: Node) -> list[Memory]:
        return [key for key in self.variables if isinstance(key, Memory) and key.node is node]


def check_operators(model: LiteModel) -> None:
    """Name every operator that has no definition, in whichever subgraph."""
    faults = [f"{describe(node)}: {why}" for node in model.nodes if (why := _why_undefined(node))]
    if faults:
        raise Faults(faults)


def _why_undefined(node: Node) -> str | None:
    operator = operators(node.is_custom).get(node.operator)
    if operator is None:
        return _why_unknown(node)
    if not node.is_custom:
        return None
    # Micro finds these by their places in the alphabet, so one more or one less moves the others.
    named = operator.signature.parameters.values()
    wanted = [x.name for x in named if x.kind == x.KEYWORD_ONLY and x.name not in _CONTEXT]
    for name in node.options:
        if name not in wanted:
            return f"the option {name[:80]!r} is not supported"
    for name in wanted:
        if node.options.get(name) is None:
            return f"the option {name} is missing, or no whole number"
    return None


def _why_unknown(node: Node) -> str:
    if not node.is_custom:
        return f"the operator {node.operator} is not supported"
    if node.operator.startswith("Flex"):
        return (
            f"{node.operator} is a Flex operator, which needs TensorFlow itself; "
            "convert the model without SELECT_TF_OPS, and with a fixed batch size"
        )
    return f"the custom operator {node.operator} is not supported"


def label(tensor: Declared) -> str:
    return tensor.label


def describe(node: Node) -> str:
    name = label(node.outputs[0]) if node.outputs else ""
    return f"node '{name}' ({node.operator})" if name else f"node ({node.operator})"


def _check_inputs(node: Node, operator: Operator, inputs: Sequence[Value | None]) -> None:
    if node.operator != "CONCATENATION" and any(isinstance(x, Piece) for x in inputs):
        raise RosecError("a shape changes from one trip of a loop to the next")
    if operator.types:
        data = [*node.inputs, None, None, None][operator.data]
        check(data, "an input is missing")
        name = data.type_name if data else ""
        check(name in operator.types, f"it takes {', '.join(operator.types)}, not {name}")


def _apply(
    operator: Operator,
    inputs: Sequence[Value | None],
    options: Mapping[str, Any],
    context: Mapping[str, Any],
) -> Any:
    named = operator.signature.parameters
    takes_all = any(each.kind == each.VAR_KEYWORD for each in named.values())
    keywords = {name: options[name] for name in options if name not in operator.ignores}
    for name, value in keywords.items():
        check(takes_all or name in named, f"the option {name}={value!r} is not supported")
    keywords.update({name: value for name, value in context.items() if name in named})
    # Scales that overflow are refused where they become multipliers.
    with np.errstate(all="ignore"):
        return operator.build(*inputs, **keywords)


def _checked(node: Node, built: Any) -> list[Value]:
    results = built if isinstance(built, list) else [built]
    count = len(node.outputs)
    check(len(results) == count, f"it has {len(results)} results, and the file lists {count}")
    for result, declared in zip(results, node.outputs, strict=True):
        if isinstance(result, Tensor) and result.dtype != element_type(declared):
            raise RosecError(f"a result of {declared.type_name} is not supported for these inputs")
    return results


def _has_other_size(result: Value, declared: Declared) -> bool:
    if isinstance(result, Tensor):
        return result.size != math.prod(declared.shape)
    return isinstance(result, Piece)
