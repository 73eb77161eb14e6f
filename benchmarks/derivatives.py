"""Time the derivatives beside the model and `torch.func`, and Adam beside PyTorch and JAX."""

import argparse
import math
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import adam_steps, builds, hardware
from benchmarks.cache import Job, build_all
from benchmarks.compiling import compile_with_cost
from benchmarks.contest import Contender
from benchmarks.markdown import table
from benchmarks.python_peers import PythonPeer
from benchmarks.torch_derivatives import LOADERS
from benchmarks.workloads import Workload, matching
from rosec.cli.arguments import positive
from rosec.cli.errors import exit_status
from rosec.errors import RosecError
from rosec.harness.arrays import Array
from rosec.harness.compare import Rule, compare
from rosec.harness.host import HostProgram, build_for_host, driver_command
from rosec.harness.program import Checks
from rosec.harness.samples import random_inputs
from rosec.options import Options

TARGETS = ("fortran", "llvm", "c")
ADAM = "adam"
FUNCTIONS = ("jvp", "vjp", "jacobian", "gradient", "hvp", ADAM)
PEER = "torch.func"
_CHECKED_SAMPLES = 33
"""More than a tile. Among thousands, float32 would put some ReLU on the other side of its kink."""


@dataclass
class Row:
    workload: str
    directions: int
    nanoseconds: dict[tuple[str, str], float] = field(default_factory=dict)
    """A sample, by function and contender."""


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.derivatives", description=__doc__)
    add = parser.add_argument
    add("workloads", type=Path, nargs="+", help="models of one input and output, or folders")
    add("--only", nargs="+", default=["*"], metavar="GLOB", help="of their names")
    add("--target", nargs="+", choices=TARGETS, default=TARGETS)
    usual = [each for each in FUNCTIONS if each != "jacobian"]
    add("--functions", nargs="+", choices=FUNCTIONS, default=usual, help="default: no jacobian")
    add("--no-peer", action="store_true", help="without peers, and so without a check")
    add("--jobs", type=positive, default=os.cpu_count() or 1, help="builds at once")
    add("--turns", type=positive, default=5, help="for each contender")
    add("--seconds", type=float, default=0.04, help="of each turn")
    add("--step", choices=("build", "time"), help="only build, or only time the last builds")
    add("--folder", type=Path, default=Path("build/bench/derivatives"), help="for the builds")
    return parser.parse_args()


def _build(model: Path, options: Options, folder: Path) -> None:
    compile_with_cost(model, options).artifact.write(output := folder / "output")
    for function in ("run", *options.derivatives):
        (scratch := folder / function).mkdir()
        build_for_host(builds.manifest_in(output, function), output, scratch, options, Checks())


def _folders(workload: Workload, part: Sequence[str], args: argparse.Namespace) -> dict[str, Path]:
    """Each target's build of some functions."""
    return {each: args.folder / workload.name / "-".join([each, *part]) for each in args.target}


def _jobs(workload: Workload, args: argparse.Namespace) -> Iterator[Job]:
    for target, folder in _folders(workload, args.derivatives, args).items():
        if args.derivatives:
            options = Options(target, weights="file", derivatives=args.derivatives)
            yield Job(_build, workload.model, options, folder)
    for target, folder in _folders(workload, [ADAM], args).items():
        if ADAM in args.functions:
            yield Job(adam_steps.build, workload.model, adam_steps.options_for(target), folder)


def _program(folder: Path, function: str) -> HostProgram:
    manifest = builds.manifest_in(output := folder / "output", function)
    return HostProgram(manifest, folder.name, driver_command(manifest, output, folder / function))


def _check(name: str, contenders: Mapping[str, Contender], inputs: Sequence[Array]) -> None:
    """Each against the last, which is the peer."""
    *results, wanted = (
        each.run([x[:_CHECKED_SAMPLES] for x in inputs]) for each in contenders.values()
    )
    for contender, got in zip(contenders, results, strict=False):
        if fault := compare(["output", "derivative"], got, wanted, Rule()).fault:
            raise RosecError(f"{name}: {contender} differs from {PEER}: {fault}")


