"""The GPU or the emulator, and how to compile for it."""

import ctypes
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from benchmarks.gpu_kit.contents import ROOT, CheckError

_KILOHERTZ, _MULTIPROCESSORS, _MAJOR, _MINOR = 13, 16, 75, 76
"""The driver's numbers for a device's attributes."""


@dataclass(frozen=True)
class Machine:
    description: str
    compiler: list[str]
    """It links too."""
    as_cuda: list[str]
    as_c: list[str]
    """The flags that precede a source in each language."""
    batches: tuple[int, ...]
    """To check. None fills its last tile."""
    peak_flops: float | None = None
    """In float32, a second, without tensor cores. The emulator has none."""

    @property
    def is_emulated(self) -> bool:
        return self.peak_flops is None


def cuda_tool(name: str) -> str | None:
    folder = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    return shutil.which(name) or shutil.which(name, path=folder)


def emulator() -> Machine:
    if not (compiler := shutil.which("g++") or shutil.which("clang++")):
        raise CheckError("the emulator needs g++ or clang++")
    as_cuda = ["-std=c++17", "-O1", "-I", str(ROOT / "runtime" / "emulator"), "-x", "c++"]
    return Machine(
        "An emulated GPU, so nothing is timed", [compiler], as_cuda, ["-x", "c"], (1, 131)
    )


def first_gpu() -> Machine:
    name, (kilohertz, multiprocessors, major, minor) = _ask_driver()
    if not (nvcc := cuda_tool("nvcc")):
        raise CheckError("nvcc is not installed")
    arch = f"sm_{major}{minor}"
    lanes = 64 if major == 7 or arch in ("sm_60", "sm_80") else 128
    peak = 2e3 * lanes * multiprocessors * kilohertz
    description = (
        f"{name} ({arch}): {multiprocessors} multiprocessors of {lanes} lanes at"
        f" {kilohertz // 1000:,} MHz, for a float32 peak of {peak / 1e12:.1f} TFLOP/s"
    )
    compiler = [nvcc, f"-arch={arch}"]
    return Machine(description, compiler, ["-std=c++17", "-O3"], [], (1, 37, 131, 4099), peak)


def _ask_driver() -> tuple[str, list[int]]:
    missing = CheckError("no NVIDIA GPU was found; --emulate checks without one")
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise missing from None
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    values = {key: ctypes.c_int() for key in (_KILOHERTZ, _MULTIPROCESSORS, _MAJOR, _MINOR)}
    if (
        cuda.cuInit(0)
        or cuda.cuDeviceGet(ctypes.byref(device), 0)
        or cuda.cuDeviceGetName(name, len(name), device)
        or any(cuda.cuDeviceGetAttribute(ctypes.byref(x), key, device) for key, x in values.items())
    ):
        raise missing
    return name.value.decode(errors="replace"), [each.value for each in values.values()]
