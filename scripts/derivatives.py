"""Tally the derivatives of models on each target, in float32 and float64.

A path is a folder of .onnx files, which get random inputs, or of cases, which bring their own.
"""

import argparse
import sys
from itertools import product
from pathlib import Path

from rosec.checking.cases import load_case
from rosec.checking.derivatives import verify_derivatives
from rosec.cli.errors import exit_status
from rosec.errors import RosecError, UsageError
from rosec.harness.build import WAYS
from rosec.options import DERIVATIVES, FIRST_DERIVATIVES, PRECISIONS, Options
from scripts import tally
from scripts.tally import Outcome, Verdict


def models_in(folder: Path) -> dict[str, Path]:
    files = {model.stem: model for model in sorted(folder.glob("*.onnx"))}
    return files | {model.parent.name: model for model in sorted(folder.glob("*/model.onnx"))}


def attempt(model: Path, way: str, precision: str, args: argparse.Namespace) -> Outcome:
    target, place = WAYS[way]
    options = Options(
        target,
        precision=precision,
        fortran_compiler=args.fortran_compiler,
        derivatives=tuple(args.derivatives),
    )
    case = load_case(model.parent) if any(model.parent.glob("test_data_set_*")) else None
    checks = tally.checks_from(args)
    return tally.judge(lambda: verify_derivatives(model, options, case, place, checks))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.derivatives", description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--precision", nargs="+", choices=PRECISIONS, default=["f32", "f64"])
    parser.add_argument("--derivatives", nargs="+", choices=DERIVATIVES, default=FIRST_DERIVATIVES)
    tally.add_tally_options(parser)
    args = parser.parse_args()
    jobs = {
        (name, f"{way}, {precision}"): (model, way, precision, args)
        for folder in args.folders
        for name, model in models_in(folder).items()
        if tally.is_selected(args, name)
        for way, precision in product(args.target, args.precision)
    }
    if not jobs:
        raise UsageError(f"no model matches {' '.join(args.only)}")
    rows, outcomes = [], tally.outcomes(attempt, [*jobs.values()], args.jobs)
    for (name, title), outcome in zip(jobs, outcomes, strict=True):
        rows.append((title, outcome))
        if args.verbose or outcome.verdict is not Verdict.PASSED or "too large" in outcome.detail:
            print(outcome.line(f"{name}, {title}", args.verbose), flush=True)
    tally.print_tally(rows)
    # Some models have no derivative, so a refusal is listed and is no failure.
    if failures := sum(outcome.verdict in (Verdict.WRONG, Verdict.CRASHED) for _, outcome in rows):
        raise RosecError(f"{failures} of {len(rows)} were wrong or crashed")


if __name__ == "__main__":
    sys.exit(exit_status("derivatives", main))
