"""The tangent of each operation that has no region.

A rule applies to tangents only what `transposition` can run backwards, and only linearly.
"""

import math
from collections.abc import Sequence

import numpy as np

from rosec.building import windows
from rosec.building.tensor import Tensor, full, gather, scalar, scatter, where
from rosec.building.windows import Window, flat_positions
from rosec.dialects import nn
from rosec.dialects.nn.base import integers
from rosec.passes.nn.derivatives.coordinates import passing_axes
from rosec.passes.nn.derivatives.elementwise import Tangent, tangent_of_map, total
from rosec.passes.nn.derivatives.replay import applied, zeros_like

_LONGEST_CHAIN = 9

_REDUCERS = ("mul", "add", "add")


def tangent_of(op: nn.TensorOp, xs: Sequence[Tensor], y: Tensor, ts: Sequence[Tangent]) -> Tangent:
    """From the operands, the result, and the operands' tangents, of which one at least exists."""
    match op:
        case nn.MapOp():
            return tangent_of_map(op, xs, y, ts)
        case nn.ContractOp() | nn.ConvOp():
            (a, b), (ta, tb) = xs, ts
            pairs = ((ta, b), (a, tb))
            return total(applied(op, p, q) for p, q in pairs if p is not None and q is not None)
        case nn.ConcatOp():
            return applied(op, *map(_explicit, ts, xs))
        case nn.PadOp():
            return _pad(op, xs[0], *ts)
        case nn.ScatterOp():
            dense = map(_explicit, ts[:2], xs)
            return _scatter(op.function.data, xs[0], xs[1], xs[2:], y, *dense)
    t = ts[0]
    assert t is not None
    match op:
        case nn.ReduceOp():
            return _reduce(op.function.data, integers(op.axes), xs[0], y, t)
        case nn.PoolOp():
            return _pool(op, xs[0], y, t)
    return applied(op, t, *xs[1:])


def _explicit(t: Tangent, x: Tensor) -> Tensor:
    return zeros_like(x.value) if t is None else t


def _pad(op: nn.PadOp, x: Tensor, inside: Tangent, border: Tangent) -> Tangent:
    padded = None if inside is None else applied(op, inside, scalar(0, x.dtype))
    if border is None:
        return padded
    is_border = full(x.shape, False, bool).pad(op.before.data, op.after.data, True)
    return total([padded, where(is_border, border, 0)])


def _attains(x: Tensor, extremum: Tensor) -> Tensor:
    return x.equals(extremum) | ~x.equals(x)


