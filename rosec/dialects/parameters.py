"""A model's parameters, and how the constants of its code follow from them.

Passes see a replaceable constant as any other, with the values that it has today. Its recipe says
how to compute it again from other parameters, which the library does when it loads them.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeAlias
from urllib.parse import unquote

import numpy as np
from xdsl.dialects.builtin import DictionaryAttr
from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from rosec.dialects import syntax
from rosec.dialects.arrays import Array, ArrayData, Blob
from rosec.dialects.syntax import DType
from rosec.dialects.types import TensorType

_NOTES = ("alias", "unlearned", "doubt", "guess", "lost")


@dataclass(frozen=True)
class Parameters:
    """The real tensors of a model as its file stores them, in the order of their first use."""

    names: tuple[str, ...]
    tensors: tuple[Blob, ...]
    uses: tuple[int, ...]
    """For each place where a node reads a parameter, which one it reads."""
    architecture: int
    """A hash of all else that decides the model's function, but for names and shapes."""
    fixed: frozenset[int] = frozenset()
    """Those whose values the code relies on, such as the scales of a `Resize`."""
    precision: DType | None = None
    """Of the flat vector in the library's interface, where that is not `dtype`."""
    aliases: tuple[tuple[int, str], ...] = ()
    """Second names, for those that an exporter has renamed. One that joins several has each."""
    unlearned: tuple[tuple[int, str], ...] = ()
    """Those that may be replaced but are never trained, each with the reason."""
    doubts: tuple[tuple[int, str], ...] = ()
    """Those whose training is refused, as it might not be the original's, each with the cause."""
    guesses: tuple[tuple[int, str], ...] = ()
    """Those that are trained on an assumption, each with its cause."""
    lost: tuple[str, ...] = ()
    """The names of those that an exporter has made part of the code."""

    def aliases_of(self, number: int) -> list[str]:
        return self._aliases.get(number, [])

    @cached_property
    def _aliases(self) -> dict[int, list[str]]:
        found = dict[int, list[str]]()
        for number, alias in self.aliases:
            found.setdefault(number, []).append(alias)
        return found

    @property
    def offsets(self) -> list[int]:
        """In the flat vector of all parameters, and then its length."""
        return [0, *accumulate(each.array.size for each in self.tensors)]

    @property
    def dtype(self) -> DType:
        """float32 or float64, whichever is the narrower that holds them all."""
        return np.result_type(np.float32, *(each.array.dtype for each in self.tensors))

    @property
    def entries(self) -> list[dict[str, Any]]:
        """As `NAME.json` lists them."""
        rows = zip(self.names, self.tensors, self.offsets, strict=False)
        return [{"name": name, "shape": x.array.shape, "offset": at} for name, x, at in rows]

    def flat(self, dtype: DType) -> Array:
        with np.errstate(over="ignore"):
            parts = [each.array.ravel().astype(dtype) for each in self.tensors]
        return np.concatenate([np.empty(0, dtype), *parts])

    def print(self, printer: Printer) -> None:
        with printer.delimited("[", "]"):
            for number, (name, tensor) in enumerate(zip(self.names, self.tensors, strict=True)):
                printer.print_string(", " if number else "")
                printer.print_string_literal(syntax.escape(name))
                printer.print_string(f" {ArrayData(tensor).text}")
        printer.print_string(f" {[*self.uses]} {self.architecture} {sorted(self.fixed)}")
        printer.print_string(f" as {syntax.DTYPE_NAMES[self.precision]}" if self.precision else "")
        kinds = self.aliases, self.unlearned, self.doubts, self.guesses, (*enumerate(self.lost),)
        for title, notes in zip(_NOTES, kinds, strict=True):
            for number, text in notes:
                printer.print_string(f" {title} {number} ")
                printer.print_string_literal(syntax.escape(text))

    @classmethod
    def parse(cls, parser: AttrParser) -> Parameters:
        def numbers() -> list[int]:
            return parser.parse_comma_separated_list(square, parser.parse_integer)

        def notes(title: str) -> Iterator[tuple[int, str]]:
            while parser.parse_optional_keyword(title):
                yield parser.parse_integer(), unquote(parser.parse_str_literal())

        square = parser.Delimiter.SQUARE
        pairs = parser.parse_comma_separated_list(
            square, lambda: (unquote(parser.parse_str_literal()), ArrayData.parse_text(parser))
        )
        names, tensors = tuple(name for name, _ in pairs), tuple(tensor for _, tensor in pairs)
        uses, architecture, fixed = (*numbers(),), parser.parse_integer(), frozenset(numbers())
        precision = syntax.parse_dtype(parser) if parser.parse_optional_keyword("as") else None
        aliases, unlearned, doubts, guesses, lost = ((*notes(title),) for title in _NOTES)
        roles = aliases, unlearned, doubts, guesses, tuple(name for _, name in lost)
        return cls(names, tensors, uses, architecture, fixed, precision, *roles)


