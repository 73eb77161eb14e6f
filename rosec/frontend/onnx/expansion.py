"""How many nodes a model has once its functions are expanded, found without expanding them."""

from collections.abc import Iterable, Sequence

import onnx

from rosec.building import limits
from rosec.frontend.onnx.definitions import Functions
from rosec.frontend.onnx.order import needed


def check_expansion(graph: onnx.GraphProto, outputs: Sequence[str], functions: Functions) -> None:
    """Refuse what would pass the limits on nodes and nesting, before anything is built."""
    sizes: dict[tuple[str, str, str], int] = {}

    def size(nodes: Iterable[onnx.NodeProto], depth: int) -> int:
        limits.check_nesting(depth)
        total = 0
        for node in nodes:
            key = (node.domain, node.op_type, node.overload)
            if key in functions and key not in sizes:
                sizes[key] = size(functions[key].node, depth + 1)
            total += 1 + sizes.get(key, 0)
            total += sum(size(a.g.node, depth + 1) for a in node.attribute if a.HasField("g"))
            limits.check_nodes(total)
        return total

    size(needed(graph.node, outputs)[0], 0)
