"""Building `gpu` output for this machine's GPU, or else for the emulator in `runtime/emulator/`."""

import ctypes
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rosec.harness import driver
from rosec.harness.host import SANITIZERS, HostProgram, driver_command
from rosec.harness.manifest import Manifest
from rosec.harness.program import Checks
from rosec.harness.tools import (
    RUNTIME,
    STRICT_C,
    MissingToolError,
    built_by,
    find_command,
    make_command,
    run_tool,
    users_flags,
)

EMULATOR = RUNTIME / "emulator"
_STRICT = ("-Wall", "-Wextra", "-pedantic", "-Werror")
_MAJOR, _MINOR = 75, 76
"""The driver's numbers for the two parts of a compute capability."""


@dataclass(frozen=True)
class Device:
    name: str
    architecture: str


@cache
def first_device() -> Device | None:
    """NVIDIA's driver is asked itself, so that CUDA_VISIBLE_DEVICES counts."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    name = ctypes.create_string_buffer(256)
    if (
        cuda.cuInit(0)
        or cuda.cuDeviceGet(ctypes.byref(device), 0)
        or cuda.cuDeviceGetName(name, len(name), device)
        or cuda.cuDeviceGetAttribute(ctypes.byref(major), _MAJOR, device)
        or cuda.cuDeviceGetAttribute(ctypes.byref(minor), _MINOR, device)
    ):
        return None
    return Device(name.value.decode(errors="replace"), f"sm_{major.value}{minor.value}")


def why_emulated() -> str | None:
    """None if code can run on a GPU here."""
    if first_device() is None:
        return "no NVIDIA GPU was found"
    try:
        find_command("nvcc")
    except MissingToolError as error:
        return str(error)
    return None


def emulating_compiler(checks: Checks) -> list[str]:
    """It compiles and links CUDA for the emulator. `-x c++` has to precede a .cu file."""
    cxx, own = find_command("c++"), users_flags(checks, "CXXFLAGS")
    flags = ["-std=c++17", "-I", str(EMULATOR), *_STRICT * checks.strict]
    if checks.sanitize:
        flags += [*SANITIZERS, *["-fsanitize-sections=rosec_shared"] * _is_gcc(*cxx)]
    return [*cxx, *flags, *(["-O1" if checks.sanitize else "-O2"] if own is None else own)]


@cache
def _is_gcc(*compiler: str) -> bool:
    return b"Free Software Foundation" in run_tool("the C++ compiler", [*compiler, "--version"])


def build_for_gpu(
    manifest: Manifest, folder: Path, scratch: Path, checks: Checks, emulates: bool = False
) -> HostProgram:
    """Build `folder`, and link it with the driver in `scratch`."""
    reason = None if emulates else why_emulated()
    command: list[str | Path] = [*driver_command(manifest, folder, scratch)]
    if emulates or reason:
        compiler, library = _emulated_library(manifest, folder, checks)
        origin = built_by(find_command("c++"), users_flags(checks, "CXXFLAGS"))
        where = "on an emulated GPU on this machine" + f", since {reason}" * bool(reason)
        if checks.thread_order:
            command[:0] = ["env", f"ROSEC_GPU_ORDER={checks.thread_order}"]
    else:
        device = first_device()
        assert device is not None
        compiler, library = _device_library(manifest, folder, checks, device)
        origin = built_by(find_command("nvcc"), users_flags(checks, "NVCCFLAGS"))
        where = f"on the GPU {device.name} ({device.architecture})"

    # As C, which the header has to be.
    cc = [*find_command("cc"), *STRICT_C * checks.strict, "-iquote", str(folder)]
    binding = driver.write_binding(manifest, scratch)
    run_tool("the C compiler", [*cc, "-iquote", str(RUNTIME), "-c", binding], scratch)
    objects = driver.write_objects(compiler, "gpu", scratch)
    link: list[str | Path] = [*compiler, "-o", "driver", *objects, "binding.o", library]
    run_tool(Path(compiler[0]).name, link, scratch)
    return HostProgram(manifest, f"{origin}, {where}", command)


def _emulated_library(manifest: Manifest, folder: Path, checks: Checks) -> tuple[list[str], Path]:
    compiler, library = emulating_compiler(checks), folder / f"{manifest.name}.o"
    # A model and its derivatives share it.
    if not library.exists():
        source = ["-x", "c++", "-c", f"{manifest.name}.cu"]
        run_tool(Path(compiler[0]).name, [*compiler, *source], folder)
    return compiler, library


def _device_library(
    manifest: Manifest, folder: Path, checks: Checks, device: Device
) -> tuple[list[str], Path]:
    nvcc = find_command("nvcc")
    variables = {
        "GPU": ["cuda"],
        "ARCH": [device.architecture],
        "NVCC": [*nvcc, *["-Werror=all-warnings"] * checks.strict],
    }
    if checks.flags is not None:
        variables |= {"NVCCFLAGS": [*checks.flags], "SAFEGUARDS": []}
    run_tool("make", make_command(variables), folder)
    return [*nvcc, f"-arch={device.architecture}"], folder / f"lib{manifest.name}.a"
