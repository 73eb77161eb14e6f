"""Files that have no room for a proof of their origin: arrays, pages, printed IR.

Each gets a hidden receipt beside it, `.FILE.rosec`, which holds its digest.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from rosec.artifact.replacing import (
    EDITED,
    FOREIGN,
    digest,
    has_digest,
    holds,
    plain_content,
    refuse,
    replace_files,
    why_not_plain,
)

_INPUT = "is an input of this command"


def write_results(
    folder: Path, files: Mapping[str, bytes], series: str, inputs: Iterable[Path]
) -> None:
    """All or none. Earlier results that match the pattern `series` go, but no input does."""
    earlier = [path for path in folder.glob(series) if _receipt(path).exists()]
    given = [path for path in inputs if path.is_file()]
    obstacles = {}
    for path in {*earlier, *map(folder.joinpath, files)}:
        if path.exists() and any(map(path.samefile, given)):
            obstacles[path] = _INPUT
        elif why := _why_it_stays(path, files.get(path.name)):
            obstacles[path] = why
    refuse(obstacles)
    stale = [each.name for path in earlier for each in (path, _receipt(path))]
    replace_files(folder, _with_receipts(files), stale)


def write_result(
    path: Path, content: str | bytes, mark: str | None = None, inputs: Iterable[Path] = ()
) -> None:
    """To a file that the user has named. One without a receipt is rosec's if it holds `mark`."""
    content = content.encode() if isinstance(content, str) else content
    is_stream = path.exists() and not (path.is_file() or path.is_dir())
    if is_stream or str(path).startswith(("/dev/std", "/dev/fd/")):
        with path.open("ab") as stream:
            stream.write(content)
        return
    if path.is_symlink():
        path = Path(os.path.realpath(path))
    if path.exists() and any(path.samefile(each) for each in inputs if each.is_file()):
        refuse({path: _INPUT})
    if why := _why_it_stays(path, content, mark):
        refuse({path: why})
    replace_files(path.parent, _with_receipts({path.name: content}))


def _receipt(path: Path) -> Path:
    return path.with_name(f".{path.name}.rosec")


def _with_receipts(files: Mapping[str, bytes]) -> dict[str, bytes]:
    receipts = {_receipt(Path(name)).name: f"{digest(data)}\n" for name, data in files.items()}
    return {**files, **{name: text.encode() for name, text in receipts.items()}}


def _why_it_stays(path: Path, new: bytes | None, mark: str | None = None) -> str | None:
    if not os.path.lexists(path) or (new is not None and holds(path, new)):
        return None
    if (content := plain_content(path)) is None:
        return why_not_plain(path)
    if not content:  # as mktemp leaves it
        return None
    if (receipt := plain_content(_receipt(path))) is not None:
        return None if has_digest(content, receipt.decode(errors="replace").strip()) else EDITED
    return None if mark and mark.encode() in content else f"{FOREIGN}, or its receipt is gone"
