"""Trying many models, where any of them may crash or hang the process that tries it."""

import argparse
import multiprocessing
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from fnmatch import fnmatch
from typing import Any

from pebble import ProcessExpired, ProcessPool

from rosec.checking.verify import Report
from rosec.cli.arguments import positive
from rosec.cli.errors import describe
from rosec.errors import RosecError
from rosec.harness.build import WAYS
from rosec.harness.program import Checks, ExecutionError, StatusError
from rosec.harness.tools import MissingToolError
from rosec.options import FORTRAN_COMPILERS, TARGETS

_SECONDS_A_JOB = 600


class Verdict(Enum):
    PASSED = "passed"
    REFUSED = "refused"
    WRONG = "WRONG"
    CRASHED = "crashed"


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    detail: str = ""

    def line(self, subject: str, whole: bool) -> str:
        detail = self.detail if whole else " ".join(self.detail.split())[:200]
        return f"{self.verdict.value:<8}{subject}: {detail}".removesuffix(": ")


def add_tally_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", default=["*"], metavar="GLOB", help="of the cases")
    parser.add_argument("--target", nargs="+", choices=WAYS, default=TARGETS)
    parser.add_argument("--fortran-compiler", choices=FORTRAN_COMPILERS, default="gfortran")
    parser.add_argument(
        "--strict",
        action="store_true",
        help="warnings as errors, Fortran's run-time checks, and sanitizers for *-host",
    )
    parser.add_argument("--jobs", type=positive, default=os.cpu_count(), help="processes")
    parser.add_argument("--verbose", action="store_true", help="print every outcome, in full")


def checks_from(args: argparse.Namespace) -> Checks:
    return Checks(strict=args.strict, sanitize=args.strict)


def is_selected(args: argparse.Namespace, *names: str) -> bool:
    return any(fnmatch(name, glob) for name in names for glob in args.only)


def judge(verify: Callable[[], Report]) -> Outcome:
    try:
        report = verify()
    except MissingToolError:
        raise
    except (ExecutionError, StatusError) as error:
        return Outcome(Verdict.CRASHED, str(error))
    except RosecError as error:
        return Outcome(Verdict.REFUSED, str(error))
    except Exception as error:
        return Outcome(Verdict.CRASHED, describe(error).splitlines()[0])
    if report.passed:
        return Outcome(Verdict.PASSED, report.program)
    return Outcome(Verdict.WRONG, str(report.worst.fault))


def outcomes(
    attempt: Callable[..., Outcome], jobs: Sequence[tuple[Any, ...]], processes: int
) -> Iterator[Outcome]:
    """`attempt(*job)` for each job, in order. Workers are reused, and replaced when they die."""
    context: Any = multiprocessing.get_context("fork")
    pool = ProcessPool(processes, context=context)
    try:
        for future in [pool.schedule(attempt, [*job], timeout=_SECONDS_A_JOB) for job in jobs]:
            try:
                yield future.result()
            except ProcessExpired as error:
                yield Outcome(Verdict.CRASHED, f"the process died with status {error.exitcode}")
            except TimeoutError:
                yield Outcome(Verdict.CRASHED, f"no result in {_SECONDS_A_JOB} s")
    finally:
        pool.stop()  # type: ignore[no-untyped-call]
        pool.join()


def print_tally(rows: Iterable[tuple[str, Outcome]]) -> None:
    counts: dict[str, Counter[Verdict]] = {}
    for title, outcome in rows:
        counts.setdefault(title, Counter())[outcome.verdict] += 1
    print(f"\n{'':<24}{'cases':>7}" + "".join(f"{verdict.value:>9}" for verdict in Verdict))
    for title, count in sorted(counts.items()):
        cells = "".join(f"{count[verdict]:>9}" for verdict in Verdict)
        print(f"{title:<24}{count.total():>7}{cells}{count[Verdict.PASSED] / count.total():>9.1%}")
