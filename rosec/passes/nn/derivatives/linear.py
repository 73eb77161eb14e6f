"""The transpose of each operation that the rules apply to tangents."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from string import ascii_letters, ascii_lowercase

import numpy as np

from rosec.building import windows
from rosec.building.builder import check
from rosec.building.tensor import Tensor, apply, contract, gather, iota, scalar, scatter, where
from rosec.building.windows import Window, crop_or_pad
from rosec.dialects import index, nn
from rosec.dialects.index import Dim
from rosec.dialects.nn.base import integers
from rosec.dialects.types import dtype_of, shape_of
from rosec.passes.nn.derivatives.cotangents import Cotangents


def transpose(op: nn.TensorOp, xs: Sequence[Tensor | None], u: Tensor, sums: Cotangents) -> None:
    """Hand the result's cotangent `u` to the linear operands: those for which `xs` has None."""
    match op:
        case nn.SliceOp():
            sums.add_slice(op.input, op.starts.data, integers(op.steps), u)
        case nn.GatherOp():
            at = [x for x in xs[1:] if x is not None]
            sums.add(op.input, scatter("add", sums.take_explicit(op.input), u, at))
        case nn.ConvOp() if xs[1] is not None and (padding := _skippable_padding(op)):
            sums.add(padding.input, _conv_inside(op, padding, xs[1], u))
        case _:
            for value, x, share in zip(op.operands, xs, _shares(op, xs, u), strict=False):
                if x is None and share is not None and 0 not in shape_of(value):
                    sums.add(value, share)


def _shares(op: nn.TensorOp, xs: Sequence[Tensor | None], u: Tensor) -> Sequence[Tensor | None]:
    """The cotangent of each operand. One that is not linear is a factor, or is zero."""
    shape = shape_of(op.operands[0])
    match op:
        case nn.MapOp():
            return _map(op, xs, u)
        case nn.ContractOp():
            a, b = xs
            return [contracted(op, 0, b, u), contracted(op, 1, a, u)]
        case nn.ConvOp():
            image, weight = xs
            return [_conv_input(op, weight, u), _conv_weight(op, image, u)]
        case nn.ReduceOp():
            return [u.unsqueeze(*integers(op.axes)).expand(shape)]
        case nn.ReshapeOp():
            return [u.reshape(shape)]
        case nn.TransposeOp():
            return [u.transpose(*np.argsort(integers(op.permutation)).tolist())]
        case nn.BroadcastOp():
            return [u]
        case nn.PadOp():
            for axis, (start, extent) in enumerate(zip(op.before.data, shape, strict=True)):
                u = u.slice(axis, start, extent)
            return [u]
        case nn.ConcatOp():
            return list(_parts(op, u))
        case nn.ScatterOp():
            at = [x for x in xs[2:] if x is not None]
            return [u, gather(u, at).expand(shape_of(op.updates))]
    raise NotImplementedError(f"{op.name} has no transpose")


def _map(op: nn.MapOp, xs: Sequence[Tensor | None], u: Tensor) -> Sequence[Tensor | None]:
    match op.function.data, xs:
        case "add", _:
            return [u, u]
        case "sub", _:
            return [u, -u]
        case "neg", _:
            return [-u]
        case "cast", _:
            return [u.cast(dtype_of(op.operands[0]))]
        case "mul", [None, Tensor() as factor]:
            return [u * factor]
        case "div", [None, Tensor() as divisor]:
            return [u / divisor]
        case "select", [Tensor() as condition, _, _]:
            zero, select = scalar(0, u.dtype), partial(apply, "select", kink=op.convention)
            return [None, select(condition, u, zero), select(condition, zero, u)]
    raise NotImplementedError(f"{op.function.data} is not linear in these operands")


def _parts(op: nn.ConcatOp, u: Tensor) -> Iterator[Tensor]:
    axis = op.axis.data
    start: Dim = 0
    for value in op.operands:
        yield u.slice(axis, start, shape_of(value)[axis])
        start += shape_of(value)[axis]


def contracted(op: nn.ContractOp, side: int, factor: Tensor | None, u: Tensor) -> Tensor | None:
    """The cotangent of one operand, summed over any first axis that the others have gained."""
    if factor is None:
        return None
    own, other, output = op.subscripts[side], op.subscripts[1 - side], op.subscripts[2]
    if u.rank > len(output):
        trip = next(letter for letter in ascii_letters if letter not in op.equation.data)
        other, output = trip + other, trip + output
    letters = list(dict.fromkeys(own))
    seen = "".join(letter for letter in letters if letter in other + output)
    share = contract(f"{output},{other}->{seen}", u, factor)
    # A letter that only this operand has was summed, and one that it repeats picked a diagonal.
    firsts = [own.index(letter) for letter in seen]
    share = share.unsqueeze(*(axis for axis in range(len(own)) if axis not in firsts))
    shape = shape_of(op.operands[side])
    for axis, letter in enumerate(own):
        if (first := own.index(letter)) != axis:
            a, b = (iota(shape[axis]).along(each, len(own)) for each in (first, axis))
            share = where(a.equals(b), share, 0)
    return share.expand(shape)


def _window(op: nn.ConvOp) -> Window:
    sizes = [extent for extent in shape_of(op.weight)[2:] if isinstance(extent, int)]
    check(len(sizes) == len(op.strides.data), "a derivative needs a fixed window; use --shape")
    none = [0] * len(sizes)
    return Window(sizes, integers(op.strides), integers(op.dilations), none, none)


def _conv_input(op: nn.ConvOp, weight: Tensor | None, u: Tensor) -> Tensor | None:
    if weight is None:
        return None
    share = windows.convolve_transposed(u, weight, _window(op), op.groups.data)
    for axis, extent in enumerate(shape_of(op.input)[2:], 2):
        share = crop_or_pad(share, axis, 0, extent)
    return share


def _skippable_padding(op: nn.ConvOp) -> nn.PadOp | None:
    """That of a window which moves one element at a time, and always sees a part of the image."""
    padding = op.input.owner
    if not isinstance(padding, nn.PadOp) or padding.parent is not op.parent:
        return None
    most = [0, 0, *(span - 1 for span in _window(op).spans)]
    fits = all(map(index.at_most, (*padding.before.data, *padding.after.data), most * 2))
    is_plain = set(op.strides.data) == {1} and 0 not in shape_of(padding.input)
    return padding if fits and is_plain else None


def _conv_inside(op: nn.ConvOp, padding: nn.PadOp, weight: Tensor, u: Tensor) -> Tensor:
    """The image's cotangent, without that of its padding."""
    window, weight = _window(op), windows.swap_channels(weight, op.groups.data)
    for axis in range(2, weight.rank):
        weight = weight.flip(axis)
    before, after = (
        [span - 1 - amount for span, amount in zip(window.spans, side.data[2:], strict=True)]
        for side in (padding.before, padding.after)
    )
    return windows.convolve(u, weight, replace(window, before=before, after=after), op.groups.data)


def _conv_weight(op: nn.ConvOp, image: Tensor | None, u: Tensor) -> Tensor | None:
    if image is None:
        return None

    def grouped(x: Tensor) -> Tensor:
        return x.reshape([x.shape[0], op.groups.data, x.shape[1] // op.groups.data, *x.shape[2:]])

    window = _window(op)
    space = ascii_lowercase[: window.rank]
    taps = ascii_lowercase[window.rank : 2 * window.rank]
    seen = grouped(windows.patches(image, window, 0))
    share = contract(f"NGM{space},NGC{space}{taps}->GMC{taps}", grouped(u), seen)
    return share.reshape(shape_of(op.weight))
