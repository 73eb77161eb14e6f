"""What a model keeps from one call to the next: its variables, and its operators' memories."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import DTypeLike

from rosec.building import limits
from rosec.building.builder import check, current
from rosec.dialects.arrays import Array
from rosec.errors import Faults, RosecError
from rosec.frontend import known
from rosec.frontend.faults import refusing
from rosec.frontend.tflite.file import Declared, LiteModel, Node, Subgraph
from rosec.frontend.tflite.graph import Walk, describe
from rosec.frontend.tflite.table import operators
from rosec.frontend.tflite.values import Handle, Memory, Variable, element_type

_CALLS = (
    "cond_subgraph_index",
    "body_subgraph_index",
    "then_subgraph_index",
    "else_subgraph_index",
)


def first_values(model: LiteModel) -> dict[Variable, Array]:
    """Of every variable, after any subgraph that CALL_ONCE names has run."""
    values: dict[Variable, Array] = {}
    nodes = list(_nodes_with_handles(model, model.subgraphs[0]))
    # Micro clears a resource variable to the zero point of the first tensor assigned to it.
    assigned = {
        handle: node.inputs[-1]
        for node, handle in reversed(nodes)
        if node.operator == "ASSIGN_VARIABLE" and handle
    }
    for node, handle in nodes:
        if node.operator == "READ_VARIABLE" and handle and node.outputs and handle not in values:
            like = assigned.get(handle) or node.outputs[0]
            values[handle] = _cleared(node.outputs[0], like.grid.zero if like.is_quantized else 0)
        for tensor in node.inputs:
            if tensor and tensor.is_variable and tensor not in values:
                zero = tensor.grid.zero if tensor.type_name == "int8" else 0
                values[tensor] = _cleared(tensor, zero)
        values.update(_first_memory(node))
    walk = Walk(model, is_starting=True)
    for node in model.subgraphs[0].nodes:
        if node.operator == "CALL_ONCE":
            walk.call(model.subgraph(node.options.get("init_subgraph_index", 0)), [])
    for key, value in walk.variables.items():
        values[key] = known.array(value, "first value of a variable")
    return values


def written_by(
    model: LiteModel, graphs: Sequence[Subgraph], among: Sequence[Variable]
) -> list[Variable]:
    """The variables that these subgraphs, or those that they call, may change."""
    written: set[Variable | Node | None] = set()
    for node, handle in _nodes_with_handles(model, *graphs):
        written.add(node)
        written.update(tensor for tensor in node.inputs if tensor and tensor.is_variable)
        if node.operator == "ASSIGN_VARIABLE":
            # A handle that arrives as an argument could be any.
            written.update([handle] if handle else (x for x in among if isinstance(x, Handle)))
    return [x for x in among if (x.node if isinstance(x, Memory) else x) in written]


def variable_name(variable: Variable) -> str:
    if isinstance(variable, Memory):
        results = variable.node.outputs
        return f"{results[0].label if results else ''}/memory_{variable.number}"
    return variable.shared_name if isinstance(variable, Handle) else variable.name


def _cleared(tensor: Declared, value: int) -> Array:
    return _filled(f"the variable '{tensor.name}'", tensor.shape, element_type(tensor), value)


def _filled(subject: str, shape: tuple[int, ...], dtype: DTypeLike, value: int) -> Array:
    limits.check_shape(shape)
    count, most = math.prod(shape), limits.EVALUATED_TOTAL
    check(count <= most, f"{subject} exceeds the limit of {most:,} elements")
    current().reserve(count * np.dtype(dtype).itemsize)
    return np.full(shape, value, dtype)


def _first_memory(node: Node) -> dict[Variable, Array]:
    remembers = operators(node.is_custom)[node.operator].remembers
    if remembers is None:
        return {}
    try:
        with refusing((), "options"):
            check(node.inputs and node.inputs[0], "an input is missing")
            layouts = enumerate(remembers(node.inputs[0], **node.options))
            return {Memory(node, n): _filled("its memory", *layout, 0) for n, layout in layouts}
    except RosecError as error:
        raise Faults([f"{describe(node)}: {error}"]) from None


def _nodes_with_handles(
    model: LiteModel, *graphs: Subgraph
) -> Iterator[tuple[Node, Handle | None]]:
    """Every node that may run, with the handle that is its first input, if its subgraph made it."""
    pending, seen = list(graphs), set(graphs)
    while pending:
        handles: dict[Declared | None, Handle] = {}
        for node in pending.pop().nodes:
            if node.operator == "VAR_HANDLE" and node.outputs:
                names = (node.options.get(key, "") for key in ("container", "shared_name"))
                handles[node.outputs[0]] = Handle(*names)
            for called in (
                model.subgraph(node.options[key]) for key in _CALLS if key in node.options
            ):
                if called not in seen:
                    seen.add(called)
                    pending.append(called)
            yield node, handles.get(node.inputs[0]) if node.inputs else None
