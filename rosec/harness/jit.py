"""Running `llvm` output inside this process, which needs no compiler or linker."""

import ctypes
import itertools
import os
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from rosec.artifact import Artifact
from rosec.dialects.status import MESSAGE_BYTES
from rosec.harness.arrays import Array
from rosec.harness.manifest import Manifest
from rosec.harness.program import UNWRITTEN, ExecutionError, Program, StatusError

_library_numbers = itertools.count()


@cache
def _linker() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(suppress_errors=True)


@cache
def _unwritten(dtype: np.dtype[Any]) -> Array:
    return np.full(dtype.itemsize, UNWRITTEN, np.uint8).view(dtype).reshape(())


def _address(array: Array) -> int:
    """`array.ctypes` takes three times as long, but also serves read-only and empty arrays."""
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return array.ctypes.data


class JitProgram(Program):
    description = "the object file, linked into this process"

    def __init__(self, artifact: Artifact, function: str = "run") -> None:
        self.manifest = manifest = Manifest.parse(artifact.files[f"{artifact.name}.json"], function)
        builder = llvm.JITLibraryBuilder().add_object_img(artifact.files[f"{manifest.name}.o"])
        builder.add_current_process().export_symbol(manifest.symbol)
        if manifest.weights_file:
            builder.export_symbol(f"{manifest.name}_init")
            builder.export_symbol(f"{manifest.name}_weights_explain")
        if manifest.reset:
            builder.export_symbol(manifest.reset)
        try:
            # The code is unloaded when this handle goes.
            self._library = builder.link(_linker(), f"model{next(_library_numbers)}")
        except RuntimeError as error:
            raise ExecutionError(f"{manifest.name}.o did not link: {error}") from error
        types: list[Any] = [ctypes.c_int64] * len(manifest.dims)
        types += [ctypes.c_void_p] * (len(manifest.inputs) + len(manifest.outputs))
        self._function = ctypes.CFUNCTYPE(ctypes.c_int, *types)(self._library[manifest.symbol])
        if manifest.weights_file:
            self._load_weights(artifact.files[manifest.weights_file])

    def stream(self, calls: Sequence[Sequence[Array]]) -> list[list[Array]]:
        self.reset()
        return [self.step(inputs) for inputs in calls]

    def reset(self) -> None:
        if self.manifest.reset:
            ctypes.CFUNCTYPE(None)(self._library[self.manifest.reset])()

    def step(self, inputs: Sequence[Array]) -> list[Array]:
        """One call, with the state that the last one left."""
        call = self.manifest.call_with(inputs)
        return self.invoke(call.dims, call.inputs, call.outputs)

    def invoke(self, dims: list[int], inputs: list[Array], outputs: list[Array]) -> list[Array]:
        """Fill the outputs. The code gets only addresses, so the arrays have to be checked."""
        for output in outputs:
            output.fill(_unwritten(output.dtype))
        self._check_status(self._function(*dims, *map(_address, inputs + outputs)))
        return outputs

    def _load_weights(self, weights: bytes) -> None:
        def call(suffix: str, *arguments: object) -> int:
            signature = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_char_p] * len(arguments))
            return int(signature(self._library[f"{self.manifest.name}_{suffix}"])(*arguments))

        with tempfile.TemporaryDirectory(prefix="rosec-") as scratch:
            path = Path(scratch) / "weights"
            path.write_bytes(weights)
            if status := call("init", os.fsencode(path)):
                message = ctypes.create_string_buffer(MESSAGE_BYTES)
                call("weights_explain", os.fsencode(path), message)
                raise StatusError(f"{self.manifest.name}_init", status, message.value.decode())
