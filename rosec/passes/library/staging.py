"""Calls of a network on copies of some arguments.

An argument is copied where the caller's type or index order is not the network's, where it is an
input and an output at once, and where a part of the batch does not lie in one piece. With a batch,
the copies hold one chunk of it at a time. A network with summed outputs is not cut into chunks
here: `summing.py` does that.
"""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from enum import Enum

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from rosec.dialects import index, lib, loop
from rosec.dialects.callers import Caller
from rosec.dialects.index import Dim, Shape, Size
from rosec.dialects.status import Status
from rosec.dialects.syntax import DType
from rosec.dialects.types import BufferType, dtype_of
from rosec.machine import KIB
from rosec.passes.library.networks import Network
from rosec.passes.library.writer import Passed, Writer
from rosec.passes.loop.arithmetic.builder import Number, select

_STACK_BYTES = 32 * KIB
_SAMPLES_A_STEP = 32
"""A multiple of the batch tiles, so that only the last chunk is ragged."""
_ROUNDS_TO_INFINITY = 2.0**128 - 2.0**103
"""Halfway between the largest float32 and the next power of two."""


class Span(Enum):
    """Which samples a function runs. Any but `ALL` takes the first one's position first."""

    ALL = "staged"
    SOME = "some"
    """As many as its second argument says."""
    ONE = "one"


@dataclass(frozen=True)
class Plan:
    copied: frozenset[int]
    """Positions of arguments."""
    span: Span = Span.ALL
    in_chunks: bool = True


def overflows_float32(value: Number) -> Number:
    """An infinity is not too large: it stays what it is."""
    return (abs(value) >= _ROUNDS_TO_INFINITY) & (abs(value) <= float(np.finfo(np.float64).max))


def free_size(network: Network, wish: str) -> str:
    return wish if wish not in network.interface.dims else free_size(network, f"{wish}_")


@dataclass(frozen=True)
class _Copy:
    """Between part of a caller's array and a dense one, in the order of the caller's memory."""

    counts: Shape
    source_steps: Shape
    target_steps: Shape
    source: DType
    target: DType


