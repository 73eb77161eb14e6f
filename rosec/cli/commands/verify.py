"""`rosec verify`: build the generated code, run it, and compare it with a reference."""

from __future__ import annotations

import argparse
import math
import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rosec.cli.parsers import parser_with_target
from rosec.errors import RosecError, UsageError
from rosec.options import Options

if TYPE_CHECKING:
    from rosec.checking.verify import Report, Trial


def make_parser() -> argparse.ArgumentParser:
    parser = parser_with_target(
        "rosec verify", "Build the generated code, run it, and compare it with a reference."
    )
    given = parser.add_mutually_exclusive_group()
    given.add_argument(
        "--input",
        action="append",
        metavar="[INPUT=]FILE",
        help="your own values, as for rosec run; may be repeated",
    )
    given.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        help="a folder of test_data_set_N folders (default: seeded inputs that exercise the model)",
    )
    parser.add_argument(
        "--flags",
        type=_words,
        metavar="'FLAG ...'",
        help="build with your own compiler flags, in place of all that rosec would choose",
    )
    parser.add_argument(
        "--no-diagnosis",
        dest="diagnoses",
        action="store_false",
        help="on a failure, do not look for the node and the pass that it comes from",
    )
    return parser


def _words(text: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of words: {error}") from error


def execute(args: argparse.Namespace, options: Options) -> None:
    from rosec.checking.cases import load_case
    from rosec.checking.verify import (
        CrashError,
        verify_case,
        verify_on_inputs,
        verify_on_random_inputs,
    )
    from rosec.cli.input_files import InputFile, assigned
    from rosec.harness.program import Checks

    if args.input and options.derivatives:
        raise UsageError("derivatives are checked at random inputs, or at those of --data")
    if args.data and options.quantize:
        raise UsageError(
            "--data holds the float model's outputs, which int8 cannot match; give --input instead"
        )
    case = None if args.data is None else load_case(args.data)
    checks, whole = Checks(flags=args.flags), options
    if options.train and options.derivatives:
        # The losses take longest to compile, and are built for their own checks below.
        options = replace(options, losses=("none",))
    try:
        if case is not None:
            report = verify_case(args.model, options, case, checks=checks, finds_blind_spots=True)
        elif files := [InputFile.read(word) for word in args.input or ()]:
            report = verify_on_inputs(args.model, options, partial(assigned, files), checks=checks)
        else:
            report = verify_on_random_inputs(args.model, options, checks=checks)
    except CrashError as error:
        if args.diagnoses:
            _print_diagnosis(error.trial)
        raise
    _print_report(options.target, report)
    if not report.agrees:
        if args.diagnoses:
            _print_diagnosis(report.telling_failure)
        raise RosecError(f"the generated code differs from the reference: {report.worst.fault}")
    if not report.passed:
        raise RosecError(
            "this check could not have failed, since no input had any effect that it would notice; "
            "give samples that the model responds to with --input"
        )
    if options.derivatives:
        from rosec.checking.derivatives import verify_derivatives

        report = verify_derivatives(args.model, whole, case, checks=checks)
        _print_report("derivatives", report)
        if not report.passed:
            raise RosecError(f"the derivatives fail a check: {report.worst.fault}")


def _print_report(subject: str, report: Report) -> None:
    print(f"{subject}: {report.program}")
    print(f"reference: {report.reference}")
    if report.overruled:
        print(f"  where its rounding is in doubt, rosec's interpreter: {report.overruled:,} values")
    for label, comparison in report.comparisons.items():
        print(f"  {label}: {comparison.fault or f'error {comparison.error:.2g}'}")
    worst = report.worst
    summary = f"worst error {worst.error:.2g}, {worst.share:.1%} of the tolerance"
    if worst.error == math.inf:
        summary = "some values are not finite" if worst.comparable else "the outputs do not match"
    elif worst.share == math.inf:
        summary = f"worst error {worst.error:.2g}, where none is allowed"
    if not report.agrees:
        print(f"FAILED: {summary}", flush=True)
    elif report.passed and not report.blind_spots.names:
        print(f"passed: {summary}", flush=True)
    else:
        print(f"{'partly checked' if report.passed else 'INCONCLUSIVE'}: {summary}")
        print(f"  with these inputs, a fault may go unseen in {report.blind_spots}", flush=True)


def _print_diagnosis(trial: Trial) -> None:
    from rosec.checking.diagnosis import diagnose

    try:
        print(diagnose(trial), flush=True)
    except RosecError as error:
        print(f"the cause was not found: {error}", flush=True)
