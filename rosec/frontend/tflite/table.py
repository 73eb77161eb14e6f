"""The table of operators.

An operator is a function. A node's inputs are its positional arguments, with None for those left
out, and the node's options are its keyword arguments. An option that it does not name is refused,
unless that has its default value or the operator `ignores` it. It may also name `out` for the
declaration of the first result, `outputs` for those of all, and `walk` to call subgraphs and reach
variables.
"""

import importlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

FLOAT = ("float32",)
INDICES = ("int32", "int64")
QUANTIZED = ("int8", "int16")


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

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.build)


_TABLE: dict[str, Operator] = {}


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


@cache
def operators() -> Mapping[str, Operator]:
    importlib.import_module("rosec.frontend.tflite.operators")
    return _TABLE
