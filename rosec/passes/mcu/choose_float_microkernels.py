"""Hands runs of float convolutions and their residual sums to `runtime/kernels/`, to save memory.

Those routines need no padded copies, and store over their inputs. They fuse nothing but a bias and
a ReLU, so a layer that anything else could be fused with stays a kernel.
"""

import math
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import kernel, nn
from rosec.dialects.base import body_of
from rosec.dialects.interface import entry_function
from rosec.dialects.microkernel.convolutions import ConvF32
from rosec.dialects.microkernel.elementwise import AddF32
from rosec.dialects.nn.base import integers
from rosec.passes.levels import Level
from rosec.passes.mcu import calls
from rosec.passes.mcu.calls import Packed, padded
from rosec.passes.nn.graph import fixed_shape, followed_by, spatial_padding, uniform, untransposed
from rosec.passes.rewriting import remove_dead, tensor_ops

_TILE = 4
"""In pixels, and in filters."""


@dataclass(frozen=True)
class ChooseFloatMicrokernels(ModulePass):
    """Replace float32 convolutions that feed others, and their sums, with calls of microkernels."""

    name = "choose-float-microkernels"
    takes = (Level.NN, Level.KERNEL)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        for each in tensor_ops(block):
            if isinstance(each, nn.TensorOp) and each.type.dtype == np.float32:
                if isinstance(each, nn.ConvOp):
                    _convolve(each)
                elif _is_residual_sum(each):
                    _add(each)
        remove_dead(block)


def _is_residual_sum(op: object) -> bool:
    return (
        isinstance(op, nn.MapOp)
        and op.function.data == "add"
        and all(x.type == op.type and nn.constant_value(x) is None for x in op.operands)
    )


def _with_relu(value: SSAValue) -> tuple[SSAValue, bool]:
    result, bound = followed_by(value, "max")
    return (result, True) if uniform(bound) == 0 else (value, False)


def _feeds_convolutions(value: SSAValue) -> bool:
    return all(
        isinstance(user, nn.ConvOp)
        or _is_residual_sum(user)
        or (isinstance(user, nn.PadOp | nn.TransposeOp) and _feeds_convolutions(user.result))
        for user in (use.operation for use in value.uses)
    )


def _convolve(op: nn.ConvOp) -> None:
    weight, shape = nn.constant_value(op.weight), fixed_shape(op.result)
    x, before, _, padding = spatial_padding(op.input)
    if weight is None or shape is None or op.groups.data != 1 or (padding or 0) != 0:
        return
    steps = integers(op.strides), integers(op.dilations)
    window = calls.window_over(x, shape, weight.shape[2:], *steps, before, 0)
    biased, bias = followed_by(op.result, "add")
    bias = np.zeros((shape[1], *[1] * len(before)), np.float32) if bias is None else bias
    result, has_relu = _with_relu(biased)
    is_per_filter = bias.size == shape[1] and bias.shape[1 - len(shape) :][:1] == (shape[1],)
    if window is None or not (is_per_filter and bias.ndim >= len(shape) - 1):
        return
    routine = ConvF32(window, shape[1], has_relu)
    if routine.fault or min(shape[1], window.pixels) < _TILE or not _feeds_convolutions(result):
        return
    rows = np.hstack([bias.reshape(-1, 1), np.moveaxis(weight, 1, -1).reshape(shape[1], -1)])
    weights = padded(rows, _TILE).reshape(-1, _TILE, rows.shape[1]).swapaxes(1, 2)
    order = calls.channels_last(len(shape))
    result.replace_all_uses_with(calls.call(op, Packed(routine, [weights]), [x], order))


def _add(op: nn.TensorOp) -> None:
    """Only after a routine, which has left nothing to fuse the sum with."""
    shape = fixed_shape(op.result)
    if shape and any(isinstance(untransposed(x)[0].owner, kernel.CallOp) for x in op.operands):
        result, has_relu = _with_relu(op.result)
        packed = Packed(AddF32(math.prod(shape), has_relu))
        order = calls.stored_order(op.operands)
        result.replace_all_uses_with(calls.call(op, packed, op.operands, order))