class Staging:
    """Writes the functions for one library, each of them once."""

    def __init__(self, module: ModuleOp, is_for_device: bool = False) -> None:
        self._module, self._is_for_device = module, is_for_device
        self._written: dict[Hashable, lib.FuncOp] = {}

    def function(self, network: Network, caller: Caller, plan: Plan) -> lib.FuncOp:
        """It takes the network's arguments as that caller holds them."""
        arguments, batch, copied = network.interface.arguments, network.batch, set(plan.copied)
        copied |= {at for at, each in enumerate(arguments) if caller.differs_in(each)}
        is_divided = plan.in_chunks and any(batch in arguments[at].shape for at in copied)
        if is_divided or plan.span != Span.ALL:
            for position, argument in enumerate(arguments):
                if batch in argument.shape:
                    is_apart = index.product(argument.shape[: argument.shape.index(batch)]) != 1
                else:  # Every thread computes such an output, and one of them writes it.
                    is_apart = plan.span != Span.ALL and not network.is_input(position)
                    is_apart &= not argument.is_summed
                copied |= {position} if is_apart else set()
        if not copied and plan.span == Span.ALL:
            return network.function
        in_chunks = plan.in_chunks and any(batch in arguments[at].shape for at in copied)
        plan = Plan(frozenset(copied), plan.span, in_chunks)
        if (key := (network.function, caller.label, caller.layout, plan)) not in self._written:
            self._written[key] = self._write(network, caller, plan)
        return self._written[key]

    def _write(self, network: Network, caller: Caller, plan: Plan) -> lib.FuncOp:
        purpose = "Runs the network on copies of some arguments." if plan.copied else ""
        write = Writer(self._module, f"{network.label}{caller.label}_{plan.span.value}", purpose)
        arguments, batch = network.interface.arguments, network.batch or 0
        start = 0 if plan.span == Span.ALL else write.index("start", batch)
        total = {Span.ALL: batch, Span.ONE: 1}.get(plan.span)
        total = write.size(free_size(network, "share")) if total is None else total
        arrays, objects = network.take(write, caller), network.take_objects(write)
        write.let_alias(arrays)

        def part(position: int, samples: Dim) -> Shape:
            return tuple(samples if batch and n == batch else n for n in arguments[position].shape)

        def types(samples: Dim) -> list[BufferType]:
            return [
                BufferType.of(dtype_of(network.buffers[at]), [index.product(part(at, samples))])
                for at in sorted(plan.copied)
            ]

        def fits(samples: Dim) -> bool:
            needed = index.total(each.size * each.dtype.itemsize for each in types(samples))
            return isinstance(needed, int) and needed <= _STACK_BYTES

        most: Dim = total
        if plan.in_chunks and total != 1:
            steps = range(_STACK_BYTES, 0, -_SAMPLES_A_STEP)
            most = 1 if self._is_for_device else _largest(steps, fits) or _SAMPLES_A_STEP
        room = most if fits(most) or (plan.in_chunks and fits(1)) else index.minimum(most, total)
        views = pooled(write, types(room), on_heap=not fits(room))
        copies = dict(zip(sorted(plan.copied), views, strict=True))
        sampled = {at for at, each in enumerate(arguments) if batch and batch in each.shape}

        def copy(positions: set[int], is_input: bool, first: Dim, samples: Dim) -> None:
            for at in sorted(at for at in positions if network.is_input(at) == is_input):
                self.copy(write, network, caller, at, arrays[at], copies[at], first, samples)

        copy(copies.keys() - sampled, True, 0, 0)
        with write.loop(1 if most == total else index.ceil_divide(total, most), "chunk") as chunk:
            first = start + most * chunk
            samples = total if most == total else index.minimum(total - most * chunk, most)
            copy(copies.keys() & sampled, True, first, samples)
            passed: list[Passed] = [samples if size == batch else size for size in network.sizes]
            for at, array in enumerate(arrays):
                skipped = index.product(part(at, first)) if at in sampled else 0
                passed.append(copies.get(at) or lib.Actual(array, skipped))
            write.pass_on_failure(write.call(network.function, *passed, *objects))
            copy(copies.keys() & sampled, False, first, samples)
        if shared := {at for at in copies.keys() - sampled if not network.is_input(at)}:
            with nullcontext() if start == 0 else write.when(write.of(start).equals(0)):
                copy(shared, False, 0, 0)
        return write.finish()

    def copy(
        self,
        write: Writer,
        network: Network,
        caller: Caller,
        position: int,
        theirs: SSAValue,
        ours: SSAValue,
        first: Dim,
        samples: Dim,
    ) -> None:
        """An argument's samples from `first` on, to the network's array or from it."""
        argument, count = network.interface.arguments[position], free_size(network, "samples")
        if 0 in argument.shape:
            return
        order, shape = caller.axes(argument), argument.shape
        part = tuple(index.size(count) if n == network.batch else n for n in shape)
        outer = dict(zip(order, _steps([shape[axis] for axis in order]), strict=True))
        inner = _steps([*part])
        axes = _merged([(part[axis], outer[axis], inner[axis]) for axis in order])
        counts, their_steps, our_steps = zip(*axes, strict=True)
        skipped = first * outer[shape.index(network.batch)] if network.batch in shape else 0
        source, target = lib.Actual(theirs, skipped), lib.Actual(ours)
        copy = _Copy(counts, their_steps, our_steps, dtype_of(theirs), dtype_of(ours))
        if not network.is_input(position):
            source, target = target, source
            copy = _Copy(counts, our_steps, their_steps, copy.target, copy.source)
        sizes = [samples if name == count else index.size(name) for name in _sizes_of(copy)]
        if copy.target.itemsize < copy.source.itemsize:
            write.pass_on_failure(write.call(self._range_check(copy), *sizes, source))
        write.invoke(self._copier(copy), *sizes, source, target)

    def _copier(self, copy: _Copy) -> lib.FuncOp:
        if copy not in self._written:
            symbol = "copy_array" if copy.source == copy.target else f"convert_to_{copy.target}"
            write = Writer(self._module, symbol)
            source = _take_source(write, copy)
            target = write.buffer("y", copy.target, _reach(copy.counts, copy.target_steps), True)
            with _nest(write, copy.counts) as at:
                value = write.load(source, _offset(at, copy.source_steps))
                write.store(value.cast(copy.target), target, _offset(at, copy.target_steps))
            self._written[copy] = write.finish(None)
        return self._written[copy]

    def _range_check(self, copy: _Copy) -> lib.FuncOp:
        """It comes before the conversion, which a program may have set to trap."""
        if (key := ("range", copy)) not in self._written:
            write = Writer(self._module, "check_range", "Whether all these reals fit in 32 bits.")
            source = _take_source(write, copy)
            with _nest(write, copy.counts[:-1]) as at:

                def step(last: Dim, found: Number) -> list[Number]:
                    value = write.load(source, _offset([*at, last], copy.source_steps))
                    return [found | select(overflows_float32(value), write.constant(1), 0)]

                (found,) = write.fold(copy.counts[-1], [write.constant(0)], step)
                write.exit_if(found > 0, Status.ERROR_RANGE)
            self._written[key] = write.finish()
        return self._written[key]


