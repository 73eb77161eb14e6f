"""What flows between the nodes of a subgraph."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from rosec.building.builder import check, current, is_retrainable
from rosec.building.tensor import Tensor, trained
from rosec.dialects.index import Dim
from rosec.dialects.syntax import DType
from rosec.frontend.tflite.file import Declared, Grid, Node


class Input(Tensor):
    """A node's input: a tensor, with the scales that the file states for it."""

    __slots__ = ("declared",)

    def __init__(self, x: Tensor, declared: Declared) -> None:
        super().__init__(x.value)
        self.declared = declared

    @property
    def is_quantized(self) -> bool:
        """Wider integers are indices and sizes, whatever scale they carry."""
        return self.dtype.kind in "iu" and self.dtype.itemsize <= 2

    @property
    def grid(self) -> Grid:
        return self.declared.grid

    def centered(self) -> Tensor:
        """As int32, less the zero point."""
        wide, zero = self.cast(np.int32), self.grid.zero
        may_vary = is_retrainable() and self.dtype.itemsize == 1
        return wide - trained(zero, np.int32) if zero or may_vary else wide


@dataclass(frozen=True)
class Handle:
    """A resource variable."""

    container: str = ""
    shared_name: str = ""


@dataclass(frozen=True)
class Memory:
    """A tensor that a custom operator keeps between calls. The file does not list it."""

    node: Node
    number: int


Variable: TypeAlias = Declared | Handle | Memory


@dataclass(frozen=True)
class Piece:
    """A slice along the first axis whose length changes from trip to trip of a loop.

    No tensor can hold it. The converter writes one row of a list as two such pieces around it.
    """

    whole: Tensor
    start: Dim
    count: Dim


class Overwritten(Tensor):
    """A list after some of its rows were written, which says which."""

    __slots__ = ("rows", "start")

    def __init__(self, result: Tensor, start: Dim, rows: Tensor) -> None:
        super().__init__(result.value)
        self.start, self.rows = start, rows


Value: TypeAlias = Tensor | Handle | Piece


def element_type(declared: Declared) -> DType:
    """The declared type, or the one that `--precision` puts in its place."""
    precision = current().precision
    return precision if precision and declared.dtype.kind == "f" else declared.dtype


def check_type(x: Tensor, name: str, role: str) -> None:
    check(x.dtype == name, f"its {role} must be {name}, not {x.dtype}")


def check_same_grid(x: Input, out: Declared) -> None:
    """For operators that pass integers on as they are."""
    if x.is_quantized and x.declared.is_quantized and out.is_quantized:
        is_close = math.isclose(x.grid.scale, out.grid.scale, rel_tol=1e-3, abs_tol=1e-6)
        reason = "an input has another scale or zero point than the result; quantise it again"
        check(is_close and x.grid.zero == out.grid.zero, reason)


def check_grid(out: Declared, scale: float, zero: int) -> None:
    fits = math.isclose(out.grid.scale, scale, rel_tol=1e-3) and out.grid.zero == zero
    check(fits, f"its result must have a scale of 1/{1 / scale:g} and a zero point of {zero}")
