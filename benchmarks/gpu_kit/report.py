"""What one run found."""

import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from benchmarks.gpu_kit.contents import CheckError, Workload
from benchmarks.gpu_kit.machines import Machine
from benchmarks.gpu_kit.processes import OutOfTimeError
from benchmarks.markdown import table

_TIMES = """\
Times are nanoseconds a sample, in float32. PyTorch replays a CUDA graph, without TF32, and the
ratio is that of its faster form to rosec. The share of the peak counts only the products."""


class Report:
    def __init__(self, machine: Machine, workloads: Sequence[Workload]) -> None:
        self._machine, self._workloads = machine, workloads
        self.errors: dict[tuple[str, str], float] = {}
        """By workload and build, where every function passed."""
        self.nanoseconds: dict[str, dict[str, float]] = defaultdict(dict)
        """By workload and contender."""
        self.twins: dict[str, str] = {}
        """The version of PyTorch, for each workload whose twin is right in both forms."""
        self.sanitized: list[str] = []
        """A workload's name for each clean run."""
        self.notes: list[str] = []
        self.failures: list[str] = []
        self.left_out: dict[str, list[str]] = defaultdict(list)

    @contextmanager
    def attempt(self, step: str, subject: object) -> Iterator[None]:
        """Its failure is recorded, and the run goes on."""
        try:
            yield
        except OutOfTimeError:
            self.left_out[step].append(str(subject))
        except (CheckError, OSError) as error:
            self.failures.append(f"{step} {subject}: {error}")
            print(f"failed: {step} {subject}", file=sys.stderr)

    @property
    def status(self) -> int:
        return 1 if self.failures else 3 if self.left_out else 0

    def sections(self) -> Iterator[str]:
        versions = (f"PyTorch {each}" for each in sorted({*self.twins.values()}))
        yield "; ".join([self._machine.description, *versions]) + "."
        builds = self._workloads[0].builds
        headings = ["Error, of that allowed", *builds, "Clean sanitizer runs", "PyTorch's twin"]
        yield table(headings, map(self._checks, self._workloads))
        if peak := self._machine.peak_flops:
            headings = ["Workload", "Batch", "rosec", "torch.compile", "Eager", "Ratio", "Of peak"]
            yield table(headings, (self._times(each, peak) for each in self._workloads))
            yield _TIMES
        yield from self.notes
        for step, subjects in self.left_out.items():
            yield textwrap.fill(f"Left out for lack of time: {step} {'; '.join(subjects)}.", 100)
        yield from (f"Failed: {each}" for each in self.failures)
        yield {0: "Passed.", 1: "FAILED.", 3: "Incomplete, but nothing failed."}[self.status]

    def _checks(self, workload: Workload) -> list[str]:
        name = workload.name
        errors = (_cell(self.errors.get((name, build)), ".2g") for build in workload.builds)
        return [
            name,
            *errors,
            str(self.sanitized.count(name)),
            "right" if name in self.twins else "-",
        ]

    def _times(self, workload: Workload, peak: float) -> list[str]:
        times = [*map(self.nanoseconds[workload.name].get, ("rosec", "compiled", "eager"))]
        own, theirs = times[0], min(filter(None, times[1:]), default=None)
        return [
            workload.name,
            f"{workload.batch:,}",
            *(_cell(each, ",.3f") for each in times),
            _cell(own and theirs and theirs / own, ".2f"),
            _cell(own and workload.flops / (own * 1e-9) / peak, ".1%"),
        ]


def _cell(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)
