"""Keeps the values of weights out of the code, so that a retrained model's file fits it."""

import zlib
from collections import Counter
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntAttr, ModuleOp
from xdsl.passes import ModulePass

from rosec.dialects import nn
from rosec.dialects.base import source_name


@dataclass(frozen=True)
class MarkWeights(ModulePass):
    """Number the real constants as weights, on whose values no later pass may rely.

    Those of rank 0 are left out: exporters write the numbers of a formula so.
    """

    name = "mark-weights"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        constants = (each for each in op.walk() if isinstance(each, nn.ConstantOp))
        weights = (each for each in constants if each.type.dtype.kind == "f" and each.type.shape)
        seen = Counter[str]()
        for weight in weights:
            # By name, so that a derivative's number is the model's and the two share one copy.
            seen[name := source_name(weight)] += 1
            weight.weight = IntAttr(zlib.crc32(f"{name} {seen[name]}".encode()))
