"""`rosec inspect`: the interface, the work and the memory, or all that is unsupported."""

import argparse
from pathlib import Path

from rosec import api
from rosec.artifact.results import write_result
from rosec.cli.parsers import parser_with_target
from rosec.errors import RosecError
from rosec.options import Options

# By which the files of version 0.1.0 are known.
_PAGE_MARK = "#layers td:nth-child(-n+5) { overflow-wrap: normal; }"
_PICTURE_MARK = 'role="img" aria-label="The arena: address against time"'


def make_parser() -> argparse.ArgumentParser:
    description = "Show a model's interface, work and memory, or all that is unsupported in it."
    parser = parser_with_target("rosec inspect", description, default="fortran")
    parser.add_argument("--json", action="store_true", help="print it for a script")
    parser.add_argument(
        "--html", type=Path, metavar="FILE", help="also write a page with the graph and the memory"
    )
    parser.add_argument(
        "--svg", type=Path, metavar="FILE", help="also write the picture of the memory by itself"
    )
    return parser


def execute(args: argparse.Namespace, options: Options) -> None:
    report = api.inspect_model(args.model, options)
    print(report.to_json() if args.json else report)
    if args.html:
        write_result(args.html, report.to_html(), _PAGE_MARK)
    if report.unsupported:
        raise RosecError("the model cannot be compiled")
    if args.svg:
        write_result(args.svg, report.to_svg(), _PICTURE_MARK)
    if options.max_ram is not None:
        needed = int(report.scratch_bytes) + report.state_bytes + report.training_bytes
        if needed > options.max_ram:
            raise RosecError(
                f"the model needs {needed:,} bytes of RAM, and --max-ram is {options.max_ram:,}"
            )
