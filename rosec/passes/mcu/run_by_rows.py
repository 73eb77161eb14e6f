"""Fuses the microkernels at the peak of memory into one loop over bands of rows.

Each image between them shrinks to a line buffer, with room for a window's rows alone. The rows that
the next band still needs slide to its front, so nothing is computed twice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, loop, scalar
from rosec.dialects.base import body_of, index_block
from rosec.dialects.index import Dim
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.microkernel.elementwise import Slide
from rosec.dialects.types import BufferType, dtype_of, expression
from rosec.passes.levels import Level
from rosec.passes.loop.liveness import Liveness
from rosec.passes.mcu.bands import Band, Step, bands_of, length, trips
from rosec.passes.remarks import remark
from rosec.passes.rewriting import erase, insert_before

_MOST_STEPS = 16
_WORTHWHILE = 7 / 8
"""Of the peak. A smaller gain could be lost in packing, and the loop costs code."""


@dataclass(frozen=True)
class RunByRows(ModulePass):
    """Run consecutive convolutions a few rows at a time, where that lowers the peak of memory."""

    name = "run-by-rows"
    takes = (Level.LOOP,)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block, inputs = body_of(entry_function(op)), len(Interface.of(op).inputs)
        if any(map(_step, block.ops)):
            usage = _Usage(block, inputs)
            runs = [*_runs_at_peak(block, usage)]
            best = min(runs, key=usage.peak_with, default=None)
            if best and usage.peak_with(best) <= _WORTHWHILE * usage.peak:
                _BandLoop(best).write()
            elif best:
                gain = f"from {usage.peak:,} bytes to {usage.peak_with(best):,}"
                remark(best.steps[0].call, f"running by rows would only take the peak {gain}")


@dataclass(frozen=True)
class _Run:
    steps: Sequence[Step]
    bands: dict[SSAValue, Band]

    @property
    def intermediates(self) -> dict[SSAValue, Band]:
        """The images that nothing outside the run sees."""
        calls = {step.call for step in self.steps}
        return {
            image: band
            for image, band in self.bands.items()
            if isinstance(image.owner, loop.AllocOp)
            and all(use.operation in calls for use in image.uses)
        }


class _Usage:
    """An estimate of the bytes that are in use at each time."""

    def __init__(self, block: Block, inputs: int) -> None:
        self.liveness = liveness = Liveness(block)
        allocs = (op.result for op in block.walk() if isinstance(op, loop.AllocOp))
        spans: dict[SSAValue, tuple[int, int]] = {x: liveness.lifetime(x) for x in allocs}
        for x in block.args:
            first, last = liveness.lifetime(x)
            spans[x] = (0, last) if x.index < inputs else (first, liveness.end)
        self._spans = spans
        changes = [0] * (liveness.end + 2)
        for buffer, (first, last) in self._spans.items():
            changes[first] += _bytes(buffer)
            changes[last + 1] -= _bytes(buffer)
        self._used = list(accumulate(changes))
        for call in (op for op in block.walk() if isinstance(op, loop.CallOp)):
            self._used[liveness.time_of(call)] -= self._overlap(call)
        self.peak = max(self._used)
        self.peak_time = self._used.index(self.peak)

    def _overlap(self, call: loop.CallOp) -> int:
        """The bytes that its result can share with an input that dies here."""
        now = self.liveness.time_of(call)
        shared = (
            min(length(x), length(call.output) - distance)
            for x, distance in call.alias_distances
            if self._spans.get(x, (0, 0))[1] == now
        )
        return max([0, *shared]) * dtype_of(call.output).itemsize

    def peak_with(self, run: _Run) -> int:
        start, end = (self.liveness.time_of(run.steps[at].call) for at in (0, -1))
        scratch = [x for step in run.steps for x in step.scratch]
        sizes = {
            x: _bytes(x)
            for x, (first, last) in self._spans.items()
            if first <= end and last >= start and x not in scratch
        }
        for image, band in run.intermediates.items():
            sizes[image] = band.held * band.pitch * dtype_of(image).itemsize
        during = sum(sizes.values()) + max(map(_bytes, scratch), default=0)
        return max(during, *self._used[:start], *self._used[end + 1 :])


def _bytes(buffer: SSAValue) -> int:
    return length(buffer) * dtype_of(buffer).itemsize


def _runs_at_peak(block: Block, usage: _Usage) -> Iterator[_Run]:
    """Shortest first, since those have least code."""
    storage = loop.AllocOp | loop.ConstantOp | loop.VariableOp | func.ReturnOp
    ops = [op for op in block.ops if not isinstance(op, storage)]
    peak = sum(usage.liveness.time_of(op) < usage.peak_time for op in ops)
    near = range(max(0, peak - _MOST_STEPS), min(len(ops), peak + _MOST_STEPS))
    found = {at: _step(ops[at]) for at in near}
    for count in range(2, _MOST_STEPS + 1):
        for first in range(peak - count + 1, peak + 1):
            steps = [step for at in range(first, first + count) if (step := found.get(at))]
            if len(steps) == count and _writes_each_once(steps) and (bands := bands_of(steps)):
                yield _Run(steps, bands)


def _step(op: Operation) -> Step | None:
    return Step.of(op) if isinstance(op, loop.CallOp) else None


def _writes_each_once(steps: Sequence[Step]) -> bool:
    """Whether no step stores over what an earlier one used, as one that updates a state may."""
    seen: set[SSAValue] = set()
    for step in steps:
        seen.update(step.inputs)
        if step.call.output in seen:
            return False
        seen.add(step.call.output)
    return True


class _BandLoop:
    """Writes the loop that replaces a run."""

    def __init__(self, run: _Run) -> None:
        self._run, span = run, trips([*run.bands.values()])
        self._body = index_block([len(span)], ["band"])
        self._trip = expression(self._body.args[0]) + span.start
        self._parts: dict[SSAValue, SSAValue] = {}
        self._rows: dict[Dim, Dim] = {}

    def write(self) -> None:
        last, intermediates = self._run.steps[-1].call, self._run.intermediates
        for step in self._run.steps:
            call, band = step.call, self._run.bands[step.call.output]
            if call.output in intermediates and band.held > band.rate:
                part = insert_before(last, self._part(call.output, band.held * band.pitch))
                self._body.add_op(_slide(part.result, band).at(call))
            elif call.output in intermediates:
                self._body.add_op(self._part(call.output, band.held * band.pitch))
            # Allocated within a trip, scratch is shared between the steps.
            self._body.add_ops([self._part(each, length(each)) for each in step.scratch])
            self._body.add_op(self._on_band(step, band).at(call))
        self._body.add_op(loop.YieldOp())
        insert_before(last, loop.ForOp((), self._body))
        for step in self._run.steps:
            erase(step.call)
        for whole in self._parts:
            assert isinstance(whole.owner, loop.AllocOp)
            erase(whole.owner)

    def _part(self, whole: SSAValue, size: int) -> loop.AllocOp:
        assert isinstance(whole.owner, loop.AllocOp)
        alloc = loop.AllocOp(BufferType.of(dtype_of(whole), [size])).at(whole.owner)
        self._parts[whole] = alloc.result
        return alloc

    def _row(self, band: Band, row: int) -> Dim:
        if (moved := band.moved(row, self._trip)) not in self._rows:
            self._body.add_op(let := scalar.LetOp(moved, band.height + 1))
            let.result.name_hint, self._rows[moved] = "row", expression(let.result)
        return self._rows[moved]

    def _place(self, image: SSAValue, band: Band, first: int) -> Dim:
        """Of the first row inside the image, from the one that is `first` in trip 0."""
        if image not in self._parts:
            return self._row(band, first) * band.pitch
        own = self._run.bands[image]
        above = index.maximum(-(first + own.rate * self._trip), 0)
        return index.minimum(first - own.oldest + above, own.held) * own.pitch

    def _on_band(self, step: Step, band: Band) -> loop.CallOp:
        call, top = step.call, self._row(band, band.start)
        count = self._row(band, band.start + band.rate) - top
        starts = {call.output: self._place(call.output, band, band.start)}
        if step.down is None:
            starts |= {x: self._place(x, band, band.start) for x in step.inputs}
            varying = {"count": count * band.pitch}
        else:
            (x,), before = step.inputs, step.down.before - top * step.down.stride
            varying = {"window.y.positions": count, "window.y.before": before}
            if x in self._parts:
                source = self._run.bands[x]
                first, end = (self._row(source, source.oldest + n) for n in (0, source.held))
                varying |= {"window.y.extent": end - first, "window.y.before": before + first}
                starts[x] = self._place(x, source, source.oldest)
        microkernel = call.microkernel.data
        buffers, reads = [self._parts.get(x, x) for x in call.buffers], call.reads.data
        places = [starts.get(x, 0) for x in call.buffers]
        return loop.CallOp(microkernel, buffers[:reads], buffers[reads:], places, varying)


def _slide(part: SSAValue, band: Band) -> loop.CallOp:
    kept = (band.held - band.rate) * band.pitch * dtype_of(part).itemsize
    return loop.CallOp(Slide(kept), [part], [part], [band.rate * band.pitch, 0])
