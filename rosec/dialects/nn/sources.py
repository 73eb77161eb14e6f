"""Operations that make a tensor from no other."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import DictionaryAttr, ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    opt_attr_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from rosec.dialects import base, syntax
from rosec.dialects.arrays import Array, ArrayData, Blob
from rosec.dialects.base import Dims, IndexedOp, check
from rosec.dialects.index import Dim
from rosec.dialects.interface import Interface
from rosec.dialects.nn.base import TensorOp
from rosec.dialects.parameters import (
    Computed,
    Given,
    Recipe,
    RecipeAttr,
    Trained,
    parse_recipe,
    print_recipe,
)
from rosec.dialects.types import IndexType, TensorType, tensor_type_of

FOURIER_TABLE = StringAttr("roots of unity")
"""The note on a constant whose error is absolute: its zeros are sines, which others round."""


@irdl_op_definition
class ConstantOp(TensorOp):
    """`nn.constant [1.0, 2.0] : f32[2]`

    With `from RECIPE` its values may be replaced after compiling, so no code may depend on them.
    """

    name = "nn.constant"
    data = prop_def(ArrayData)
    recipe = opt_prop_def(RecipeAttr)
    note = opt_attr_def(StringAttr)

    def __init__(self, array: ArrayLike, recipe: Recipe | None = None) -> None:
        data = ArrayData(Blob(array))
        type = TensorType.of(data.array.dtype, data.array.shape)
        self.setup((), [type], data=data, recipe=RecipeAttr(recipe) if recipe else None)

    @classmethod
    def trained(cls, array: Array, is_retrainable: bool = True) -> Self:
        """Numbers that differ from one training to the next, which matters if `is_retrainable`."""
        type = TensorType.of(array.dtype, array.shape)
        return cls(array, Trained(type) if is_retrainable and array.size else None)

    def infer(self) -> TensorType:
        return TensorType.of(self.data.array.dtype, self.data.array.shape)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.data.text}")
        print_recipe(printer, self.recipe)
        base.print_note(printer, self.note)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        constant = cls(ArrayData.parse_text(parser).array, parse_recipe(parser))
        constant.note = base.parse_note(parser)
        return constant


def constant_value(value: SSAValue) -> Array | None:
    return value.owner.data.array if isinstance(value.owner, ConstantOp) else None


def recipe_of(value: SSAValue) -> Recipe | None:
    """That of a constant which may be replaced."""
    recipe = value.owner.recipe if isinstance(value.owner, ConstantOp) else None
    return None if recipe is None else recipe.data


def parameter_number(value: SSAValue) -> int | None:
    """That of a constant which is one of the model's parameters, as its file has it."""
    recipe = recipe_of(value)
    return recipe.number if isinstance(recipe, Given) else None


def final_value(value: SSAValue) -> Array | None:
    """That of a constant which may become part of the code."""
    return constant_value(value) if recipe_of(value) is None else None


def recipe_for(op: Operation) -> Recipe | None:
    """For the result of operations on constants, or None if no constant may be replaced."""

    @cache
    def visit(value: SSAValue) -> tuple[Recipe, bool]:
        if recipe := recipe_of(value):
            return recipe, True
        owner = value.owner
        assert isinstance(owner, Operation)
        operands = [visit(each) for each in owner.operands]
        parts, properties = tuple(part for part, _ in operands), DictionaryAttr(owner.properties)
        recipe = Computed(owner.name, properties, parts, tensor_type_of(value))
        return recipe, any(is_replaceable for _, is_replaceable in operands)

    recipe, is_replaceable = visit(op.results[0])
    return recipe if is_replaceable else None


def fix_parameters(module: ModuleOp, numbers: Collection[int] | None = None) -> None:
    """Let the code rely on these parameters, or on all. Other values for them are then refused."""
    interface = Interface.of(module)
    if (parameters := interface.parameters) is None:
        return
    fixed = parameters.fixed.union(range(len(parameters.names)) if numbers is None else numbers)
    replace(interface, parameters=replace(parameters, fixed=fixed)).attach(module)
    for op in module.walk():
        recipe = op.recipe.data if isinstance(op, ConstantOp) and op.recipe else None
        if isinstance(recipe, Given) and recipe.number in fixed:
            del op.properties["recipe"]


def embed_parameters(module: ModuleOp) -> None:
    """Make them constants like any other: of the code, or of a firmware's image."""
    if not Interface.of(module).is_retrainable:
        fix_parameters(module)
    replace(Interface.of(module), parameters=None).attach(module)


@irdl_op_definition
class IotaOp(TensorOp):
    """0, 1, 2, ... as a vector of i64."""

    name = "nn.iota"

    def __init__(self, extent: Dim) -> None:
        self.define((), TensorType.of(np.int64, [extent]))

    def infer(self) -> TensorType:
        check(len(self.type.shape) == 1, "iota is a vector")
        return TensorType.of(np.int64, self.type.shape)


@irdl_op_definition
class IndexOp(IndexedOp):
    """`nn.index [seq - %t - 1]`: an expression of sizes and scan counters, as an i64 of rank 0."""

    name = "nn.index"
    variables = var_operand_def(IndexType)
    dims = prop_def(Dims)
    result = result_def(TensorType.of(np.int64, ()))
    traits = traits_def(Pure())

    def __init__(self, value: Dim) -> None:
        self.setup_indexed((), [value], [TensorType.of(np.int64, ())])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        self.print_indices(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(*syntax.parse_dims(parser))
