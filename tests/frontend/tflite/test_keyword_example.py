"""The example in `examples/keyword`, with models that tell a low tone from a high one."""

import os
import re
import shutil
import sysconfig
import wave
from pathlib import Path

import numpy as np
import pytest
from lite_files import File
from signal_cases import subtraction_options

from rosec.checking.lite_reference import Micro
from rosec.harness.tools import MissingToolError, run_tool

pytest.importorskip("tflite_micro")

SCRIPT = Path(__file__).parents[3] / "examples" / "keyword" / "run.sh"
RATE, WINDOW, STEP, LENGTH, CHANNELS, FRAMES = 16000, 480, 320, 32, 6, 10


def frontend():
    """Only the end of each window is transformed, which keeps the build short."""
    g = File().main

    def node(name, inputs, size, dtype, **options):
        return g.custom(f"Signal{name}", inputs, g.tensor((size,), dtype), **options)

    def table(values):
        return g.constant(values, "int16")

    x = g.node("SLICE", [g.input((WINDOW,), "int16"), [WINDOW - 30], [30]], g.tensor([30], "int16"))
    x = node("Window", [x, table(4096 * np.hanning(30))], 30, "int16", shift=12)
    x, places = g.custom("SignalFftAutoScale", [x], [g.like(x), g.tensor((), "int32")])
    x = node("Rfft", [x], LENGTH + 2, "int16", T=7, fft_length=LENGTH)
    x = node("Energy", [x], LENGTH // 2 + 1, "uint32", start_index=1, end_index=15)
    bands, rising = np.arange(CHANNELS + 1), np.array([1024, 3072])
    tables = map(table, (rising, 4096 - rising, 1 + 2 * bands, 0 * bands, 2 + 0 * bands))
    x = node("FilterBank", [x, *tables], CHANNELS, "uint64", num_channels=CHANNELS)
    x = node("FilterBankSquareRoot", [x, places], CHANNELS, "uint32")
    options = subtraction_options(CHANNELS)
    pair = g.custom("SignalFilterBankSpectralSubtraction", [x], [g.like(x), g.like(x)], **options)
    x = node("PCAN", [*pair, table(np.linspace(900, 10, 125))], CHANNELS, "uint32", snr_shift=8)
    x = node("FilterBankLog", [x], CHANNELS, "int16", input_correction_bits=3, output_scale=5)
    return g.give(g.node("CAST", [x], g.tensor((CHANNELS,), "int8")))


def classifier():
    """Later frames count for more."""
    g = File().main
    x = g.input((1, FRAMES * CHANNELS), "int8", (1, 0))
    lower = np.outer(np.arange(1, FRAMES + 1), [1, 1, 1, -1, -1, -1]).ravel()
    weights = g.constant([0 * lower, lower, -lower], "int8", (1, 0))
    scores = g.tensor((1, 3), "int8", (64, 0))
    return g.give(g.node("FULLY_CONNECTED", [x, weights], scores, "FullyConnected"))


def sound():
    """A faint low tone, silence, and then a high tone so loud that it clips."""
    time = np.arange(RATE * 3 // 10) / RATE
    tones = [60 * np.sin(2 * np.pi * 1530 * time), 0 * time, 4e4 * np.sin(2 * np.pi * 6010 * time)]
    return np.clip(np.concatenate(tones), -(2**15), 2**15 - 1).astype("<i2")


def test_samples_become_a_keyword_with_the_scores_of_micro(tmp_path, monkeypatch):
    if not all(map(shutil.which, ["arm-none-eabi-gcc", "qemu-system-arm"])):
        raise MissingToolError("this needs gcc-arm-none-eabi and qemu-system-arm")
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    files = {tmp_path / "frontend.tflite": frontend(), tmp_path / "scores.tflite": classifier()}
    for path, file in files.items():
        path.write_bytes(file.content())
    with wave.open(str(tmp_path / "tones.wav"), "wb") as recording:
        recording.setparams((1, 2, RATE, 0, "NONE", ""))
        recording.writeframes(sound().tobytes())
    command = [SCRIPT, *files, tmp_path / "tones.wav", tmp_path, "_quiet_", "low", "high"]
    *lines, verdict = run_tool("the example", command, timeout=120).decode().splitlines()
    printed = np.array([re.findall(r"-?\d+", line) for line in lines if " ms:" in line], int)

    first, second = (Micro(file.model()) for file in files.values())
    ends = np.arange(FRAMES, 46, 5)
    samples = np.pad(sound(), (0, RATE))
    (frames,) = first.run([[[samples[n * STEP :][:WINDOW]] for n in range(ends[-1])]])
    (scores,) = second.run([[[np.reshape(frames[n - FRAMES : n], (1, -1))] for n in ends]])
    assert printed[:, 0].tolist() == (10 + 20 * ends).tolist()
    assert printed[:, 1:].tolist() == np.reshape(scores, (-1, 3)).tolist()
    assert set(printed[:, 1:].argmax(1)) == {0, 1, 2}, "each label should lead at some time"
    assert verdict == "keyword: high"
