"""What every layer does around its sums of products: widen, add the bias, rescale and clamp."""

from collections.abc import Callable

import numpy as np

from rosec.building.builder import check, is_retrainable
from rosec.building.tensor import Tensor, concat, trained
from rosec.dialects.arrays import Array
from rosec.frontend import known
from rosec.frontend.tflite.dynamic_range import dynamic_product, is_dynamic, weight_scales
from rosec.frontend.tflite.file import INT32, UNSTATED, Declared
from rosec.frontend.tflite.integers import Target, bounded, bounds_of
from rosec.frontend.tflite.values import Input


def layer(
    product: Callable[[Tensor, Tensor], Tensor],
    x: Input,
    weight: Input,
    bias: Input | None,
    out: Declared,
    activation: int,
    filter_axis: int = 0,
    space: int = 0,
    is_asymmetric: bool = True,
    bias_type: int = UNSTATED,
    copies: int = 1,
) -> Tensor:
    """`product` gives sums whose filters come before `space` further axes, `copies` times over.

    `is_asymmetric` says how floats are quantised where they meet int8 weights. Sums of int16 have
    the bias's type. Without a bias they have 64 bits, unless `bias_type` says int32.
    """
    filters, bounds = weight.shape[filter_axis], bounds_of(activation)
    offset = None if bias is None else concat([bias.reshape([filters, *[1] * space])] * copies, 0)
    if is_dynamic(x, weight):
        scales = weight_scales(weight, filter_axis).reshape(-1, *[1] * space)
        sums = dynamic_product(product, x, weight, scales, range(1, x.rank), is_asymmetric)
        return bounded(sums if offset is None else sums + offset, *bounds)
    if not x.is_quantized:
        sums = product(x, weight)
        return bounded(sums if offset is None else sums + offset, *bounds)
    target, (scales, zeros) = Target.of(out, bounds), weight.declared.grids_along(filter_axis)
    stored = weight.cast(np.int32)
    if zeros.any():
        stored = stored - trained(zeros, np.int32).along(filter_axis, weight.rank)
    is_wide = x.dtype == np.int16 and (
        bias_type != INT32 if bias is None else bias.dtype == np.int64
    )
    dtype = np.dtype(np.int64 if is_wide else np.int32)
    if offset is not None:
        check(offset.dtype == dtype, f"its bias must be {dtype}, not {offset.dtype}")
    # LiteRT's convolutions of uint8 multiply the two scales in float32.
    unit = x.grid.scale * scales
    real = (unit.astype("f4").astype("f8") if out.was_unsigned and space else unit) / target.scale
    real = np.tile(real, copies).reshape(-1, *[1] * space) if len(real) > 1 else real[0]
    reach = _reach(weight, zeros, filter_axis)
    if is_wide and _fits_int32(x, reach, bias, real):
        sums = product(x.centered(), stored)
        return target.rescaled_as_wide(sums if offset is None else sums + offset.cast("i4"), real)
    sums = sums_of(product, x.centered(), stored, is_wide, reach)
    rescaled = target.rescaled_once if out.was_unsigned and not space else target.rescaled
    return rescaled(sums if offset is None else sums + offset, real)


def _fits_int32(x: Input, reach: float, bias: Input | None, real: Array) -> bool:
    """Whether sums of 64 bits are certain to, and their factor is small enough to go with them."""
    values = np.zeros(1) if bias is None else known.maybe_array(bias)
    if values is None or is_retrainable() or not np.all((real < 2**14) & (real > 2.0**-31)):
        return False
    return bool(reach * (2**15 + abs(x.grid.zero)) + abs(values * 1.0).max(initial=0) < 2**31)


def sums_of(
    product: Callable[[Tensor, Tensor], Tensor],
    x: Tensor,
    weight: Tensor,
    is_wide: bool,
    reach: float,
) -> Tensor:
    """Sums that the runtime takes in int64 stay in int32 if the weights are small enough."""
    if is_wide and (reach * 2**16 >= 2**31 or is_retrainable()):
        return product(x.cast(np.int64), weight.cast(np.int64))
    return product(x, weight).cast(np.int64 if is_wide else np.int32)


def _reach(weight: Input, zeros: Array, filter_axis: int) -> float:
    """The largest sum of the magnitudes of one filter."""
    values = known.maybe_array(weight)
    if values is None or values.size == 0:
        return np.inf
    rows = np.moveaxis(values, filter_axis, 0).reshape(values.shape[filter_axis], -1)
    return float(abs(rows.astype(np.int32) - zeros[:, None]).sum(1).max())
