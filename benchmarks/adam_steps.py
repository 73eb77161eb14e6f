"""Times a whole step of Adam, with the repacking of the weights, beside PyTorch and JAX."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks import builds, contest, hardware
from benchmarks.compiling import NAME, compile_with_cost
from benchmarks.contest import Contender
from benchmarks.markdown import table
from benchmarks.peer_steps import CHECKED_STEPS, first_and_last, load_foreach, load_fused, load_jax
from benchmarks.python_peers import PythonPeer
from benchmarks.workloads import Workload
from rosec.errors import RosecError
from rosec.harness.arrays import Array
from rosec.harness.compare import Rule, compare
from rosec.harness.host import HostProgram, driver_command
from rosec.harness.samples import random_inputs
from rosec.harness.tools import find_command, run_tool
from rosec.options import Options

BATCH_SIZES = (32, 256)
_PEERS = {
    "fused": ("PyTorch", "torch", load_fused),
    "foreach": ("PyTorch", "torch", load_foreach),
    "jax": ("JAX", "jax", load_jax),
}
_CHANGE_TOLERANCE = 0.01
"""Adam divides by a gradient's size, so one that is only rounding still moves its parameter."""


@dataclass(frozen=True)
class Row:
    workload: str
    batch: int
    nanoseconds: Mapping[str, float]
    """A step, by target or peer."""


def options_for(target: str) -> Options:
    return Options(target, weights="file", train=True, losses=("mse",))


def build(model: Path, options: Options, folder: Path) -> None:
    compile_with_cost(model, options).artifact.write(output := folder / "output")
    run_tool("make", find_command("make"), output)
    libraries = [str(output / f"lib{NAME}.a"), *["-lgfortran"] * (options.target == "fortran")]
    flags = ["-iquote", str(output), *libraries, "-lm"]
    hardware.link_with_driver("adam_step.c", folder / "driver", *flags)


def peers() -> dict[str, PythonPeer]:
    return {name: PythonPeer(*each, forgives_calls=False) for name, each in _PEERS.items()}


def _program(folder: Path) -> HostProgram:
    manifest = builds.manifest_in(folder / "output", "mse")
    return HostProgram(manifest, folder.name, driver_command(manifest, folder / "output", folder))


def fault_in(got: Sequence[Array], wanted: Sequence[Array]) -> str | None:
    """In the first step's results, or in what the steps have done to the output."""
    ours, theirs = (each[2].astype(float) - each[0] for each in (got, wanted))
    error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
    if not error <= _CHANGE_TOLERANCE:
        return f"the change of the output is off by {error:.1%}"
    return compare(["output", "loss"], got[:2], wanted[:2], Rule()).fault


def measure(
    workload: Workload,
    folders: Mapping[str, Path],
    peers: Mapping[str, PythonPeer],
    turns: int,
    seconds: float,
) -> Iterator[Row]:
    """`folders` has each target's build."""
    programs = {target: _program(folder) for target, folder in folders.items()}
    manifest = next(iter(programs.values())).manifest
    for batch in BATCH_SIZES:
        inputs, contenders = random_inputs(manifest, batch), dict[str, Contender](programs)
        steps = {name: each.stream([inputs] * CHECKED_STEPS) for name, each in programs.items()}
        for name, peer in peers.items():
            contenders[name] = peer.contender(workload.model, manifest, inputs)
            wanted = contenders[name].run(inputs)
            for target, results in steps.items():
                if fault := fault_in(first_and_last(results), wanted):
                    raise RosecError(f"{workload.name}: {target} differs from {name}: {fault}")
        yield Row(workload.name, batch, contest.best_times(contenders, inputs, turns, seconds))


def tables(rows: Sequence[Row], targets: Sequence[str]) -> Iterator[str]:
    """The gain is over the fastest peer."""

    def peer_times(row: Row) -> list[float]:
        times = row.nanoseconds
        return [min(times["fused"], times["foreach"]), times["jax"]] if "jax" in times else []

    def gains(row: Row) -> list[float]:
        return [min(peer_times(row)) / row.nanoseconds[each] for each in targets]

    def cells(row: Row) -> Iterator[str]:
        yield row.workload
        yield " / ".join(f"{row.nanoseconds[each] / 1000:,.1f}" for each in targets)
        yield from (f"{time / 1000:,.0f}" for time in peer_times(row))
        if peer_times(row):
            yield " / ".join(f"{gain:.2f}" for gain in gains(row))

    for batch in BATCH_SIZES if rows else ():
        own = [row for row in rows if row.batch == batch]
        headings, lines = [f"Adam on {batch} samples, µs", "rosec"], [[*cells(x)] for x in own]
        if peer_times(own[0]):
            means = (f"{geometric_mean(x):.2f}" for x in zip(*map(gains, own), strict=True))
            headings += ["PyTorch", "jax.jit", "Gain"]
            lines.append(["Geometric mean", "", "", "", " / ".join(means)])
        yield table(headings, lines)
