"""Compiles the recipes that take arithmetic, as a small network of its own."""

from collections.abc import Sequence
from functools import cache

from xdsl.dialects.builtin import ModuleOp

from rosec.building.builder import Builder
from rosec.building.tensor import Tensor, constant, emit, gather
from rosec.dialects import lib, make_context
from rosec.dialects.parameters import Computed, Given, Picked, Recipe
from rosec.dialects.types import TensorType
from rosec.passes.kernel.fold_views import FoldViews
from rosec.passes.kernel.fuse import Fuse
from rosec.passes.kernel.insert_copies import InsertCopies
from rosec.passes.kernel.lower_to_kernels import LowerToKernels
from rosec.passes.kernel.split_axes import SplitAxes
from rosec.passes.library.allocate_scratch import AllocateScratch
from rosec.passes.library.form_functions import FormFunctions
from rosec.passes.library.networks import linked, networks_of, retire
from rosec.passes.library.weights.layout import Layout
from rosec.passes.loop.expand_math import ExpandMath
from rosec.passes.loop.legalize_types import LegalizeTypes
from rosec.passes.loop.lower_to_loops import LowerToLoops
from rosec.passes.loop.plan_memory import PlanMemory

_TO_LOOPS = (
    *(LowerToKernels(), FoldViews(), SplitAxes(), Fuse(), InsertCopies(), LowerToLoops()),
    *(LegalizeTypes(), ExpandMath(), PlanMemory()),
)
"""It runs once for each load, so it is not scheduled."""


def add_derivation(module: ModuleOp, layout: Layout, wanted: Sequence[Computed]) -> lib.FuncOp:
    """A function from the flat vector of parameters to a buffer for each of these."""
    network, context = _network(layout, wanted), make_context()
    for step in _TO_LOOPS:
        step.apply(context, network)
    part = linked({"derive": network})
    FormFunctions(lib.name_of(module)).apply(context, part)
    AllocateScratch().apply(context, part)
    retire(found := networks_of(part))
    for op in list(part.ops):
        module.body.block.add_op(part.body.block.detach_op(op))
    return found[0].function


def _network(layout: Layout, wanted: Sequence[Computed]) -> ModuleOp:
    builder, context, offsets = Builder(), make_context(), layout.parameters.offsets

    @cache
    def build(recipe: Recipe) -> Tensor:
        match recipe:
            case Given(number, type):
                return (
                    flat.slice(0, offsets[number], type.size).reshape(type.shape).cast(type.dtype)
                )
            case Picked(source, tables, type):
                first, *others = (constant(table.array) for table in tables)
                elements = build(source).reshape([source.type.size])
                return gather(elements, [sum(others, first)]).reshape(type.shape)
            case Computed(operation, properties, operands, type):
                values = [build(each).value for each in operands]
                create = context.get_op(operation).create
                return emit(
                    create(operands=values, result_types=[type], properties={**properties.data})
                )
        raise AssertionError("only an image holds numbers that have no formula")

    with builder.active():
        flat = Tensor(builder.add_input("parameters", TensorType.of(layout.dtype, offsets[-1:])))
        return builder.finish([build(recipe).value for recipe in wanted])
