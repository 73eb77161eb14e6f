"""Stores float64 weights as float32, where that loses nothing and fetching them is the work.

A network that was trained in float32 and is run in float64 has such weights. One sample uses each
of them once, so its time goes by their bytes as soon as they outgrow L1. Weights that may be
replaced stay wide, because the next ones may not fit.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from rosec.dialects import kernel, nn, scalar
from rosec.dialects.base import body_of
from rosec.dialects.interface import entry_function
from rosec.dialects.types import dtype_of, extent_of
from rosec.machine import machine_for
from rosec.passes import rewriting
from rosec.passes.kernel.footprint import is_packable, weight_bytes


@dataclass(frozen=True)
class NarrowWeights(ModulePass):
    """Widen weights as they are loaded, in float64 kernels that use each of them once."""

    name = "narrow-weights"

    cpu: str = "native"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        streamed = {each: _streamed_loads(each) for each in rewriting.kernels(block)}
        total = sum(weight_bytes(each) for each, loads in streamed.items() if loads)
        if total > machine_for(self.cpu).l1_bytes:
            for each, loads in streamed.items():
                for load in loads:
                    _narrow(each, load)


def _streamed_loads(op: kernel.GenericOp) -> list[kernel.LoadOp]:
    axes = {axis for axis in op.axes if extent_of(axis) != 1}
    return [
        load
        for reduction in op.reductions
        for load in rewriting.loads(reduction)
        if dtype_of(load.result) == np.float64 and is_packable(load)
        if nn.recipe_of(load.tensor) is None
        if axes.issubset(rewriting.index_values(*load.indices))
    ]


def _narrow(op: kernel.GenericOp, load: kernel.LoadOp) -> None:
    source = load.tensor.owner
    assert isinstance(source, nn.ConstantOp)
    with np.errstate(over="ignore"):
        narrow = source.data.array.astype(np.float32)
    if np.array_equal(narrow, source.data.array):
        weights = rewriting.insert_before(op, nn.ConstantOp(narrow).at(source)).result
        value = rewriting.insert_before(load, kernel.LoadOp(weights, load.indices)).result
        rewriting.replace(load, scalar.ApplyOp("cast", [value], dtype_of(load.result)))
        if source.result.first_use is None:
            rewriting.erase(source)
