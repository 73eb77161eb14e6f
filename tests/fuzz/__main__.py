"""`make fuzz`: run numbered random graphs on all three targets, and shrink those that fail.

Each result is a line of FOLDER/log.jsonl, and a run goes on from where that ends. Processes
that split the numbers with --first may share it; other --themes or another --way need another.
"""

import argparse
import gc
import json
import sys
import time
from collections import Counter
from itertools import islice
from pathlib import Path

from tests.fuzz import saving
from tests.fuzz.cases import THEMES, numbered, shrunken
from tests.fuzz.trials import UNCHECKED, WAYS, Bench, Trial, trials_of

_GRAPHS_A_LIBRARY = 10
_SHRINKING_SECONDS = 20


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--graphs", type=int, default=1000, help="how many (default: 1000)")
    parser.add_argument("--first", type=int, default=0, help="the number of the first")
    parser.add_argument("--folder", type=Path, default=Path("build/fuzz"))
    parser.add_argument("--again", action="store_true", help="rerun those that did not pass")
    parser.add_argument("--shrink", type=int, nargs="+", metavar="N", help="save these, shrunken")
    parser.add_argument("--way", choices=WAYS, help="run each graph only so, and evaluate no IR")
    parser.add_argument("--themes", choices=THEMES, nargs="+", default=[*THEMES])
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    log = arguments.folder / "log.jsonl"
    # The IR is many small objects, which the collector would otherwise walk over and over.
    gc.set_threshold(1_000_000)

    with Bench() as bench:
        if arguments.shrink:
            for number in arguments.shrink:
                shrink(bench, number, arguments)
            return 0
        done = read_log(log)
        if arguments.again:
            numbers = [number for number, results in done.items() if not has_no_fault(results)]
        else:
            wanted = range(arguments.first, arguments.first + arguments.graphs)
            numbers = [number for number in wanted if number not in done]
        run(bench, iter(numbers), log, arguments)
    done = read_log(log)
    report(done)
    if failed := [number for number, results in done.items() if not has_no_fault(results)]:
        print("To shrink what did not pass, add: --shrink", *failed[:10])
    return int(bool(failed))


def chosen_trials(number, arguments):
    case = numbered(number, arguments.themes)
    return [Trial(case, arguments.way)] if arguments.way else trials_of(number, case)


def run(bench, numbers, log, arguments):
    while batch := {n: chosen_trials(n, arguments) for n in islice(numbers, _GRAPHS_A_LIBRARY)}:
        bench.run([trial for trials in batch.values() for trial in trials])
        with log.open("a") as file:
            for number, trials in batch.items():
                fields = ("way", "evaluation", "verdict", "stage", "message")
                results = [{name: getattr(trial, name) for name in fields} for trial in trials]
                print(json.dumps([number, results]), file=file)
                for trial in trials:
                    if trial.verdict != "passed":
                        print(f"graph {number}, {trial}", flush=True)


def read_log(log):
    return dict(map(json.loads, log.read_text().splitlines())) if log.exists() else {}


def has_no_fault(results):
    return all(result["verdict"] in ("passed", UNCHECKED) for result in results)


def report(done):
    results = [result for each in done.values() for result in each]
    print(f"{len(done)} graphs")
    for name, way in WAYS.items():
        verdicts = Counter(result["verdict"] for result in results if result["way"] == name)
        counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
        print(f"  {name} ({way.description}): {counts or 'none'}")
    depths = Counter(result["evaluation"] for result in results)
    print(f"  evaluated after every pass: {depths['all']}; up to the loops: {depths['tensors']}")


def shrink(bench, number, arguments):
    trials = bench.run(chosen_trials(number, arguments))
    first = next((trial for trial in trials if trial.verdict != "passed"), None)
    if first is None:
        print(f"graph {number} passes")
        return
    deadline, tried = time.process_time() + _SHRINKING_SECONDS, {}

    def trial_of(case):
        key = saving.to_text(case)
        if key not in tried and time.process_time() < deadline:
            (tried[key],) = bench.run([Trial(case, first.way, first.evaluation)])
        return tried.get(key)

    def fails(case):
        return (trial := trial_of(case)) and trial.kind == first.kind

    case = shrunken(number, fails, arguments.themes)
    path = arguments.folder / f"graph-{number}.onnxtxt"
    path.write_text(saving.to_text(case))
    print(f"{path}, {trial_of(case)}\n{saving.summary(case)}")


if __name__ == "__main__":
    sys.exit(main())
