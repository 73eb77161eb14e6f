"""Build each workload for this machine's GPU, check it, and time it beside PyTorch.

The status is 0 if all is well, 1 if anything failed, and 3 if only time ran out.
"""

import argparse
import json
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from benchmarks.gpu_kit import contents, machines, sanitizer
from benchmarks.gpu_kit.contents import ROOT, TIMED, CheckError, Workload
from benchmarks.gpu_kit.processes import Process, require_time
from benchmarks.gpu_kit.programs import Program, build, compile_driver
from benchmarks.gpu_kit.report import Report

_BUILT_BY, _TIMED_BY = 0.65, 0.85
"""Shares of the budget, so that a slow build leaves time for the rest."""
_TIMED_SECONDS = 0.3


def _positive(text: str) -> float:
    if not 0 < (number := float(text)) < math.inf:
        raise ValueError(text)
    return number


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", default=["*"], metavar="GLOB", help="of the workloads' names")
    add("--emulate", action="store_true", help="on the processor, timing nothing; needs g++")
    add("--no-peer", action="store_true", help="without PyTorch")
    add("--seconds", type=_positive, default=450, help="for the whole run (default: %(default)s)")
    add("--jobs", type=_positive, default=os.cpu_count() or 1, help="programs at a time")
    return parser.parse_args()


class _Run:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self._start, self._args, self._scratch = time.monotonic(), args, scratch
        self._workloads = [
            each for each in contents.workloads() if any(fnmatch(each.name, x) for x in args.only)
        ]
        if not self._workloads:
            raise CheckError(f"no workload matches {' '.join(args.only)}")
        self._machine = machines.emulator() if args.emulate else machines.first_gpu()
        self._right: list[Program] = []
        self._peers: dict[str, Process] = {}
        self.report = Report(self._machine, self._workloads)

    def perform(self) -> None:
        deadline = self._deadline(1 if self._machine.is_emulated else _BUILT_BY)
        with self.report.attempt("building", "the driver, and so everything"):
            compile_driver(self._machine, self._scratch, deadline)
            self._in_parallel("building and checking", self._preparations(deadline))
            self._time(self._deadline(1 if self._machine.is_emulated else _TIMED_BY))
            self._sanitize(self._deadline(1))
        self.report.notes.append(f"It took {time.monotonic() - self._start:.0f} s.")

    def _deadline(self, share: float) -> float:
        return self._start + share * float(self._args.seconds)

    def _announce(self, stage: str) -> None:
        print(f"{time.monotonic() - self._start:3.0f} s: {stage}", file=sys.stderr)

    def _in_parallel(self, stage: str, jobs: Iterable[Callable[[], None]]) -> None:
        self._announce(stage)
        with ThreadPoolExecutor(math.ceil(self._args.jobs)) as pool:
            try:
                list(pool.map(lambda job: job(), jobs))
            except BaseException:
                Process.stop_all()
                raise

    def _preparations(self, deadline: float) -> Iterable[Callable[[], None]]:
        """What timing needs comes first."""
        for name in self._workloads[0].builds:
            yield from (partial(self._check, each, name, deadline) for each in self._workloads)
            if name == TIMED and not self._args.no_peer:
                yield from (partial(self._start_peer, each, deadline) for each in self._workloads)

    def _check(self, workload: Workload, name: str, deadline: float) -> None:
        with self.report.attempt("building", f"{workload.name}, {name}"):
            programs, errors = build(workload, name, self._machine, self._scratch, deadline), []
            for program in programs:
                with self.report.attempt("checking", program):
                    errors.append(program.check(self._machine.batches, deadline))
                    self._right.append(program)
            if len(errors) == len(programs):
                self.report.errors[workload.name, name] = max(errors)

    def _start_peer(self, workload: Workload, deadline: float) -> None:
        with self.report.attempt("preparing PyTorch for", workload.name):
            require_time(deadline)
            device = "cpu" if self._machine.is_emulated else "cuda"
            words = ["benchmarks.gpu_kit.peer", workload.name, device, str(_TIMED_SECONDS)]
            peer = Process([sys.executable, "-m", *words], ROOT)
            answer = json.loads(peer.read_line(deadline))
            self._peers[workload.name] = peer
            if faults := answer["faults"]:
                raise CheckError("\n".join(f"{form}: {text}" for form, text in faults.items()))
            self.report.twins[workload.name] = answer["version"]

    def _time(self, deadline: float) -> None:
        """One at a time, with nothing else at work."""
        if not self._machine.is_emulated:
            self._announce("timing")
        programs = {each.workload.name: each for each in self._right if each.build == TIMED}
        for name in (each.name for each in self._workloads):
            times = self.report.nanoseconds[name]
            if name in programs and not self._machine.is_emulated:
                with self.report.attempt("timing", name):
                    times["rosec"] = programs[name].nanoseconds(_TIMED_SECONDS, deadline)
            if peer := self._peers.get(name):
                with self.report.attempt("timing PyTorch on", name):
                    times |= json.loads(peer.finish(b"", deadline))

    def _sanitize(self, deadline: float) -> None:
        def job(program: Program, tool: str) -> None:
            with self.report.attempt(f"{tool} on", program):
                sanitizer.sanitize(program, tool, deadline)
                self.report.sanitized.append(program.workload.name)

        with self.report.attempt("trying", "compute-sanitizer"):
            if reason := sanitizer.why_unusable(self._machine, self._scratch, deadline):
                self.report.notes.append(f"compute-sanitizer was left out, since {reason}.")
                return
            groups: Sequence[list[Program]] = [
                [each for each in self._right if (each.build == TIMED) == is_timed]
                for is_timed in (True, False)
            ]
            jobs = (partial(job, x, tool) for xs in groups for tool in sanitizer.TOOLS for x in xs)
            self._in_parallel("sanitizing", jobs)


def main() -> int:
    args = _arguments()
    # Each workload has a process already.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    with tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as scratch:
        try:
            (run := _Run(args, Path(scratch))).perform()
        except (CheckError, OSError) as error:
            print(f"check.py: error: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return 130
        finally:
            Process.stop_all()
    print(*run.report.sections(), sep="\n\n")
    return run.report.status
