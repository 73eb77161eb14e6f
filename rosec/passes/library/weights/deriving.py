"""The recipes that take arithmetic, as a small network of their own."""

from collections.abc import Container, Iterable, Sequence
from functools import cache

from rosec.building.tensor import Tensor, constant, emit, gather
from rosec.dialects import make_context
from rosec.dialects.parameters import Computed, Given, Picked, Recipe


def derived(flat: Tensor, offsets: Sequence[int], wanted: Sequence[Computed]) -> list[Tensor]:
    """Each of these, from the flat vector of parameters."""
    context = make_context()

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

    return [*map(build, wanted)]


def following(recipes: Iterable[Recipe], numbers: Container[int]) -> set[Recipe]:
    """Those that change with any of these parameters."""

    @cache
    def changes(recipe: Recipe) -> bool:
        match recipe:
            case Given(number):
                return number in numbers
            case Picked(source):
                return changes(source)
        return isinstance(recipe, Computed) and any(map(changes, recipe.operands))

    return set(filter(changes, recipes))
