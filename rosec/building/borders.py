"""Padding an axis with its own elements."""

from rosec.building.builder import proves
from rosec.building.tensor import Tensor, concat, iota, replaced
from rosec.dialects import index, nn
from rosec.dialects.base import Dims
from rosec.dialects.index import Dim


def extended(x: Tensor, axis: int, before: Dim, after: Dim, mode: str) -> Tensor:
    """In the mode `edge`, `wrap` or `reflect`: by slices, unless the pads may go round the axis."""
    extent, last = x.shape[axis], x.shape[axis] - 1
    room = extent if mode == "wrap" else last
    if mode == "edge":
        ends = zip((0, last), (before, after), strict=True)
        low, high = (x.slice(axis, at, 1).expand(replaced(x.shape, axis, n)) for at, n in ends)
    elif not (proves(room - before) and proves(room - after)):
        return _gathered(x, axis, before, after, mode == "wrap")
    elif mode == "wrap":
        low, high = x.slice(axis, extent - before, before), x.slice(axis, 0, after)
    else:
        low, high = x.slice(axis, before, before, -1), x.slice(axis, last - 1, after, -1)
    return concat([part for part in (low, x, high) if part.shape[axis] != 0], axis)


def _gathered(x: Tensor, axis: int, before: Dim, after: Dim, wraps: bool) -> Tensor:
    extent, last = x.shape[axis], x.shape[axis] - 1
    positions = iota(before + extent + after) - before
    if wraps:
        y = x.take(axis, (positions % extent + extent) % extent)
    else:
        y = x.take(axis, -abs(abs(positions) % index.maximum(2 * last, 1) - last) + last)
    if isinstance(op := y.value.owner, nn.GatherOp) and op.input is x.value:
        op.border = Dims((axis, before, after, int(wraps)))
    return y
