"""Tally a folder of test models on each target.

The folder holds groups. A group holds cases (a model, `test_data_set_N/`, `case.json`), or
files that must be refused and an `expect.tsv` with the columns `file` and `regex`.
"""

import argparse
import csv
import json
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rosec.artifact import Artifact
from rosec.checking.cases import load_case
from rosec.checking.verify import verify_case
from rosec.cli.errors import INTERNAL_ERROR, exit_status
from rosec.errors import RosecError, UsageError
from rosec.harness.build import WAYS
from rosec.options import Options
from scripts import tally
from scripts.tally import Outcome, Verdict

SUFFIXES = (".onnx", ".tflite", ".circle")
"""The cases of a format other than ONNX are tallied as a group of their own, as `mcu.tflite`."""
REFUSAL_BYTES = 4 << 30
REFUSAL_SECONDS = 20


@dataclass(frozen=True)
class Entry:
    group: str
    name: str
    model: Path
    refusal: str | None = None
    """A pattern that the message must match, for a file that must be refused."""


def entries_in(folder: Path) -> Iterator[Entry]:
    for model in sorted(folder.glob("*/*/model.*")):
        if model.suffix in SUFFIXES and any(model.parent.glob("test_data_set_*")):
            group = model.parent.parent.name + model.suffix.removesuffix(".onnx")
            yield Entry(group, model.parent.name, model)
    for table in sorted(folder.glob("*/expect.tsv")):
        lines = table.read_text(encoding="utf-8").splitlines()
        for row in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE):
            yield Entry(table.parent.name, row["file"], table.parent / row["file"], row["regex"])


def attempt(entry: Entry, way: str, args: argparse.Namespace) -> Outcome:
    target, place = WAYS[way]
    if entry.refusal is not None:
        return attempt_refusal(entry.model, entry.refusal, target)
    options = Options(target, fortran_compiler=args.fortran_compiler)
    case = load_case(entry.model.parent)
    checks = tally.checks_from(args)
    return tally.judge(lambda: verify_case(entry.model, options, case, place, checks))


def attempt_refusal(model: Path, pattern: str, target: str) -> Outcome:
    """Passes if the real command refuses quickly, names the cause, and leaves its folder alone."""
    with tempfile.TemporaryDirectory(prefix="rosec-") as folder:
        earlier = _earlier_compilation()
        earlier.write(folder)
        command = [sys.executable, "-m", "rosec.cli.main", str(model), f"--target={target}"]
        try:
            result = subprocess.run(
                [*command, "--name=net", "-o", folder],
                capture_output=True,
                text=True,
                timeout=REFUSAL_SECONDS,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (REFUSAL_BYTES,) * 2),
            )
        except subprocess.TimeoutExpired:
            return Outcome(Verdict.CRASHED, f"no answer in {REFUSAL_SECONDS} s")
        untouched = {
            path.name: path.read_bytes() for path in Path(folder).iterdir()
        } == earlier.files
    # The folder's own name must not count as naming the cause.
    message = result.stderr.replace(str(model.parent), "").strip()
    if result.returncode == 0:
        return Outcome(Verdict.WRONG, "it compiled")
    if result.returncode != 1 or "Traceback" in message or INTERNAL_ERROR in message:
        return Outcome(Verdict.CRASHED, f"status {result.returncode}: {message}")
    if not untouched:
        return Outcome(Verdict.WRONG, "the output folder was changed")
    if not re.search(pattern, message, re.IGNORECASE):
        return Outcome(Verdict.WRONG, f"the cause is not named: {message}")
    return Outcome(Verdict.PASSED, message)


def _earlier_compilation() -> Artifact:
    """One that a success would replace."""
    fields = {"format": 1, "name": "net", "files": ["net.h", "net.json"], "functions": {}}
    return Artifact("net", {"net.h": b"earlier", "net.json": json.dumps(fields).encode()})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.models", description=__doc__)
    parser.add_argument("models", type=Path, help="the folder")
    tally.add_tally_options(parser)
    args = parser.parse_args()
    jobs = [
        (entry, way, args)
        for entry in entries_in(args.models)
        if tally.is_selected(args, entry.group, entry.name, f"{entry.group}/{entry.name}")
        for way in args.target
    ]
    if not jobs:
        raise UsageError(f"no case in {args.models} matches {' '.join(args.only)}")
    rows = []
    for (entry, way, _), outcome in zip(
        jobs, tally.outcomes(attempt, jobs, args.jobs), strict=True
    ):
        rows.append((f"{entry.group}, {way}", outcome))
        if args.verbose or outcome.verdict is not Verdict.PASSED or "too large" in outcome.detail:
            print(outcome.line(f"{entry.group}/{entry.name}, {way}", args.verbose), flush=True)
    tally.print_tally(rows)
    if failures := sum(outcome.verdict is not Verdict.PASSED for _, outcome in rows):
        raise RosecError(f"{failures} of {len(rows)} did not pass")


if __name__ == "__main__":
    sys.exit(exit_status("models", main))
