"""`rosec bench`: time on a host, or instructions on an emulated microcontroller."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import zip_longest
from typing import TYPE_CHECKING

from rosec import api
from rosec.cli.arguments import positive
from rosec.cli.parsers import parser_with_target
from rosec.errors import RosecError, UsageError
from rosec.options import Options
from rosec.targets import target_for

if TYPE_CHECKING:
    from rosec.driver.probing.draws import Source
    from rosec.harness.arrays import Array
    from rosec.harness.board import BoardProgram
    from rosec.harness.host import HostProgram
    from rosec.inspection.profile import Profiler
    from rosec.inspection.report import Layer

_BATCH = 1024
_SECONDS = 0.5


def make_parser() -> argparse.ArgumentParser:
    parser = parser_with_target(
        "rosec bench", "Time the generated code, or count its instructions on a microcontroller."
    )
    parser.add_argument(
        "--batch-size",
        type=positive,
        action="append",
        metavar="N",
        help="samples a call; may be repeated (default: 1 and 1024)",
    )
    parser.add_argument("--layers", action="store_true", help="also give each layer's share")
    return parser


def execute(args: argparse.Namespace, options: Options) -> None:
    from rosec.driver.probing.draws import Source
    from rosec.driver.probing.subject import Subject
    from rosec.harness.board import BoardProgram
    from rosec.harness.build import built
    from rosec.harness.gpu import why_emulated
    from rosec.harness.host import HostProgram, is_emulated
    from rosec.harness.samples import batch_position
    from rosec.inspection.profile import profiler

    machine = target_for(options).machine
    if options.target == "gpu":
        if args.layers:
            raise UsageError("--layers cannot see inside a GPU; use its maker's profiler")
        if reason := why_emulated():
            raise UsageError(f"{reason}, and a time on the emulator would mean nothing")
    elif is_emulated(machine):
        raise UsageError(
            f"code for {options.cpu} would be emulated, so its time would mean nothing"
        )
    if args.layers and options.parallel:
        raise UsageError("--layers follows one thread; leave out --parallel")
    with ExitStack() as builds:
        program = builds.enter_context(built(api.compile_model(args.model, options), options))
        if args.batch_size and program.manifest.batch is None:
            raise RosecError("--batch-size needs a symbolic batch, and every shape here is fixed")
        if machine.is_microcontroller and not isinstance(program, BoardProgram):
            raise RosecError("instructions can be counted only where the model fits the board")
        probed = builds.enter_context(profiler(args.model, options)) if args.layers else None
        module = api.import_module(args.model, options)
        source = Source(Subject(module, batch_position(program.manifest)))
        print(f"{options.target}: {program.description}")
        if isinstance(program, BoardProgram):
            _count(program, source, probed, machine.cpu)
        elif isinstance(program, HostProgram):
            _time(program, source, probed, args.batch_size)
        print(f"  weights: {program.manifest.weight_bytes} bytes")


def _count(program: BoardProgram, source: Source, probed: Profiler | None, cpu: str) -> None:
    from rosec.driver.probing.draws import Style
    from rosec.harness.footprint import footprint

    inputs = source.of_sizes(Style(), source.sizes)[0]
    _, cost = program.measure(inputs)
    print(f"  {cost.instructions:,} instructions a call (counted, and not cycles)")
    if program.has_timings:
        print(f"  {_cycles(program, inputs)}")
    if probed:
        _print_layers("instructions", ",.0f", probed.layers, probed.instructions(inputs))
    trained = f", {n} for training" if (n := program.manifest.training_bytes) else ""
    arena = program.manifest.scratch_bytes
    print(f"  RAM: {arena} bytes of arena, {cost.stack_bytes} of stack{trained}")
    print(f"  code: {footprint(program, cpu).code_bytes} bytes of flash")


def _cycles(program: BoardProgram, inputs: Sequence[Array]) -> str:
    try:
        cycles = program.trace(inputs).cycles.total()
    except RosecError as error:
        # The other figures need neither a compiler for this machine nor QEMU's plugins.
        return f"no estimate of cycles: {str(error).splitlines()[-1]}"
    return f"{cycles:,} cycles (an estimate from Arm's timings, with no wait states)"


def _time(
    program: HostProgram, source: Source, probed: Profiler | None, batches: list[int] | None
) -> None:
    from rosec.driver.probing.draws import Style
    from rosec.driver.probing.sizes import affordable_sizes, sizes_near

    manifest, interface = program.manifest, source.subject.interface
    usual = [sizes_near(interface, 1), affordable_sizes(interface, _BATCH)]
    chosen = [sizes_near(interface, n) for n in batches or ()] or usual[
        : 1 + (usual[0] != usual[1])
    ]
    for asked, sizes in zip_longest(batches or (), chosen):
        batch = next(iter(sizes.values()), 1)
        if asked not in (None, batch):
            raise RosecError(f"the model does not take a batch of {asked}; the nearest is {batch}")
        inputs = source.of_sizes(Style(), sizes)[0]
        nanoseconds = program.time(inputs, _SECONDS) / batch
        shapes = " ".join(str([*array.shape]) for array in inputs)
        print(f"  {nanoseconds:,.1f} ns a {'sample' if manifest.batch else 'call'}, on {shapes}")
        if probed:
            counts = probed.samples(inputs, 2 * _SECONDS)
            each = nanoseconds / max(1, sum(counts))
            _print_layers("ns", ",.1f", probed.layers, [count * each for count in counts])
    print(f"  scratch: {manifest.scratch_bytes} bytes")


def _print_layers(unit: str, style: str, layers: Sequence[Layer], costs: Sequence[float]) -> None:
    from rosec.inspection.summary import label
    from rosec.inspection.terminal import table

    total = sum(costs) or 1
    rows = [
        (str(number), format(cost, style), f"{cost / total:.1%}", label(layer))
        for number, (layer, cost) in enumerate(zip(layers, costs, strict=True), 1)
    ]
    for line in table([("#", unit, "share", "layer"), *rows], numeric=3):
        print(f"    {line}")
