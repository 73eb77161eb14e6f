"""The layers of a lowered module, and the nodes that their names stand for."""

from collections.abc import Collection

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from rosec.dialects import loop
from rosec.dialects.base import source_name
from rosec.dialects.interface import entry_function
from rosec.inspection.findings import UNNAMED

_JOINT = ", "
"""What the passes put between the names of the nodes that they fuse."""


def calls_of(module: ModuleOp) -> list[Operation]:
    """Of kernels and microkernels, in program order."""
    ops = entry_function(module).walk()
    return [op for op in ops if isinstance(op, func.CallOp | loop.CallOp)]


def layer_of(op: Operation) -> str:
    return source_name(op) or UNNAMED


def nodes_in(layer: str, known: Collection[str]) -> tuple[str, ...]:
    """A node's own name may hold the joint, so the longest that is known is taken each time."""
    pieces, found = layer.split(_JOINT), []
    while pieces:
        names = [_JOINT.join(pieces[:count]) for count in range(len(pieces), 0, -1)]
        name = next((name for name in names if name in known), None)
        found += [name] if name else []
        del pieces[: (name or "").count(_JOINT) + 1]
    return tuple(dict.fromkeys(found))
