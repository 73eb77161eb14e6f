"""Writing a call of a microkernel: its window, its constants and the layout of its operands."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Operation, SSAValue

from rosec.building.tensor import Tensor, apply, concat
from rosec.dialects import kernel, nn
from rosec.dialects.arrays import Array
from rosec.dialects.base import named, source_name
from rosec.dialects.microkernel import Effect, Microkernel
from rosec.dialects.microkernel.window import Axis, Window
from rosec.dialects.nn.base import integers
from rosec.dialects.types import TensorType, shape_of
from rosec.passes.nn.graph import Writer, fixed_shape, is_retrainable, untransposed
from rosec.passes.rewriting import building_before

MOST_ELEMENTS = 2**24
"""Of an image. That is past any microcontroller's RAM, and an alias distance visits each pixel."""


def window_over(
    x: SSAValue,
    result: Sequence[int],
    taps: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    before: Sequence[int],
    padding: int,
) -> Window | None:
    """Of a convolution, if that has one sample and one or two spatial axes."""
    image = fixed_shape(x)
    if image is None or image[0] != 1 or len(image) > 4 or 0 in (*image, *result, *taps):
        return None
    if max(math.prod(image), math.prod(result)) > MOST_ELEMENTS:
        return None
    axes = map(Axis, image[2:], result[2:], taps, strides, dilations, before)
    down, across = [Axis(1, 1), *axes][-2:]
    return Window(down, across, image[1], padding)


@dataclass(frozen=True)
class Packed:
    microkernel: Microkernel
    constants: Sequence[Array] = ()
    """The operands that it reads after its inputs."""
    unpacks_weights: bool = False
    """Whether they have four bits in flash, and become bytes in the arena just before the call."""


def padded(array: Array, *multiples: int) -> Array:
    """With zeros, until the leading extents are multiples of these."""
    pads = [(0, -extent % n) for extent, n in zip(array.shape, multiples, strict=False)]
    return np.pad(array, pads + [(0, 0)] * (array.ndim - len(pads)))


def channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def stored_order(tensors: Sequence[SSAValue]) -> Sequence[int]:
    """The order of axes in which one of these tensors, all of one shape, already lies in memory."""
    orders = (_inverse(untransposed(x)[1]) for x in tensors if isinstance(x.owner, nn.TransposeOp))
    return next(orders, range(len(shape_of(tensors[0]))))


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def call(
    op: nn.TensorOp, packed: Packed, inputs: Sequence[SSAValue], order: Sequence[int]
) -> SSAValue:
    """The routine sees its inputs and its result with their axes in `order`."""
    write = Writer(op)
    type = TensorType.of(op.type.dtype, [op.type.shape[axis] for axis in order])
    result = insert(op, packed, [memory_of(x, order, write) for x in inputs], type)
    return (
        result if list(order) == sorted(order) else write(nn.TransposeOp(result, _inverse(order)))
    )


def insert(
    anchor: Operation, packed: Packed, inputs: Sequence[SSAValue], type: TensorType
) -> SSAValue:
    """The call alone, with its constants and its scratch."""
    write, operands, declared = Writer(anchor), list(inputs), packed.microkernel.operands
    for operand, array in zip(declared[len(inputs) :], packed.constants, strict=False):
        is_halved = packed.unpacks_weights and operand.name == "weights"
        stored = _two_in_a_byte(array) if is_halved else array.ravel()
        value = write(constant := nn.ConstantOp.trained(stored, is_retrainable(anchor)))
        constant.location = named(f"{source_name(anchor)} {operand.name}".strip())
        operands.append(_unpacked(value, anchor) if is_halved else value)
    scratch = [TensorType.of(type.dtype, [x.size]) for x in declared if x.effect is Effect.SCRATCH]
    return write(kernel.CallOp(packed.microkernel, operands, [type, *scratch]))


def _two_in_a_byte(weights: Array) -> Array:
    """The first half lies in the low nibbles. As a matrix, it is not folded into a wider type."""
    low, high = weights.reshape(2, 2, -1).view(np.uint8)
    return np.asarray(low & 15 | high << 4).view(np.int8)


def _unpacked(halved: SSAValue, anchor: Operation) -> SSAValue:
    with building_before(anchor):
        both = Tensor(halved).cast(np.int32)
        halves = apply("shr", apply("shl", both, 28), 28), apply("shr", both, 4)
        return concat([half.cast(np.int8) for half in halves], 0).value


def memory_of(x: SSAValue, order: Sequence[int], write: Writer) -> SSAValue:
    """A tensor of any shape whose memory holds `x` transposed."""
    while True:
        moving = [axis for axis in order if shape_of(x)[axis] != 1]
        if isinstance(op := x.owner, nn.TransposeOp):
            x, order = op.input, [integers(op.permutation)[axis] for axis in order]
        elif moving != sorted(moving):
            return write(nn.TransposeOp(x, order))
        elif isinstance(op, nn.ReshapeOp):
            x, order = op.input, range(len(shape_of(op.input)))
        else:
            return x
