"""The largest or smallest elements along an axis. Ties go to the first."""

import numpy as np

from rosec.building.builder import require
from rosec.building.control import Tensors, repeat_while, scan
from rosec.building.tensor import Tensor, apply, full, gather, grid, iota, replaced, scalar, where
from rosec.dialects.index import Dim
from rosec.frontend.formulas import is_nan

_MOST_SELECTED = 16
"""Up to here, a pass over the axis for each result is less work than sorting it."""


def top_k(x: Tensor, axis: int, count: Dim, largest: bool) -> list[Tensor]:
    """The values, then their positions."""
    for margin in (count, x.shape[axis] - count):
        require(margin, f"k is {count}, but the axis has {x.shape[axis]} elements")
    positions = _leading_positions(x, axis, count, largest)
    coordinates = grid(positions.shape)
    coordinates[axis] = positions
    return [gather(x, coordinates), positions]


def order_of_rows(x: Tensor) -> Tensor:
    """The positions that sort a matrix's rows as words are, by a pass for each column."""
    keys = _ordered_integers(x.cast(np.int32) if x.dtype == np.bool_ else x).flip(1)

    def step(column: Dim, carried: Tensors) -> Tensors:
        (order,) = carried
        return [order.take(0, _sort(keys.at(1, column).take(0, order), 0))]

    return scan(x.shape[1], [iota(x.shape[0])], step)[0]


def _leading_positions(x: Tensor, axis: int, count: Dim, largest: bool) -> Tensor:
    """As in numpy and PyTorch, NaN is larger than every number."""
    keys = ~_ordered_integers(x) if largest else _ordered_integers(x)
    if isinstance(count, int) and count <= _MOST_SELECTED:
        return _select(keys, axis, count)
    return _sort(keys, axis).slice(axis, 0, count)


def _ordered_integers(x: Tensor) -> Tensor:
    if x.dtype.kind != "f":
        return x
    bits = x.bitcast(f"i{x.dtype.itemsize}")
    top = np.iinfo(bits.dtype).max
    return where(is_nan(x), top, where(bits < 0, -(bits & top), bits))


def _precedes(key: Tensor, position: Tensor, other_key: Tensor, other: Tensor) -> Tensor:
    return (key < other_key) | (key.equals(other_key) & (position < other))


def _select(keys: Tensor, axis: int, count: int) -> Tensor:
    """Each pass finds the least of the elements that follow the one found last."""
    extent, bounds = keys.shape[axis], np.iinfo(keys.dtype)
    positions = iota(extent).along(axis, keys.rank)

    def step(_: Dim, last: Tensors) -> Tensors:
        left = _precedes(last[0], last[1], keys, positions)
        key = where(left, keys, bounds.max).reduce("min", [axis], keep=True)
        position = where(left & keys.equals(key), positions, extent).reduce("min", [axis], True)
        return [key, position, position.squeeze(axis)]

    shape = replaced(keys.shape, axis, 1)
    *_, found = scan(count, [full(shape, bounds.min, keys.dtype), full(shape, -1, np.int64)], step)
    return found.move_axis(0, axis)


def _sort(keys: Tensor, axis: int) -> Tensor:
    """A bitonic network in which every exchange has the same direction, so any length fits.

    Blocks of `block` elements are merged by exchanges at a `distance` that halves. The first
    exchange pairs each element with its mirror image in the block.
    """
    extent = keys.shape[axis]
    own = iota(extent)

    def step(carried: Tensors) -> Tensors:
        _, block, distance, keys, positions = carried
        partner = apply("xor", own, where((2 * distance).equals(block), block - 1, distance))
        partner = where(partner < extent, partner, own)
        other_keys, others = keys.take(axis, partner), positions.take(axis, partner)
        in_order = _precedes(keys, positions, other_keys, others)
        stays = in_order.equals((own < partner).along(axis, keys.rank))
        merged = distance.equals(1)
        return [
            ~merged | (block < extent),
            where(merged, 2 * block, block),
            where(merged, block, distance / 2),
            where(stays, keys, other_keys),
            where(stays, positions, others),
        ]

    positions = own.along(axis, keys.rank).expand(keys.shape)
    return repeat_while([scalar(True, bool), scalar(2), scalar(1), keys, positions], step)[-1]
