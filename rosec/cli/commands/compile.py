"""`rosec MODEL`: a folder of source code."""

import argparse
import sys
from pathlib import Path

import rosec
from rosec import api
from rosec.cli.parsers import parser_with_target
from rosec.options import Options

_OTHER_COMMANDS = """\
other commands, each with its own --help:
  rosec verify MODEL --target=...   compile, build, run, and compare with a reference
  rosec inspect MODEL               its interface, work and memory, or what is unsupported
  rosec run MODEL INPUT...          run it now; needs no system compiler
  rosec bench MODEL --target=...    time a sample, or count instructions on Cortex-M
  rosec weights MODEL -o FILE       its weights file alone; with --from, back to ONNX
  rosec convert FILE -o NEW.onnx    from a TorchScript or torch.export file
  rosec-opt FILE.mlir -p PASS,...   run any pass on textual IR

exit status: 0 done; 1 the model was refused or a comparison failed; 2 wrong usage"""


class _PrintCMakeDir(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(Path(rosec.__file__).resolve().parent / "cmake")
        parser.exit()


def make_parser() -> argparse.ArgumentParser:
    parser = parser_with_target("rosec", "Compile a trained network to a folder of source code.")
    parser.epilog = _OTHER_COMMANDS
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="the folder (default: NAME_TARGET)"
    )
    parser.add_argument("--version", action="version", version=f"rosec {rosec.__version__}")
    parser.add_argument(
        "--cmake-dir",
        action=_PrintCMakeDir,
        nargs=0,
        help="print where find_package(rosec) finds rosec_add_model, and exit",
    )
    return parser


def execute(args: argparse.Namespace, options: Options) -> None:
    artifact = api.compile_model(args.model, options)
    folder = args.output or Path(f"{artifact.name}_{options.target}")
    artifact.write(folder)
    print(f"wrote {folder}: {', '.join(sorted(artifact.files_for(folder)))}", file=sys.stderr)
