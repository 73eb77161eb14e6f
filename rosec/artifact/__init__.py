"""What rosec writes. It replaces or deletes only what it can prove that it wrote."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rosec.artifact.folders import superseded, with_digests
from rosec.artifact.replacing import replace_files


@dataclass(frozen=True)
class Artifact:
    """What `compile_model` returns."""

    name: str
    files: Mapping[str, bytes] = field(repr=False)
    """The content of each file, by its name."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "files", with_digests(self.name, self.files))

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Put the files in `folder`: all of them, or none.

        What an earlier compilation of this name left, or was built into, goes, since a program
        that linked it would give the old model's numbers. Any other file that is in the way, an
        edited one too, raises `RosecError`.
        """
        replace_files(Path(folder), self.files, superseded(Path(folder), self.name, self.files))
