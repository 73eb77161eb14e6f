"""What rosec writes. It replaces or deletes only what it can prove that it wrote."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rosec.artifact.folders import archived, superseded, welcome, with_digests
from rosec.artifact.replacing import replace_files

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Artifact:
    """What `compile_model` returns."""

    name: str
    files: Mapping[str, bytes] = field(repr=False)
    """The content of each file, by its name."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "files", with_digests(self.name, self.files))

    def files_for(self, folder: str | os.PathLike[str]) -> Mapping[str, bytes]:
        """Those that `write` puts there. Firmware's build files give way to a folder's own."""
        return welcome(Path(folder), self.name, self.files)

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Put the files in `folder`: all of them, or none.

        What an earlier compilation of this name left, or was built into, goes, since a program
        that linked it would give the old model's numbers. Any other file that is in the way, an
        edited one too, raises `RosecError`.
        """
        files = self.files_for(path := Path(folder))
        going = superseded(path, self.name, files)
        kept = archived(path, self.name, going)
        replace_files(path, {**files, **kept}, going)
        for name in kept:
            _log.warning("the files of version 0.1.0 are kept in %s", path / name)
