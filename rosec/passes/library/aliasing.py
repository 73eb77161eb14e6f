"""The tests that a call's outputs overlap nothing, unless one is exactly an input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import and_, or_

import numpy as np
from xdsl.ir import SSAValue

from rosec.dialects import index
from rosec.dialects.index import Dim
from rosec.dialects.status import Status
from rosec.dialects.types import dtype_of, type_of
from rosec.passes.library.writer import INT64, Writer
from rosec.passes.loop.arithmetic.builder import Number, select

MOST_PAIRS = 24
"""Beyond this they are tested in a loop, so that the code grows no faster than the arguments."""
_LANES = 8
_APART, _SAME, _CLASH = range(3)


@dataclass(frozen=True)
class Extent:
    """Where an array lies, in bytes."""

    start: Number
    length: Number
    may_be_empty: bool = False

    @classmethod
    def of(cls, write: Writer, array: SSAValue) -> "Extent":
        length = byte_count(array)
        return cls(write.address(array), write.of(length), not index.at_most(1, length))

    def overlaps(self, other: "Extent") -> Number:
        distance = other.start - self.start
        tests = [distance < self.length, 0 - other.length < distance]
        tests += (each.length > 0 for each in (self, other) if each.may_be_empty)
        return reduce(and_, tests)

    def equals(self, other: "Extent") -> Number:
        return self.start.equals(other.start) & self.length.equals(other.length)


def byte_count(array: SSAValue) -> Dim:
    return type_of(array).size * dtype_of(array).itemsize


def may_be_same(one: SSAValue, other: SSAValue) -> bool:
    a, b = type_of(one).size, type_of(other).size
    differ = index.at_most(a + 1, b) or index.at_most(b + 1, a)
    return dtype_of(one) == dtype_of(other) and not differ and a != 0


def pairs_of(arrays: Sequence[SSAValue], inputs: int) -> list[tuple[int, int]]:
    """The positions of each output, after those of an array that precedes it."""
    filled = [at for at, array in enumerate(arrays) if byte_count(array) != 0]
    return [(a, b) for b in filled if b >= inputs for a in filled if a < b]


def check_overlaps(
    write: Writer, arrays: Sequence[SSAValue], inputs: int, in_place: Callable[[], Number] | None
) -> None:
    """Return the status of `in_place` if an output is an input, and fail for other overlaps."""
    pairs = pairs_of(arrays, inputs)
    if len(pairs) > MOST_PAIRS:
        is_in_place = search(write, arrays, inputs, partial(Extent.of, write))
        if in_place:
            with write.when(is_in_place):
                write.leave(in_place())
        else:
            write.exit_if(is_in_place, Status.ERROR_OVERLAP)
    elif pairs:
        extents = {at: Extent.of(write, arrays[at]) for at in sorted({*sum(pairs, ())})}
        overlaps = {(a, b): extents[a].overlaps(extents[b]) for a, b in pairs}
        if in_place is None:
            write.exit_if(reduce(or_, overlaps.values()), Status.ERROR_OVERLAP)
            return
        with write.when(reduce(or_, overlaps.values())):
            for (a, b), overlap in overlaps.items():
                if a < inputs and may_be_same(arrays[a], arrays[b]):
                    overlap &= ~extents[a].equals(extents[b])
                write.exit_if(overlap, Status.ERROR_OVERLAP)
            write.leave(in_place())


def search(
    write: Writer, arrays: Sequence[SSAValue], inputs: int, extent_of: Callable[[SSAValue], Extent]
) -> Number:
    """Test every pair in a loop. Gives whether an output is exactly an input."""
    count = len(arrays) + -len(arrays) % _LANES
    starts, lengths = (write.local(hint, INT64, count) for hint in ("starts", "lengths"))
    for at in range(count):
        extent = extent_of(arrays[at]) if at < len(arrays) else None
        write.store(extent.start if extent else 0, starts, at)
        write.store(extent.length if extent else 0, lengths, at)
    codes = [dtype_of(array).num for array in arrays] + [0] * (count - len(arrays))
    types = write.data("argument_types", np.array(codes, INT64), "A code for each one's type.")
    worst = write.local("worst", INT64, _LANES)
    with write.lanes(_LANES) as lane:
        write.store(_APART, worst, lane)

    def extent_at(at: Dim) -> Extent:
        return Extent(write.load(starts, at), write.load(lengths, at), may_be_empty=True)

    with write.loop(len(arrays) - inputs, "output") as number:
        output, type = extent_at(inputs + number), write.load(types, inputs + number)
        with write.loop(count // _LANES, "group") as group, write.lanes(_LANES) as lane:
            other, position = extent_at(slot := _LANES * group + lane), write.of(slot)
            is_same = (
                (position < inputs) & write.load(types, slot).equals(type) & other.equals(output)
            )
            overlaps = (position < write.of(inputs + number)) & other.overlaps(output)
            verdict = select(overlaps, select(is_same, write.constant(_SAME), _CLASH), _APART)
            write.store(verdict.at_least(write.load(worst, lane)), worst, lane)
    initial = [write.constant(_APART)]
    (found,) = write.fold(_LANES, initial, lambda at, most: [most.at_least(write.load(worst, at))])
    write.exit_if(found.equals(_CLASH), Status.ERROR_OVERLAP)
    return found.equals(_SAME)
