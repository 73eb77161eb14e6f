"""The part of a model that some outputs need."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from rosec.frontend.tflite.file import Declared, LiteModel, Node, Subgraph


def pruned(model: LiteModel, outputs: Iterable[Declared]) -> LiteModel:
    """With these outputs. A subgraph that nothing calls keeps its number, and has no nodes."""
    assigns = any(node.operator == "ASSIGN_VARIABLE" for node in model.nodes)
    graphs = [replace(model.subgraphs[0], outputs=(*outputs,)), *model.subgraphs[1:]]
    kept, pending = dict[int, tuple[Node, ...]](), [0]
    while pending:
        if (number := pending.pop()) not in kept and 0 <= number < len(graphs):
            kept[number] = _needed(graphs[number], assigns)
            pending += (called for node in kept[number] for called in _calls(node))
    subgraphs = (replace(graph, nodes=kept.get(number, ())) for number, graph in enumerate(graphs))
    return replace(model, subgraphs=(*subgraphs,))


def _needed(graph: Subgraph, assigns: bool) -> tuple[Node, ...]:
    """What may change a variable is needed too, since a later call may read that."""
    read, nodes = set[Declared | None](graph.outputs), []
    for node in reversed(graph.nodes):
        has_variable = any(x and x.is_variable for x in (*node.inputs, *node.outputs))
        has_effect = not node.outputs or has_variable or (assigns and any(_calls(node)))
        if has_effect or not read.isdisjoint(node.outputs):
            read.update(node.inputs)
            nodes.append(node)
    return (*reversed(nodes),)


def _calls(node: Node) -> Iterator[int]:
    options = {} if node.is_custom else node.options
    return (number for name, number in options.items() if name.endswith("_subgraph_index"))
