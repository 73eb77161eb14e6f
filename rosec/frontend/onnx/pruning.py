"""The part of a model that some outputs need, for ONNX Runtime. The importer skips the rest."""

from collections.abc import Sequence

import onnx

from rosec.frontend.onnx.order import needed
from rosec.frontend.onnx.parameters import graphs_of


def pruned(model: onnx.ModelProto, outputs: Sequence[str]) -> onnx.ModelProto:
    """A copy with these outputs, or with all if none is named."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for position in reversed(range(len(copy.graph.output))):
        if outputs and copy.graph.output[position].name not in outputs:
            del copy.graph.output[position]
    for graph in reversed([*graphs_of(copy)]):
        nodes = [*graph.node]
        kept = {*map(id, needed(nodes, [each.name for each in graph.output])[0])}
        for position in reversed(range(len(nodes))):
            if id(nodes[position]) not in kept:
                del graph.node[position]
    return copy
