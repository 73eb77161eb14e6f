"""Compiling and building a workload into a folder that a later run can time."""

import json
import shutil
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from benchmarks.compiling import NAME, compile_with_cost
from rosec.harness.host import HostProgram, build_for_host, driver_command
from rosec.harness.manifest import Manifest
from rosec.harness.program import Checks
from rosec.options import Options


@dataclass(frozen=True)
class Variant:
    """One way to compile and call a model."""

    options: Options
    threads: int = 1

    @property
    def folder_name(self) -> str:
        options = self.options
        words = [options.target, options.cpu, options.fortran_compiler, options.precision]
        words += ["parallel" * options.parallel, "direct" * (not options.winograd)]
        return "-".join(filter(None, words))

    def having(self, **changes: object) -> "Variant":
        return replace(self, options=replace(self.options, **changes))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Cost:
    compile_seconds: float
    build_seconds: float
    """`make`, and linking the program that times it."""
    scratch_bytes: int | str
    library_bytes: int
    """With the weights, wherever they lie."""


def build(model: Path, options: Options, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    compilation, output = compile_with_cost(model, options), folder / "output"
    compilation.artifact.write(output)
    manifest = manifest_in(output)
    start = time.perf_counter()
    build_for_host(manifest, output, folder, options, Checks())
    seconds = time.perf_counter() - start
    shipped = [output / f"lib{NAME}.a", *output.glob("*.weights")]
    size = sum(path.stat().st_size for path in shipped)
    cost = Cost(compilation.seconds, seconds, manifest.scratch_bytes, size)
    (folder / "cost.json").write_text(json.dumps(asdict(cost)))


def load(variant: Variant, folder: Path) -> tuple[HostProgram, Cost]:
    cost = Cost(**json.loads((folder / "cost.json").read_text()))
    manifest = manifest_in(folder / "output")
    command = driver_command(manifest, folder / "output", folder)
    threads = ["env", f"OMP_NUM_THREADS={variant.threads}"]
    return HostProgram(manifest, variant.folder_name, [*threads, *command]), cost


def manifest_in(output: Path, function: str = "run") -> Manifest:
    return Manifest.parse((output / f"{NAME}.json").read_bytes(), function)
