"""Builds that run side by side, and are kept until the model, the options or rosec change."""

import hashlib
import shutil
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

import rosec
from rosec.options import Options

_STAMP = "built-from"


class Job(NamedTuple):
    build: Callable[[Path, Options, Path], None]
    model: Path
    options: Options
    folder: Path


@cache
def _sources() -> bytes:
    files = [*Path(rosec.__file__).parent.rglob("*.py"), *Path(__file__).parent.glob("*.c")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(files))).digest()


def _run(job: Job) -> None:
    given = _sources() + job.model.read_bytes() + repr(job.options).encode()
    stamp, digest = job.folder / _STAMP, hashlib.sha256(given).hexdigest()
    if not stamp.exists() or stamp.read_text() != digest:
        print(f"building {job.folder}", file=sys.stderr)
        shutil.rmtree(job.folder, ignore_errors=True)
        job.build(job.model, job.options, job.folder)
        stamp.write_text(digest)


def build_all(jobs: Sequence[Job], at_once: int) -> None:
    """Compilers run in processes of their own, so threads are enough."""
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(_run, jobs))
