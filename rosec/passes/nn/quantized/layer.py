"""A convolution or dense layer on int8 or int16, with constant int8 weights."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike
from xdsl.ir import SSAValue

from rosec.dialects import nn
from rosec.dialects.arrays import Array
from rosec.dialects.nn.base import integers
from rosec.dialects.types import dtype_of, shape_of
from rosec.passes.nn.graph import Constants, Writer, arguments_of, is_retrainable, spatial_padding
from rosec.passes.nn.quantized.scaling import Scaling


@dataclass(frozen=True)
class Product:
    """The int32 sums of an int8 or int16 tensor times int8 weights less their zero points."""

    input: SSAValue
    weight: Array
    """`[filters, channels / groups, window...]`. A dense layer has no window."""
    weight_zero: Array
    """For each filter."""
    strides: tuple[int, ...] = ()
    dilations: tuple[int, ...] = ()
    groups: int = 1

    @property
    def is_dense(self) -> bool:
        return self.weight.ndim == 2

    @property
    def is_depthwise(self) -> bool:
        return not self.is_dense and self.weight.shape[:2] == (self.groups, 1)

    @property
    def depth(self) -> int:
        return int(self.weight[0].size)

    @property
    def has_nibbles(self) -> bool:
        """Whether the weights are int4. Those of a quantiser to int8 reach its ends."""
        return bool(self.weight.min() >= -8 and self.weight.max() <= 7 and self.weight.any())

    @property
    def centered(self) -> Array:
        """The weights' true values, as `[filters, channels / groups, taps]`."""
        weight = self.weight.reshape(*self.weight.shape[:2], -1).astype(np.int64)
        return np.asarray(weight - self.weight_zero[:, None, None])

    def sum_bound(self, bias: Array) -> Array:
        """For each filter, a bound on every partial sum, with the zero point taken off last.

        That sum is `bias + sum(w x) - zero sum(x)`.
        """
        weight = self.weight.reshape(len(self.weight), -1).astype(np.int64)
        total = abs(weight).sum(1) + abs(self.weight_zero.astype(np.int64)) * weight.shape[1]
        largest = -np.iinfo(dtype_of(self.input)).min
        return np.asarray(largest * total + abs(bias.astype(np.int64)))

    def by_filter(self, array: Array) -> Array:
        """A number for each filter, shaped to broadcast against the sums."""
        return array.reshape(-1, *[1] * len(self.strides)) if array.ndim else array

    def per_filter(self, array: Array) -> Array | None:
        """The inverse of `by_filter`, unless the array varies along another axis."""
        shape = (*[1] * (array.ndim - len(self.strides) - 1), -1, *[1] * len(self.strides))
        if array.size != 1 and array.shape != array.reshape(shape).shape:
            return None
        fits = array.size in (1, len(self.weight))
        return np.broadcast_to(array.ravel(), len(self.weight)) if fits else None

    def emit(self, write: Writer) -> SSAValue:
        x = write.cast(self.input, np.int32)
        weight = write.cast(write.trained(self.weight, np.int8), np.int32)
        if self.weight_zero.any():
            zero = self.weight_zero.reshape(-1, *[1] * (self.weight.ndim - 1))
            weight = write.apply("sub", weight, write.trained(zero, np.int32))
        if self.is_dense:
            return write(nn.ContractOp(_dense_equation(x), x, weight))
        return write(nn.ConvOp(x, weight, self.strides, self.dilations, self.groups))

    @staticmethod
    def match(sums: SSAValue) -> Product | None:
        op = sums.owner
        if not isinstance(op, nn.ConvOp | nn.ContractOp) or op.type.dtype != np.int32:
            return None
        x = widened(op.operands[0]) or widened(op.operands[0], np.int16)
        order = filters_first(op, len(shape_of(op.operands[1])))
        if x is None or order is None or (found := _weights(op.operands[1], order)) is None:
            return None
        if isinstance(op, nn.ContractOp):
            return Product(x, *found)
        return Product(x, *found, integers(op.strides), integers(op.dilations), op.groups.data)


def filters_first(op: nn.ConvOp | nn.ContractOp, rank: int) -> tuple[int, ...] | None:
    """The order that gives the weights the axes of a `Product`, if this is a layer."""
    if isinstance(op, nn.ConvOp):
        return tuple(range(rank))
    left, right, output = op.subscripts
    has_repeats = len(set(left + output[-1:])) != len(left) + 1
    if not left or has_repeats or output[:-1] != left[:-1]:
        return None
    return {output[-1] + left[-1]: (0, 1), left[-1] + output[-1]: (1, 0)}.get(right)


