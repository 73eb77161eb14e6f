"""Sums the products of small integers in float32, where no dot-product instruction can be had.

A vector of floats takes a product and a sum in one instruction, and one of int32 needs two slower
ones. The bits stay the same: float32 holds every whole number up to 2**24, in any order of the sum.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import nn
from rosec.dialects.base import body_of
from rosec.dialects.interface import entry_function
from rosec.dialects.types import dtype_of
from rosec.passes.nn.fold_constants import FoldConstants
from rosec.passes.nn.graph import Writer, arguments_of
from rosec.passes.nn.quantized.bounds import magnitude, unwrapped_magnitude
from rosec.passes.remarks import remark
from rosec.passes.rewriting import forward, remove_dead, tensor_ops

_LARGEST_WHOLE, _LARGEST_IN_BFLOAT16 = 2**24, 2**8


@dataclass(frozen=True)
class SumInFloats(ModulePass):
    """Compute int32 contractions and convolutions in float32, where that is exact."""

    name = "sum-in-floats"

    bf16: bool = False
    """Whether the operands of float32 products will be rounded, so that only small ones may be."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        sums = [each for each in tensor_ops(block) if isinstance(each, nn.ContractOp | nn.ConvOp)]
        sums = [each for each in sums if each.type.dtype == np.int32]
        for each in [each for each in sums if _is_exact(each, self.bf16)]:
            write = Writer(each)
            floats = write.repeated(each, *(_as_floats(x, write) for x in each.operands))
            forward(each, [write(nn.MapOp("unchecked_cast", [floats], each.type.dtype))])
        if sums:
            remove_dead(block)
            FoldConstants().apply(ctx, op)


def _is_exact(op: nn.ContractOp | nn.ConvOp, bf16: bool) -> bool:
    total, factor = unwrapped_magnitude(op), max(map(magnitude, op.operands))
    most = _LARGEST_IN_BFLOAT16 if bf16 else _LARGEST_WHOLE
    if total is not None and total <= _LARGEST_WHOLE and factor <= most:
        return True
    remark(op, "summed in int32: float32 might round its sums")
    return False


def _as_floats(x: SSAValue, write: Writer) -> SSAValue:
    """Before any padding, so that the layer before can store them where they belong."""
    if (inner := arguments_of(x, "cast")) and dtype_of(inner[0]) == np.int8:
        return _as_floats(inner[0], write)
    if isinstance(op := x.owner, nn.PadOp):
        return write.repeated(op, *(_as_floats(each, write) for each in op.operands))
    return write.cast(x, np.float32)
