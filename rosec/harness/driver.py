"""Our side of `runtime/rosec-driver.h`: the C that binds a model, and the bytes exchanged."""

import struct
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from rosec.harness.manifest import Call, Manifest
from rosec.harness.tools import RUNTIME, run_tool

OBJECTS_FOLLOW = ("-x", "none")
"""For a link with the user's flags, which may name a language."""


def compile_model(compiler: Sequence[str], folder: Path) -> list[Path]:
    """The object files of `mcu` output. `compiler` includes its flags."""
    sources = sorted(folder.absolute().glob("*.c"))
    for source in sources:
        run_tool(Path(compiler[0]).name, [*compiler, "-c", source.name], folder)
    return [source.with_suffix(".o") for source in sources]


def write_objects(compiler: Sequence[str], part: str, folder: Path) -> list[Path]:
    """Put the object files of `runtime/PART/` in `folder`. `compiler` includes its flags."""
    paths = []
    for source in sorted((RUNTIME / part).glob("*.c*")):
        paths.append(folder / f"{source.stem}.o")
        paths[-1].write_bytes(_compiled(tuple(compiler), source))
    return paths


@cache
def _compiled(compiler: tuple[str, ...], source: Path) -> bytes:
    """Kept, since a driver takes longer to compile than a small model."""
    with tempfile.TemporaryDirectory(prefix="rosec-") as folder:
        command = [*compiler, "-I", str(RUNTIME), "-c", str(source), "-o", "object"]
        run_tool(Path(compiler[0]).name, command, Path(folder))
        return Path(folder, "object").read_bytes()


def write_binding(
    manifest: Manifest,
    folder: Path,
    with_arena: bool = False,
    parallel: bool = False,
    output: Path | None = None,
) -> Path:
    """`output` is the compiled folder, from which firmware takes an image."""
    name, image, opening = manifest.name, "", "0"
    if manifest.weights_file and manifest.target == "mcu":
        image = _image((output or folder) / manifest.weights_file)
        opening = f"{name}_init_from_bytes(&image, (int64_t)sizeof image.bytes)"
    elif manifest.weights_file:
        opening = f"{name}_init(arguments[0])"
    stem = name if manifest.function == "run" else manifest.symbol
    places = [f"{stem}_input_{index}()" for index in range(len(manifest.inputs))]
    places += [f"{stem}_output_{index}()" for index in range(len(manifest.outputs))]
    arguments = [f"dims[{index}]" for index in range(len(manifest.dims))]
    arguments += [f"arrays[{index}]" for index in range(len(places))]
    head, waiting = "call(const int64_t *dims, void **arrays)", ""
    if manifest.target == "gpu":
        head = "launch(const int64_t *dims, void **arrays, void *stream)"
        arguments.append("stream")
        waiting = f"\nint rosec_driver_wait(void *on) {{ return {name}_device_status(on); }}\n"
    source = f"""\
#include "{name}.h"
#include "rosec-driver.h"
{image}{manifest.caller}
int rosec_driver_open(char **arguments, void **arrays) {{
    (void)arguments, (void)arrays;
    {"".join(f"arrays[{i}] = (void *){place}; " for i, place in enumerate(places) if with_arena)}
    return {opening};
}}

int rosec_driver_{head} {{
    (void)dims, (void)arrays;
    return {manifest.symbol}{"_parallel" * parallel}({", ".join(arguments)});
}}
{waiting}"""
    path = folder / "binding.c"
    path.write_text(source)
    return path


def _image(path: Path) -> str:
    content = path.read_bytes()
    rows = (",".join(map(str, content[at : at + 32])) for at in range(0, len(content), 32))
    head = f"static const union {{ uint8_t bytes[{len(content)}]; int64_t aligned; }} image"
    return "\n{} = {{{{\n{}\n}}}};\n".format(head, ",\n".join(rows))


def request(calls: Sequence[Call], timed_seconds: float = 0.0) -> bytes:
    arrays = []
    for left, call in zip(range(len(calls))[::-1], calls, strict=True):
        counts = [len(call.dims), len(call.inputs), len(call.outputs), round(timed_seconds * 1e9)]
        sizes = [array.nbytes for array in (*call.inputs, *call.outputs)]
        arrays += [np.array([*counts, left, *call.dims, *sizes], dtype="<i8"), *call.inputs]
    return b"".join(array.tobytes() for array in arrays)


def read_response(
    response: bytes, layout: str, calls: Sequence[Call]
) -> list[tuple[int | float, ...]]:
    """Fill each call's outputs, and return the fields before them, which `layout` describes."""
    reports, offset = [], 0
    for call in calls:
        reports.append(struct.unpack_from(layout, response, offset))
        offset += struct.calcsize(layout)
        for output in call.outputs:
            values = np.frombuffer(response, output.dtype, output.size, offset)
            output[...] = values.reshape(output.shape)
            offset += output.nbytes
    return reports
