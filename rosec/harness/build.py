"""From a compilation to something that can be called."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum
from pathlib import Path

from rosec.artifact import Artifact
from rosec.harness import learning, stepping
from rosec.harness.board import TooLargeError, build_for_board
from rosec.harness.gpu import build_for_gpu
from rosec.harness.host import build_for_host
from rosec.harness.manifest import Manifest
from rosec.harness.program import Checks, Program
from rosec.harness.tools import users_flags
from rosec.options import Options

AS_USERS_DO = Checks()
_FOR_BOARDS = ("-m", "-ffixed-", "-specs", "--specs")
"""How the flags begin that a host's compiler would refuse."""


class Place(Enum):
    """Where the code runs."""

    TARGET = "target"
    """Where it is meant to: on this machine or its GPU, or on an emulated board if it fits."""
    HOST = "host"
    """On this machine, `mcu` output too, and `gpu` output on the emulator."""
    JIT = "jit"
    """In this process; for `llvm` output only."""


WAYS = {
    "fortran": ("fortran", Place.TARGET),
    "llvm": ("llvm", Place.TARGET),
    "c": ("c", Place.TARGET),
    "jit": ("llvm", Place.JIT),
    "mcu": ("mcu", Place.TARGET),
    "mcu-host": ("mcu", Place.HOST),
    "gpu": ("gpu", Place.TARGET),
    "gpu-host": ("gpu", Place.HOST),
}
"""Each way to run a model, by the name that tests and tallies use: a target and a place."""


@contextmanager
def built(
    artifact: Artifact,
    options: Options,
    place: Place = Place.TARGET,
    checks: Checks = AS_USERS_DO,
    function: str = "run",
) -> Iterator[Program]:
    with built_together(artifact, options, [function], place, checks) as programs:
        yield programs[function]


@contextmanager
def built_together(
    artifact: Artifact,
    options: Options,
    functions: Sequence[str],
    place: Place = Place.TARGET,
    checks: Checks = AS_USERS_DO,
) -> Iterator[dict[str, Program]]:
    """Build in a temporary folder, which lasts as long as the context."""
    if place is Place.JIT:
        from rosec.harness.jit import JitProgram

        yield {function: JitProgram(artifact, function) for function in functions}
        return
    with tempfile.TemporaryDirectory(prefix="rosec-") as temporary:
        folder = Path(temporary, "output")
        artifact.write(folder)
        text = artifact.files[f"{artifact.name}.json"]
        yield {
            function: _build(_manifest(text, function, options), folder, options, place, checks)
            for function in functions
        }


def _manifest(text: bytes, function: str, options: Options) -> Manifest:
    if options.target == "mcu" and function in learning.FUNCTIONS:
        return learning.manifest_of(text, function)
    return (
        stepping.manifest_of(text)
        if function == stepping.STEPPING
        else Manifest.parse(text, function)
    )


def _build(
    manifest: Manifest, folder: Path, options: Options, place: Place, checks: Checks
) -> Program:
    scratch = folder.with_name(manifest.function)
    scratch.mkdir()
    if manifest.target == "gpu":
        return build_for_gpu(manifest, folder, scratch, checks, emulates=place is Place.HOST)
    if not manifest.machine.is_microcontroller or place is Place.HOST:
        return build_for_host(manifest, folder, scratch, options, checks)
    try:
        return build_for_board(manifest, folder, scratch, manifest.machine.cpu, checks)
    except TooLargeError as error:
        if (own := users_flags(checks, "CFLAGS")) is not None:
            checks = replace(checks, flags=tuple(f for f in own if not f.startswith(_FOR_BOARDS)))
        on_host = build_for_host(manifest, folder, scratch, options, checks)
        return replace(on_host, description=f"{on_host.description}, since {error}")
