"""What a graph's nodes are called, and the order in which they can run."""

import copy
import graphlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

import onnx

from rosec.errors import RosecError
from rosec.frontend.names import DistinctNames
from rosec.frontend.onnx.table import qualified


def label(node: onnx.NodeProto) -> str:
    return str(node.name or " ".join(map(str, [node.op_type, *node.output[:1]])))


def describe(node: onnx.NodeProto) -> str:
    return f"node '{label(node)}' ({qualified(node.domain, node.op_type)})"


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    """The node's inputs, and the outer values that its subgraphs capture."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.GRAPH:
            graph = attribute.g
            own = {value.name for value in (*graph.input, *graph.initializer)}
            own.update(name for inner in graph.node for name in inner.output)
            _, read = needed(graph.node, [value.name for value in graph.output])
            yield from (name for name in read if name not in own)


def needed(
    nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]
) -> tuple[list[onnx.NodeProto], Collection[str]]:
    """The nodes that these outputs need, and the names of all that is read."""
    producers = defaultdict(list)
    for position, node in enumerate(nodes):
        for name in node.output:
            producers[name].append(position)
    kept, read, pending = set[int](), dict[str, None](), [*filter(None, outputs)]
    while pending:
        read[name := pending.pop()] = None
        for position in producers.pop(name, ()):
            if position not in kept:
                kept.add(position)
                pending += names_read(nodes[position])
    return [nodes[position] for position in sorted(kept)], read


def _with_distinct_labels(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    names = DistinctNames()
    for node in nodes:
        if (name := names.claim(label(node))) != label(node):
            node = copy.deepcopy(node)
            node.name = name
        yield node


def in_order(nodes: Sequence[onnx.NodeProto]) -> Sequence[onnx.NodeProto]:
    """ONNX asks for sorted nodes with distinct names, but graph editors append copies of theirs."""
    nodes = [*_with_distinct_labels(nodes)]
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers:
                raise RosecError(f"the value '{name}' is computed twice")
            producers[name] = position
    needs = {
        position: [producers[name] for name in names_read(node) if name in producers]
        for position, node in enumerate(nodes)
    }
    if all(earlier < position for position in needs for earlier in needs[position]):
        return nodes
    try:
        return [nodes[position] for position in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        cycle = ", ".join(f"'{label(nodes[position])}'" for position in error.args[1][1:9])
        raise RosecError(f"the nodes {cycle} form a cycle; export the model again") from None
