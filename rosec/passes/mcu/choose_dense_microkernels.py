"""Hands float products of one vector and a constant matrix to `runtime/kernels/`.

With one vector, each weight is loaded for a single use, and the routine loads several at once,
which C compilers never do. This runs on kernels because only `shrink-sequences` makes a recurrent
layer's input projection such a product. What followed the sums is left for `fuse`. So is the bias,
which lets a tangent share the weights.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, kernel, nn, scalar
from rosec.dialects.arrays import Blob
from rosec.dialects.base import body_of, yielded
from rosec.dialects.interface import entry_function
from rosec.dialects.microkernel.dense import DenseF32
from rosec.dialects.parameters import Recipe
from rosec.dialects.types import (
    TensorType,
    dtype_of,
    expression,
    extent_of,
    shape_of,
    type_of,
    variable,
)
from rosec.machine import machine_for
from rosec.passes import rewriting
from rosec.passes.kernel.body import Body
from rosec.passes.kernel.footprint import is_packable, is_schedulable, nominal
from rosec.passes.levels import Level
from rosec.passes.mcu.calls import padded

_FEWEST_FILTERS = DenseF32.TILE
"""A layer with less than one whole tile gains nothing."""
_FEWEST_INPUTS = 4

_Weights = tuple[Blob, Recipe | None]


@dataclass(frozen=True)
class ChooseDenseMicrokernels(ModulePass):
    """Replace the sums of float32 dense layers on one row with calls of a microkernel."""

    name = "choose-dense-microkernels"
    takes = (Level.NN, Level.KERNEL)

    cpu: str = "native"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block, machine = body_of(entry_function(op)), machine_for(self.cpu)
        if not machine.has_fpu:
            return
        stored: dict[_Weights, SSAValue] = {}

        def store(weights: _Weights, layer: Operation) -> SSAValue:
            """Once, since the steps of an unrolled recurrent layer share theirs."""
            if weights not in stored:
                constant = nn.ConstantOp(weights[0].array, weights[1]).at(layer)
                block.insert_op_before(constant, block.first_op or layer)
                stored[weights] = constant.result
            return stored[weights]

        for each in rewriting.kernels(block):
            for sums in each.reductions if is_schedulable(each) and not each.whole_axes else ():
                if factors := _vector_and_matrix(each, sums):
                    _call(each, sums, *factors, store)
        rewriting.remove_dead(block)


def _vector_and_matrix(
    op: kernel.GenericOp, sums: kernel.ReduceOp
) -> tuple[kernel.LoadOp, kernel.LoadOp] | None:
    term = yielded(body_of(sums))[0].owner
    if not isinstance(term, scalar.ApplyOp) or dtype_of(term.result) != np.float32:
        return None
    loads = [x.owner for x in term.operands if isinstance(x.owner, kernel.LoadOp)]
    if (sums.function.data, term.function.data, len(loads)) != ("add", "mul", 2):
        return None
    x, weight = sorted(loads, key=is_packable)
    filters, inputs = (index.product(map(extent_of, each.axes)) for each in (op, sums))
    others = (at for at in rewriting.index_values(*x.indices) if at not in sums.axes)
    is_dense = (
        isinstance(filters * inputs, int)
        and is_packable(weight)
        and index.at_most(filters * inputs, type_of(weight.tensor).size)
        and not any(op.is_ancestor(at.owner) for at in others)
    )
    is_large = index.at_most(_FEWEST_FILTERS, filters) and index.at_most(_FEWEST_INPUTS, inputs)
    return (x, weight) if is_dense and is_large else None


def _call(
    op: kernel.GenericOp,
    sums: kernel.ReduceOp,
    x: kernel.LoadOp,
    weight: kernel.LoadOp,
    store: Callable[[_Weights, Operation], SSAValue],
) -> None:
    filters = math.prod(nominal(extent_of(axis)) for axis in op.axes)
    layout = rewriting.read_positions(weight, [*op.axes, *sums.axes])
    # Nothing reads the sums of the filters that fill up the last tile, so any weights will do.
    rows = padded(layout.reshape(filters, -1), DenseF32.SHORT_TILE)
    microkernel = DenseF32(inputs=rows.shape[1], filters=len(rows))
    tiles = np.split(rows, microkernel.tile_starts[1:])
    positions = np.concatenate([tile.T.ravel() for tile in tiles])
    values = Blob(rewriting.constant_at(weight.tensor, positions))
    weights = store((values, rewriting.picked_recipe(weight.tensor, positions)), op)
    operands, type = [_vector(op, sums, x), weights], TensorType.of(np.float32, [len(rows)])
    y = rewriting.insert_before(op, kernel.CallOp(microkernel, operands, [type]).at(op)).results[0]
    place = index.linearize(map(expression, op.axes), tuple(map(extent_of, op.axes)))
    rewriting.replace(sums, kernel.LoadOp(y, [place]))


def _vector(op: kernel.GenericOp, sums: kernel.ReduceOp, x: kernel.LoadOp) -> SSAValue:
    """A tensor that begins with what `x` reads, in that order."""
    extents = tuple(map(extent_of, sums.axes))
    in_order = index.linearize(map(expression, sums.axes), extents)
    if index.linearize(x.indices, shape_of(x.tensor)) == in_order:
        return x.tensor
    body = Body(extents)
    bound = dict(zip(map(variable, sums.axes), body.indices, strict=True))
    value = body.load(x.tensor, [index.substitute(dim, bound) for dim in x.indices])
    copy = body.finish(value, body.indices, TensorType.of(np.float32, extents))
    return rewriting.insert_before(op, copy.at(op)).result
