"""Gives each `nn` operation its loop nest. From here on, a layer is its loads and arithmetic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, kernel, nn
from rosec.dialects.base import body_of, yielded
from rosec.dialects.functions import CHECKS
from rosec.dialects.index import Dim, Shape
from rosec.dialects.interface import entry_function
from rosec.dialects.nn.base import integers
from rosec.dialects.syntax import DType
from rosec.dialects.types import (
    TensorType,
    dtype_of,
    expression,
    extent_of,
    shape_of,
    tensor_type_of,
)
from rosec.passes.kernel.body import Body, copy_of
from rosec.passes.kernel.corners import SliceBorderFromPieces
from rosec.passes.kernel.footprint import nominal
from rosec.passes.kernel.guarded_padding import guarded_element, is_worth_guarding
from rosec.passes.rewriting import (
    erase,
    forward,
    insert_before,
    remove_dead,
    replace,
    sweep,
    tensor_ops,
)

LONGEST_SUM, _LONGEST_PRODUCT = 4096, 32768
"""In float32. Products get more room: widening doubles their time, and their signs vary."""
_SMALLEST_WITH_BORDERS = 1024
"""In elements of one sample. A smaller tensor is padded by filling all of it first."""


@dataclass(frozen=True)
class LowerToKernels(ModulePass):
    """Turn every `nn` operation but constants, `while` and `if` into kernels."""

    name = "lower-to-kernels"

    bf16: bool = False
    """Whether float32 contractions and convolutions round their operands to bfloat16."""
    guard_padding: bool = False
    """Whether the padding around a window is a formula, which trades time for memory."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        if any(isinstance(each, nn.ConcatOp) for each in tensor_ops(block)):
            sweep(op, SliceBorderFromPieces())
        for each in tensor_ops(block):
            if isinstance(each, nn.ScanOp):
                _lower_scan(each)
            elif isinstance(each, nn.ConstantOp) or _is_placed_directly(each):
                continue
            elif isinstance(each, nn.MapOp) and each.function.data in CHECKS:
                _lower_index_check(each)
            elif isinstance(each, nn.TensorOp | nn.IndexOp):
                forward(each, [_lower(each, self.bf16, self.guard_padding)])
        remove_dead(block)


def _is_placed_directly(op: Operation) -> bool:
    """The pieces of such a concatenation go straight into the tensor that holds it."""
    user = op.result.get_user_of_unique_use() if isinstance(op, nn.ConcatOp) else None
    return isinstance(user, nn.PadOp | nn.ConcatOp) and user.parent is op.parent


def _lower_index_check(op: nn.MapOp) -> None:
    """The test stands beside the gather, whose loops then have no way out."""
    if 0 not in op.type.shape:
        body = Body(op.type.shape)
        position, lowest, extent = (_broadcast(body, x, body.indices) for x in op.operands)
        ends = body.apply("le", lowest, position), body.apply("lt", position, extent)
        flags = TensorType.of(np.bool_, op.type.shape)
        test = insert_before(op, body.finish(body.apply("and", *ends), body.indices, flags).at(op))
        insert_before(op, kernel.RequireOp(test.result, CHECKS[op.function.data]).at(op))
    forward(op, [op.operands[0]])


def _lower(op: nn.TensorOp | nn.IndexOp, bf16: bool, guard_padding: bool) -> SSAValue:
    type = op.result.type

    def emit(new: kernel.GenericOp | kernel.EmptyOp) -> SSAValue:
        return insert_before(op, new.at(op)).result

    def formula(element: Callable[[Body, Shape], SSAValue]) -> SSAValue:
        body = Body(type.shape)
        return emit(body.finish(element(body, body.indices), body.indices, type))

    def place(piece: SSAValue, corner: Sequence[Dim], whole: SSAValue) -> SSAValue:
        if 0 in shape_of(piece):
            return whole
        if isinstance(piece.owner, nn.ConcatOp):
            return place_all(piece.owner, corner, whole)
        body = Body(shape_of(piece))
        at = [start + i for start, i in zip(corner, body.indices, strict=True)]
        return emit(body.finish(body.load(piece, body.indices), at, whole))

    def place_all(pieces: nn.ConcatOp, start: Sequence[Dim], whole: SSAValue) -> SSAValue:
        corner, axis = list(start), pieces.axis.data
        for piece in pieces.operands:
            whole = place(piece, corner, whole)
            corner[axis] += shape_of(piece)[axis]
        return whole

    if 0 in type.shape:
        return emit(kernel.EmptyOp(type))
    match op:
        case nn.PadOp() if guard_padding and is_worth_guarding(op):
            return formula(partial(guarded_element, op))
        case nn.PadOp() if nominal(type.size) < _SMALLEST_WITH_BORDERS * _samples(type.shape):
            return place(op.input, op.before.data, formula(lambda body, _: body.load(op.value, ())))
        case nn.PadOp():
            whole = emit(kernel.EmptyOp(type))
            for axis, sides in enumerate(zip(op.before.data, op.after.data, strict=True)):
                for starts, width in _borders(type.shape[axis], *sides):
                    whole = emit(_fill_borders(whole, op.value, axis, starts, width))
            return place(op.input, op.before.data, whole)
        case nn.ConcatOp():
            return place_all(op, [0] * len(type.shape), emit(kernel.EmptyOp(type)))
        case nn.ScatterOp():
            whole = emit(copy_of(op.input))
            return whole if 0 in shape_of(op.updates) else emit(_scatter(op, whole))
        case nn.ContractOp():
            return formula(lambda body, at: _contract(op, body, at, bf16))
        case nn.ConvOp():
            return formula(lambda body, at: _convolve(op, body, at, bf16))
    return formula(lambda body, at: _element(op, body, at))


