"""The arguments of a derivative, as its caller sees them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

from rosec.dialects.index import Dim
from rosec.dialects.interface import Argument, Interface
from rosec.errors import RosecError


def positions(arguments: Sequence[Argument], names: Sequence[str], side: str) -> list[int]:
    """Of the named inputs or outputs, in the model's order; by default of all that are real."""
    real = [i for i, argument in enumerate(arguments) if argument.dtype.kind == "f"]
    if not real:
        raise RosecError(f"the model has no floating-point {side}, and so no derivative")
    known = [arguments[i].name for i in real]
    for name in names:
        if name not in known:
            listed = ", ".join(f"'{each}'" for each in known)
            raise RosecError(
                f"'{name}' is no floating-point {side} of the model, which has {listed}"
            )
    return [i for i in real if not names or arguments[i].name in names]


def renamed(arguments: Sequence[Argument], chosen: Sequence[int], role: str) -> list[Argument]:
    return [replace(arguments[i], name=f"{arguments[i].name}_{role}") for i in chosen]


def block_of(batch: Dim | None, y: Argument, *xs: Argument) -> Argument:
    """Each sample's derivatives of an output by one input, or by two."""
    sides = [[extent for extent in each.shape if extent != batch] for each in (y, *xs)]
    name = "_d".join([("d" if len(xs) == 1 else "d2") + y.name, *(x.name for x in xs)])
    shape = (*([] if batch is None else [batch]), *chain(*sides))
    return Argument(name, y.dtype, shape, tuple(map(len, sides)))


def extended(
    model: Interface, inputs: Iterable[Argument], outputs: Iterable[Argument]
) -> Interface:
    """With further arguments, whose names are made to differ from all others."""
    taken = {argument.name for argument in (*model.inputs, *model.outputs)}

    def distinct(argument: Argument) -> Argument:
        name = argument.name
        while name in taken:
            name += "_"
        taken.add(name)
        return replace(argument, name=name)

    return replace(
        model,
        inputs=(*model.inputs, *map(distinct, inputs)),
        outputs=(*model.outputs, *map(distinct, outputs)),
    )
