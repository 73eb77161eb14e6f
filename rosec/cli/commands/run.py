"""`rosec run`: compile in memory, and run on arrays from files."""

import argparse
from pathlib import Path

from rosec import api
from rosec.artifact.results import write_results
from rosec.cli.arguments import files_read
from rosec.cli.parsers import model_parser
from rosec.options import Options
from rosec.text import printable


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
    parser.set_defaults(target="llvm")
    return parser


def execute(args: argparse.Namespace, options: Options) -> None:
    from rosec.cli.input_files import InputFile, assigned
    from rosec.harness.array_files import as_npy

    # Before compiling, so that a wrong file is reported at once.
    files = [InputFile.read(word) for word in args.inputs]
    function = api.jit(args.model, options)
    outputs = function.run(named=assigned(files, [each.name for each in function.inputs]))
    headings = [
        f"{printable(output.name)}: {array.dtype}{[*array.shape]}"
        for output, array in zip(function.outputs, outputs, strict=True)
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