def _samples(shape: Shape) -> int:
    return nominal(shape[0]) if len(shape) > 1 else 1


def _borders(extent: Dim, before: Dim, after: Dim) -> list[tuple[Shape, Dim]]:
    """Where the borders along one axis start, grouped by their width."""
    if before == after != 0:
        return [((0, extent - after), after)]
    return [((start,), width) for start, width in ((0, before), (extent - after, after)) if width]


def _fill_borders(
    whole: SSAValue, value: SSAValue, axis: int, starts: Shape, width: Dim
) -> kernel.GenericOp:
    shape = shape_of(whole)
    body = Body([len(starts), *shape[:axis], width, *shape[axis + 1 :]])
    side, *at = body.indices
    # `side` is 0 for the first border and 1 for the second, if there are two.
    at[axis] += starts[0] + side * (starts[-1] - starts[0])
    return body.finish(body.load(value, ()), at, whole)


def _element(op: Operation, body: Body, at: Shape) -> SSAValue:
    """The element at `at`, in the result's space. Each case maps that to its operands' spaces."""
    match op:
        case nn.IotaOp():
            return body.from_index(at[0])
        case nn.IndexOp():
            return body.from_index(op.indices[0])
        case nn.MapOp():
            arguments = (_broadcast(body, value, at) for value in op.operands)
            return body.apply(op.function.data, *arguments, dtype=op.type.dtype)
        case nn.RequantizeOp():
            arguments = (_broadcast(body, value, at) for value in op.operands)
            return op.formula(body.apply, body.constant, *arguments, settings=_settings(op, body))
        case nn.BroadcastOp():
            return _broadcast(body, op.input, at)
        case nn.ReshapeOp():
            return body.load(op.input, _reshaped(at, op.type.shape, shape_of(op.input)))
        case nn.TransposeOp():
            order = integers(op.permutation)
            return body.load(op.input, [at[order.index(axis)] for axis in range(len(at))])
        case nn.SliceOp():
            ranges = zip(op.starts.data, op.steps.data, at, strict=True)
            return body.load(op.input, [start + step * i for start, step, i in ranges])
        case nn.GatherOp():
            return body.load(op.input, _coordinates(body, op.coordinates, at, shape_of(op.input)))
        case nn.ReduceOp():
            return _reduce(op, body, at)
        case nn.PoolOp():
            return body.reduce(
                op.function.data,
                op.type.dtype,
                op.window.data,
                lambda inner, tap: inner.load(op.input, _slide(op, at, tap)),
            )
    raise NotImplementedError(f"{op.name} has no lowering")


def _settings(op: nn.RequantizeOp, body: Body) -> list[SSAValue]:
    """Where its multiplier may be replaced, so may they."""
    if nn.recipe_of(op.multiplier) is None:
        return []
    stored = insert_before(op, nn.ConstantOp.trained(np.array(op.settings, np.int32)).at(op))
    return [body.load(stored.result, [at]) for at in range(len(op.settings))]


def _broadcast(body: Body, tensor: SSAValue, at: Shape) -> SSAValue:
    shape = shape_of(tensor)
    aligned = zip(at[len(at) - len(shape) :], shape, strict=True)
    return body.load(tensor, [0 if extent == 1 else i for i, extent in aligned])


def _reshaped(at: Shape, shape: Shape, source: Shape) -> Shape:
    """Axes that both shapes begin or end with map directly, whatever their extents are made of."""
    if shape and source and shape[0] == source[0]:
        return (at[0], *_reshaped(at[1:], shape[1:], source[1:]))
    if shape and source and shape[-1] == source[-1]:
        return (*_reshaped(at[:-1], shape[:-1], source[:-1]), at[-1])
    return index.delinearize(index.linearize(at, shape), source)


def _coordinates(body: Body, tensors: Sequence[SSAValue], at: Shape, shape: Shape) -> list[Dim]:
    """Clamped, so that no value leads out of bounds even where nothing has checked it."""
    positions = []
    for tensor, extent in zip(tensors, shape, strict=True):
        value = body.apply("max", _broadcast(body, tensor, at), body.from_index(0))
        value = body.apply("min", value, body.from_index(extent - 1))
        positions.append(body.to_index(value, extent))
    return positions


