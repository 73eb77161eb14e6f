"""NVIDIA's compute-sanitizer, which some virtual machines do not support."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from benchmarks.gpu_kit.contents import CheckError
from benchmarks.gpu_kit.machines import Machine, cuda_tool
from benchmarks.gpu_kit.processes import run
from benchmarks.gpu_kit.programs import Program

TOOLS = ("memcheck", "racecheck", "synccheck")
_BATCH = 131
_MESSAGE_LINES = 12


def why_unusable(machine: Machine, scratch: Path, deadline: float) -> str | None:
    """It has to pass a right program, and to find a planted fault."""
    if machine.is_emulated:
        return "it needs a GPU"
    if not cuda_tool("compute-sanitizer"):
        return "it is not installed"
    source = Path(__file__).with_name("planted.cu")
    run([*machine.compiler, *machine.as_cuda, source, "-o", "planted"], scratch, deadline)

    def planted(words: Sequence[str], under: Sequence[str]) -> None:
        run([*under, "./planted", *words], scratch, deadline)

    if complaint := _complaint("memcheck", partial(planted, [])):
        return f"it fails on a right program: {complaint}"
    if not _complaint("memcheck", partial(planted, ["fault"])):
        return "it misses a planted fault"
    return None


def sanitize(program: Program, tool: str, deadline: float) -> None:
    if complaint := _complaint(tool, partial(program.check, [_BATCH], deadline)):
        raise CheckError(complaint)


def _complaint(tool: str, run_under: Callable[[Sequence[str]], object]) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        # Its report would otherwise be mixed into the program's response.
        (log := Path(folder, "log")).touch()
        options = ["--tool", tool, "--error-exitcode", "9", "--log-file", str(log)]
        try:
            run_under([str(cuda_tool("compute-sanitizer")), *options])
        except CheckError as error:
            lines = log.read_text(errors="replace").splitlines()[:_MESSAGE_LINES]
            return "\n".join([str(error), *lines])
    return None
