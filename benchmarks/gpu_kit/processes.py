"""Other programs, none of which outlives its deadline."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, ClassVar

from benchmarks.gpu_kit.contents import CheckError

_MESSAGE_LINES = 20


class OutOfTimeError(Exception):
    """A deadline has passed. Each is a time of `time.monotonic`."""


def require_time(deadline: float) -> None:
    if time.monotonic() >= deadline:
        raise OutOfTimeError


class Process:
    """In a group of its own, since compilers start others."""

    _running: ClassVar[set["Process"]] = set()
    _is_interrupted = False

    def __init__(self, command: Sequence[str | Path], folder: Path) -> None:
        if Process._is_interrupted:
            raise OutOfTimeError
        self._name, pipe = Path(command[0]).name, subprocess.PIPE
        self._errors: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        self._child = subprocess.Popen(
            command,
            cwd=folder,
            stdin=pipe,
            stdout=pipe,
            stderr=self._errors,
            start_new_session=True,
        )
        self._running.add(self)

    def finish(self, request: bytes, deadline: float) -> bytes:
        """All that it writes."""
        with self._until(deadline):
            response = self._child.communicate(request)[0]
            if self._child.returncode:
                raise self._failure()
        return response

    def read_line(self, deadline: float) -> bytes:
        assert self._child.stdout
        with self._until(deadline):
            if not (line := self._child.stdout.readline()):
                raise self._failure()
        return line

    def stop(self) -> None:
        self._running.discard(self)
        if self._child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)

    @classmethod
    def stop_all(cls) -> None:
        cls._is_interrupted = True
        for each in [*cls._running]:
            each.stop()

    @contextmanager
    def _until(self, deadline: float) -> Iterator[None]:
        timer = threading.Timer(deadline - time.monotonic(), self.stop)
        timer.start()
        try:
            yield
        except CheckError:
            if self not in self._running:
                raise OutOfTimeError from None
            raise
        finally:
            timer.cancel()

    def _failure(self) -> CheckError:
        status = self._child.wait()
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").splitlines()[-_MESSAGE_LINES:]
        return CheckError("\n".join([f"{self._name} ended with status {status}", *lines]))


def run(
    command: Sequence[str | Path], folder: Path, deadline: float, request: bytes = b""
) -> bytes:
    require_time(deadline)
    process = Process(command, folder)
    try:
        return process.finish(request, deadline)
    finally:
        process.stop()
