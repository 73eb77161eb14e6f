"""What a compiler makes of generated code: the object, the archive and Fortran's module file."""

import gzip
import subprocess
import zlib
from collections.abc import Collection
from pathlib import Path

from rosec.artifact.replacing import plain_content

_ROSENNA = ("libcorelib.a", "rosenna.o")


def names(name: str, sources: Collection[str]) -> set[str]:
    """Those that may lie beside these generated files."""
    modules = {f"{name}.mod", f"{name.lower()}.mod"} if f"{name}.f90" in sources else set()
    return {f"lib{name}.a", f"{name}.o", *modules, *_ROSENNA * ("rosenna.f90" in sources)}


def is_built_from(path: Path, name: str) -> bool:
    """Whether it holds the generated code of this name, and nothing of the user's."""
    if (content := plain_content(path)) is None:
        return False
    if path.suffix == ".mod":
        return f"{name}_run".lower().encode() in _unzipped(content).lower()
    entries = {f"{name}_{each}" for each in ("run", "run_device", "self_test")}
    entries |= {*["use_model"] * (path.name in _ROSENNA)}
    entries |= {f"_{each}" for each in entries}  # Mach-O's spelling
    members = _defined_symbols(path)
    return bool(members) and all(not entries.isdisjoint(symbols) for symbols in members)


def _unzipped(content: bytes) -> bytes:
    """gfortran compresses its module files, and other compilers do not."""
    try:
        return gzip.decompress(content)
    except (OSError, EOFError, zlib.error):
        return content


def _defined_symbols(path: Path) -> list[set[str]]:
    """For each object in the file; or nothing, if `nm` cannot read all of it."""
    try:
        result = subprocess.run(["nm", "-P", "-g", path.absolute()], capture_output=True)
    except OSError:
        return []
    if result.returncode or b"not recognized" in result.stderr:
        return []
    members: list[set[str]] = [] if path.suffix == ".a" else [set()]
    for line in result.stdout.decode(errors="replace").splitlines():
        if line.endswith(":"):
            members.append(set())
        elif members and line.split()[1:2] == ["T"]:
            members[-1].add(line.split()[0])
    return members