def _factors(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`x` with 1 for each 0; a count of 1 in those places; and the zeros themselves."""
    is_zero = x.equals(0)
    return where(is_zero, 1, x), is_zero.cast(x.dtype), where(is_zero, x, 0)


def _other_factors(x: Tensor, product: Tensor, count: Tensor, zeros: Tensor) -> Tensor:
    """The product without the factor `x`, from what `_REDUCERS` make of all the `_factors`.

    One other 0 is kept as a factor, for the sake of the second derivative.
    """
    factor, own_count, own_zero = _factors(x)
    rest = where(count.equals(own_count + 1), zeros - own_zero, 0)
    return product / factor * where(count.equals(own_count), 1, rest)


def _reduce(function: str, axes: Sequence[int], x: Tensor, y: Tensor, t: Tensor) -> Tensor:
    if function == "add":
        return t.reduce("add", axes)
    if function == "mul":
        pairs = zip(_REDUCERS, _factors(x), strict=True)
        totals = (each.reduce(reducer, axes, True) for reducer, each in pairs)
        return (t * _other_factors(x, *totals)).reduce("add", axes)
    # Ties share evenly.
    wins = _attains(x, y.unsqueeze(*axes))
    return where(wins, t, 0).reduce("add", axes) / wins.cast(x.dtype).reduce("add", axes)


def _pool(op: nn.PoolOp, x: Tensor, y: Tensor, t: Tensor) -> Tensor:
    (seen, taps), (tangents, _) = _windows(op, x), _windows(op, t)
    if op.function.data not in ("min", "max"):
        return _reduce(op.function.data, taps, seen, y, tangents)
    # The first of equal elements takes it all.
    window = [extent if axis in taps else 1 for axis, extent in enumerate(seen.shape)]
    places = flat_positions(tuple(window)).cast(np.result_type(x.dtype, np.float32))
    first = _first_place(seen, y.unsqueeze(*taps), places, taps)
    return where(places.equals(first), tangents, 0).reduce("add", taps)


def _first_place(seen: Tensor, y: Tensor, places: Tensor, taps: Sequence[int]) -> Tensor:
    """A small window is a chain of selects, which every compiler vectorises."""
    sizes = [n for n in (seen.shape[axis] for axis in taps) if isinstance(n, int)]
    if not 0 < math.prod(sizes) <= _LONGEST_CHAIN:
        return where(_attains(seen, y), places, np.inf).reduce("min", taps, True)
    first = scalar(math.prod(sizes) - 1, places.dtype)
    for place, tap in reversed([*enumerate(np.ndindex(*sizes))][:-1]):
        element = seen
        for axis, at in zip(taps, tap, strict=True):
            element = element.slice(axis, at, 1)
        first = where(_attains(element, y), place, first)
    return first


def _windows(op: nn.PoolOp, x: Tensor) -> tuple[Tensor, Sequence[int]]:
    """What the window sees at each position, and the axes that run over the window."""
    sizes, strides, gaps = integers(op.window), integers(op.strides), integers(op.dilations)
    if sizes != strides or set(gaps) != {1}:
        none = [0] * x.rank
        seen = windows.patches(x, Window(sizes, strides, gaps, none, none), 0)
        return seen, range(x.rank, seen.rank)
    # Windows that tile the input are a reshape, which runs backwards with no scatter.
    shape, taps = [], []
    for axis, (positions, size) in enumerate(zip(op.type.shape, sizes, strict=True)):
        x = x.slice(axis, 0, positions * size)
        shape.append(positions)
        if size > 1:
            taps.append(len(shape))
            shape.append(size)
    return x.reshape(shape), taps


def _scatter(
    function: str,
    x: Tensor,
    updates: Tensor,
    at: Sequence[Tensor],
    y: Tensor,
    t: Tensor,
    t_updates: Tensor,
) -> Tensor:
    """A sum of scattered tangents, each with its weight in the result."""
    if function == "set":
        order = _order(x, updates, at)
        last = scatter("max", full(x.shape, -1, order.dtype), order, at)
        t, t_updates = where(last < 0, t, 0), where(gather(last, at).equals(order), t_updates, 0)
    elif function == "mul":
        triples = zip(_REDUCERS, _factors(x), _factors(updates), strict=True)
        totals = [scatter(reducer, own, given, at) for reducer, own, given in triples]
        t = t * _other_factors(x, *totals)
        t_updates = t_updates * _other_factors(updates, *(gather(each, at) for each in totals))
    elif function != "add":
        stays, wins = _attains(x, y), _attains(updates, gather(y, at))
        ties = scatter("add", stays.cast(x.dtype), wins.cast(x.dtype), at)
        return scatter("add", where(stays, t, 0), where(wins, t_updates, 0), at) / ties
    return scatter("add", t, t_updates, at)


def _order(x: Tensor, updates: Tensor, at: Sequence[Tensor]) -> Tensor:
    """Numbers that rise among the updates of one element.

    Axes that pass through are left out, so that the samples of a batch stay independent.
    """
    passing = passing_axes([coordinate.value for coordinate in at], x.shape, updates.shape)
    shape = tuple(1 if axis in passing else extent for axis, extent in enumerate(updates.shape))
    return flat_positions(shape).expand(updates.shape)
