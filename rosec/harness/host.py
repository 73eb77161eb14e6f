"""Building an output folder with the system's compilers, and running it in its own process."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rosec.errors import UsageError
from rosec.harness import driver
from rosec.harness.arrays import Array
from rosec.harness.manifest import Manifest
from rosec.harness.program import Checks, ExecutionError, Program
from rosec.harness.tools import (
    RUNTIME,
    STRICT_C,
    built_by,
    find_command,
    find_tool,
    make_command,
    run_tool,
    users_flags,
)
from rosec.machine import Machine, host_architecture, machine_for
from rosec.options import Options

SANITIZERS = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")


@dataclass(frozen=True)
class _Fortran:
    """What one make of compiler needs here."""

    strict: tuple[str, ...] = ()
    main_in_c: tuple[str, ...] = ()
    offload: tuple[str, ...] = ()


_FORTRANS = {
    "GNU Fortran": _Fortran(
        strict=("-std=f2018", "-Wall", "-Wextra", "-fcheck=all", "-Werror"),
        # GCC would have ptxas check its code for sm_35, which CUDA 12 and later have dropped.
        offload=(
            *("-foffload-options=-lgfortran", "-foffload-options=-lm"),
            *["-foffload-options=nvptx-none=-Wa,--no-verify"] * (host_architecture() == "x86_64"),
        ),
    ),
    "flang": _Fortran(strict=("-std=f2018", "-pedantic", "-Werror")),
    "ifx": _Fortran(main_in_c=("-nofor-main", "-static-intel")),
    "nvfortran": _Fortran(main_in_c=("-Mnomain",)),
}
"""By what `--version` says."""


@dataclass(frozen=True)
class _Library:
    origin: str
    linker: Sequence[str]
    """With its flags."""
    files: Sequence[str | Path]


@dataclass(frozen=True)
class HostProgram(Program):
    """An executable made from `runtime/host/driver.c`, or its like for a GPU."""

    manifest: Manifest
    description: str
    command: Sequence[str | Path]
    timeout: float = 600.0

    def stream(self, calls: Sequence[Sequence[Array]]) -> list[list[Array]]:
        return self._exchange(calls, 0.0)[0]

    def time(self, inputs: Sequence[Array], seconds: float) -> float:
        """Nanoseconds a call, in the best of the rounds that fit in `seconds`."""
        return self._exchange([inputs], seconds)[1]

    def _exchange(
        self, inputs: Sequence[Sequence[Array]], seconds: float
    ) -> tuple[list[list[Array]], float]:
        calls = [self.manifest.call_with(each) for each in inputs]
        what = f"{self.manifest.symbol} ({self.description})"
        try:
            request = driver.request(calls, seconds)
            response = run_tool(what, self.command, stdin=request, timeout=self.timeout)
        except ExecutionError as error:
            if "SIGILL" in str(error) and _lacks_instructions_of(machine := self.manifest.machine):
                raise UsageError(f"this machine cannot run code for {machine.cpu}") from error
            raise
        reports = driver.read_response(response, "<qd", calls)
        for status, _ in reports:
            self._check_status(int(status))
        return [call.outputs for call in calls], reports[-1][1]


def build_for_host(
    manifest: Manifest, folder: Path, scratch: Path, options: Options, checks: Checks
) -> HostProgram:
    """Build `folder` as its users would, and link it with the driver in `scratch`."""
    library, machine = _BUILDS[manifest.target](manifest, folder, options, checks), manifest.machine
    cc = [*_c_compiler(machine), "-O2"]
    parallel = options.parallel and manifest.function == "run"
    binding = driver.write_binding(manifest, scratch, parallel=parallel, output=folder)
    includes = ["-iquote", str(folder), "-iquote", str(RUNTIME)]
    run_tool("the C compiler", [*cc, *includes, *STRICT_C * checks.strict, "-c", binding], scratch)
    objects = driver.write_objects(cc, "host", scratch)
    link = [*library.linker, *["-static"] * is_emulated(machine), "-o", "driver"]
    run_tool(Path(link[0]).name, [*link, *objects, "binding.o", *library.files, "-lm"], scratch)

    where = "under qemu-aarch64" if is_emulated(machine) else "on this machine"
    emulator = [find_tool("qemu-aarch64"), "-cpu", "max"] if is_emulated(machine) else []
    command: list[str | Path] = [*emulator, *driver_command(manifest, folder, scratch)]
    through = f", through {manifest.symbol}_parallel" * parallel
    return HostProgram(manifest, f"{library.origin}, {where}{through}", command)


def driver_command(manifest: Manifest, folder: Path, scratch: Path) -> list[Path]:
    """How to start what `build_for_host` made."""
    weights = [folder / manifest.weights_file] if manifest.weights_file else []
    return [scratch / "driver", *weights]


def is_emulated(machine: Machine) -> bool:
    """Whether this is code for an AArch64 host, and this machine is something else."""
    here = host_architecture()
    if machine.arch not in (here, "aarch64") and not machine.is_microcontroller:
        raise UsageError(f"code for {machine.cpu} cannot run on this {here} machine")
    return machine.arch == "aarch64" != here


def _lacks_instructions_of(machine: Machine) -> bool:
    here = machine_for("native")
    has_dots = {*machine.dot_features} <= {*here.dot_features}
    return machine.arch == here.arch and (machine.vector_bytes > here.vector_bytes or not has_dots)


def _c_compiler(machine: Machine) -> list[str]:
    return find_command("aarch64-cc" if is_emulated(machine) else "cc")


def _firmware_library(
    manifest: Manifest, folder: Path, options: Options, checks: Checks
) -> _Library:
    cc, own = _c_compiler(manifest.machine), users_flags(checks, "CFLAGS")
    flags = [*STRICT_C * checks.strict, *SANITIZERS * checks.sanitize]
    flags += ["-O2"] if own is None else own
    objects = driver.compile_model([*cc, *flags], folder)
    return _Library(built_by(cc, own), [*cc, *flags, *driver.OBJECTS_FOLLOW], objects)


def _c_library(manifest: Manifest, folder: Path, options: Options, checks: Checks) -> _Library:
    cc = _c_compiler(manifest.machine)
    sanitizers = SANITIZERS * (checks.sanitize and not is_emulated(manifest.machine))
    command = [*cc, *STRICT_C * checks.strict, *sanitizers]
    device = _host_alone(cc) if options.offload else None
    flags = _make(folder, "CC", command, "CFLAGS", checks, device)
    origin = built_by(cc, users_flags(checks, "CFLAGS"))
    return _Library(origin, [*cc, *flags, *sanitizers], [folder / f"lib{manifest.name}.a"])


def _host_alone(cc: list[str]) -> list[str] | None:
    """The flags that offload to no device, if the compiler is known. The driver needs none."""
    version = subprocess.run([*cc, "--version"], capture_output=True).stdout
    if b"clang" in version:
        return []
    return ["-foffload=disable"] if b"Free Software Foundation" in version else None


def _make(
    folder: Path,
    variable: str,
    compiler: list[str],
    flags: str,
    checks: Checks,
    device: list[str] | None,
) -> list[str]:
    """The flags that it used, since some act on the link too, such as -flto and -Ofast.

    Checks belong in `compiler`: in `flags` they would replace what the Makefile chose.
    """
    variables = {variable: compiler}
    if device is not None and "OFFLOAD_FLAGS" not in os.environ:
        variables["OFFLOAD_FLAGS"] = device
    if checks.flags is not None:
        variables |= {flags: [*checks.flags], "SAFEGUARDS": []}
    make = make_command(variables)
    run_tool("make", make, folder)
    return shlex.split(os.fsdecode(run_tool("make", [*make, "-s", "flags"], folder)))


def _llvm_library(manifest: Manifest, folder: Path, options: Options, checks: Checks) -> _Library:
    name, machine = manifest.name, manifest.machine
    openmp = ["-fopenmp"] * options.parallel
    if checks.flags is not None:
        clang = [*find_command("clang"), *["--target=aarch64-linux-gnu"] * is_emulated(machine)]
        origin = f"the .ll {built_by(clang, checks.flags)}"
        return _Library(origin, [*clang, *checks.flags, *openmp], [folder / f"{name}.ll"])
    own = users_flags(checks, "CFLAGS") or []
    origin = "the object file" + f", linked with {shlex.join(own)}" * bool(own)
    run_tool("make", find_command("make"), folder)
    return _Library(origin, [*_c_compiler(machine), *own, *openmp], [folder / f"lib{name}.a"])


def _fortran_library(
    manifest: Manifest, folder: Path, options: Options, checks: Checks
) -> _Library:
    name, machine = manifest.name, manifest.machine
    fc = _fortran_compiler(machine, options)
    version = subprocess.run([*fc, "--version"], capture_output=True).stdout
    known = next((each for key, each in _FORTRANS.items() if key.encode() in version), _Fortran())
    flags = _make(folder, "FC", [*fc, *known.strict * checks.strict], "FFLAGS", checks, device=[])
    flags += [*known.main_in_c, *known.offload * bool(options.offload)]
    origin = built_by(fc, users_flags(checks, "FFLAGS"))
    return _Library(origin, [*fc, *flags], [folder / f"lib{name}.a"])


def _fortran_compiler(machine: Machine, options: Options) -> list[str]:
    name = options.fortran_compiler
    if name in ("gfortran", "generic"):
        return find_command("aarch64-gfortran" if is_emulated(machine) else "gfortran")
    if is_emulated(machine):
        raise UsageError(
            f"Fortran for another architecture is built by gfortran, and not by {name}"
        )
    return find_command(name, fallback_variable="FC")


_BUILDS = {
    "fortran": _fortran_library,
    "llvm": _llvm_library,
    "c": _c_library,
    "mcu": _firmware_library,
}