def architecture_of(description: Iterable[object]) -> int:
    """Of nested numbers and text. Users' files hold the result, so it may never change."""
    digest = hashlib.sha256()
    for part in description:
        digest.update(ascii(part).encode())
    return int.from_bytes(digest.digest()[:8], "little") >> 1


@dataclass(frozen=True)
class Given:
    """One of the parameters, as this type."""

    number: int
    type: TensorType


@dataclass(frozen=True, eq=False)
class Trained:
    """Numbers that only the compiler can derive, and that a firmware image holds as they are.

    Each equals only itself: two that agree in this training need not in the next.
    """

    type: TensorType


@dataclass(frozen=True)
class Picked:
    """Elements of a flattened tensor. The positions are the sum of tables that broadcast."""

    source: Given | Trained | Computed
    tables: tuple[Blob, ...]
    type: TensorType
    """It may be any reshape of the tables' common shape."""

    @property
    def positions(self) -> Array:
        return np.asarray(sum((table.array for table in self.tables), np.int64(0)))


@dataclass(frozen=True)
class Computed:
    """The result of an operation of `nn`."""

    operation: str
    properties: DictionaryAttr
    operands: tuple[Recipe, ...]
    type: TensorType

    # Operands may be shared, and a walk of the whole tree would then take exponential time.
    @cached_property
    def _hash(self) -> int:
        return hash((self.operation, self.properties, self.operands, self.type))

    def __hash__(self) -> int:
        return self._hash


Recipe: TypeAlias = Given | Trained | Picked | Computed


def picked(source: Recipe, positions: Array) -> Picked:
    """`source.flat[positions]`. Picks of picks are one, so that loading moves each number once."""
    type = TensorType.of(source.type.dtype, positions.shape)
    if isinstance(source, Picked):
        positions, source = source.positions.ravel()[positions], source.source
    count = source.type.size
    if positions.size == count and np.array_equal(positions.ravel(), np.arange(positions.size)):
        positions = positions.ravel()
    return Picked(source, tuple(map(Blob, _factors(positions))), type)


def _factors(positions: Array) -> Iterator[Array]:
    """A table for each axis that moves the position independently, and one for all the others."""
    rest = np.atleast_1d(positions).astype(np.int64)
    for axis in range(rest.ndim):
        first = rest.take([0], axis)
        along = tuple(slice(None) if each == axis else slice(1) for each in range(rest.ndim))
        steps = rest[along] - rest.flat[0]
        if rest.shape[axis] > 1 and np.array_equal(first + steps, rest):
            yield steps
            rest = first
    yield rest


def covers(recipe: Picked) -> bool:
    """Whether the source can be had back from the result."""
    count = recipe.source.type.size
    assert isinstance(count, int)
    return bool(np.bincount(recipe.positions.ravel(), minlength=count).all())


@irdl_attr_definition
class RecipeAttr(Data[Recipe]):
    """`<given 0 : f32[8]>`, or with `trained`, `picked SOURCE [TABLES]` or `"OP" {...} (...)`."""

    name = "nn.recipe"

    def print_parameter(self, printer: Printer) -> None:
        def print_part(recipe: Recipe) -> None:
            RecipeAttr(recipe).print_parameter(printer)

        with printer.in_angle_brackets():
            match self.data:
                case Given(number):
                    printer.print_string(f"given {number}")
                case Trained():
                    printer.print_string("trained")
                case Picked(source, tables):
                    printer.print_string("picked ")
                    print_part(source)
                    printer.print_string(f" [{', '.join(ArrayData(t).text for t in tables)}]")
                case Computed(operation, properties, operands):
                    printer.print_string(f'"{operation}" ')
                    printer.print_attribute(properties)
                    with printer.delimited(" (", ")"):
                        printer.print_list(operands, print_part)
            printer.print_string(f" : {self.data.type.short}")

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Recipe:
        def type() -> TensorType:
            parser.parse_punctuation(":")
            return TensorType.parse_short(parser)

        listed, delimiter = parser.parse_comma_separated_list, parser.Delimiter
        with parser.in_angle_brackets():
            if parser.parse_optional_keyword("given"):
                return Given(parser.parse_integer(), type())
            if parser.parse_optional_keyword("trained"):
                return Trained(type())
            if parser.parse_optional_keyword("picked"):
                source = cls.parse_parameter(parser)
                assert not isinstance(source, Picked)
                tables = listed(delimiter.SQUARE, lambda: ArrayData.parse_text(parser))
                return Picked(source, (*tables,), type())
            operation, properties = parser.parse_str_literal(), parser.parse_attribute()
            assert isinstance(properties, DictionaryAttr)
            operands = listed(delimiter.PAREN, lambda: cls.parse_parameter(parser))
            return Computed(operation, properties, (*operands,), type())


def print_recipe(printer: Printer, recipe: RecipeAttr | None) -> None:
    if recipe is not None:
        printer.print_string(" from ")
        recipe.print_parameter(printer)


def parse_recipe(parser: AttrParser) -> Recipe | None:
    return RecipeAttr.parse_parameter(parser) if parser.parse_optional_keyword("from") else None
