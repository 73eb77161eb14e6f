"""What every way of running generated code has in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from rosec.dialects.status import Status
from rosec.errors import RosecError
from rosec.harness.arrays import Array
from rosec.harness.manifest import Manifest

UNWRITTEN = 0x7B
"""Outputs start as this byte. It is far from zero in every type, so a missed store shows."""


@dataclass(frozen=True)
class Checks:
    """How to build the code, and how much more than a user's build to ask of it."""

    strict: bool = False
    """Standard conformance, warnings as errors, and Fortran's run-time checks."""
    sanitize: bool = False
    """ASan and UBSan, where `mcu` or `gpu` output runs on the host."""
    flags: tuple[str, ...] | None = None
    """Those of the user's own build, in place of FFLAGS, CFLAGS and all that rosec would choose.

    With them, `llvm` output is built from its `.ll` by clang.
    """
    thread_order: str | None = None
    """On the emulated GPU: `forward`, `reverse` or `random`. By default, ROSEC_GPU_ORDER's."""


class ExecutionError(RosecError):
    """Generated code did not build, or did not run to its end."""


class StatusError(RosecError):
    """Generated code returned a status other than 0."""

    def __init__(self, symbol: str, status: int, detail: str = "") -> None:
        super().__init__(f"{symbol} failed: {_meaning(status)}" + f": {detail}" * bool(detail))
        self.status = status


def _meaning(status: int) -> str:
    known = {each.value: each.meaning for each in Status}
    return known.get(status, f"it returned {status}, which is no status")


class Program(ABC):
    """Generated code, ready to be called."""

    manifest: Manifest
    description: str
    """How it was built and where it runs, for a report."""

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """One call, with any state at its first values."""
        return self.stream([inputs])[0]

    @abstractmethod
    def stream(self, calls: Sequence[Sequence[Array]]) -> list[list[Array]]:
        """The outputs of several calls in a row, each with the state that the last one left."""

    def _check_status(self, status: int) -> None:
        if status != 0:
            raise StatusError(self.manifest.symbol, status)
