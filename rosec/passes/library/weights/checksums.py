"""The checksum of `weights_file`, in generated code."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from rosec.dialects import index, lib
from rosec.dialects.index import Dim
from rosec.dialects.syntax import DType
from rosec.dialects.types import dtype_of
from rosec.passes.library.writer import INT64, Passed, Writer
from rosec.passes.loop.arithmetic.builder import Number
from rosec.weights_file import BLOCK_WORDS, MODULUS

_LOW_WORD = 2**32 - 1
_LANES = 16


class Checksums:
    def __init__(self, module: ModuleOp) -> None:
        self._module, self._adder = module, cache(self._write_adder)

    def start(self, write: Writer) -> SSAValue:
        sums = write.local("sums", INT64, 2)
        for position in range(2):
            write.store(0, sums, position)
        return sums

    def add(self, write: Writer, sums: SSAValue, values: lib.Actual, count: Passed) -> None:
        """`count` is 1 or more."""
        assert values.value is not None
        write.invoke(self._adder(dtype_of(values.value)), count, values, sums)

    def equal(self, write: Writer, sums: SSAValue, wanted: Sequence[Number | int]) -> Number:
        return write.load(sums, 0).equals(wanted[0]) & write.load(sums, 1).equals(wanted[1])

    def _write_adder(self, dtype: DType) -> lib.FuncOp:
        write = Writer(self._module, f"sum_block_{dtype}", "Fletcher's sums of 32-bit words.")
        count = write.size("count")
        values, sums = write.buffer("values", dtype, count), write.buffer("sums", INT64, 2, True)

        words, rows = dtype.itemsize // 4, count // _LANES
        places = firsts, seconds = [write.local(x, INT64, _LANES) for x in ("firsts", "seconds")]

        def add(at: Dim, apart: int, first: Number, second: Number) -> list[Number]:
            """The second sum gains the first once for each word up to the next one taken."""
            bits = write.load(values, at).bitcast(np.dtype(f"i{dtype.itemsize}")).cast(INT64)
            first += bits & _LOW_WORD
            if words == 2:
                high = (bits >> 32) & _LOW_WORD
                first, second = first + high, second - high
            return [first, second + first * (apart * words)]

        with write.lanes(_LANES) as lane:
            for place in places:
                write.store(0, place, lane)
        with write.loop(rows, "row") as row, write.lanes(_LANES) as lane:
            totals = add(_LANES * row + lane, _LANES, *(write.load(x, lane) for x in places))
            for total, place in zip(totals, places, strict=True):
                write.store(total, place, lane)

        def join(lane: Dim, first: Number, second: Number) -> list[Number]:
            """A lane's words stand that much nearer to the end than those of lane 0."""
            own = write.load(firsts, lane)
            return [first + own, second + write.load(seconds, lane) - own * write.of(words * lane)]

        first, second = write.load(sums, 0), write.load(sums, 1)
        totals = write.fold(_LANES, [first, second + first * write.of(words * _LANES * rows)], join)
        totals = write.fold(count % _LANES, totals, lambda at, *x: add(_LANES * rows + at, 1, *x))
        for position, total in enumerate(totals):
            write.store(total.apply("unchecked_rem", MODULUS), sums, position)
        block, most = write.finish(None), BLOCK_WORDS * 4 // dtype.itemsize

        write = Writer(self._module, f"add_to_checksum_{dtype}")
        count = write.size("count")
        values, sums = write.buffer("values", dtype, count), write.buffer("sums", INT64, 2, True)
        with write.loop(index.ceil_divide(count, most), "block") as number:
            length = index.minimum(count - most * number, most)
            write.invoke(block, length, lib.Actual(values, most * number), sums)
        return write.finish(None)
