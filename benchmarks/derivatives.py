"""Time the derivatives in a batch, beside the model itself and beside `torch.func`."""

import argparse
import math
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import hardware
from benchmarks.compiling import NAME, compile_with_cost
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
from rosec.harness.manifest import Manifest
from rosec.harness.program import Checks
from rosec.harness.samples import random_inputs
from rosec.options import FIRST_DERIVATIVES, Options

TARGETS = ("fortran", "llvm", "c")
FUNCTIONS = ("run", *FIRST_DERIVATIVES)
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
    add("--no-peer", action="store_true", help=f"without {PEER}, and so without a check")
    add("--turns", type=positive, default=5, help="for each contender")
    add("--seconds", type=float, default=0.04, help="of each turn")
    add("--step", choices=("build", "time"), help="only build, or only time the last builds")
    add("--folder", type=Path, default=Path("build/bench/derivatives"), help="for the builds")
    return parser.parse_args()


def _manifests(folder: Path) -> dict[str, Manifest]:
    text = (folder / "output" / f"{NAME}.json").read_bytes()
    return {function: Manifest.parse(text, function) for function in FUNCTIONS}


def _build(model: Path, target: str, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    options = Options(target, derivatives=FIRST_DERIVATIVES)
    compile_with_cost(model, options).artifact.write(folder / "output")
    for function, manifest in _manifests(folder).items():
        (folder / function).mkdir()
        build_for_host(manifest, folder / "output", folder / function, options, Checks())


def _programs(folder: Path) -> dict[str, HostProgram]:
    return {
        name: HostProgram(each, folder.name, driver_command(each, folder / "output", folder / name))
        for name, each in _manifests(folder).items()
    }


def _check(name: str, contenders: Mapping[str, Contender], inputs: Sequence[Array]) -> None:
    """Each against the last, which is the peer."""
    *results, wanted = (
        each.run([x[:_CHECKED_SAMPLES] for x in inputs]) for each in contenders.values()
    )
    for contender, got in zip(contenders, results, strict=False):
        if fault := compare(["output", "derivative"], got, wanted, Rule()).fault:
            raise RosecError(f"{name}: {contender} differs from {PEER}: {fault}")


def _measure(workload: Workload, peers: Mapping[str, PythonPeer], args: argparse.Namespace) -> Row:
    programs = {target: _programs(args.folder / workload.name / target) for target in args.target}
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


def _tables(rows: Sequence[Row], targets: Sequence[str]) -> Iterator[str]:
    def time(value: float) -> str:
        return f"{value:,.{1 if value < 100 else 0}f}"

    def costs(row: Row) -> list[str]:
        times = row.nanoseconds
        cells = [row.workload, " / ".join(time(times["run", target]) for target in targets)]
        for function in FIRST_DERIVATIVES:
            ratios = (times[function, target] / times["run", target] for target in targets)
            cells.append(" / ".join(f"{ratio:,.{2 if ratio < 10 else 1}f}" for ratio in ratios))
        return [*cells, f"{row.directions:,}"]

    def gains(row: Row) -> Iterator[str]:
        for function in FIRST_DERIVATIVES:
            theirs = row.nanoseconds[function, PEER]
            yield time(theirs)
            yield " / ".join(f"{theirs / row.nanoseconds[function, each]:.1f}" for each in targets)

    yield f"Where there are two figures, they are for {' and '.join(targets)}."
    headings = ["Times the cost of run", "run, ns a sample", *FIRST_DERIVATIVES, "Directions"]
    yield table(headings, map(costs, rows))
    headings = [f"{PEER}, ns a sample", *(x for each in FIRST_DERIVATIVES for x in (each, "Gain"))]
    yield table(headings, ([r.workload, *gains(r)] for r in rows if ("jvp", PEER) in r.nanoseconds))


def main() -> None:
    args = _arguments()
    args.folder = args.folder.resolve()
    workloads = matching(args.workloads, args.only)
    for workload in workloads if args.step != "time" else ():
        print(f"building {workload.name}", file=sys.stderr)
        for target in args.target:
            _build(workload.model, target, args.folder / workload.name / target)
    if args.step != "build":
        loaders = {} if args.no_peer else LOADERS
        peers = {mode: PythonPeer("PyTorch", "torch", loader) for mode, loader in loaders.items()}
        rows = [_measure(workload, peers, args) for workload in workloads]
        setting = dict.fromkeys([hardware.processor(), *(p.description for p in peers.values())])
        print(*filter(None, ["; ".join(setting) + ".", *_tables(rows, args.target)]), sep="\n\n")


if __name__ == "__main__":
    sys.exit(exit_status("bench", main))