def _weights(factor: SSAValue, order: tuple[int, ...]) -> tuple[Array, Array] | None:
    """As int8, with each filter's zero point, if they are constant."""
    known = Constants()
    stored, taken = arguments_of(factor, "sub") or (factor, None)
    weight, zero = known(stored), np.zeros((), np.int32) if taken is None else known(taken)
    if weight is None or zero is None or weight.size == 0 or weight.shape != shape_of(factor):
        return None
    if weight.max() > 127:
        weight, zero = weight - 128, zero - 128
    zero = zero.reshape((1,) * (weight.ndim - zero.ndim) + zero.shape).transpose(order)
    if zero.size != len(zero) or abs(zero.astype(np.int64)).max() > 128:
        return None
    narrow = weight.transpose(order).astype(np.int8)
    fits = (narrow == weight.transpose(order)).all()
    return (narrow, np.broadcast_to(zero.ravel(), len(narrow))) if fits else None


def widened(value: SSAValue, dtype: DTypeLike = np.int8) -> SSAValue | None:
    """The tensor of this type that `value` is a cast of."""
    return next((x for x in arguments_of(value, "cast") if dtype_of(x) == dtype), None)


def _dense_equation(x: SSAValue) -> str:
    rows = "".join(chr(ord("A") + axis) for axis in range(len(shape_of(x)) - 1))
    return f"{rows}k,nk->{rows}n"


@dataclass(frozen=True)
class Layer:
    """`requantize(product + bias)`, with a bias, a multiplier and a shift for each filter."""

    product: Product
    bias: Array
    scaling: Scaling
    is_retrainable: bool = False

    @staticmethod
    def match(op: object) -> Layer | None:
        if not isinstance(op, nn.RequantizeOp):
            return None
        sums, added = arguments_of(op.input, "add") or (op.input, None)
        product, scaling = Product.match(sums), Scaling.of(op)
        bias = np.zeros((), np.int32) if added is None else Constants()(added)
        if not (product and scaling and dtype_of(product.input) == op.type.dtype) or bias is None:
            return None
        bias, multiplier, shift = map(product.per_filter, (bias, scaling.multiplier, scaling.shift))
        if bias is None or multiplier is None or shift is None:
            return None
        scaling = replace(scaling, multiplier=multiplier, shift=shift)
        layer = Layer(product, bias, scaling, is_retrainable(op))
        return layer if shape_of(sums) == op.type.shape else None

    def emit(self, write: Writer) -> SSAValue:
        spread, scaling = self.product.by_filter, self.scaling
        sums = write.apply("add", self.product.emit(write), spread(self.bias))
        multiplier, shift = spread(scaling.multiplier), spread(scaling.shift)
        return replace(scaling, multiplier=multiplier, shift=shift).emit(write, sums)

    def with_filters(self, kept: Array | slice) -> Layer:
        old, scaling = self.product, self.scaling
        return Layer(
            replace(old, weight=old.weight[kept], weight_zero=old.weight_zero[kept]),
            self.bias[kept],
            replace(scaling, multiplier=scaling.multiplier[kept], shift=scaling.shift[kept]),
            self.is_retrainable,
        )

    def with_plain_constants(self) -> Layer:
        """Filters that give one value whatever the input get no weights and an ordinary scale.

        Quantisers give them extreme scales and biases, which would slow their whole layer.
        """
        product, scaling = self.product, self.scaling
        bound = product.sum_bound(np.zeros(()))
        ends = self.bias + np.stack([-bound, bound])
        low, high = scaling.apply(ends).astype(np.int64)
        fixed = (low == high) & (abs(ends) < 2**31).all(0)
        if not fixed.any():
            return self
        weight, zeros = product.weight.copy(), np.where(fixed, 0, product.weight_zero)
        weight[fixed] = 0
        # The scale 2^30 / 2^32 is a quarter, so a bias of 4 (value - zero) gives the value exactly.
        multiplier = np.where(fixed, 2**30, scaling.multiplier)
        return Layer(
            replace(product, weight=weight, weight_zero=zeros),
            np.where(fixed, 4 * (low - scaling.zero), self.bias).astype(np.int32),
            replace(scaling, multiplier=multiplier, shift=np.where(fixed, 32, scaling.shift)),
            self.is_retrainable,
        )

    @property
    def padding(self) -> tuple[SSAValue, tuple[int, ...], tuple[int, ...], float | None]:
        """As `spatial_padding` gives it. A dense layer has none."""
        x = self.product.input
        return (x, (), (), None) if self.product.is_dense else spatial_padding(x)
