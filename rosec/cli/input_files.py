"""Which of a model's inputs the files on a command line are for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rosec.errors import RosecError
from rosec.harness.array_files import Contents, contents_of, load_array
from rosec.harness.arrays import Array
from rosec.text import listed, printable


@dataclass(frozen=True)
class InputFile:
    path: Path
    contents: Contents
    chosen: str | None = None
    """The input that the command line names for it."""

    @classmethod
    def read(cls, word: str) -> Self:
        name, path = name_and_path(word)
        if name is None:
            return cls(path, contents_of(path))
        array = load_array(path, name)
        return cls(path, {name: lambda: array}, name)


def name_and_path(word: str) -> tuple[str | None, Path]:
    """`FILE` or `INPUT=FILE`. Both may hold `=`, so the longest path that exists is taken."""
    if Path(word).exists() or "=" not in word:
        return None, Path(word)
    splits = [(word[:at], Path(word[at + 1 :])) for at, mark in enumerate(word) if mark == "="]
    return next((split for split in splits if split[1].exists()), splits[-1])


def assigned(files: Sequence[InputFile], inputs: Sequence[str]) -> dict[str, Array]:
    """Arrays go to the inputs whose names they have. The rest fill the other inputs in order."""
    named: dict[str, Array] = {}
    origins: dict[str, Path] = {}
    unnamed: list[Array] = []
    for file in files:
        names = [name for name in file.contents if name in inputs or name == file.chosen]
        for name in names:
            if name in named:
                raise RosecError(
                    f"both {origins[name]} and {file.path} hold an array for '{printable(name)}'; "
                    "say which input each is for, as INPUT=FILE"
                )
            named[name], origins[name] = file.contents[name](), file.path
        # numpy.savez numbers the arrays that it is given without a name.
        numbered = [name for name in file.contents if re.fullmatch(r"arr_\d+", name)]
        rest = sorted({*numbered} - {*names}, key=lambda name: int(name.removeprefix("arr_")))
        if not names and not rest:
            if len(file.contents) > 1:
                raise RosecError(
                    f"{file.path} holds {listed(file.contents)}, "
                    f"but the model's inputs are {listed(inputs)}"
                )
            rest = [*file.contents]
        unnamed += (file.contents[name]() for name in rest)
    free = [name for name in inputs if name not in named]
    if len(unnamed) > len(free):
        raise RosecError(
            f"{len(named) + len(unnamed)} arrays were given, "
            f"but the model's inputs are {listed(inputs)}"
        )
    return named | dict(zip(free, unnamed, strict=False))
