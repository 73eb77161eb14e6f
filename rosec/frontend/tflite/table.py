"""The table of operators.

An operator is a function. A node's inputs are its positional arguments, with None for those left
out, and the node's options are its keyword arguments. An option that it does not name is refused,
unless that has its default value or the operator `ignores` it. It may also name `out` for the
declaration of the first result, `outputs` for those of all, and `walk` to call subgraphs and reach
variables.

A custom operator has no defaults, so a node must state each option. One that has a memory names
`memory`, a list of what the last call left, and puts there what the next call will find.
"""

import importlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeAlias, TypeVar

from numpy.typing import DTypeLike

F = TypeVar("F", bound=Callable[..., Any])

FLOAT = ("float32",)
INDICES = ("int32", "int64")
QUANTIZED = ("int8", "int16")

Layouts: TypeAlias = list[tuple[tuple[int, ...], DTypeLike]]
"""The shape and the type of each tensor in a memory. All start as zeros."""


@dataclass(frozen=True)
class Operator:
    build: Callable[..., Any]
    types: tuple[str, ...]
    """Those that it computes on. With none, it takes any."""
    data: int
    """The input that has one of these types."""
    note: str
    """What docs/operators.md says of it."""
    ignores: tuple[str, ...]
    """Options that cannot change its results."""
    remembers: Callable[..., Layouts] | None = None
    """Its memory, from the declaration of its first input and from its options."""

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.build)


_TABLE: dict[str, Operator] = {}
_CUSTOM: dict[str, Operator] = {}


def operator(
    *names: str,
    on: tuple[str, ...] = (),
    data: int = 0,
    note: str = "",
    ignores: tuple[str, ...] = (),
) -> Callable[[F], F]:
    def define(build: F) -> F:
        _TABLE.update(dict.fromkeys(names, Operator(build, on, data, note, ignores)))
        return build

    return define


def custom_operator(
    name: str, *, on: tuple[str, ...], remembers: Callable[..., Layouts] | None = None
) -> Callable[[F], F]:
    def define(build: F) -> F:
        _CUSTOM[name] = Operator(build, on, 0, "", (), remembers)
        return build

    return define


@cache
def operators(are_custom: bool = False) -> Mapping[str, Operator]:
    importlib.import_module("rosec.frontend.tflite.operators")
    return _CUSTOM if are_custom else _TABLE
