"""Rewrites integer layers into the forms that microkernels and tiled loops are fast on.

Integer sums wrap, so each rewrite gives the same bits whatever the data are.
"""

from dataclasses import dataclass, replace

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)

from rosec.building.tensor import Tensor, concat, contract
from rosec.dialects import index, nn
from rosec.dialects.base import body_of
from rosec.dialects.interface import entry_function
from rosec.dialects.nn.base import integers
from rosec.dialects.types import dtype_of, shape_of
from rosec.passes.levels import Level
from rosec.passes.nn.canonicalize import MergeTransposes
from rosec.passes.nn.graph import Constants, Writer, arguments_of
from rosec.passes.nn.quantized.layer import Layer, widened
from rosec.passes.rewriting import building_before, forward, remove_dead, sweep, tensor_ops

_MOST_GROUPS = 32
"""Each costs a call and two copies in flash."""


@dataclass(frozen=True)
class ExposeLayers(ModulePass):
    """Bring padding next to its window, take zero points out of sums, and split groups."""

    name = "expose-layers"
    takes = (Level.NN, Level.KERNEL)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block, known = body_of(entry_function(op)), Constants()
        patterns = [WidenLast(), PadLast(), MergePads(), MergeTransposes()]
        PatternRewriteWalker(GreedyRewritePatternApplier(patterns)).rewrite_module(op)
        for each in tensor_ops(block):
            if isinstance(each, nn.ContractOp) and each.type.dtype == np.int32:
                _take_zeros_out(each, known)
            elif isinstance(each, nn.RequantizeOp) and (layer := Layer.match(each)):
                _regroup(each, layer)
        remove_dead(block)
        sweep(op, MergeTransposes())


class WidenLast(RewritePattern):
    """Numbers are padded and cropped in the type that they came in."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.PadOp | nn.SliceOp, rewriter: PatternRewriter) -> None:
        source = widened(widened(op.input, np.int32) or op.input, np.int16)
        if source is None or op.type.dtype not in (np.int32, np.int64):
            return
        new: list[nn.TensorOp] = []
        if isinstance(op, nn.SliceOp):
            new.append(nn.SliceOp(source, op.starts.data, integers(op.steps), op.type.shape))
        elif nn.final_value(op.value) == 0:
            new.append(nn.ConstantOp(np.zeros((), np.int16)))
            new.append(nn.PadOp(source, new[0].result, op.before.data, op.after.data))
        else:
            return
        new.append(nn.MapOp("cast", [new[-1].result], op.type.dtype))
        rewriter.replace(op, [each.at(op) for each in new])


class PadLast(RewritePattern):
    """A file with its channels last pads before the transpose that leads into a window."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.TransposeOp, rewriter: PatternRewriter) -> None:
        if isinstance(pad := op.input.owner, nn.PadOp) and _leads_into_window(op.result):
            order = integers(op.permutation)
            moved = nn.TransposeOp(pad.input, order).at(op)
            sides = ([side.data[axis] for axis in order] for side in (pad.before, pad.after))
            rewriter.replace(op, [moved, nn.PadOp(moved.result, pad.value, *sides).at(pad)])


def _leads_into_window(x: SSAValue) -> bool:
    return any(
        isinstance(user, nn.ConvOp | nn.PoolOp)
        or (isinstance(user, nn.PadOp) and _leads_into_window(user.result))
        or (
            isinstance(user, nn.MapOp)
            and bool(arguments_of(user.result, "cast"))
            and _leads_into_window(user.result)
        )
        for user in (use.operation for use in x.uses)
    )


class MergePads(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.PadOp, rewriter: PatternRewriter) -> None:
        if not isinstance(inner := op.input.owner, nn.PadOp):
            return
        a, b = nn.constant_value(op.value), nn.constant_value(inner.value)
        if a is not None and b is not None and a.tobytes() == b.tobytes():
            before, after = (
                [*map(index.total, zip(outer.data, own.data, strict=True))]
                for outer, own in ((op.before, inner.before), (op.after, inner.after))
            )
            rewriter.replace(op, nn.PadOp(inner.input, op.value, before, after).at(op))


