"""`rosec convert`: a TorchScript or `torch.export` file to ONNX."""

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path

from rosec.artifact.results import write_result
from rosec.cli.arguments import input_shape, unique
from rosec.errors import RosecError

_DESCRIPTION = """\
Convert a TorchScript or torch.export file to ONNX with PyTorch's own exporter, leave the batch
open, and compare the result with PyTorch. Loading such a file can run code that it holds, so
convert only files that you trust."""


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rosec convert",
        usage="rosec convert FILE -o NEW.onnx [options]",
        description=_DESCRIPTION,
        allow_abbrev=False,
    )
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="from torch.jit.save or torch.export.save"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help="the ONNX model")
    parser.add_argument(
        "--shape",
        type=input_shape,
        action="append",
        default=[],
        metavar="INPUT=N,N,...",
        help="an input's shape, with any batch size, where the file does not say",
    )
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="[INPUT=]FILE",
        help="samples to export and compare with, as for rosec run; may be repeated",
    )
    return parser


def execute(args: argparse.Namespace) -> None:
    from rosec.cli.input_files import InputFile, assigned
    from rosec.frontend.files import TORCHSCRIPT, torch_kind

    shapes, files = unique("--shape", args.shape), [*map(InputFile.read, args.input)]
    if (kind := torch_kind(args.file)) is None:
        raise _other_file(args.file)
    for package in ("torch",) if kind == TORCHSCRIPT else ("torch", "onnxscript"):
        if find_spec(package) is None:
            raise RosecError(f"{package} is not installed; rosec's extra 'convert' brings it")
    from rosec.converting.conversion import convert, load_program

    program = load_program(args.file, kind)
    conversion = convert(program, assigned(files, program.inputs), shapes)
    content = conversion.model.SerializeToString()
    write_result(args.output, content, inputs=[args.file, *(each.path for each in files)])
    print(*conversion.report, sep="\n")
    print(f"wrote {args.output}: {len(content):,} bytes", file=sys.stderr)


def _other_file(path: Path) -> RosecError:
    from rosec.frontend.files import read_file

    read_file(path)  # It refuses what it recognises, and says what to do.
    return RosecError(
        f"{path} is not a TorchScript or torch.export file; "
        "ONNX and TensorFlow Lite files need no conversion"
    )
