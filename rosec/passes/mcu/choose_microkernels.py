"""Hands integer layers to the routines of `runtime/kernels/`, which keep channels last.

A layer that fits none of them takes the way of every other operation, and gives the same bits.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.building.tensor import Tensor
from rosec.dialects import nn
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of
from rosec.dialects.interface import entry_function
from rosec.dialects.microkernel.dense import DenseSums
from rosec.dialects.microkernel.window import Axis, Window
from rosec.dialects.types import TensorType
from rosec.machine import Machine, machine_for
from rosec.passes.levels import Level
from rosec.passes.mcu import calls, packing
from rosec.passes.mcu.additions import addition
from rosec.passes.mcu.calls import Packed
from rosec.passes.mcu.row_by_row import has_dense_rows, split_rows
from rosec.passes.nn.graph import Writer, fixed_shape, followed_by, is_retrainable
from rosec.passes.nn.quantized.layer import Layer, Product, widened
from rosec.passes.remarks import remark
from rosec.passes.rewriting import building_before, first_after, forward, remove_dead, tensor_ops


@dataclass(frozen=True)
class ChooseMicrokernels(ModulePass):
    """Replace integer convolutions, dense layers and additions with calls of microkernels."""

    name = "choose-microkernels"
    takes = (Level.NN, Level.KERNEL)

    cpu: str = "native"
    """Its extensions decide how the weights are packed."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block, machine = body_of(entry_function(op)), machine_for(self.cpu)
        for each in tensor_ops(block):
            if isinstance(each, nn.RequantizeOp) and (shape := fixed_shape(each.result)):
                layer = Layer.match(each)
                result = _layer(each, layer, shape, machine) if layer else _addition(each, shape)
                if result is not None:
                    forward(each, [result])
        remove_dead(block)
        for rewrite in (split_rows, partial(_sums, machine=machine)):
            for each in tensor_ops(block):
                if isinstance(each, nn.ContractOp) and each.type.dtype == np.int32:
                    rewrite(each)
            remove_dead(block)


def _layer(
    op: nn.RequantizeOp, layer: Layer, shape: tuple[int, ...], machine: Machine
) -> SSAValue | None:
    layer = layer.with_plain_constants() if op.type.dtype == np.int8 else layer
    x, before, _, padding = layer.padding
    product, image = layer.product, fixed_shape(x)
    if image is None or 0 in (*shape, *image) or _may_overflow(product, layer.bias):
        return None
    if math.prod(shape) > calls.MOST_ELEMENTS:
        return None
    window: Window | None
    if product.is_dense:
        order, rows = list(range(len(shape))), math.prod(shape[:-1])
        window = Window(Axis(1, 1), Axis(rows, rows), image[-1], 0)
    else:
        order, steps = calls.channels_last(len(shape)), (product.strides, product.dilations)
        window = calls.window_over(
            x, shape, product.weight.shape[2:], *steps, before, int(padding or 0)
        )
    packed = None if window is None else _packed(layer, window, machine)
    if packed is None:
        remark(op, "no microkernel has its groups, its window or several samples")
    return None if packed is None else calls.call(op, packed, [x], order)


def _may_overflow(product: Product, bias: Array) -> bool:
    """The IR would wrap where C may not."""
    return bool((product.sum_bound(bias) >= 2**31).any())


def _packed(layer: Layer, window: Window, machine: Machine) -> Packed | None:
    product = layer.product
    if layer.scaling.dtype == np.int16:
        if product.groups > 1 or product.weight_zero.any() or layer.scaling.zero:
            return None
        packed = packing.conv_16(layer, window, machine)
    elif product.groups == 1 and window.y == window.x == Axis(1, 1):
        return packing.dense(layer, machine)
    elif product.groups == 1 and machine.has_helium:
        packed = packing.conv_helium(layer, window)
    elif product.groups == 1:
        packed = packing.conv(layer, window, machine)
    elif product.is_depthwise:
        packed = packing.depthwise(layer, window)
    else:
        return None
    packed = replace(packed, unpacks_weights=product.has_nibbles and product.groups == 1)
    return None if packed.microkernel.fault else packed


def _addition(op: nn.RequantizeOp, shape: tuple[int, ...]) -> SSAValue | None:
    if op.type.dtype != np.int8 or (found := addition(op, shape)) is None:
        return None
    microkernel, inputs = found
    return calls.call(op, Packed(microkernel), inputs, calls.stored_order(inputs))


def _sums(op: nn.ContractOp, machine: Machine) -> None:
    """A dense layer on one row whose sums go on to something other than int8."""
    product, shape = Product.match(op.result), fixed_shape(op.result)
    if not shape or math.prod(shape) != shape[-1] or widened(op.left) is None:
        return
    if product is None or len(product.weight) != shape[-1]:
        _sums_of_tensors(op, shape, machine)
        return
    result, added = followed_by(op.result, "add")
    bias = None if added is None else product.per_filter(added)
    if bias is None:
        result, bias = op.result, np.zeros(shape[-1], np.int32)
    if _may_overflow(product, bias):
        return
    write, (routine, constants) = Writer(op), packing.dense_sums(product, bias, machine)
    x = calls.memory_of(product.input, range(len(op.subscripts[0])), write)
    fours = TensorType.of(np.int32, [*shape[:-1], shape[-1] + -shape[-1] % 4])
    sums = calls.insert(op, Packed(routine, constants), [x], fours)
    sums = write(nn.SliceOp(sums, [0] * len(shape), [1] * len(shape), shape))
    if routine.spare_bits or is_retrainable(op):
        sums = write.apply("shr", sums, write.trained(routine.spare_bits, np.int32))
    result.replace_all_uses_with(sums)


def _sums_of_tensors(op: nn.ContractOp, shape: tuple[int, ...], machine: Machine) -> None:
    """The matrix is packed at run time, which pays if a loop over rows shares it."""
    (_, right, output), x, matrix = op.subscripts, widened(op.left), widened(op.right)
    if x is None or matrix is None or (extents := fixed_shape(matrix)) is None:
        return
    filters, inputs = shape[-1], math.prod(extents) // shape[-1]
    is_shared = first_after(matrix).parent is not op.parent
    if not (is_shared and has_dense_rows(op)) or inputs * 2**14 >= 2**31:
        return
    run = packing.interleave_for(machine)
    with building_before(first_after(matrix), op):
        rows = Tensor(matrix).move_axis(right.index(output[-1]), 0).reshape([filters, inputs])
        rows = rows.pad([0, 0], [-filters % 4, -inputs % run])
        fours = rows.reshape([rows.shape[0] // 4, 4, rows.shape[1] // run, run])
        weights = fours.transpose(0, 2, 1, 3).value
    write, stored = Writer(op), filters + -filters % 4
    routine = DenseSums(inputs, filters, False, run, is_paired=False, has_nibbles=False)
    row = calls.memory_of(x, range(len(op.subscripts[0])), write)
    operands = [row, weights, write.constant(np.zeros(stored), np.int32)]
    fours_type = TensorType.of(np.int32, [*shape[:-1], stored])
    sums = calls.insert(op, Packed(routine), operands, fours_type)
    forward(op, [write(nn.SliceOp(sums, [0] * len(shape), [1] * len(shape), shape))])
