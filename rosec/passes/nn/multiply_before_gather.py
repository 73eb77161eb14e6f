"""Runs a dense layer on the rows of a table, where the model runs it on many copies of them.

Message passing gathers the features of both ends of each edge, joins them and multiplies.
`concat(h[a], h[b], e) @ W` is `(h @ W0)[a] + (h @ W1)[b] + e @ W2`, whose first two products are
computed once a node.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.building.tensor import Tensor, emit, iota
from rosec.dialects import index, nn
from rosec.dialects.base import body_of
from rosec.dialects.interface import entry_function
from rosec.dialects.types import shape_of, type_of
from rosec.passes import rewriting
from rosec.passes.remarks import remark

_LEAST_REUSE = 2
"""How often the average row has to be gathered, to pay for storing its products."""


@dataclass(frozen=True)
class MultiplyBeforeGather(ModulePass):
    """Move a dense layer on gathered rows before the gather."""

    name = "multiply-before-gather"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        for each in rewriting.tensor_ops(block):
            if isinstance(each, nn.ContractOp) and _is_dense_layer(each):
                _distribute(each)
        rewriting.remove_dead(block)


def _is_dense_layer(op: nn.ContractOp) -> bool:
    """Not in float16, which would round each part of the sum."""
    left, right, output = op.subscripts
    if not (left and output) or len(set(left + right)) != len(left) + 1:
        return False
    is_matrix = sorted(right) == sorted(left[-1] + output[-1]) and left[:-1] == output[:-1]
    is_wide_float = op.type.dtype in (np.float32, np.float64)
    return is_matrix and is_wide_float and nn.constant_value(op.right) is not None


def _pieces(x: SSAValue) -> list[SSAValue]:
    """Side by side along the last axis."""
    if isinstance(x.owner, nn.ConcatOp) and x.owner.axis.data == len(shape_of(x)) - 1:
        return [piece for operand in x.owner.operands for piece in _pieces(operand)]
    return [x]


def _distribute(op: nn.ContractOp) -> None:
    pieces, gathers = _pieces(op.left), dict[SSAValue, nn.GatherOp]()
    widths = [width for piece in pieces if isinstance(width := shape_of(piece)[-1], int) and width]
    for piece in pieces:
        if isinstance(gather := piece.owner, nn.GatherOp) and _takes_whole_rows(gather):
            if obstacle := _why_not_before(gather):
                remark(op, f"it stays after the gather: {obstacle}")
            else:
                gathers[piece] = gather
    if not gathers or len(widths) < len(pieces):
        return
    left, right, _ = op.subscripts
    summed, start, terms = right.index(left[-1]), 0, []
    with rewriting.building_before(op):
        for piece, width in zip(pieces, widths, strict=True):
            weights = _part(op.right, summed, range(start, start + width))
            if piece in gathers:
                terms.append(_gathered_product(gathers[piece], weights, summed))
            else:
                terms.append(emit(nn.ContractOp(op.equation.data, piece, weights)))
            start += width
        total = reduce(Tensor.__add__, terms)
    rewriting.forward(op, [total.value])


def _part(weights: SSAValue, axis: int, taken: range) -> SSAValue:
    data = nn.constant_value(weights)
    assert data is not None
    at = np.arange(data.size).reshape(data.shape).take(taken, axis)
    part = nn.ConstantOp(rewriting.constant_at(weights, at), rewriting.picked_recipe(weights, at))
    return emit(part).value


def _gathered_product(op: nn.GatherOp, weights: SSAValue, summed: int) -> Tensor:
    rows = "abcdefghijklmnopqrstuvwxyz"[: len(shape_of(op.input)) - 1]
    table = emit(nn.ContractOp(f"{rows}K,{('KN', 'NK')[summed]}->{rows}N", op.input, weights))
    rank = len(op.type.shape)
    columns = iota(table.shape[-1]).along(rank - 1, rank)
    return emit(nn.GatherOp(table.value, [*op.coordinates[:-1], columns.value]))


def _counts_through(coordinates: SSAValue, extent: index.Dim) -> bool:
    """Whether they are 0, 1, 2 and so on, up to an extent."""
    while isinstance(coordinates.owner, nn.ReshapeOp):
        coordinates = coordinates.owner.input
    return isinstance(coordinates.owner, nn.IotaOp) and shape_of(coordinates) == (extent,)


def _takes_whole_rows(op: nn.GatherOp) -> bool:
    *rows, columns = op.coordinates
    width = shape_of(op.input)[-1]
    if not (_counts_through(columns, width) and shape_of(columns)[-1:] == (width,)):
        return False
    return bool(rows) and all(shape_of(each)[-1:] in ((), (1,)) for each in rows)


def _why_not_before(op: nn.GatherOp) -> str | None:
    stored, gathered = type_of(op.input).size, op.type.size
    # A size that the table lacks counts edges. With few, the loss is like the table's other layer.
    has_own_size = not set(index.symbols(gathered)) <= set(index.symbols(stored))
    is_multiplied = _is_multiplied(op.input)
    if not (index.at_most(_LEAST_REUSE * stored, gathered) or (has_own_size and is_multiplied)):
        return "it takes too few rows of its table"
    if not (is_multiplied or _reaches_every_row(op)):
        return "the rows that it leaves out may hold anything, on which arithmetic could trap"
    return None


def _is_multiplied(table: SSAValue) -> bool:
    """Whether every row meets some layer's weights anyway."""
    return any(
        isinstance(user := use.operation, nn.ContractOp)
        or (isinstance(user, nn.ConcatOp) and _is_multiplied(user.result))
        for use in table.uses
    )


def _reaches_every_row(op: nn.GatherOp) -> bool:
    axes = zip(op.coordinates, shape_of(op.input), strict=True)
    chosen = [pair for pair in axes if not _counts_through(*pair)]
    if len(chosen) != 1:
        return False
    coordinates, extent = chosen[0]
    known = nn.final_value(coordinates)
    if known is None or not isinstance(extent, int):
        return False
    # No two coordinates vary along one axis, so all their combinations occur.
    is_grid = index.product(type_of(each).size for each in op.coordinates) == op.type.size
    return is_grid and bool(np.isin(np.arange(extent), known).all())
