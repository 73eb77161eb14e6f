"""One number from a whole array, in an order that depends on nothing but its length."""

from collections.abc import Callable

from numpy.typing import DTypeLike
from xdsl.dialects.builtin import ModuleOp

from rosec.dialects import lib
from rosec.passes.library.writer import Writer
from rosec.passes.loop.arithmetic.builder import Number

_LANES = 32


def write_total(
    module: ModuleOp,
    symbol: str,
    purpose: str,
    types: tuple[DTypeLike, DTypeLike],
    term: Callable[[Number], Number],
    join: str = "add",
) -> lib.FuncOp:
    """`(count, values, total)`, of these two types. It joins each term to what `total` holds."""
    write = Writer(module, symbol, purpose)
    count = write.size("count")
    values, total = (
        write.buffer("values", types[0], count),
        write.buffer("total", types[1], 1, True),
    )
    parts, rows = write.local("parts", types[1], _LANES), count // _LANES
    with write.lanes(_LANES) as lane:
        write.store(0, parts, lane)
    with write.loop(rows, "row") as row, write.lanes(_LANES) as lane:
        value = term(write.load(values, _LANES * row + lane))
        write.store(write.load(parts, lane).apply(join, value), parts, lane)
    so_far = write.fold(
        _LANES, [write.load(total)], lambda at, x: [x.apply(join, write.load(parts, at))]
    )
    (result,) = write.fold(
        count % _LANES,
        so_far,
        lambda at, x: [x.apply(join, term(write.load(values, _LANES * rows + at)))],
    )
    write.store(result, total)
    return write.finish(None)
