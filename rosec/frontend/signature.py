"""A model's inputs, after the user's options have fixed or bound some of them."""

import keyword
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rosec.building.builder import check, current
from rosec.building.tensor import Tensor, constant
from rosec.dialects import index, syntax
from rosec.dialects.arrays import Array
from rosec.dialects.index import Dim, Shape
from rosec.dialects.interface import Argument
from rosec.dialects.syntax import DType
from rosec.dialects.types import TensorType
from rosec.errors import Faults, RosecError
from rosec.frontend.options import ImportOptions

BATCH = "batch"


@dataclass(frozen=True)
class DeclaredInput:
    name: str
    dtype: DType
    extents: tuple[int | str | None, ...] | None
    """Numbers, the model's names, or None where it says nothing."""


def add_inputs(
    inputs: Sequence[DeclaredInput], options: ImportOptions
) -> tuple[list[Argument], list[Tensor]]:
    """The arguments of the function, and a value for each input: a constant, if it is bound."""
    shapes, arguments, values = _resolve_shapes(inputs, options), [], []
    for declared in inputs:
        name = declared.name
        if name in options.bind:
            with current().located(name):
                values.append(constant(_bound_value(declared, options.bind[name])))
        else:
            arguments.append(Argument(name, declared.dtype, shapes[name]))
            values.append(add_argument(arguments[-1]))
    return arguments, values


def dimension_names(inputs: Sequence[DeclaredInput], options: ImportOptions) -> list[str]:
    """What `--dim` may call the inputs' dimensions."""
    known = [each for each in inputs if each.extents is not None]
    names = [n for each in known for n in _name_extents(each, options.shapes) if isinstance(n, str)]
    return [*names, *identifiers_for(names).values()]


def add_argument(argument: Argument) -> Tensor:
    type = TensorType.of(argument.dtype, argument.shape)
    try:
        return Tensor(current().add_input(argument.name, type))
    except RosecError as error:
        raise Faults([f"input '{argument.name}': {error}"]) from None


def kept_outputs(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """The positions of those that `--output-only` leaves."""
    check_names("--output-only", "output", wanted, names)
    return [position for position, name in enumerate(names) if name in wanted or not wanted]


def _resolve_shapes(inputs: Sequence[DeclaredInput], options: ImportOptions) -> dict[str, Shape]:
    """The shape of each input. Symbolic extents get names that are identifiers."""
    for flag, names in (("--shape", options.shapes), ("--bind", options.bind)):
        check_names(flag, "input", names, [declared.name for declared in inputs])
    given = {**options.shapes, **{name: np.shape(array) for name, array in options.bind.items()}}
    extents = {declared.name: _name_extents(declared, given) for declared in inputs}
    open_names = [
        extent for shape in extents.values() for extent in shape if isinstance(extent, str)
    ]
    identifiers = identifiers_for(open_names)
    values = _fixed_dimensions(identifiers, options.dims)
    for name, shape in given.items():
        _impose(name, extents[name], shape, values, shared=name not in options.bind)
    if options.fixed_shapes:
        _close([shape for name, shape in extents.items() if name not in given], values)

    def resolve(extent: int | str) -> Dim:
        if isinstance(extent, int):
            return extent
        return values[extent] if extent in values else index.size(identifiers[extent])

    return {
        name: tuple(map(int, given[name])) if name in given else tuple(map(resolve, shape))
        for name, shape in extents.items()
    }


def _bound_value(declared: DeclaredInput, array: Array) -> Array:
    """Floats are rounded to the input's type. Anything else must fit it exactly."""
    array = np.asarray(array)
    reason = (
        f"--bind: input '{declared.name}' is {declared.dtype}, which cannot hold this {array.dtype}"
    )
    check(array.dtype.kind in "fiub", reason)
    with np.errstate(all="ignore"):
        converted = array.astype(declared.dtype)
    check(declared.dtype.kind == "f" or np.array_equal(converted, array), reason)
    return converted


def check_names(flag: str, kind: str, names: Iterable[str], known: Sequence[str]) -> None:
    for name in names:
        listed = ", ".join(f"'{other}'" for other in dict.fromkeys(known)) or "none"
        check(name in known, f"{flag}: the model has no {kind} '{name}'; it has {listed}")


def _name_extents(declared: DeclaredInput, given: Mapping[str, Shape]) -> list[int | str]:
    if declared.extents is None:
        check(
            declared.name in given,
            f"input '{declared.name}' has no shape; give it one with --shape {declared.name}=N,...",
        )
        return [extent for extent in given[declared.name] if isinstance(extent, int)]
    return [
        extent if extent is not None else f"{declared.name}_dim{axis}" if axis else BATCH
        for axis, extent in enumerate(declared.extents)
    ]


def _usable(name: str) -> bool:
    reserved = keyword.iskeyword(name) or name in syntax.RESERVED_SIZE_NAMES
    return name.isascii() and name.isidentifier() and not reserved


def identifiers_for(names: Sequence[str]) -> dict[str, str]:
    identifiers = {name: name for name in names if _usable(name)}
    for name in names:
        if name not in identifiers:
            stem = re.sub("[^A-Za-z0-9]+", "_", name).strip("_")
            stem = stem if _usable(stem) else f"dim_{stem}".rstrip("_")
            candidate, count = stem, 1
            while candidate in identifiers.values():
                count += 1
                candidate = f"{stem}_{count}"
            identifiers[name] = candidate
    return identifiers


def _fixed_dimensions(identifiers: Mapping[str, str], dims: Mapping[str, int]) -> dict[str, int]:
    """`--dim` takes the model's own name, or the identifier that stands for it."""
    spelled = {**{new: old for old, new in identifiers.items()}, **{n: n for n in identifiers}}
    check_names("--dim", "symbolic dimension", dims, list(spelled))
    return {spelled[name]: int(value) for name, value in dims.items()}


def _impose(
    name: str, extents: Sequence[int | str], shape: Shape, values: dict[str, int], shared: bool
) -> None:
    """A bound constant may broadcast, so only `--shape` fixes a dimension for the other inputs."""
    reason = f"input '{name}' has the shape {list(extents)}, which {list(shape)} does not match"
    check(len(extents) == len(shape), reason)
    for declared, actual in zip(extents, shape, strict=True):
        if isinstance(declared, int):
            check(declared == actual, reason)
        elif shared and isinstance(actual, int):
            # The first shape wins for inputs that are given none. Operators check the rest.
            values.setdefault(declared, actual)


def _close(shapes: Sequence[Sequence[int | str]], values: dict[str, int]) -> None:
    names = [extent for shape in shapes for extent in shape if isinstance(extent, str)]
    still_open = [name for name in dict.fromkeys(names) if name not in values]
    if not still_open:
        return
    leading = [shape[0] for shape in shapes if shape and isinstance(shape[0], str)]
    called_batch = [name for name in names if BATCH in name.lower()]
    batch = [*called_batch, *leading, *names][0]
    values.setdefault(batch, 1)
    if others := [name for name in still_open if name != batch]:
        flags = " ".join(f"--dim {name}=N" for name in others)
        raise RosecError(
            f"this target needs fixed shapes, but the dimension {', '.join(others)} is symbolic; "
            f"fix it with {flags}, or with --shape"
        )
