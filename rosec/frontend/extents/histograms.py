"""Finds the row that each element of a `repeat_interleave` comes from, in linear time."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from rosec.building.tensor import Tensor, full, scalar, scatter
from rosec.dialects import index, nn
from rosec.dialects.index import Dim
from rosec.frontend.extents.tracing import run_of
from rosec.frontend.formulas import accumulated, clamp, minimum


def count_up_to(numbers: Tensor, extent: Dim) -> Tensor:
    """For each position below `extent`, how many of a vector's numbers are that or less."""
    ones, places = full(numbers.shape, 1, np.int64), clamp(numbers, 0, scalar(extent))
    histogram = scatter("add", full([extent + 1], 0, np.int64), ones, [places])
    return accumulated("add", histogram.slice(0, 0, extent), 0, exclusive=False, reverse=False)


def sum_of_comparisons(x: Tensor, axes: Sequence[int]) -> Tensor | None:
    """The sum, if `x` compares each of a vector's numbers with each position of a counted range.

    PyTorch's newer exporter writes that, and as it stands it takes quadratic time.
    """
    cast = _map_behind(x.value, "cast")
    comparison = None if cast is None else _map_behind(cast.operands[0], "lt", "le")
    if comparison is None or (x.rank, len(axes)) != (2, 1) or x.dtype != np.int64:
        return None
    summed, kept = axes[0] - 2, -1 - axes[0]
    terms, extent = x.shape[summed], x.shape[kept]
    for side, positions in enumerate(comparison.operands):
        run, numbers = run_of(positions), Tensor(comparison.operands[1 - side])
        if run is None or not isinstance(run.source, nn.IotaOp) or run.axis != kept:
            continue
        if index.counts(extent) and numbers.size == terms == (1, 1, *numbers.shape)[summed]:
            numbers = numbers.reshape([terms])
            # With the position on the left, the opposite comparison is counted.
            if (comparison.function.data == "lt") == (side == 1):
                numbers = minimum(numbers, scalar(extent)) + 1
            found = count_up_to(numbers, extent)
            return found if side == 1 else scalar(terms) - found
    return None


def _map_behind(value: SSAValue, *functions: str) -> nn.MapOp | None:
    op = value.owner
    return op if isinstance(op, nn.MapOp) and op.function.data in functions else None
