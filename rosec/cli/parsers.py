"""What every command's parser starts from."""

import argparse
from pathlib import Path

from rosec.cli.arguments import add_code_options, add_model_options
from rosec.options import TARGETS, WEIGHT_PLACES


def model_parser(program: str, usage: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=program,
        usage=f"{program} MODEL {usage} [options]",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="an .onnx, .tflite or .circle file"
    )
    add_model_options(parser)
    debugging = parser.add_argument_group("the passes")
    debugging.add_argument(
        "--print-pipeline", action="store_true", help="print them as rosec-opt -p takes them"
    )
    debugging.add_argument(
        "--dump-ir", type=Path, metavar="DIR", help="write the IR before the first and after each"
    )
    debugging.add_argument(
        "--disable-pass",
        dest="disabled_passes",
        type=lambda text: text.split(","),
        action="extend",
        default=[],
        metavar="PASS,...",
        help="leave out optimisations; rosec-opt --list-passes names them",
    )
    debugging.add_argument(
        "--remarks", action="store_true", help="say why fusion and tiling left a layer alone"
    )
    return parser


def parser_with_target(
    program: str, description: str, default: str | None = None
) -> argparse.ArgumentParser:
    usage = f"--target={'|'.join(TARGETS)}"
    parser = model_parser(program, f"[{usage}]" if default else usage, description)
    parser.add_argument(
        "--target",
        required=default is None,
        default=default,
        choices=TARGETS,
        help="Fortran, C for Cortex-M, LLVM IR, or C for hosts"
        + (f" (default: {default})" if default else ""),
    )
    add_code_options(parser).add_argument(
        "--weights",
        choices=WEIGHT_PLACES,
        default="auto",
        help="in the source or in NAME.weights (default: embedded while the build stays quick)",
    )
    return parser
