"""Computes at compile time what does not depend on the inputs."""

import math
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, nn
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of, source_name
from rosec.dialects.interface import entry_function
from rosec.dialects.interpreter import Interpreter
from rosec.dialects.parameters import Recipe
from rosec.dialects.types import type_of
from rosec.passes.rewriting import erase, picked_recipe, remove_dead, replace, tensor_ops

_VIEWS = (nn.ReshapeOp, nn.TransposeOp, nn.SliceOp)

ANY_GROWTH = 2**62
"""For a pass that rearranges weights, which must never be left to run time."""


@dataclass(frozen=True)
class FoldConstants(ModulePass):
    """Evaluate operations on constants, unless the result would be much larger than they are."""

    name = "fold-constants"

    most_growth: int = 1 << 18
    """How many more elements than its operands a new constant may have."""
    keep_bytes: bool = False
    """Whether 8-bit matrices and filters stay so, and are widened where they are read."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        # Known, but cheaper to generate than to store. A user may still fold.
        generated: dict[SSAValue, Array] = {}
        for each in tensor_ops(block):
            values = [generated.get(value, nn.constant_value(value)) for value in each.operands]
            known = [value for value in values if value is not None]
            if len(known) == len(values) and self._is_foldable(each, known):
                (result,) = Interpreter().run(each, known)
                if result.size > 1 and _is_generated(each, generated):
                    generated[each.results[0]] = result
                else:
                    _materialize(each, known, result)
        remove_dead(block)

    def _is_foldable(self, op: Operation, operands: list[Array]) -> bool:
        if isinstance(op, nn.IndexOp):
            return isinstance(op.indices[0], int)
        if not isinstance(op, nn.TensorOp) or isinstance(op, nn.ConstantOp):
            return False
        if self.keep_bytes and _widens_weights(op, operands):
            return False
        allowed = sum(operand.size for operand in operands) + self.most_growth
        return op.is_fixed and index.at_most(op.type.size, allowed)


def _widens_weights(op: nn.TensorOp, operands: list[Array]) -> bool:
    if not isinstance(op, nn.MapOp) or op.function.data != "cast" or op.type.dtype.itemsize == 1:
        return False
    return operands[0].dtype.name in ("int8", "uint8") and operands[0].squeeze().ndim > 1


def _is_generated(op: Operation, generated: dict[SSAValue, Array]) -> bool:
    """Broadcasts, and coordinates that later become plain address arithmetic."""
    if isinstance(op, nn.IotaOp | nn.BroadcastOp):
        return True
    large = [value for value in op.operands if type_of(value).size != 1]
    if not large or any(value not in generated for value in large):
        return False
    is_integral = all(type_of(v).dtype.kind in "ib" for v in (*op.operands, *op.results))
    return isinstance(op, _VIEWS) or (isinstance(op, nn.MapOp) and is_integral)


def _is_replaceable(value: SSAValue) -> bool:
    return isinstance(value.owner, Operation) and nn.recipe_for(value.owner) is not None


def _recipe(op: Operation, operands: list[Array]) -> Recipe | None:
    is_movement = isinstance(op, (*_VIEWS, nn.GatherOp))
    if (
        is_movement
        and nn.recipe_of(op.operands[0])
        and not any(map(_is_replaceable, op.operands[1:]))
    ):
        shape = Interpreter().numbers(type_of(op.operands[0]).shape)
        (positions,) = Interpreter().run(
            op, [np.arange(math.prod(shape)).reshape(shape), *operands[1:]]
        )
        return picked_recipe(op.operands[0], positions)
    return nn.recipe_for(op)


def _materialize(op: Operation, operands: list[Array], array: Array) -> None:
    sources = dict.fromkeys(value.owner for value in op.operands)
    constant = replace(op, nn.ConstantOp(array, _recipe(op, operands) if array.size else None))
    for source in sources:
        if isinstance(source, nn.ConstantOp):
            if source.data.array.size == array.size and source_name(source):
                constant.at(source)
            # At once, so that a chain of folds does not hold a copy of the weights for each.
            if source.result.first_use is None:
                erase(source)
