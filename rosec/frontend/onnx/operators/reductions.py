"""Reductions and running sums."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from rosec.building.builder import require
from rosec.building.tensor import Tensor, normal_axes
from rosec.frontend import known
from rosec.frontend.extents.histograms import sum_of_comparisons
from rosec.frontend.formulas import accumulated, log, log_sum_exp, mean, position_of, sqrt
from rosec.frontend.known import Numbers
from rosec.frontend.onnx.table import operator

Reduction = Callable[[Tensor, Sequence[int]], Tensor]
"""The reduced axes leave the shape."""


def _sum(x: Tensor, axes: Sequence[int]) -> Tensor:
    counted = sum_of_comparisons(x, axes)
    return x.reduce("add", axes) if counted is None else counted


def _extreme(function: str, logical: str) -> Reduction:
    return lambda x, axes: x.reduce(logical if x.dtype == np.bool_ else function, axes)


def _in_floats(reduction: Reduction) -> Reduction:
    def reduce(x: Tensor, axes: Sequence[int]) -> Tensor:
        return reduction(x if x.dtype.kind == "f" else x.cast(np.float64), axes).cast(x.dtype)

    return reduce


_REDUCTIONS: dict[str, Reduction] = {
    "Sum": _sum,
    "Prod": lambda x, axes: x.reduce("mul", axes),
    "Min": _extreme("min", "and"),
    "Max": _extreme("max", "or"),
    "Mean": mean,
    "SumSquare": lambda x, axes: (x * x).reduce("add", axes),
    "L1": lambda x, axes: abs(x).reduce("add", axes),
    "L2": _in_floats(lambda x, axes: sqrt((x * x).reduce("add", axes), kink="flat")),
    "LogSum": _in_floats(lambda x, axes: log(x.reduce("add", axes))),
    "LogSumExp": _in_floats(lambda x, axes: log_sum_exp(x, axes).squeeze(*axes)),
}


def _reduce(
    reduction: Reduction,
    x: Tensor,
    axes: Numbers | None = None,
    *,
    keepdims: int,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    chosen = normal_axes(
        [] if axes is None else dict.fromkeys(known.integers(axes, "axes")), x.rank
    )
    if not chosen and not noop_with_empty_axes:
        chosen = list(range(x.rank))
    result = reduction(x, chosen)
    return result.unsqueeze(*chosen) if keepdims else result


for _name, _reduction in _REDUCTIONS.items():
    operator(f"Reduce{_name}", wide=True)(partial(_reduce, _reduction))


def _position(
    function: str, x: Tensor, *, axis: int, keepdims: int, select_last_index: int = 0
) -> Tensor:
    require(x.shape[x.axis(axis)] - 1, "the axis is empty")
    found = position_of(function, x, axis, last=bool(select_last_index))
    return found if keepdims else found.squeeze(axis)


operator("ArgMin")(partial(_position, "min"))
operator("ArgMax")(partial(_position, "max"))


def _accumulate(function: str, x: Tensor, axis: Tensor, *, exclusive: int, reverse: int) -> Tensor:
    return accumulated(function, x, known.integer(axis, "axis"), bool(exclusive), bool(reverse))


operator("CumSum", wide=True)(partial(_accumulate, "add"))
operator("CumProd", wide=True)(partial(_accumulate, "mul"))
