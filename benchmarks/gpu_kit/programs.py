"""Building a library's functions with `runtime/gpu/driver.cpp`, and checking what they give."""

import json
import math
import struct
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.gpu_kit.contents import ROOT, Array, Batch, CheckError, Workload
from benchmarks.gpu_kit.machines import Machine
from benchmarks.gpu_kit.processes import require_time, run

_RUNTIME = ROOT / "runtime"
_INPUTS = {"run": "x", "jvp": "xv", "vjp": "xu", "jacobian": "x"}
_REPORT = struct.Struct("<qd")
_MOST_NUMBERS = 2**22
"""In a batch's outputs. A convolution's Jacobian has millions a sample."""


@dataclass(frozen=True)
class Program:
    workload: Workload
    build: str
    function: str
    command: list[str]
    dtype: str
    shapes: list[list[int]]
    """Of one sample of each output."""

    def __str__(self) -> str:
        return f"{self.workload.name}, {self.build}, {self.function}"

    def check(self, sizes: Sequence[int], deadline: float, under: Sequence[str] = ()) -> float:
        """The largest error, as a share of what is allowed. `under` is a command that runs it."""
        most = max(2, _MOST_NUMBERS // sum(map(math.prod, self.shapes))) | 1
        batches = [self.workload.draw(size) for size in sorted({min(x, most) for x in sizes})]
        return max(share for share, _ in self._call(batches, deadline, under, 0))

    def nanoseconds(self, seconds: float, deadline: float) -> float:
        """A sample, in the best round. The outputs of the timed calls are checked."""
        size = self.workload.batch
        return self._call([self.workload.draw(size)], deadline, (), seconds)[0][1] / size

    def _call(
        self, batches: Sequence[Batch], deadline: float, under: Sequence[str], seconds: float
    ) -> list[tuple[float, float]]:
        """The error and the time of each. `runtime/rosec-driver.h` describes the bytes."""
        request, all_outputs = [], []
        for following, batch in zip(range(len(batches))[::-1], batches, strict=True):
            size = len(batch.rows)
            inputs = [batch[name].astype(self.dtype) for name in _INPUTS[self.function]]
            all_outputs.append(outputs := [np.empty((size, *x), self.dtype) for x in self.shapes])
            head = [1, len(inputs), len(outputs), round(seconds * 1e9), following, size]
            request += [np.array([*head, *(x.nbytes for x in inputs + outputs)], "<i8"), *inputs]
        content = b"".join(each.tobytes() for each in request)
        response = run([*under, *self.command], ROOT, deadline, content)
        results, offset = [], 0
        for batch, outputs in zip(batches, all_outputs, strict=True):
            status, nanoseconds = _REPORT.unpack_from(response, offset)
            if status:
                raise CheckError(f"a batch of {len(batch.rows)} gave the status {status}")
            offset += _REPORT.size
            for each in outputs:
                each[...] = np.frombuffer(response, each.dtype, each.size, offset).reshape(
                    each.shape
                )
                offset += each.nbytes
            found = self._results(batch, outputs).items()
            results.append((max(batch.require(*x, self.dtype) for x in found), nanoseconds))
        return results

    def _results(self, batch: Batch, outputs: Sequence[Array]) -> dict[str, Array]:
        """A Jacobian is too large to store, so its products from both sides are compared."""
        y, last = outputs[0], outputs[-1]
        if self.function != "jacobian":
            return {"y": y} if self.function == "run" else {"y": y, self.function: last}
        v, u = batch["v"], batch["u"]
        blocks = last.reshape(len(y), u[0].size, v[0].size).astype(np.float64)
        forward, backward = blocks @ v.reshape(len(y), -1, 1), u.reshape(len(y), 1, -1) @ blocks
        return {"y": y, "jvp": forward.reshape(u.shape), "vjp": backward.reshape(v.shape)}


def compile_driver(machine: Machine, scratch: Path, deadline: float) -> None:
    source = _RUNTIME / "gpu" / "driver.cpp"
    run([*machine.compiler, "-I", _RUNTIME, *machine.as_cuda, "-c", source], scratch, deadline)


def build(
    workload: Workload, name: str, machine: Machine, scratch: Path, deadline: float
) -> list[Program]:
    """A program for each function. `scratch` has the driver's object."""
    require_time(deadline)
    folder = scratch / "builds" / workload.name / name
    with zipfile.ZipFile(workload.folder / f"{name}.zip") as archive:
        archive.extractall(folder)
    manifest = json.loads((folder / "net.json").read_text())
    weights = [str(folder / manifest["weights_file"])] if manifest["weights_file"] else []
    run([*machine.compiler, *machine.as_cuda, "-c", "net.cu"], folder, deadline)
    programs = []
    for function, entry in manifest["functions"].items():
        binding = ["-I", str(_RUNTIME), *machine.as_c, "-c", f"{function}_binding.c"]
        run([*machine.compiler, *binding], folder, deadline)
        objects = [str(scratch / "driver.o"), f"{function}_binding.o", "net.o"]
        run([*machine.compiler, *objects, "-o", function], folder, deadline)
        command, dtype = [str(folder / function), *weights], entry["inputs"][0]["dtype"]
        shapes = [output["shape"][1:] for output in entry["outputs"]]
        programs.append(Program(workload, name, function, command, dtype, shapes))
    return programs
