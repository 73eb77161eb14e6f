"""Formulas that several operators share."""

import math
import string
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from rosec.building.builder import agree, check, require
from rosec.building.control import Tensors, scan
from rosec.building.tensor import (
    Operand,
    Tensor,
    apply,
    common_shape,
    constant,
    contract,
    iota,
    replaced,
    where,
)
from rosec.dialects import functions, index
from rosec.dialects.index import Dim

exp = partial(apply, "exp")
log = partial(apply, "log")
sqrt = partial(apply, "sqrt")
tanh = partial(apply, "tanh")
sigmoid = partial(apply, "sigmoid")
floor = partial(apply, "floor")
ceil = partial(apply, "ceil")
round_to_even = partial(apply, "round")
minimum = partial(apply, "min")
maximum = partial(apply, "max")


def clamp(x: Tensor, low: Operand, high: Operand, kink: str | None = None) -> Tensor:
    return minimum(maximum(x, low, kink=kink), high, kink=kink)


def scaled(x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    if x.dtype.kind == "f" or float(factor).is_integer():
        return x * factor
    return (x.cast(np.float64) * factor).cast(x.dtype)


def sign(x: Tensor) -> Tensor:
    # The product passes NaN on, as `x` would, but has no slope at 0.
    return where(x > 0, 1, x if x.dtype.kind == "u" else where(x < 0, -1, x * 0))


def is_nan(x: Tensor) -> Tensor:
    return ~x.equals(x)


def widened(x: Tensor) -> Tensor:
    """Half precision is too coarse for the steps inside an operator."""
    return x.cast(np.float32) if x.dtype == np.float16 else x


def mean(x: Tensor, axes: Sequence[int], keep: bool = False) -> Tensor:
    return x.reduce("add", axes, keep) / index.product(x.shape[axis] for axis in axes)


def p_norm(x: Tensor, p: int, total: Callable[[Tensor], Tensor]) -> Tensor:
    check(p > 0, "p must be positive")
    if p == 1:
        return total(abs(x))
    if p == 2:
        return sqrt(total(x * x), kink="flat")
    return apply("pow", total(apply("pow", abs(x), p)), 1 / p, kink="flat")


def gelu_cubic(x: Tensor) -> Tensor:
    """What the approximate GELU saturates. Without the bound, its slope would overflow."""
    return x * (1 + 0.044715 * minimum(x * x, 1e4))


def softmax(x: Tensor, axes: Sequence[int]) -> Tensor:
    weights = exp(x - x.reduce("max", axes, keep=True))
    return weights * (1 / weights.reduce("add", axes, keep=True))


def log_sum_exp(x: Tensor, axes: Sequence[int]) -> Tensor:
    """The reduced axes stay, with an extent of 1."""
    peak = x.reduce("max", axes, keep=True)
    shift = where(abs(peak) < math.inf, peak, 0)
    return log(exp(x - shift).reduce("add", axes, keep=True)) + shift


def position_of(function: str, x: Tensor, axis: int, last: bool = False) -> Tensor:
    """Where the minimum or maximum lies, with `axis` kept. As in numpy, NaN wins."""
    axis = x.axis(axis)
    x = x.cast(np.uint8) if x.dtype == np.bool_ else x
    found = x.equals(x.reduce(function, [axis], keep=True))
    if x.dtype.kind == "f":
        found = found | is_nan(x)
    # Something is always found, so the others may stand at the far end.
    far_end = 0 if last else x.shape[axis] - 1
    candidates = where(found, iota(x.shape[axis]).along(axis, x.rank), far_end)
    return candidates.reduce("max" if last else "min", [axis], keep=True)


def accumulated(function: str, x: Tensor, axis: int, exclusive: bool, reverse: bool) -> Tensor:
    """Running sums or products."""
    along = x.axis(axis)
    if x.size == 0:
        return x
    x = x.flip(along) if reverse else x

    def step(position: Dim, carried: Tensors) -> Tensors:
        total = apply(function, carried[0], x.at(along, position))
        return [total, carried[0] if exclusive else total]

    start = constant(functions.identity(function, x.dtype))
    _, totals = scan(x.shape[along], [start.expand(x.shape[:along] + x.shape[along + 1 :])], step)
    return (totals.flip(0) if reverse else totals).move_axis(0, along)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """numpy's, as one contraction. An axis that would be stretched is left out instead."""
    check(a.rank and b.rank, "a scalar is no matrix")
    rows, columns = "m" * (a.rank > 1), "n" * (b.rank > 1)
    stack = common_shape(a.shape[:-2], b.shape[:-2])
    letters = string.ascii_uppercase[: len(stack)]

    def stacked(x: Tensor, other: Tensor) -> tuple[str, Tensor]:
        own, rival = x.shape[:-2], other.shape[:-2]
        places = range(-len(own), 0)
        stretched = [p for p in places if own[p] == 1 and -p <= len(rival) and rival[p] != 1]
        kept = "".join(letters[p] for p in places if p not in stretched)
        return kept, x.squeeze(*(p - 2 for p in stretched))

    (left, a), (right, b) = stacked(a, b), stacked(b, a)
    return contract(f"{left}{rows}k,{right}k{columns}->{letters}{rows}{columns}", a, b)


def split_into(x: Tensor, axis: int, widths: Sequence[Dim]) -> list[Tensor]:
    agree(
        index.total(widths), x.shape[axis], f"the parts {widths} do not add up to {x.shape[axis]}"
    )
    parts = []
    start: Dim = 0
    for width in widths:
        require(width, f"a part of {width} is negative")
        parts.append(x.slice(axis, start, width))
        start += width
    return parts


def tiled(x: Tensor, counts: Sequence[Dim]) -> Tensor:
    """numpy's `tile`."""
    check(len(counts) == x.rank, "it needs a count for each axis")
    for axis, count in enumerate(counts):
        if count != 1:
            copies = x.unsqueeze(axis).expand([*x.shape[:axis], count, *x.shape[axis:]])
            x = copies.reshape(replaced(x.shape, axis, count * x.shape[axis]))
    return x
