"""Quick builds: many compilations in one shared library, called in a process that may crash."""

import ctypes
import faulthandler
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context

from rosec.harness.jit import JitProgram
from rosec.harness.manifest import Manifest
from rosec.harness.program import UNWRITTEN, ExecutionError, StatusError
from rosec.harness.tools import find_tool, run_tool

_COMPILERS = {"fortran": ("gfortran", "*.f90"), "mcu": ("cc", "*.c")}
_MOST_CPU_SECONDS = 20


def manifest_of(artifact):
    return Manifest.parse(artifact.files[f"{artifact.name}.json"])


def build_library(target, artifacts, folder):
    """The artifacts need distinct names, and `folder` a name that no earlier library had."""
    tool, pattern = _COMPILERS[target]
    for artifact in artifacts:
        artifact.write(folder / artifact.name)
    command = [find_tool(tool), "-O0", "-pipe", "-shared", "-fPIC", *folder.glob(f"*/{pattern}")]
    # What a module asks for under --reproducible.
    command += ["-ffp-contract=off", "-nostdinc"] * (target == "fortran")
    run_tool(tool, [*command, "-lm", "-o", "library.so"], folder)
    return folder / "library.so"


class Caller:
    """Calls generated code in a child process, and starts another when that one dies."""

    def __init__(self):
        self._pool = None

    def call(self, artifact, library, calls):
        """The outputs for each list of inputs. Without a library, the JIT links the object."""
        self._pool = self._pool or ProcessPoolExecutor(1, get_context("fork"))
        try:
            return self._pool.submit(_call, artifact, library, calls).result()
        except BrokenProcessPool:
            self.close()
            raise ExecutionError("the generated code crashed or hung") from None

    def close(self):
        if self._pool:
            self._pool.shutdown()
        self._pool = None


def _call(artifact, library, calls):
    faulthandler.disable()
    # Processor time, so that a busy or a suspended machine is no hang. The signal kills.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, _MOST_CPU_SECONDS)
    try:
        if library is None:
            return [*map(JitProgram(artifact).run, calls)]
        return [_call_library(library, manifest_of(artifact), inputs) for inputs in calls]
    except StatusError as error:  # which does not survive pickling
        raise ExecutionError(str(error)) from None


def _call_library(library, manifest, inputs):
    call = manifest.call_with(inputs)
    for output in call.outputs:
        ctypes.memset(output.ctypes.data, UNWRITTEN, output.nbytes)
    addresses = [ctypes.c_void_p(array.ctypes.data) for array in (*call.inputs, *call.outputs)]
    if status := ctypes.CDLL(library)[manifest.symbol](*map(ctypes.c_int64, call.dims), *addresses):
        raise StatusError(manifest.name, status)
    return call.outputs
