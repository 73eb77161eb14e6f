"""Turns reshapes, transposes, slices, broadcasts and coordinates into index arithmetic."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, kernel, nn, scalar
from rosec.dialects.base import body_of
from rosec.dialects.index import Shape
from rosec.dialects.interface import entry_function
from rosec.dialects.types import dtype_of
from rosec.passes.kernel.body import Body
from rosec.passes.kernel.rebuild import Rebuilder
from rosec.passes.rewriting import kernels, loads, remove_dead

_MOST_ATOMS = 48
"""Reshapes between transposes nest their quotients, and would double an index each time."""
_MOST_WIDENING_STEPS = 6
"""Enough to dequantise: the casts of a weight, a zero point and a scale, and their arithmetic."""


@dataclass(frozen=True)
class FoldViews(ModulePass):
    """Inline kernels that compute nothing into all their readers."""

    name = "fold-views"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        # In program order, so a gather whose coordinates have folded is seen to be a view.
        for each in kernels(block):
            if any(_view_behind(load) for load in loads(each)):
                _ThroughViews().rebuild(each)
        remove_dead(block)


def _view_behind(load: kernel.LoadOp) -> kernel.GenericOp | None:
    """The producer, if its element is one load, one constant or one index expression."""
    producer = load.tensor.owner
    if not isinstance(producer, kernel.GenericOp) or not producer.is_formula:
        return None
    if _widens_bytes(producer):
        return producer
    only = body_of(producer).first_op
    assert only is not None
    if only.next_op is not producer.store or only.regions:
        return None
    atoms = (atom for dim in getattr(only, "indices", ()) for atom in index.nested_atoms(dim))
    return producer if sum(1 for _ in atoms) <= _MOST_ATOMS else None


def _widens_bytes(op: kernel.GenericOp) -> bool:
    """Bytes as int32, or 8-bit weights on their way to real values: too large to keep in memory."""
    ops, sources = list(body_of(op).ops), [load.tensor for load in loads(op)]
    if op.reductions or not any(dtype_of(x).name in ("int8", "uint8") for x in sources):
        return False
    applied = [inner.function.data for inner in ops if isinstance(inner, scalar.ApplyOp)]
    if all(nn.constant_value(x) is not None for x in sources):
        return set(applied) <= {"cast", "sub", "mul"} and len(applied) <= _MOST_WIDENING_STEPS
    is_plain = applied == ["cast"] and len(ops) == 3
    return is_plain and (dtype_of(sources[0]).name, dtype_of(op.result).name) == ("int8", "int32")


class _ThroughViews(Rebuilder):
    def load(self, body: Body, op: kernel.LoadOp, indices: Shape) -> SSAValue:
        if view := _view_behind(op):
            # A view stores each iteration at its own indices, so those of the load are its point.
            return self.inline(body, view, indices)[0]
        return super().load(body, op, indices)
