"""Runs the portable form of a microkernel, in a process of its own so that a crash is reported."""

import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from rosec.checking.evaluators.points import UndefinedBehaviorError
from rosec.dialects import loop
from rosec.dialects.arrays import Array
from rosec.dialects.microkernel import CallLike
from rosec.harness.program import ExecutionError
from rosec.harness.tools import RUNTIME, find_tool, run_tool

_ALIGNMENT = 16

_PROGRAM = """\
#include <stdio.h>
#include <stdlib.h>
{includes}
#define NUMBER(k) atol(words[3 + k])
#define OPERAND(k) ((void *)(memory + NUMBER(k)))
int main(int count, char **words) {{
    size_t size = (size_t)atol(words[2]);
    char *memory = malloc(size + 1);
    if (count < 4 || !memory || fread(memory, 1, size, stdin) != size) return 1;
    switch (atoi(words[1])) {{
{cases}
    }}
    return fwrite(memory, 1, size, stdout) != size;
}}
"""
"""`PROGRAM CASE BYTES OFFSET... SETTING...` reads a memory image, calls, and writes it back."""


class Microkernels(AbstractContextManager["Microkernels"]):
    """Those of one module. They are built at the first call."""

    def __init__(self, module: ModuleOp) -> None:
        self._calls = [op for op in module.walk() if isinstance(op, CallLike)]
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def __exit__(self, *_: object) -> None:
        if self._folder is not None:
            self._folder.cleanup()

    def call(
        self,
        op: CallLike,
        read: Sequence[Array],
        written: Sequence[Array],
        varying: Sequence[int] = (),
    ) -> None:
        """The arrays are contiguous. Those that overlap here overlap alike for the routine."""
        image, offsets = _image([*read, *written])
        numbers = map(str, (self._calls.index(op), len(image), *offsets, *varying))
        command = [str(self._program), *numbers]
        try:
            result = run_tool(f"rosec_{op.microkernel.data.name}", command, stdin=image)
        except ExecutionError as error:
            raise UndefinedBehaviorError(op, f"of {error}") from error
        for array, offset in zip(written, offsets[len(read) :], strict=True):
            array.reshape(-1)[:] = np.frombuffer(result, array.dtype, array.size, offset)

    @cached_property
    def _program(self) -> Path:
        self._folder = tempfile.TemporaryDirectory(prefix="rosec-")
        program = Path(self._folder.name) / "microkernels"
        names = {op.microkernel.data.name.replace("_", "-") for op in self._calls}
        cases = (_case(number, op) for number, op in enumerate(self._calls))
        source = _PROGRAM.format(
            includes="\n".join(f'#include "rosec-{name}.h"' for name in sorted(names)),
            cases="\n".join(cases),
        )
        program.write_bytes(_built(source))
        program.chmod(0o700)
        return program


@lru_cache(maxsize=4)
def _built(source: str) -> bytes:
    """Kept, since one stage after another is evaluated with the same calls."""
    with tempfile.TemporaryDirectory(prefix="rosec-") as folder:
        command = [find_tool("cc"), f"-I{RUNTIME / 'kernels'}", "-o", "program", "-xc", "-", "-lm"]
        run_tool("building the microkernels", command, Path(folder), source.encode())
        return Path(folder, "program").read_bytes()


def _case(number: int, op: CallLike) -> str:
    name, settings = f"rosec_{op.microkernel.data.name}", dict(op.microkernel.data.settings)
    operands, varying = len(op.operands) + len(op.results), {}
    if isinstance(op, loop.CallOp):
        operands = len(op.buffers)
        varying = {member: f"NUMBER({k})" for k, member in enumerate(op.varying, operands)}
    members = ", ".join(f".{member} = {value}" for member, value in (settings | varying).items())
    arguments = ", ".join(f"OPERAND({k})" for k in range(operands))
    return f"    case {number}: {name}(&(struct {name}){{{members}}}, {arguments}); break;"


def _image(arrays: Sequence[Array]) -> tuple[bytes, list[int]]:
    """The memory behind some arrays, and where each lies in it."""
    image, starts, offsets = bytearray(), dict[int, int](), []
    for array in arrays:
        whole = array.base if isinstance(array.base, np.ndarray) else array
        if id(whole) not in starts:
            starts[id(whole)] = len(image)
            image += whole.ravel("K").tobytes() + bytes(-whole.nbytes % _ALIGNMENT)
        offsets.append(starts[id(whole)] + array.ctypes.data - whole.ctypes.data)
    return bytes(image), offsets
