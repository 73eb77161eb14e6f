"""Reductions along axes."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rosec.building.builder import check
from rosec.building.control import scan
from rosec.building.tensor import Tensor, trained
from rosec.dialects import index
from rosec.frontend import formulas, known, sorting
from rosec.frontend.tflite.file import UNSTATED, Declared
from rosec.frontend.tflite.integers import Target, multiplied_wide, quantize_multiplier
from rosec.frontend.tflite.table import FLOAT, INDICES, QUANTIZED, operator
from rosec.frontend.tflite.values import Input, check_same_grid

NUMBERS = (*FLOAT, *QUANTIZED, *INDICES)


def _axes(x: Input, axes: Input) -> list[int]:
    """They may repeat."""
    return sorted({x.axis(axis) for axis in known.integers(axes, "axes")})


def _count(x: Input, axes: list[int]) -> int:
    count = known.fixed(index.product(x.shape[axis] for axis in axes), "number of terms")
    check(count > 0, "there is nothing to reduce")
    return count


def _select(
    function: str, x: Input, axes: Input, *, out: Declared, keep_dims: bool = False
) -> Tensor:
    check_same_grid(x, out)
    return x.reduce(function, _axes(x, axes), keep_dims)


operator("REDUCE_MAX", on=NUMBERS)(partial(_select, "max"))
operator("REDUCE_MIN", on=NUMBERS)(partial(_select, "min"))
operator("REDUCE_ANY", on=("bool",))(partial(_select, "or"))
operator("REDUCE_ALL", on=("bool",))(partial(_select, "and"))


@operator("SUM", on=NUMBERS)
def total(x: Input, axes: Input, *, out: Declared, keep_dims: bool = False) -> Tensor:
    if not x.is_quantized:
        return x.reduce("add", _axes(x, axes), keep_dims)
    sums, target = x.centered().reduce("add", _axes(x, axes), keep_dims), Target.of(out)
    return target.rescaled(sums, x.grid.scale / target.scale)


@operator("MEAN", on=NUMBERS)
def mean(x: Input, axes: Input, *, out: Declared, keep_dims: bool = False) -> Tensor:
    chosen = _axes(x, axes)
    if not x.is_quantized:
        return formulas.mean(x, chosen, keep_dims)
    count, target = _count(x, chosen), Target.of(out)
    multiplier, shift = map(int, quantize_multiplier(x.grid.scale / target.scale))
    places = min(count.bit_length() - 1, 31 + shift)
    sums = x.cast(np.int32).reduce("add", chosen, keep_dims) - trained(
        x.grid.zero * count, np.int32
    )
    return target.multiplied(sums, (multiplier << places) // count, shift - places)


@operator("REDUCE_PROD", on=NUMBERS, note="As in LiteRT: TensorFlow Lite Micro has none")
def product(x: Input, axes: Input, *, out: Declared, keep_dims: bool = False) -> Tensor:
    chosen = _axes(x, axes)
    if not x.is_quantized:
        return x.reduce("mul", chosen, keep_dims)
    # Each factor brings its share of the result's scale, so that no partial product overflows.
    count, target = _count(x, chosen), Target.of(out)
    step = quantize_multiplier(x.grid.scale / target.scale ** (1 / count))
    kept = [axis for axis in range(x.rank) if axis not in chosen]
    factors = x.centered().transpose(*chosen, *kept).cast(np.int64)
    factors = factors.reshape([count, *factors.shape[len(chosen) :]])
    (result,) = scan(
        count - 1,
        [factors.at(0, 0)],
        lambda trip, so_far: [multiplied_wide(so_far[0] * factors.at(0, trip + 1), *step)],
    )
    y = target.multiplied(result, *step)
    return y.unsqueeze(*chosen) if keep_dims else y


def _position(
    function: str, x: Input, axis: Input, *, out: Declared, output_type: int = UNSTATED
) -> Tensor:
    along = known.integer(axis, "axis")
    return formulas.position_of(function, x, along).squeeze(along).cast(out.index_type(output_type))


operator("ARG_MAX", on=NUMBERS)(partial(_position, "max"))
operator("ARG_MIN", on=NUMBERS)(partial(_position, "min"))


@operator("CUMSUM", on=(*FLOAT, *INDICES))
def running_sum(x: Input, axis: Input, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return formulas.accumulated("add", x, known.integer(axis, "axis"), exclusive, reverse)


@operator("TOPK_V2", on=(*NUMBERS, "uint8"))
def largest(x: Input, k: Input, *, outputs: Sequence[Declared]) -> list[Tensor]:
    values, positions = sorting.top_k(x, x.rank - 1, known.dim(k, "k"), largest=True)
    return [values, positions.cast(outputs[1].dtype)]
