"""Stores the small 8-bit matrices of float recurrent layers as floats.

Widening a weight takes three times the instructions of its product, and a recurrent layer would do
that at every step. Other layers, and large matrices, keep the size that they were quantised for.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, nn
from rosec.dialects.base import body_of
from rosec.dialects.interface import entry_function
from rosec.dialects.types import type_of
from rosec.passes.levels import Level
from rosec.passes.nn.graph import Constants, Writer, arguments_of
from rosec.passes.rewriting import remove_dead, tensor_ops

_MOST_WEIGHTS = 16_384
"""Of one matrix, which then takes 48 KiB more."""
_DEEPEST = 6


@dataclass(frozen=True)
class WidenRecurrentWeights(ModulePass):
    """Dequantise at compile time the weights that each step of a recurrent layer reads."""

    name = "widen-recurrent-weights"
    takes = (Level.NN, Level.KERNEL)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block, known = body_of(entry_function(op)), Constants()
        for each in tensor_ops(block):
            if isinstance(each, nn.ContractOp) and each.type.dtype.kind == "f":
                weight = each.right
                is_small = index.at_most(type_of(weight).size, _MOST_WEIGHTS)
                is_wanted = is_small and _is_dequantized(weight) and _is_recurrent(each)
                if is_wanted and (values := known(weight)) is not None:
                    each.operands[1] = Writer(each).trained(values, values.dtype)
        remove_dead(block)


def _is_dequantized(x: SSAValue) -> bool:
    while isinstance(x.owner, nn.TensorOp) and x.owner.operands:
        if any(type_of(source).dtype.itemsize == 1 for source in arguments_of(x, "cast")):
            return True
        x = x.owner.operands[0]
    return False


def _is_recurrent(op: Operation) -> bool:
    """In a step, or the projection of the inputs that the steps read."""
    return any(isinstance(each.parent_op(), nn.ScanOp) for each in _downstream(op, _DEEPEST))


def _downstream(op: Operation, depth: int) -> Iterator[Operation]:
    yield op
    for use in op.results[0].uses if depth else ():
        if isinstance(use.operation, nn.MapOp | nn.ReshapeOp | nn.TransposeOp | nn.SliceOp):
            yield from _downstream(use.operation, depth - 1)
        elif isinstance(use.operation, nn.GatherOp):
            yield use.operation
