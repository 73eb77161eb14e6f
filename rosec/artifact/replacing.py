"""Changing several files of a folder at once: all of them, or none."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path

from rosec.errors import RosecError
from rosec.text import printable

EDITED = "was changed after rosec wrote it"
FOREIGN = "was not written by rosec"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def has_digest(content: bytes, wanted: object) -> bool:
    """Git may have changed the ends of lines, which is no edit."""
    return wanted == digest(content) or wanted == digest(content.replace(b"\r\n", b"\n"))


def plain_content(path: Path) -> bytes | None:
    """That of a regular file. rosec makes no links, and reading a pipe could hang."""
    return path.read_bytes() if path.is_file() and not path.is_symlink() else None


def holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def why_not_plain(path: Path) -> str:
    if path.is_symlink():
        return "is a symbolic link"
    return "is a folder" if path.is_dir() else "is not a regular file"


def refuse(obstacles: Mapping[Path, str]) -> None:
    """Raise, if any file is in the way. Each comes with the reason why it has to stay."""
    if obstacles:
        lines = [f"{printable(str(path))} {why}" for path, why in sorted(obstacles.items())]
        them = "it" if len(lines) == 1 else "them"
        advice = f"nothing was written; move or delete {them}, or write elsewhere"
        raise RosecError("\n  ".join([*lines, advice]))


def replace_files(folder: Path, files: Mapping[str, bytes], stale: Collection[str] = ()) -> None:
    """Write `files` and delete `stale`. The caller has made sure that nothing precious is lost."""
    for path in (folder, *folder.parents):
        if path.exists() and not path.is_dir():
            raise RosecError(f"{path} is a file; the output needs a folder")
    folder = Path(os.path.realpath(folder))
    changed = {name: data for name, data in files.items() if not holds(folder / name, data)}
    with ExitStack() as undo:
        for path in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
            path.mkdir(exist_ok=True)
            undo.callback(path.rmdir)
        # On the same file system, so that only renames remain once everything is written.
        scratch = Path(tempfile.mkdtemp(prefix=".rosec-", dir=folder))
        new, old = scratch / "new", scratch / "old"
        for path in (scratch, new, old):
            path.mkdir(exist_ok=True)
            # Not recursive: a file that could not be put back must outlive the failure.
            undo.callback(path.rmdir)
        for name, content in changed.items():
            undo.callback((new / name).unlink, missing_ok=True)
            try:
                (new / name).write_bytes(content)
            except OSError as error:
                error.filename = str(folder / name)
                raise
        for name in sorted({*stale, *changed} - (files.keys() - changed.keys())):
            if os.path.lexists(folder / name):
                (folder / name).rename(old / name)
                undo.callback((old / name).rename, folder / name)
            if name in changed:
                (new / name).rename(folder / name)
                undo.callback((folder / name).unlink)
        undo.pop_all()
    shutil.rmtree(scratch)
