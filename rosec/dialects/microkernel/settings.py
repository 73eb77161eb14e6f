"""The structures of constants that a microkernel is given, with the types that they have in C."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cache
from typing import Annotated, Any, ClassVar, Self, TypeAlias, get_args, get_type_hints

import numpy as np

from rosec.dialects.syntax import DType

Int8: TypeAlias = Annotated[int, np.dtype(np.int8)]
Int16: TypeAlias = Annotated[int, np.dtype(np.int16)]
Int32: TypeAlias = Annotated[int, np.dtype(np.int32)]


class Choice(IntEnum):
    """Named values. C holds one in a `uint8_t`, and calls it `ROSEC_` and its name."""


SettingType: TypeAlias = "DType | type[bool] | type[Choice] | type[Settings]"


@dataclass(frozen=True)
class Settings:
    """A C structure, with a field for each member and in the same order."""

    trained: ClassVar[tuple[str, ...]] = ()
    """The members that differ from one training to the next. No size or address depends on them."""

    def __post_init__(self) -> None:
        # Numpy's integers would wrap in the arithmetic of sizes.
        for name, kind in self.members().items():
            if isinstance(kind, np.dtype):
                object.__setattr__(self, name, operator.index(getattr(self, name)))

    @classmethod
    @cache
    def members(cls) -> Mapping[str, SettingType]:
        hints = get_type_hints(cls, include_extras=True)
        types = ((field.name, hints[field.name]) for field in fields(cls))
        return {name: (get_args(hint) or [hint])[-1] for name, hint in types}

    def numbers(self) -> Iterator[tuple[str, DType, int]]:
        """Each integer at any depth, with its path, such as `window.y.taps`, and its type."""
        for name, kind in self.members().items():
            if isinstance(value := getattr(self, name), Settings):
                for path, dtype, number in value.numbers():
                    yield f"{name}.{path}", dtype, number
            elif isinstance(kind, np.dtype):
                yield name, kind, value

    def trained_numbers(self) -> Iterator[tuple[str, DType, int]]:
        """As `numbers` gives them, but flags and choices too."""
        for name, kind in self.members().items():
            if isinstance(value := getattr(self, name), Settings):
                for path, dtype, number in value.trained_numbers():
                    yield f"{name}.{path}", dtype, number
            elif name in self.trained:
                other = np.dtype(np.bool_ if kind is bool else np.uint8)
                yield name, kind if isinstance(kind, np.dtype) else other, int(value)

    def with_number(self, path: str, number: int) -> Self:
        name, _, rest = path.partition(".")
        old: Any = getattr(self, name)
        value = old.with_number(rest, number) if rest else type(old)(number)
        return replace(self, **{name: value})
