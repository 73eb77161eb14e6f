"""Computes the terms of a sum together, where they differ only in their constants.

An exporter may spell a forest as a chain of nodes for each tree. Stacked, they are one chain.
"""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.building.mapping import map_at_once
from rosec.building.tensor import Tensor, constant
from rosec.dialects import nn
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of, values_read
from rosec.dialects.interface import entry_function
from rosec.dialects.types import TensorType, dtype_of, shape_of
from rosec.passes.nn.graph import arguments_of
from rosec.passes.rewriting import building_before, forward, remove_dead

_FEWEST_TWINS = 4
_MOST_GROWTH = 4
"""Of tables, which are padded to the longest."""
_MAPPABLE = (
    *(nn.MapOp, nn.GatherOp, nn.ReduceOp, nn.ScanOp, nn.YieldOp, nn.IotaOp, nn.IndexOp),
    *(nn.ReshapeOp, nn.BroadcastOp, nn.TransposeOp, nn.SliceOp, nn.ConstantOp),
)


@dataclass(frozen=True)
class StackTwins(ModulePass):
    """Give look-alike terms that hold a loop a first axis, and sum along that."""

    name = "stack-twins"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        if sum(isinstance(each, nn.ScanOp) for each in block.ops) < _FEWEST_TWINS:
            return
        positions = {each: position for position, each in enumerate(block.ops)}
        sums = [x for x in block.ops if isinstance(x, nn.MapOp) and arguments_of(x.result, "add")]
        for each in [each for each in sums if not _is_partial_sum(each.result)]:
            _stack(each, positions)
        remove_dead(block)


def _is_partial_sum(value: SSAValue) -> bool:
    user = value.get_user_of_unique_use()
    is_added = (
        isinstance(user, nn.MapOp) and user.function.data == "add" and user.type == value.type
    )
    return is_added and bool(arguments_of(value, "add"))


def _terms(op: nn.MapOp) -> Iterator[SSAValue]:
    """Sums lean to the left, so one on the right belongs to its term."""
    while True:
        left, right = op.operands
        yield right
        if not (_is_partial_sum(left) and isinstance(left.owner, nn.MapOp)):
            yield left
            return
        op = left.owner


def _stack(op: nn.MapOp, positions: Mapping[Operation, int]) -> None:
    terms = [*_terms(op)]
    if len(terms) < _FEWEST_TWINS:
        return
    classes: dict[Hashable, list[_Term]] = defaultdict(list)
    for term in (_Term(value, positions) for value in terms):
        if term.may_be_stacked:
            classes[term.structure].append(term)
    groups = [each for each in classes.values() if len(each) >= _FEWEST_TWINS and _are_even(each)]
    if groups:
        stacked = {term.value for group in groups for term in group}
        with building_before(op):
            rest = (Tensor(value) for value in reversed(terms) if value not in stacked)
            total = reduce(add, [*map(_sum_of, groups), *rest]).expand(op.type.shape)
        forward(op, [total.value])


class _Term:
    """The operations that serve one term alone. Each reading of a constant is a *slot*."""

    def __init__(self, value: SSAValue, positions: Mapping[Operation, int]) -> None:
        self.value, self.ops = value, _private_ops(value, positions)
        self.slots: list[Array] = []
        inner = [x for op in self.ops for x in op.walk() if not isinstance(x, nn.ConstantOp)]
        self.may_be_stacked = any(isinstance(x, nn.ScanOp) for x in inner) and all(
            isinstance(x, _MAPPABLE) for x in inner
        )
        defined = (v for x in inner for v in (*x.results, *(body_of(x).args if x.regions else ())))
        numbers = {each: number for number, each in enumerate(defined)}

        def source(op: Operation, at: int, operand: SSAValue) -> Hashable:
            if (data := nn.final_value(operand)) is None:
                return numbers.get(operand, operand)
            self.slots.append(data)
            # A gather clamps, so its table may be lengthened with copies of the last row.
            return data.dtype, data.ndim, data.shape[isinstance(op, nn.GatherOp) and at == 0 :]

        self.structure = (
            numbers.get(value),
            *(each.type for each in numbers),
            *((x.name, *x.properties.items()) for x in inner),
            *(source(x, at, operand) for x in inner for at, operand in enumerate(x.operands)),
        )


def _private_ops(value: SSAValue, positions: Mapping[Operation, int]) -> list[Operation]:
    """In program order, and without constants."""
    owner, found = value.owner, dict[Operation, None]()
    if not (isinstance(owner, Operation) and owner in positions and value.has_one_use()):
        return []
    pending, seen, block = [(-positions[owner], owner)], {owner}, owner.parent
    assert block is not None
    while pending:
        _, op = heapq.heappop(pending)
        users = (
            block.find_ancestor_op_in_block(use.operation) for x in op.results for use in x.uses
        )
        if isinstance(op, nn.ConstantOp) or (found and not all(user in found for user in users)):
            continue
        found[op] = None
        for source in {x.owner for x in values_read(op)} - seen:
            if isinstance(source, Operation) and source in positions:
                seen.add(source)
                heapq.heappush(pending, (-positions[source], source))
    return [*reversed(found)]


def _are_even(twins: Sequence[_Term]) -> bool:
    sizes = np.array([[each.size for each in term.slots] for term in twins])
    return bool(len(twins) * sizes.max(0, initial=0).sum() <= _MOST_GROWTH * sizes.sum())


def _sum_of(twins: Sequence[_Term]) -> Tensor:
    """The first becomes a function of its slots and of what all share, and is mapped."""
    first, template, copies = twins[0], Block(), dict[SSAValue, SSAValue]()
    template.add_ops([op.clone(copies) for op in first.ops])
    template.add_op(nn.YieldOp(copies[first.value]))
    slots, own = zip(*(term.slots for term in twins), strict=True), {*copies.values()}
    shared: list[Tensor] = []
    mapped: list[Tensor] = []
    for op in template.walk():
        for at, operand in enumerate(op.operands):
            if nn.final_value(operand) is not None and _differ(arrays := next(slots)):
                mapped.append(constant(_stacked(arrays)))
                type = TensorType.of(dtype_of(operand), shape_of(mapped[-1].value)[1:])
                op.operands[at] = template.insert_arg(type, len(template.args))
            elif operand not in own:
                op.operands[at] = template.insert_arg(operand.type, len(shared))
                shared.append(Tensor(operand))
    (terms,) = map_at_once(template, len(twins), shared, mapped)
    return terms.reduce("add", [0])


def _differ(arrays: Sequence[Array]) -> bool:
    return len({each.tobytes() for each in arrays}) > 1


def _stacked(arrays: Sequence[Array]) -> Array:
    if len({each.shape for each in arrays}) == 1:
        return np.stack(arrays)
    rows = np.arange(max(map(len, arrays)))
    return np.stack([each.take(rows, 0, mode="clip") for each in arrays])
