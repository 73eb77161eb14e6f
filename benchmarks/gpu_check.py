"""Write one folder that checks and times the workloads on a GPU, with only nvcc and PyTorch."""

import argparse
import json
import os
import shutil
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from benchmarks.compiling import NAME, compile_with_cost
from benchmarks.eager import graph_of
from benchmarks.gpu_expectations import samples_of
from benchmarks.gpu_kit.contents import INDEX, TIMED
from benchmarks.workloads import Workload, matching
from rosec.cli.arguments import positive
from rosec.cli.errors import exit_status
from rosec.errors import RosecError, UsageError
from rosec.harness.compare import RELATIVE_TOLERANCE
from rosec.harness.driver import write_binding
from rosec.harness.manifest import Manifest
from rosec.harness.tools import RUNTIME
from rosec.options import FIRST_DERIVATIVES, Options

_HERE = Path(__file__).parent
_CARRIED = ("__init__.py", "graphs.py", "markdown.py", "torch_operators.py", "gpu_kit")
"""These import neither rosec nor onnx."""
_RUNTIME = ("rosec-driver.h", "gpu", "emulator")
_BATCH_FACTOR = 64
"""A GPU's batch over a processor's: enough to fill it, and to dwarf a launch."""
_COMMAND = """\
import sys

from benchmarks.gpu_kit.check import main

sys.exit(main())
"""


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    add = parser.add_argument
    add("workloads", type=Path, nargs="+", help="models of one input and output, or folders")
    add("--only", nargs="+", default=["*"], metavar="GLOB", help="of their names")
    add(
        "--derivatives",
        nargs="*",
        choices=FIRST_DERIVATIVES,
        default=FIRST_DERIVATIVES,
        help="to check",
    )
    add("--jobs", type=positive, default=os.cpu_count(), help="workloads at a time")
    add("--folder", type=Path, default=Path("build/gpu-check"), help="to write, or to replace")
    return parser.parse_args()


def _require_one_batch(manifest: Manifest) -> None:
    arguments = (*manifest.inputs, *manifest.outputs)
    if (len(manifest.inputs), len(manifest.outputs), len(manifest.dims)) != (1, 1, 1) or not all(
        each.dtype.kind == "f"
        and each.shape[:1] == manifest.dims
        and all(isinstance(extent, int) for extent in each.shape[1:])
        for each in arguments
    ):
        raise RosecError("it needs one real input and output, with no open size but a batch, first")


def _write_library(model: Path, options: Options, path: Path) -> Manifest:
    """Zipped, since weights as text are most of the folder."""
    files = compile_with_cost(model, options).artifact.files
    text = files[f"{NAME}.json"]
    _require_one_batch(manifest := Manifest.parse(text))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in sorted(files.items()):
            archive.writestr(name, content)
        for function in ("run", *options.derivatives):
            with tempfile.TemporaryDirectory(prefix="rosec-") as scratch:
                binding = write_binding(Manifest.parse(text, function), Path(scratch))
                archive.writestr(f"{function}_binding.c", binding.read_bytes())
    return manifest


def _write_workload(workload: Workload, derivatives: tuple[str, ...], root: Path) -> dict[str, Any]:
    print(f"writing {workload.name}", file=sys.stderr)
    (folder := root / "workloads" / workload.name).mkdir(parents=True)
    # The library that is timed has no derivatives, so that their slow builds cannot hold it up.
    libraries = {TIMED: Options("gpu", precision="f32")}
    for precision in ("f32", "f64"):
        name = precision + "-derivatives" * bool(derivatives)
        libraries[name] = Options("gpu", precision=precision, derivatives=derivatives)
    try:
        manifests = [
            _write_library(workload.model, options, folder / f"{name}.zip")
            for name, options in libraries.items()
        ]
        samples: dict[str, Any] = samples_of(workload.model, manifests[0], bool(derivatives))
        np.savez_compressed(folder / "samples.npz", **samples)
        graph_of(onnx.load(workload.model)).save(folder / "graph.npz")
    except (RosecError, NotImplementedError) as error:
        raise RosecError(f"{workload.name}: {error}") from error
    batch = _BATCH_FACTOR * workload.batch
    return {"name": workload.name, "flops": workload.flops, "batch": batch, "builds": [*libraries]}


def _copy(source: Path, names: tuple[str, ...], folder: Path) -> None:
    folder.mkdir()
    for name in names:
        if (source / name).is_dir():
            shutil.copytree(source / name, folder / name, ignore=lambda *_: ["__pycache__"])
        else:
            shutil.copyfile(source / name, folder / name)


def main() -> None:
    args = _arguments()
    folder, derivatives = args.folder.resolve(), (*dict.fromkeys(args.derivatives),)
    if folder.exists() and any(folder.iterdir()) and not (folder / INDEX).exists():
        raise UsageError(f"{args.folder} holds other files, which would be lost")
    workloads = matching(args.workloads, args.only)
    if len({each.name for each in workloads}) < len(workloads):
        raise UsageError("two workloads have the same name")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
        root = Path(temporary, "new")
        with ThreadPoolExecutor(args.jobs) as pool:
            entries = [*pool.map(lambda x: _write_workload(x, derivatives, root), workloads)]
        index = {"tolerances": RELATIVE_TOLERANCE, "workloads": entries}
        (root / INDEX).write_text(json.dumps(index, indent=2))
        (root / "check.py").write_text(_COMMAND)
        _copy(_HERE, _CARRIED, root / "benchmarks")
        _copy(RUNTIME, _RUNTIME, root / "runtime")
        shutil.rmtree(folder, ignore_errors=True)
        root.rename(folder)
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    print(f"wrote {args.folder}, {size / 2**20:.1f} MiB. Where there is a GPU, or with --emulate:")
    print(f"  python3 {args.folder / 'check.py'}")


if __name__ == "__main__":
    sys.exit(exit_status("gpu-check", main))