def _measure(workload: Workload, peers: Mapping[str, PythonPeer], args: argparse.Namespace) -> Row:
    programs = {
        target: {function: _program(folder, function) for function in ("run", *args.derivatives)}
        for target, folder in _folders(workload, args.derivatives, args).items()
    }
    manifests = {name: each.manifest for name, each in programs[args.target[0]].items()}
    model = manifests["run"]
    if not model.batch or len(model.inputs) != 1 or len(model.outputs) != 1:
        raise RosecError(f"{workload.name} needs a batch, one input and one output")
    sizes = {
        mode: math.prod(side[0].shape_for({model.batch: 1}))
        for mode, side in (("jacfwd", model.inputs), ("jacrev", model.outputs))
    }
    row = Row(workload.name, min(sizes.values()))
    entrants: list[tuple[str, str, Contender, list[Array]]] = []
    for function, manifest in manifests.items():
        batch, modes = workload.batch, [function]
        if function == "jacobian":
            # As much work a call as the others have.
            batch = max(1, batch // row.directions)
            modes = [mode for mode, size in sizes.items() if size == row.directions]
        inputs = random_inputs(manifest, batch)
        own: dict[str, Contender] = {target: programs[target][function] for target in programs}
        entrants += [(function, target, program, inputs) for target, program in own.items()]
        for mode in (mode for mode in modes if mode in peers):
            peer = peers[mode].contender(workload.model, manifest, inputs)
            _check(f"{workload.name}, {function}", {**own, PEER: peer}, inputs)
            peer.run(inputs)
            entrants.append((function, PEER, peer, inputs))
    for _ in range(args.turns):
        for function, name, contender, inputs in entrants:
            time = contender.time(inputs, args.seconds) / len(inputs[0])
            row.nanoseconds[function, name] = min(time, row.nanoseconds.get((function, name), time))
    return row


def _tables(rows: Sequence[Row], targets: Sequence[str], functions: Sequence[str]) -> Iterator[str]:
    def time(value: float) -> str:
        return f"{value:,.{1 if value < 100 else 0}f}"

    def costs(row: Row) -> list[str]:
        times = row.nanoseconds
        cells = [row.workload, " / ".join(time(times["run", target]) for target in targets)]
        for function in functions:
            ratios = (times[function, target] / times["run", target] for target in targets)
            cells.append(" / ".join(f"{ratio:,.{2 if ratio < 10 else 1}f}" for ratio in ratios))
        return [*cells, *[f"{row.directions:,}"] * has_directions]

    def gains(row: Row) -> Iterator[str]:
        for function in functions:
            theirs = row.nanoseconds[function, PEER]
            yield time(theirs)
            yield " / ".join(f"{theirs / row.nanoseconds[function, each]:.1f}" for each in targets)

    has_directions = "jacobian" in functions
    headings = ["Times the cost of run", "run, ns a sample", *functions]
    yield table(headings + ["Directions"] * has_directions, map(costs, rows))
    headings = [f"{PEER}, ns a sample", *(x for each in functions for x in (each, "Gain"))]
    compared = (row for row in rows if (functions[0], PEER) in row.nanoseconds)
    yield table(headings, ([row.workload, *gains(row)] for row in compared))


def _report(workloads: Sequence[Workload], args: argparse.Namespace) -> Iterator[str]:
    loaders = LOADERS if args.derivatives and not args.no_peer else {}
    peers = {mode: PythonPeer("PyTorch", "torch", loader) for mode, loader in loaders.items()}
    trainers = adam_steps.peers() if ADAM in args.functions and not args.no_peer else {}
    described = (each.description for each in (*peers.values(), *trainers.values()))
    yield "; ".join(dict.fromkeys([hardware.processor(), *described])) + "."
    yield f"Where there are two figures, they are for {' and '.join(args.target)}."
    if args.derivatives:
        rows = [_measure(workload, peers, args) for workload in workloads]
        yield from _tables(rows, args.target, args.derivatives)
    steps: list[adam_steps.Row] = []
    for workload in workloads if ADAM in args.functions else ():
        folders = _folders(workload, [ADAM], args)
        steps += adam_steps.measure(workload, folders, trainers, args.turns, args.seconds)
    yield from adam_steps.tables(steps, args.target)
    for peer in (*peers.values(), *trainers.values()):
        peer.close()


def main() -> None:
    args = _arguments()
    args.folder = args.folder.resolve()
    args.derivatives = tuple(each for each in FUNCTIONS if each in args.functions and each != ADAM)
    workloads = matching(args.workloads, args.only)
    jobs = [job for workload in workloads for job in _jobs(workload, args)]
    if args.step != "time":
        build_all(jobs, args.jobs)
    elif missing := next((job.folder for job in jobs if not job.folder.exists()), None):
        raise RosecError(f"{missing} has not been built; leave out --step=time")
    if args.step != "build":
        for section in filter(None, _report(workloads, args)):
            print(section, end="\n\n", flush=True)


if __name__ == "__main__":
    sys.exit(exit_status("bench", main))
