"""The headers of `runtime/kernels/` that a model needs, and the settings of their routines."""

from collections.abc import Iterator, Mapping

from rosec.backends.c.vectors import Vectors
from rosec.backends.header import c_type
from rosec.backends.library import Library
from rosec.dialects import loop, scalar
from rosec.dialects.functions import HIGH_PRODUCTS
from rosec.dialects.microkernel import MICROKERNELS, Microkernel, header_text
from rosec.dialects.microkernel.settings import Choice, Settings

_INDENT = "    "
_WIDTH = 88
_OF_PRODUCTS = ("rosec-products.h", "rosec-cpu.h")
OF_ARITHMETIC = {
    "rosec-products.h": _OF_PRODUCTS,
    "rosec-lanes.h": ("rosec-lanes.h", *_OF_PRODUCTS),
    "rosec-bytes.h": ("rosec-bytes.h", "rosec-cpu.h"),
}
"""The headers that generated loops call, each with all that it includes."""


def _needed(library: Library) -> list[tuple[str, ...]]:
    names = set()
    for op in library.module.walk() if library.machine.is_microcontroller else ():
        if isinstance(op, loop.LanesOp) and (vectors := Vectors.of(op, library.machine)):
            names.add(vectors.header)
        elif isinstance(op, scalar.ApplyOp) and op.function.data in HIGH_PRODUCTS:
            names.add(_OF_PRODUCTS[0])
    routines = (MICROKERNELS[name].headers for name in library.microkernels)
    return [*routines, *(OF_ARITHMETIC[name] for name in sorted(names))]


def included(library: Library) -> list[str]:
    return [names[0] for names in _needed(library)]


def headers(library: Library) -> dict[str, bytes]:
    """With those that they include in turn."""
    return {name: header_text(name) for names in _needed(library) for name in names}


def definition(name: str, microkernel: Microkernel, varying: Mapping[str, str]) -> Iterator[str]:
    """The lines of a call's settings. `varying` has expressions in place of some, by their paths.

    C++ takes designators only one at a time and in order, and narrows nothing without a cast.
    """
    numbers = (*microkernel.numbers(), *microkernel.trained_numbers())
    types = {path: c_type(dtype) for path, dtype, _ in numbers}
    casts = {f".{path}": f"({types[path]})({text})" for path, text in varying.items()}
    head = f"{'static ' * (not varying)}const struct rosec_{microkernel.name}_settings {name} = "
    yield from _initializer(head, microkernel, "", casts, ";")


def _initializer(
    head: str, value: object, path: str, casts: Mapping[str, str], tail: str
) -> list[str]:
    if not isinstance(value, Settings):
        return [f"{head}{casts.get(path) or _constant(value)}{tail}"]
    members = [
        _initializer(f".{name} = ", getattr(value, name), f"{path}.{name}", casts, ",")
        for name in value.members()
    ]
    joined = " ".join(line for member in members for line in member).removesuffix(",")
    if len(whole := f"{head}{{{joined}}}{tail}") <= _WIDTH:
        return [whole]
    lines, may_join = list[str](), False
    for member, name in zip(members, value.members(), strict=True):
        is_number = not isinstance(getattr(value, name), Settings)
        if may_join and is_number and len(f"{lines[-1]} {member[0]}") <= _WIDTH - len(_INDENT):
            lines[-1] += f" {member[0]}"
        else:
            lines += member
        may_join = is_number
    return [f"{head}{{", *(_INDENT + line for line in lines), f"}}{tail}"]


def _constant(value: object) -> str:
    return f"ROSEC_{value.name}" if isinstance(value, Choice) else str(value).lower()
