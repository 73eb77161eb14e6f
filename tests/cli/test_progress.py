"""Progress appears on a terminal, and leaves no trace there or in a pipe."""

import os
import pty
import sys
import time

import pytest

from rosec import progress
from rosec.passes import Fuse

WROTE = (
    "wrote affine_mcu: CMakeLists.txt, affine.c, affine.h, affine.json, affine_weights.inc, "
    "library.json, library.properties, module.yml"
)


@pytest.fixture(autouse=True)
def slow_pass(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(Fuse, "apply", lambda *_: time.sleep(0.4))


def on_terminal(monkeypatch, run):
    screen, device = pty.openpty()
    with os.fdopen(device, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        result = run()
        print("$", file=terminal, flush=True)
        written = b""
        while not written.endswith(b"$\r\n"):
            written += os.read(screen, 1 << 16)
    os.close(screen)
    return result, written.decode()


def left_on_screen(written):
    for line in written.split("\r\n")[:-1]:
        shown = ""
        for part in line.split("\r"):
            shown = part + shown[len(part) :]
        yield shown.rstrip()


def test_a_terminal_shows_the_pass_and_then_only_the_message(rosec, monkeypatch):
    result, written = on_terminal(monkeypatch, lambda: rosec("affine.onnx", "--target=mcu"))
    assert ": fuse" in written
    assert [*left_on_screen(written)] == [WROTE, "$"]
    assert result.out == ""


def test_a_quick_job_shows_nothing(rosec, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 600)
    _, written = on_terminal(monkeypatch, lambda: rosec("affine.onnx", "--target=mcu"))
    assert written.startswith("wrote")


def test_a_pipe_gets_no_progress(rosec):
    result = rosec("affine.onnx", "--target=mcu")
    assert result.err == WROTE + "\n"
