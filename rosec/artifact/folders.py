"""Whose the files of an output folder are. `NAME.json` has a digest of each that rosec wrote."""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, Self
from zipfile import ZIP_DEFLATED, ZipFile

from rosec.artifact import products
from rosec.artifact.replacing import (
    EDITED,
    FOREIGN,
    digest,
    has_digest,
    holds,
    plain_content,
    refuse,
    why_not_plain,
)

_DIGESTS, _OPTIONAL = "sha256", "optional_files"
_LARGEST_MANIFEST = 1 << 24
_SECONDS_TO_COPY = 2


def with_digests(name: str, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """The manifest's own digest is of its other fields, and of the other digests."""
    own = f"{name}.json"
    fields = json.loads(files[own])
    fields[_DIGESTS] = {each: digest(files[each]) for each in sorted(files) if each != own}
    fields[_DIGESTS][own] = _digest_of_manifest(fields, own)
    return {**files, own: (json.dumps(fields, indent=2) + "\n").encode()}


def _digest_of_manifest(fields: Mapping[str, Any], own: str) -> str:
    others = {name: value for name, value in fields[_DIGESTS].items() if name != own}
    return digest(json.dumps({**fields, _DIGESTS: others}, sort_keys=True).encode())


@dataclass(frozen=True)
class _Compilation:
    """An earlier one, as its manifest records it."""

    manifest: Path
    fields: Mapping[str, Any]

    @classmethod
    def read(cls, manifest: Path) -> Self | None:
        try:
            if manifest.lstat().st_size > _LARGEST_MANIFEST:
                return None
            fields = json.loads(plain_content(manifest) or b"")
        except (OSError, ValueError, RecursionError):
            return None
        match fields:
            case {"format": 1, "name": manifest.stem, "files": list(names), "functions": dict()}:
                is_sound = manifest.name in names and isinstance(fields.get(_DIGESTS, {}), dict)
                is_sound &= isinstance(fields.get(_OPTIONAL, []), list)
                return cls(manifest, fields) if is_sound else None
        return None

    @property
    def name(self) -> str:
        return self.manifest.stem

    def lists(self, path: Path) -> bool:
        return path.name in self.fields["files"]

    def can_spare(self, path: Path) -> bool:
        return path.name in self.fields.get(_OPTIONAL, ())

    def owns(self, path: Path) -> bool:
        return self.lists(path) and not self.why_not_its_own(path)

    def why_not_its_own(self, path: Path) -> str | None:
        if (content := plain_content(path)) is None:
            return why_not_plain(path)
        if not self.lists(path):
            return FOREIGN
        if _DIGESTS not in self.fields:
            return self._why_not_by_its_marks(path, content)
        wanted = self.fields[_DIGESTS].get(path.name)
        if path == self.manifest:
            return None if wanted == _digest_of_manifest(self.fields, path.name) else EDITED
        return None if has_digest(content, wanted) else EDITED

    def _why_not_by_its_marks(self, path: Path, content: bytes) -> str | None:
        """Version 0.1.0 kept no digests. It marked each file, and wrote the manifest last."""
        if path == self.manifest:
            return None
        if path.name == f"{self.name}.weights":
            is_marked = content.startswith(b"ROSECWTS")
        elif path.name == f"{self.name}.o":
            is_marked = f"{self.name}_run\0".encode() in content
        elif path.match("rosec-*.h"):
            is_marked = f"#ifndef {path.stem.upper().replace('-', '_')}_".encode() in content
        else:
            banner = f"The network '{self.name}', compiled by rosec for {self.fields.get('cpu')}."
            is_marked = f"{banner} Do not edit.".encode() in content.partition(b"\n")[0]
        if not is_marked:
            return FOREIGN
        is_later = path.stat().st_mtime > self.manifest.stat().st_mtime + _SECONDS_TO_COPY
        return EDITED if is_later else None


def _compilations(folder: Path) -> dict[str, _Compilation]:
    records = map(_Compilation.read, sorted(folder.glob("*.json")))
    return {record.name: record for record in records if record}


def welcome(folder: Path, name: str, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """`files` without the optional ones whose places are taken.

    A folder with such a file of the user's is a project already, and gets no further ones.
    """
    optional = json.loads(files[f"{name}.json"]).get(_OPTIONAL, ())
    present = [path for path in map(folder.joinpath, optional) if os.path.lexists(path)]
    if not present:
        return {**files}
    records = _compilations(folder)
    earlier = records.get(name)
    taken = [
        path
        for path in present
        if not holds(path, files[path.name]) and not (earlier and earlier.owns(path))
    ]
    left_out = {path.name for path in taken}
    if not all(any(x.can_spare(path) and x.owns(path) for x in records.values()) for path in taken):
        left_out |= {*optional} - {path.name for path in present}
    return {each: content for each, content in files.items() if each not in left_out}


def superseded(folder: Path, name: str, files: Mapping[str, bytes]) -> list[str]:
    """The files that may go to make room for these. Any other that is in the way is refused."""
    if not folder.is_dir():
        return []
    # From the folder's listing, so that no manifest can name a file elsewhere.
    present = sorted(folder.iterdir())
    others = _compilations(folder)
    earlier = others.pop(name, None)
    listed = [path for path in present if earlier and earlier.lists(path)]
    unlisted = [path for path in present if path not in listed]
    expected = products.names(name, [path.name for path in listed]) if earlier else ()
    built = [p for p in unlisted if p.name in expected and products.is_built_from(p, name)]
    going, obstacles = [path.name for path in built], {}
    for path in {*listed, *filter(os.path.lexists, map(folder.joinpath, files))} - {*built}:
        if path.name in files and holds(path, files[path.name]):
            continue
        # Models for a microcontroller share the headers of their microkernels.
        if owners := [other for other in others.values() if other.owns(path)]:
            needing = [owner for owner in owners if not owner.can_spare(path)]
            if path.name in files and needing:
                obstacles[path] = f"belongs to the model '{needing[0].name}'"
        elif why := earlier.why_not_its_own(path) if earlier else _why_unlisted(path):
            if path.name in files or not (earlier and earlier.can_spare(path)):
                obstacles[path] = why
        else:
            going.append(path.name)
    for path in {*unlisted} - {*built} if "Makefile" in files else ():
        if path.name in products.names(name, files) - files.keys():
            obstacles[path] = "was not built from rosec's files, and its Makefile would replace it"
    refuse(obstacles)
    return going


def _why_unlisted(path: Path) -> str:
    if path.is_symlink() or not path.is_file():
        return why_not_plain(path)
    return f"{FOREIGN}, or the manifest that lists it is gone"


def archived(folder: Path, name: str, going: Collection[str]) -> dict[str, bytes]:
    """Without digests an edit may go unseen, and weights may outlive their model. So they stay."""
    earlier = _Compilation.read(folder / f"{name}.json")
    if earlier is None or _DIGESTS in earlier.fields:
        return {}
    if os.path.lexists(path := folder / f"{name}-0.1.0.zip"):
        refuse({path: "is where the files of version 0.1.0 would be kept"})
    with ZipFile(content := BytesIO(), "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        for each in filter(earlier.lists, map(folder.joinpath, sorted(going))):
            archive.write(each, each.name)
    return {path.name: content.getvalue()}