def _scatter(op: nn.ScatterOp, into: SSAValue) -> kernel.GenericOp:
    body = Body(shape_of(op.updates))
    at = _coordinates(body, op.coordinates, body.indices, op.type.shape)
    roles = [kernel.Role.SERIAL] * len(body.indices)
    return body.finish(body.load(op.updates, body.indices), at, into, roles, op.function.data)


def _reduce(op: nn.ReduceOp, body: Body, at: Shape) -> SSAValue:
    axes, shape = integers(op.axes), shape_of(op.input)

    def term(inner: Body, point: Shape) -> SSAValue:
        kept, reduced = iter(at), iter(point)
        indices = [next(reduced if axis in axes else kept) for axis in range(len(shape))]
        return inner.load(op.input, indices)

    extents, dtype = [shape[axis] for axis in axes], op.type.dtype
    if op.function.data == "add" and not index.at_most(index.product(extents), LONGEST_SUM):
        return _wide_sum(body, dtype, extents, term)
    return body.reduce(op.function.data, dtype, extents, term)


def _wide_sum(
    body: Body, dtype: DType, extents: Sequence[Dim], term: Callable[[Body, Shape], SSAValue]
) -> SSAValue:
    """A long float32 sum loses its later terms' last digits, so it runs in float64."""
    if dtype != np.float32:
        return body.reduce("add", dtype, extents, term)
    wide = np.dtype(np.float64)
    total = body.reduce(
        "add", wide, extents, lambda inner, at: inner.apply("cast", term(inner, at), dtype=wide)
    )
    return body.apply("cast", total, dtype=dtype)


def _product(body: Body, a: SSAValue, b: SSAValue, bf16: bool) -> SSAValue:
    if bf16 and dtype_of(a) == np.float32:
        a, b = body.apply("round_bf16", a), body.apply("round_bf16", b)
    return body.apply("mul", a, b)


def _contract(op: nn.ContractOp, body: Body, at: Shape, bf16: bool) -> SSAValue:
    left, right, output = op.subscripts
    summed = {letter: extent for letter, extent in op.extents.items() if letter not in output}

    def term(inner: Body, point: Shape) -> SSAValue:
        position = dict(zip([*output, *summed], at + point, strict=True))
        a = inner.load(op.left, [position[letter] for letter in left])
        b = inner.load(op.right, [position[letter] for letter in right])
        return _product(inner, a, b, bf16)

    if index.at_most(_LONGEST_PRODUCT + 1, index.product(summed.values())):
        return _wide_sum(body, op.type.dtype, list(summed.values()), term)
    return body.reduce("add", op.type.dtype, list(summed.values()), term)


def _slide(op: nn.ConvOp | nn.PoolOp, at: Shape, tap: Shape) -> list[Dim]:
    """From a position in the result and one in the window to a position in the input."""
    axes = zip(at, op.strides.data, tap, op.dilations.data, strict=True)
    return [i * stride + k * dilation for i, stride, k, dilation in axes]


def _convolve(op: nn.ConvOp, body: Body, at: Shape, bf16: bool) -> SSAValue:
    filters, channels, *_ = shape_of(op.weight)
    # `at` is [sample, filter, pixel...], and `point` is [channel within the group, tap...].
    group = at[1] // (filters // op.groups.data)

    def term(inner: Body, point: Shape) -> SSAValue:
        channel = group * channels + point[0]
        pixel = inner.load(op.input, [at[0], channel, *_slide(op, at[2:], point[1:])])
        return _product(inner, pixel, inner.load(op.weight, [at[1], *point]), bf16)

    return body.reduce("add", op.type.dtype, shape_of(op.weight)[1:], term)


def _lower_scan(op: nn.ScanOp) -> None:
    """Each stack becomes a carried tensor, into which a step stores its own row."""
    count, step = len(op.operands), expression(op.index)
    block = op.body.detach_block(0)
    terminator, values = block.last_op, list(yielded(block))
    assert terminator is not None
    initial = list(op.operands)
    for position, result in enumerate(op.results[count:], count):
        type = tensor_type_of(result)
        initial.append(insert_before(op, kernel.EmptyOp(type).at(op)).result)
        row, values[position] = values[position], block.insert_arg(type, len(block.args))
        if 0 not in type.shape:
            body = Body(shape_of(row))
            store = body.finish(
                body.load(row, body.indices), (step, *body.indices), values[position]
            )
            values[position] = insert_before(terminator, store.at(op)).result
    erase(terminator)
    block.add_op(kernel.YieldOp(*values))
    if extent_of(block.args[0]) == 0:
        block.erase(safe_erase=False)
        forward(op, initial)
    else:
        replace(op, kernel.LoopOp(initial, block))
