"""What each layer costs in a real run, with the data and the caches that it really has."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from rosec.dialects import loop
from rosec.dialects.base import body_of
from rosec.dialects.interface import entry_function
from rosec.driver import compilation
from rosec.driver.pipeline import Stage, observing
from rosec.errors import RosecError, UsageError
from rosec.harness.arrays import Array
from rosec.harness.board import NANOSECONDS_AN_INSTRUCTION, BoardProgram
from rosec.harness.build import built
from rosec.harness.host import HostProgram
from rosec.harness.program import Program
from rosec.inspection.collect import Notes
from rosec.inspection.findings import Layer
from rosec.inspection.layers import calls_of, layer_of
from rosec.options import Options
from rosec.passes.rewriting import insert_before
from rosec.targets import target_for

# As in runtime/rosec-probe.h.
_OUTSIDE, _EMPTY, _FIRST_LAYER = range(3)
_NUMBERS = 4096


@dataclass(frozen=True)
class Profiler:
    """A build of the model with a probe before each layer."""

    program: Program
    layers: Sequence[Layer]

    def instructions(self, inputs: Sequence[Array]) -> list[int]:
        """Of each layer in one call on a board, without the probes' own."""
        program = self.program
        if not isinstance(program, BoardProgram):
            raise RosecError("with its probes, the model no longer fits the emulated board")
        _, cost = program.measure(inputs)
        profile = (program.image.parent / "profile").read_bytes()
        ticks = np.frombuffer(profile, "<u8", _NUMBERS)
        visits = np.frombuffer(profile, "<u4", _NUMBERS, ticks.nbytes)
        a_tick = 1000 / program.board.megahertz / NANOSECONDS_AN_INSTRUCTION
        counts = ticks * a_tick - visits * float(round(ticks[_EMPTY] * a_tick))
        if cost.instructions - ticks[_EMPTY:].sum() * a_tick > 2**32 * a_tick:
            raise RosecError("a layer runs for longer than the board's counter can count")
        return [round(count) for count in counts[_FIRST_LAYER:][: len(self.layers)]]

    def samples(self, inputs: Sequence[Array], seconds: float) -> list[int]:
        """How often a timer found each layer running, in calls that fill `seconds` on a host."""
        assert isinstance(self.program, HostProgram)
        with tempfile.TemporaryDirectory(prefix="rosec-") as folder:
            path = Path(folder, "profile")
            command = ["env", f"ROSEC_PROFILE={path}", *self.program.command]
            replace(self.program, command=command).time(inputs, seconds)
            counts = np.fromfile(path, np.uint64)
        return [int(count) for count in counts[_FIRST_LAYER:][: len(self.layers)]]


@contextmanager
def profiler(source: compilation.Source, options: Options) -> Iterator[Profiler]:
    if target_for(options).machine.members:
        raise UsageError("--layers takes one processor, since each has layers of its own")
    notes = Notes()

    def probe_last_stage(stage: Stage) -> None:
        if stage.function == "run" and not stage.remaining:
            _insert_probes(stage.module)

    options = replace(options, dump_ir=None)
    with observing(notes.take), observing(probe_last_stage):
        artifact = compilation.compile_model(source, options)
    with built(artifact, options) as program:
        yield Profiler(program, notes.layers())


def _insert_probes(module: ModuleOp) -> None:
    """Layers are numbered in the order in which they first appear."""
    calls, block = calls_of(module), body_of(entry_function(module))
    names = dict.fromkeys(map(layer_of, calls))
    numbers = {name: number for number, name in enumerate(names, _FIRST_LAYER)}
    if len(numbers) > (most := _NUMBERS - _FIRST_LAYER):
        raise RosecError(f"--layers takes up to {most:,} layers, and there are {len(numbers):,}")
    assert block.first_op is not None and block.last_op is not None
    insert_before(block.first_op, loop.ProbeOp(_EMPTY))
    for previous, call in zip([None, *calls], calls, strict=False):
        # One probe serves a layer's kernels, unless a loop or a branch comes between them.
        if previous is None or (previous.parent, layer_of(previous)) != (
            call.parent,
            layer_of(call),
        ):
            insert_before(call, loop.ProbeOp(numbers[layer_of(call)]))
    insert_before(block.last_op, loop.ProbeOp(_OUTSIDE))