def pooled(write: Writer, types: list[BufferType], on_heap: bool) -> list[SSAValue]:
    """Views of an array for each element type. A compiler takes long over hundreds of arrays."""
    ends, starts = dict[DType, Dim](), list[Dim]()
    for each in types:
        line = lib.ALIGNMENT // each.dtype.itemsize
        starts.append(ends.get(each.dtype, 0))
        ends[each.dtype] = starts[-1] + line * index.ceil_divide(each.size, line)
    wanted = {f"{dtype}_copies": BufferType.of(dtype, [end]) for dtype, end in ends.items()}
    pools = dict(zip(ends, write.allocate(wanted, on_heap), strict=True))
    return [
        write.value(loop.ViewOp(pools[each.dtype], start, each.size))
        for each, start in zip(types, starts, strict=True)
    ]


def _largest(falling: range, holds: Callable[[Dim], bool]) -> int | None:
    position = bisect_left(falling, True, key=holds)
    return falling[position] if position < len(falling) else None


def _steps(shape: list[Dim]) -> list[Dim]:
    return [index.product(shape[axis + 1 :]) for axis in range(len(shape))]


def _merged(axes: list[tuple[Dim, Dim, Dim]]) -> list[tuple[Dim, Dim, Dim]]:
    """Each is a count and two steps. Axes that are one run in both arrays become one."""
    merged: list[tuple[Dim, Dim, Dim]] = []
    for count, one, other in (axis for axis in axes if axis[0] != 1):
        if merged and merged[-1][1:] == (count * one, count * other):
            count *= merged.pop()[0]
        merged.append((count, one, other))
    return merged or [(1, 1, 1)]


def _sizes_of(copy: _Copy) -> list[str]:
    symbols = index.symbols(*copy.counts, *copy.source_steps, *copy.target_steps)
    return sorted(symbol.name for symbol in symbols if isinstance(symbol, Size))


def _take_source(write: Writer, copy: _Copy) -> SSAValue:
    for name in _sizes_of(copy):
        write.size(name)
    return write.buffer("x", copy.source, _reach(copy.counts, copy.source_steps))


def _offset(at: list[Dim], steps: Shape) -> Dim:
    return index.total(position * step for position, step in zip(at, steps, strict=True))


def _reach(counts: Shape, steps: Shape) -> Dim:
    return _offset([count - 1 for count in counts], steps) + 1


@contextmanager
def _nest(write: Writer, counts: Shape) -> Iterator[list[Dim]]:
    with ExitStack() as loops:
        yield [loops.enter_context(write.loop(count)) for count in counts]
