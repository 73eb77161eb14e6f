"""Outputs that are summed over the batch, such as a gradient, as kernels that add to a total.

Such an output is by construction the sum of what its samples would give alone. So a tile runs all
the kernels that lead to it, and only the last of them change: they add where they stored.
"""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import f32
from xdsl.ir import Operation, SSAValue

from rosec.dialects import index, kernel, scalar
from rosec.dialects.base import body_of, yielded
from rosec.dialects.index import Dim, Shape
from rosec.dialects.types import (
    TensorType,
    dtype_of,
    expression,
    extent_of,
    tensor_type_of,
    type_of,
    variable,
)
from rosec.passes import rewriting
from rosec.passes.kernel.body import Body, copy_of
from rosec.passes.kernel.lower_to_kernels import LONGEST_SUM
from rosec.passes.kernel.rebuild import Rebuilder

_NARROW = 2**31 - 1


def zeros(type: TensorType) -> kernel.GenericOp:
    body = Body(type.shape)
    return body.finish(body.constant(0, type.dtype), body.indices, type)


def as_additions(output: SSAValue, end: Operation) -> list[kernel.EmptyOp | kernel.GenericOp]:
    """An empty tensor that stands for the total so far, and the kernels that add `output` to it.

    Each comes as early as it can, while its operands are near and before they have long lives.
    """
    assert end.parent is not None
    ops = list(end.parent.ops)
    times: dict[SSAValue, int] = {
        value: time for time, op in enumerate(ops, 1) for value in op.results
    }

    def ready(op: kernel.GenericOp) -> int:
        return max((times.get(load.tensor, 0) for load in rewriting.loads(op)), default=0)

    pieces = _pieces(output) or [copy_of(output)]
    sources = [(_scatter_behind(each) or each, each) for each in pieces if not _is_zero(each)]
    chain: list[kernel.EmptyOp | kernel.GenericOp] = [kernel.EmptyOp(tensor_type_of(output))]
    rewriting.insert_before(ops[0], chain[0])
    for source, piece in sorted(sources, key=lambda pair: ready(pair[0])):
        added = (Rebuilder() if source is piece else _InPlaceOf(piece)).build(
            source, chain[-1].result
        )
        rewriting.replace(
            added.store, kernel.StoreOp(added.store.value, added.store.indices, "add")
        )
        chain.append(rewriting.insert_before(ops[ready(source)], added.at(source)))
    for piece in pieces:
        if piece.parent is None:
            piece.drop_all_references()
    return chain


def _pieces(output: SSAValue) -> list[kernel.GenericOp]:
    """The kernels that fill it, if they store each element once and nothing else reads it."""
    pieces: list[kernel.GenericOp] = []
    value: SSAValue | None = output
    while value is not None and isinstance(op := value.owner, kernel.GenericOp):
        pieces.insert(0, op)
        value = op.into
    is_new = value is None or isinstance(value.owner, kernel.EmptyOp)
    stores = index.total(index.product(map(extent_of, op.axes)) for op in pieces)
    is_plain = all(op.store.function.data == "set" and not op.whole_axes for op in pieces)
    is_once = is_new and is_plain and stores == type_of(output).size
    return pieces if is_once and output.has_one_use() else []


def _is_zero(op: object) -> bool:
    value = op.store.value.owner if isinstance(op, kernel.GenericOp) else None
    return isinstance(value, scalar.ConstantOp) and not value.value


def _scatter_behind(piece: kernel.GenericOp) -> kernel.GenericOp | None:
    """The one that adds to zeros, which `piece` only copies. A table's gradient is like that."""
    load = piece.store.value.owner
    if not isinstance(load, kernel.LoadOp) or not load.tensor.has_one_use():
        return None
    op, axes = load.tensor.owner, [expression(x) for x in piece.axes if extent_of(x) != 1]
    if not isinstance(op, kernel.GenericOp) or op.store.function.data != "add" or not op.into:
        return None
    is_whole = index.product(map(extent_of, piece.axes)) == type_of(load.tensor).size
    starts_empty = isinstance(fill := op.into.owner, kernel.GenericOp) and fill.is_formula
    is_plain = [dim for dim in load.indices if dim != 0] == axes
    return op if is_whole and is_plain and starts_empty and _is_zero(fill) else None


class _InPlaceOf(Rebuilder):
    """Stores each element where a copy would have put it."""

    def __init__(self, copy: kernel.GenericOp) -> None:
        self._copy = copy

    def store(self, op: kernel.GenericOp, indices: Shape) -> Shape:
        (load,) = rewriting.loads(self._copy)
        bound: dict[object, Dim] = dict.fromkeys(map(variable, self._copy.axes), 0)
        bound.update(zip(map(index.as_atom, load.indices), indices, strict=True))
        return tuple(index.substitute(dim, bound) for dim in self._copy.store.indices)


def narrowed(op: kernel.ReduceOp) -> kernel.ReduceOp:
    """A float32 sum of unknown length runs in float64. A tile's part of it need not."""
    term, user = yielded(body_of(op))[0].owner, op.result.get_user_of_unique_use()
    if not (isinstance(term, scalar.ApplyOp) and isinstance(user, scalar.ApplyOp)):
        return op
    is_widened = term.function.data == user.function.data == "cast" and term.result.has_one_use()
    is_widened = is_widened and term.operands[0].type == user.result.type == f32
    if not (is_widened and index.at_most(index.product(map(extent_of, op.axes)), LONGEST_SUM)):
        return op
    rewriting.forward(term, term.operands)
    narrow = rewriting.replace(op, kernel.ReduceOp(op.function.data, op.body.detach_block(0)))
    rewriting.forward(user, narrow.results)
    return narrow


def count_only(op: Operation, margins: Sequence[Dim]) -> None:
    """Let a reduction or a kernel add 0, wherever one of these is negative."""
    end = body_of(op).last_op
    assert end is not None

    def add(new: Operation) -> SSAValue:
        return rewriting.insert_before(end, new).results[0]

    for margin in dict.fromkeys(each for each in margins if not index.nonnegative(each)):
        term, position = end.operands[0], add(scalar.FromIndexOp(margin))
        if index.at_most(-_NARROW, margin) and index.at_most(margin, _NARROW):
            # In 64 bits, it would need wider lanes than the terms do.
            position = add(scalar.ApplyOp("cast", [position], np.dtype(np.int32)))
        least, zero = (add(scalar.ConstantOp(0, dtype_of(x))) for x in (position, term))
        counts = add(scalar.ApplyOp("le", [least, position]))
        end.operands[0] = add(scalar.ApplyOp("select", [counts, term, zero]))
