"""Convolutions and contractions of quantised tensors, as exact int32 sums."""

import numpy as np

from rosec.dialects import index, nn
from rosec.dialects.arrays import Array
from rosec.dialects.nn.base import integers
from rosec.passes.nn.graph import Writer
from rosec.passes.nn.quantized.layer import Product, filters_first
from rosec.passes.nn.quantized.linear import Linear, Quantized


def ranked(array: Array, rank: int) -> Array:
    """With the leading axes that broadcasting would add."""
    return array.reshape((1,) * (rank - array.ndim) + array.shape)


def multiply(
    op: nn.ConvOp | nn.ContractOp, x: Quantized, w: Quantized, weight: Array | None, write: Writer
) -> Linear | None:
    """`x` has one scale and zero point. `weight` holds the bytes of `w`, if they are constant."""
    if weight is None or (order := filters_first(op, weight.ndim)) is None:
        return _of_two_tensors(op, x, w, write)
    scale, zero = (ranked(each, weight.ndim).transpose(order) for each in (w.scale, w.zero))
    weight = weight.transpose(order)
    if weight.size == 0 or scale.size != len(scale) or zero.size != len(zero):
        return None
    zeros = np.broadcast_to(zero.ravel().astype(np.int32), len(weight))
    product = Product(x.value, weight, zeros)
    if isinstance(op, nn.ConvOp):
        steps = integers(op.strides), integers(op.dilations)
        product = Product(x.value, weight, zeros, *steps, op.groups.data)
    centered, spread = product.centered, product.by_filter
    bound = 128 * abs(centered).sum((1, 2))
    if bound.max() >= 2**31:
        return None
    scale = spread(x.scale * scale.ravel())
    # sum((x - zero) w) = sum(x w) - zero sum(w): the input's zero point becomes part of the bias.
    offset = -x.zero * spread(centered.sum((1, 2))) * scale
    return Linear.of(product.emit(write), spread(bound), scale).plus(offset)


def _of_two_tensors(
    op: nn.ConvOp | nn.ContractOp, x: Quantized, w: Quantized, write: Writer
) -> Linear | None:
    if not isinstance(op, nn.ContractOp) or not w.is_per_tensor:
        return None
    count = index.product(n for letter, n in op.extents.items() if letter not in op.subscripts[2])
    # A byte less its zero point is at most 255 in magnitude.
    if not isinstance(count, int) or count * 255**2 >= 2**31:
        return None
    sums = write.repeated(op, x.centered(write), w.centered(write))
    return Linear.of(sums, count * 255**2, x.scale * w.scale.flat[0])
