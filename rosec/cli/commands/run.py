"""`rosec run`: compile in memory, and run on arrays from files."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rosec import api
from rosec.artifact.results import write_results
from rosec.cli.arguments import files_read
from rosec.cli.parsers import model_parser
from rosec.options import Options
from rosec.text import printable

if TYPE_CHECKING:
    from rosec.cli.input_files import InputFile
    from rosec.harness.arrays import Array
    from rosec.harness.manifest import Argument


def make_parser() -> argparse.ArgumentParser:
    parser = model_parser("rosec run", "[INPUT=]FILE...", "Compile a model in memory, and run it.")
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="[INPUT=]FILE",
        help=".npy, .npz or ONNX's .pb; by name, or else in the graph's order",
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="save the outputs as DIR/output_K.npy"
    )
    parser.add_argument(
        "--target",
        choices=_RUNNERS,
        default="llvm",
        help="in this process, or on a GPU or else its emulator (default: llvm)",
    )
    return parser


def execute(args: argparse.Namespace, options: Options) -> None:
    from rosec.cli.input_files import InputFile
    from rosec.harness.array_files import as_npy

    # Before compiling, so that a wrong file is reported at once.
    files = [InputFile.read(word) for word in args.inputs]
    declared, outputs = _RUNNERS[options.target](args.model, options, files)
    headings = [
        f"{printable(output.name)}: {array.dtype}{[*array.shape]}"
        for output, array in zip(declared, outputs, strict=True)
    ]
    if args.output is None:
        for heading, array in zip(headings, outputs, strict=True):
            print(heading, array, sep="\n")
        return
    saved = {f"output_{number}.npy": as_npy(array) for number, array in enumerate(outputs)}
    read = [*files_read(args), *(file.path for file in files)]
    write_results(args.output, saved, "output_*.npy", read)
    for heading, name in zip(headings, saved, strict=True):
        print(f"{heading} in {args.output / name}")


def _in_this_process(
    model: api.Model, options: Options, files: list[InputFile]
) -> tuple[Sequence[Argument], list[Array]]:
    from rosec.cli.input_files import assigned

    function = api.jit(model, options)
    named = assigned(files, [each.name for each in function.inputs])
    return function.outputs, function.run(named=named)


def _on_gpu(
    model: api.Model, options: Options, files: list[InputFile]
) -> tuple[Sequence[Argument], list[Array]]:
    from rosec.cli.input_files import assigned
    from rosec.harness.build import built
    from rosec.harness.fitting import fitted, in_order, without_axis

    with built(api.compile_model(model, options), options) as program:
        manifest = program.manifest
        named = assigned(files, [each.name for each in manifest.inputs])
        inputs, lacking = fitted(manifest, in_order(manifest, (), named))
        outputs = zip(manifest.outputs, program.run(inputs), strict=True)
    print(f"gpu: {program.description}", file=sys.stderr)
    return manifest.outputs, [without_axis(*pair, lacking) for pair in outputs]


_RUNNERS = {"llvm": _in_this_process, "gpu": _on_gpu}