def _take_zeros_out(op: nn.ContractOp, known: Constants) -> None:
    """`sum((a - zero) b) = sum(a b) - zero sum(b)`, which leaves bytes in the inner loop."""
    *subscripts, output = op.subscripts
    summed = {*subscripts[0], *subscripts[1]} - {*output}
    if not summed or any(len({*x}) < len(x) or not summed <= {*x} for x in subscripts):
        return

    def spread(x: Tensor, letters: str) -> Tensor:
        """So that it broadcasts against the result. Its summed axes have an extent of 1."""
        x = x.along(len(letters) - x.rank, len(letters))
        order = sorted(range(x.rank), key=lambda axis: output.find(letters[axis]))
        extents = dict(zip(letters, x.shape, strict=True))
        return x.transpose(*order).reshape([extents.get(letter, 1) for letter in output])

    with building_before(op):
        factors, corrections = [*map(Tensor, op.operands)], []
        for side, letters in enumerate(subscripts):
            if known(op.operands[side]) is None and (
                found := _bytes_and_zero(factors[side], [letter in summed for letter in letters])
            ):
                factors[side], other = found[0], subscripts[1 - side]
                whole, values = factors[1 - side], known(factors[1 - side].value)
                axes = (*(axis for axis, letter in enumerate(other) if letter in summed),)
                if values is None:
                    total = whole.reduce("add", axes, keep=True)
                else:
                    total = Tensor(Writer(op).trained(values.sum(axes, keepdims=True), np.int32))
                corrections.append(spread(found[1], letters) * spread(total, other))
        result = contract(op.equation.data, *factors) if corrections else None
        for correction in corrections:
            assert result is not None
            result = result - correction
    if result is not None:
        forward(op, [result.value])


def _bytes_and_zero(x: Tensor, is_summed: list[bool]) -> tuple[Tensor, Tensor] | None:
    """Widened int8, and what is taken off them, if that is the same throughout a sum."""
    wide, zero = arguments_of(x.value, "sub") or (x.value, None)
    source = next(iter(arguments_of(wide, "cast")), None)
    if zero is None or source is None or dtype_of(source) not in (np.int8, np.uint8):
        return None
    extents = zip(reversed(shape_of(zero)), reversed(is_summed), strict=False)
    if shape_of(source) != x.shape or any(n != 1 and summed for n, summed in extents):
        return None
    if dtype_of(source) == np.int8:
        return Tensor(wide), Tensor(zero)
    signed = (Tensor(wide) - 128).cast(np.int8)
    return signed.cast(np.int32), Tensor(zero) - 128


def _regroup(op: nn.RequantizeOp, layer: Layer) -> None:
    """A depth multiplier repeats its channels, and any other group is a layer of its own."""
    product, write = layer.product, Writer(op)
    filters, channels = product.weight.shape[:2]
    is_repeated = channels == 1 and op.type.dtype == np.int8
    if product.groups in (1, filters if channels == 1 else 1):
        return
    if product.groups > _MOST_GROUPS and not is_repeated:
        return
    source, before, after, padding = layer.padding

    def fed(part: Layer, image: Tensor, groups: int) -> SSAValue:
        x = image.value
        if padding is not None:
            value = write.trained(padding, image.dtype)
            x = write(nn.PadOp(x, value, (0, 0, *before), (0, 0, *after)))
        return replace(part, product=replace(part.product, input=x, groups=groups)).emit(write)

    step = filters // product.groups
    with building_before(op):
        x = Tensor(source).move_axis(1, -1)
        images = [x.repeat(x.rank - 1, step)] if is_repeated else x.chunks(-1, product.groups)
        images = [image.move_axis(-1, 1) for image in images]
    if is_repeated:
        forward(op, [fed(layer, images[0], filters)])
        return
    results = [
        fed(layer.with_filters(slice(group * step, (group + 1) * step)), image, 1)
        for group, image in enumerate(images)
    ]
    with building_before(op):
        joined = concat([Tensor(each).move_axis(1, -1) for each in results], -1).move_axis(-1, 1)
    forward(op, [joined.value])
