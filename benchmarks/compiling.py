"""Compiling as a user does, in a process of its own, with what it cost."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from rosec.artifact import Artifact
from rosec.errors import RosecError
from rosec.options import Options

NAME = "net"

# A child's peak memory starts at that of the process that forked it, so a small one stands between.
_MEASURE_MEMORY = """\
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


@dataclass(frozen=True)
class Compilation:
    artifact: Artifact
    seconds: float
    """On the wall clock, with Python's start and the imports."""
    peak_bytes: int


def _flags(options: Options) -> list[str]:
    names = ("target", "cpu", "fortran_compiler", "precision", "weights")
    values = {name.replace("_", "-"): getattr(options, name) for name in names}
    flags = [f"--{name}={value}" for name, value in values.items() if value]
    flags += [f"--derivatives={','.join(options.derivatives)}"] * bool(options.derivatives)
    flags += ["--train", f"--losses={','.join(options.losses)}"] if options.train else []
    return flags + ["--parallel"] * options.parallel + ["--no-winograd"] * (not options.winograd)


def compile_with_cost(model: Path, options: Options) -> Compilation:
    with tempfile.TemporaryDirectory(prefix="rosec-") as folder:
        command = [sys.executable, "-m", "rosec.cli.main", str(model), *_flags(options)]
        command += ["--name", NAME, "-o", folder]
        start = time.perf_counter()
        result = subprocess.run(
            [sys.executable, "-S", "-c", _MEASURE_MEMORY, *command], capture_output=True, text=True
        )
        seconds = time.perf_counter() - start
        if result.returncode != 0:
            raise RosecError(result.stderr.strip())
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    unit = 1 if os.uname().sysname == "Darwin" else 1024
    return Compilation(Artifact(NAME, files), seconds, int(result.stdout) * unit)
