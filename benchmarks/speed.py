"""Time generated code on one thread, beside other runtimes or beside itself."""

import argparse
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from fnmatch import fnmatch
from pathlib import Path

import onnx

from benchmarks import builds, contest, hardware
from benchmarks.builds import Variant
from benchmarks.chart import chart
from benchmarks.contest import Contender, Peer
from benchmarks.modes import MODES, Plan, plan_for
from benchmarks.networks import OTHER_SHAPES
from benchmarks.onnxruntime_peer import ONNX_RUNTIME, OnnxRuntimePeer
from benchmarks.python_peers import (
    PythonPeer,
    load_iree,
    load_openvino,
    load_tl2cgen,
    load_torch,
    load_xla,
)
from benchmarks.results import Results, Row
from benchmarks.workloads import OPEN_EXTENT, Workload, files_in, flops_of
from rosec.cli.arguments import positive
from rosec.cli.errors import exit_status
from rosec.driver.example import type_of_products
from rosec.errors import RosecError, UsageError
from rosec.harness.host import is_emulated
from rosec.harness.samples import random_inputs
from rosec.options import FORTRAN_COMPILERS, Options
from rosec.targets import target_for

TARGETS = ("fortran", "llvm", "c")
PEERS: dict[str, Callable[[Path], Peer]] = {
    ONNX_RUNTIME: OnnxRuntimePeer,
    "OpenVINO": lambda _: PythonPeer("OpenVINO", "openvino", load_openvino),
    "PyTorch": lambda _: PythonPeer("PyTorch", "torch", load_torch),
    "IREE": lambda _: PythonPeer("IREE", "iree-base-compiler", load_iree),
    "XLA": lambda _: PythonPeer("XLA", "jaxlib", load_xla),
    "tl2cgen": lambda _: PythonPeer("tl2cgen", "tl2cgen", load_tl2cgen),
}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.speed",
        description=__doc__,
        epilog="modes:\n" + "\n".join(f"  {name:<10}{what}" for name, what in MODES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("workloads", type=Path, nargs="*", help=".onnx files, or folders of them")
    add("--also", type=Path, nargs="*", default=[], help="more, which the means leave out")
    add("--only", nargs="+", default=["*"], metavar="GLOB", help="of their names")
    add("--mode", choices=MODES, default="peers")
    add("--target", nargs="+", choices=TARGETS, default=TARGETS)
    add("--batch-size", nargs="+", type=positive, help="beside one sample a call")
    add("--cpu", default="native")
    add("--fortran-compiler", choices=FORTRAN_COMPILERS, default="gfortran")
    add("--one-peer", action="store_true", help=f"{ONNX_RUNTIME} alone")
    add("--turns", type=positive, default=5, help="for each contender")
    add("--seconds", type=float, default=0.04, help="of each turn")
    add("--step", choices=("build", "time"), help="only build, or only time the last builds")
    add("--folder", type=Path, default=Path("build/bench"), help="for the builds and the report")
    return parser.parse_args()


def _plan(args: argparse.Namespace) -> Plan:
    usual = {
        target: Variant(Options(target, cpu=args.cpu, fortran_compiler=args.fortran_compiler))
        for target in args.target
    }
    if any(is_emulated(target_for(variant.options).machine) for variant in usual.values()):
        raise UsageError(f"code for {args.cpu} would be emulated, so its time would mean nothing")
    peers = [ONNX_RUNTIME] if args.one_peer or args.mode == "shapes" else [*PEERS]
    plan = plan_for(args.mode, usual, peers)
    if not plan.variants:
        raise UsageError(f"the {args.mode} mode has nothing to compare on {' '.join(args.target)}")
    return replace(plan, batch_sizes=args.batch_size or plan.batch_sizes)


def _workloads(args: argparse.Namespace) -> list[Workload]:
    groups = {True: args.workloads, False: args.also}
    if args.mode == "shapes":
        groups = {True: [args.folder / f"{name}.onnx" for name in OTHER_SHAPES]}
        for path, make in zip(groups[True], OTHER_SHAPES.values(), strict=True):
            onnx.save(make(), path)
    workloads = [
        Workload(name, model, flops_of(onnx.load(model)), in_means)
        for in_means, paths in groups.items()
        for name, model in files_in(paths)
        if any(fnmatch(name, glob) for glob in args.only)
    ]
    if not workloads:
        raise UsageError(f"no workload matches {' '.join(args.only)}")
    return workloads


def _build_all(workloads: Sequence[Workload], plan: Plan, folder: Path) -> list[str]:
    failures = []
    distinct = {variant.folder_name: variant.options for variant in plan.variants.values()}
    for workload in workloads:
        print(f"building {workload.name}", file=sys.stderr)
        for name, options in distinct.items():
            try:
                builds.build(workload.model, options, folder / workload.name / name)
            except RosecError as error:
                failures.append(f"{workload.name}, {name}: {error}")
    return failures


def _measure(
    workload: Workload,
    plan: Plan,
    peers: Mapping[str, Peer],
    args: argparse.Namespace,
    results: Results,
) -> None:
    programs, costs = {}, results.costs.setdefault(workload.name, {})
    for name, variant in plan.variants.items():
        folder = args.folder / workload.name / variant.folder_name
        try:
            programs[name], costs[name] = builds.load(variant, folder)
        except FileNotFoundError:
            results.failures.append(f"{workload.name}, {name}: it has not been built")
    if not programs:
        return
    manifest = next(iter(programs.values())).manifest
    products = {name: type_of_products(each.options) for name, each in plan.variants.items()}
    batched = (plan.batch_sizes or [workload.batch]) if manifest.batch else []
    for batch in dict.fromkeys([1, *batched]):
        inputs = random_inputs(manifest, batch, other_extent=OPEN_EXTENT)
        contenders: dict[str, Contender] = {
            name: peer.contender(workload.model, manifest, inputs)
            for name, peer in peers.items()
            if batch > 1 or peer.times_single_samples
        }
        contenders |= programs
        faults = contest.faults(workload.model, manifest, contenders, inputs, products)
        for name, fault in faults.items():
            failures = results.peer_failures if name in peers else results.failures
            failures.append(f"{workload.name} at {batch}, {name}: {fault}")
            del contenders[name]
        times = contest.best_times(contenders, inputs, args.turns, args.seconds)
        a_sample = {name: time / batch for name, time in times.items()}
        results.rows.append(Row(workload.name, workload.in_means, workload.flops, batch, a_sample))


def _time_all(workloads: Sequence[Workload], plan: Plan, args: argparse.Namespace) -> Results:
    peers = {name: PEERS[name](args.folder) for name in plan.peers}
    fortran = (v.options for v in plan.variants.values() if v.options.target == "fortran")
    compilers = {each.fortran_compiler.replace("generic", "gfortran") for each in fortran}
    results = Results([hardware.processor(), *map(hardware.version_of, sorted(compilers))])
    results.setting += [peer.description for peer in peers.values()]
    meter = hardware.PeakMeter(args.folder)
    for workload in workloads:
        print(f"timing {workload.name}", file=sys.stderr)
        _measure(workload, plan, peers, args, results)
        # The clock drifts, so the peak gets a turn beside every workload.
        peak = meter.gigaflops(args.turns * args.seconds)
        results.peak_gigaflops = max(results.peak_gigaflops, peak)
    return results


def _report(results: Results, plan: Plan, stem: Path) -> None:
    sections = ["; ".join(results.setting) + ".", *plan.tables(results)]
    if not all(row.in_means for row in results.rows):
        sections.append("† Not in the means.")
    failures = (*results.failures, *results.peer_failures)
    sections.append("\n".join(f"- Failed: {' '.join(each.split())[:200]}" for each in failures))
    text = "\n\n".join(filter(None, sections)) + "\n"
    print(text, end="")
    files = {".md": text, ".json": json.dumps(asdict(results), indent=2) + "\n"}
    if plan.peers:
        files[".svg"] = chart(results, [*plan.variants])
    for suffix, content in files.items():
        stem.with_suffix(suffix).write_text(content, encoding="utf-8")
    print(f"wrote {stem}{{{','.join(files)}}}", file=sys.stderr)


def main() -> None:
    args = _arguments()
    args.folder = args.folder.resolve()
    args.folder.mkdir(parents=True, exist_ok=True)
    plan, workloads = _plan(args), _workloads(args)
    failures = [] if args.step == "time" else _build_all(workloads, plan, args.folder)
    if args.step != "build":
        results = _time_all(workloads, plan, args)
        _report(results, plan, args.folder / args.mode)
        failures += results.failures
    if failures:
        raise RosecError("\n".join(["these failed, and are in no mean:", *failures]))


if __name__ == "__main__":
    sys.exit(exit_status("bench", main))
