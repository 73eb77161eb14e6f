"""Writing a call of a microkernel: its window, its constants and the layout of its operands."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from xdsl.ir import Operation, SSAValue

from rosec.dialects import kernel, nn
from rosec.dialects.arrays import Array
from rosec.dialects.base import named, source_name
from rosec.dialects.microkernel import Microkernel
from rosec.dialects.nn.base import integers
from rosec.dialects.types import TensorType, shape_of
from rosec.passes.nn.graph import Writer, fixed_shape, untransposed

MOST_ELEMENTS = 2**24
"""Of an image. That is past any microcontroller's RAM, and keeps the search for a lead quick."""


@dataclass(frozen=True)
class Axis:
    """How a window moves along one axis."""

    extent: int
    positions: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0

    @property
    def first_reads(self) -> Array:
        """For each position, a place that is not past the first that it reads."""
        return np.clip(np.arange(self.positions) * self.stride - self.before, 0, self.extent - 1)


@dataclass(frozen=True)
class ImageWindow:
    y: Axis
    x: Axis
    channels: int
    padding: int

    @classmethod
    def over(
        cls,
        x: SSAValue,
        result: Sequence[int],
        taps: Sequence[int],
        strides: Sequence[int],
        dilations: Sequence[int],
        before: Sequence[int],
        padding: int,
    ) -> Self | None:
        """Of a convolution, if that has one sample and one or two spatial axes."""
        image = fixed_shape(x)
        if image is None or image[0] != 1 or len(image) > 4 or 0 in (*image, *result, *taps):
            return None
        if max(math.prod(image), math.prod(result)) > MOST_ELEMENTS:
            return None
        axes = map(Axis, image[2:], result[2:], taps, strides, dilations, before)
        down, across = [Axis(1, 1), *axes][-2:]
        return cls(down, across, image[1], padding)

    @property
    def settings(self) -> dict[str, int]:
        axes = {
            f"window.{name}.{field.name}": getattr(axis, field.name)
            for name, axis in (("y", self.y), ("x", self.x))
            for field in fields(axis)
        }
        return axes | {"window.channels": self.channels, "window.padding": self.padding}

    def lead(self, filters: int, together: int, is_copied: bool) -> int:
        """How far below the input the result must start, to overwrite nothing that is still needed.

        Pixels go in order, some together. If their windows are copied, that precedes the stores.
        """
        firsts = np.add.outer(self.y.first_reads * self.x.extent, self.x.first_reads).ravel()
        pixels = np.arange(len(firsts))
        stored = pixels - pixels % together + (0 if is_copied else together)
        return max(0, int((stored * filters - firsts * self.channels).max()))


@dataclass(frozen=True)
class Packed:
    microkernel: Microkernel
    constants: dict[str, Array]
    scratch: int = 0
    """In elements of the result's type."""

    @property
    def has_short_settings(self) -> bool:
        """The structure of a routine with a window has 16-bit members."""
        return all(number < 2**15 for _, number in self.microkernel.settings)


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
    write, operands = Writer(anchor), list(inputs)
    for role, array in packed.constants.items():
        operands.append(write(constant := nn.ConstantOp(array.ravel())))
        constant.location = named(f"{source_name(anchor)} {role}".strip())
    scratch = [TensorType.of(type.dtype, [packed.scratch])] if packed.scratch else []
    return write(kernel.CallOp(packed.microkernel, operands, [type, *scratch]))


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
