"""Puts heavy layers that only the selected rows need under a sparse `nn.if`.

In `where(m, f(x), x)` with a flag for each row, `f` then runs only if some flag is set.
`tile-batch` asks that of each tile, and in a large one runs `f` on just the selected rows.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.building.tensor import Tensor, full
from rosec.dialects import functions, index, nn
from rosec.dialects.base import body_of, values_read
from rosec.dialects.index import Dim
from rosec.dialects.interface import entry_function
from rosec.dialects.types import dtype_of, shape_of, type_of
from rosec.passes import rewriting
from rosec.passes.kernel.footprint import nominal
from rosec.passes.nn.guards.demand import Demands, in_order, is_guard
from rosec.passes.remarks import remark

_LEAST_WORK, _WORK_OF_A_MOVE = 320, 8
"""In products: for a row, and to pack or unpack an element."""


class _Mask(NamedTuple):
    flags: SSAValue
    holds: bool

    @property
    def rows(self) -> Dim:
        return type_of(self.flags).size


@dataclass(frozen=True)
class SkipUnselected(ModulePass):
    """Skip heavy layers for the rows whose results a select discards.

    It follows `guard-operands`, since a tile with one selected row may still compute them all.
    """

    name = "skip-unselected"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        if not any(map(is_guard, block.ops)):
            return
        # An outer mask covers more than one within it, and so comes first.
        for mask, ops in sorted(_needed_under(block).items(), key=lambda item: -len(item[1])):
            waiting = {each for each in ops if each.parent is block}
            while group := _group(block, waiting):
                waiting.difference_update(group)
                _skip(block, mask, group)


def _needed_under(block: Block) -> dict[_Mask, list[Operation]]:
    """For each mask of rows, the operations whose other rows reach no result."""
    demands, found = Demands(block), defaultdict[_Mask, list[Operation]](list)
    for op in (each for each in block.ops if isinstance(each, nn.TensorOp)):
        for condition in in_order(frozenset.intersection(*demands.of(op.result))):
            mask = _Mask(condition.flags, condition.holds)
            is_in_order = all(move[0] in ("reshape", "transpose") for move in condition.moves)
            is_of_rows = [n for n in condition.shape if n != 1] == [mask.rows]
            if is_in_order and is_of_rows and op.type.shape.count(mask.rows) == 1:
                found[mask].append(op)
    return found


def _group(block: Block, waiting: set[Operation]) -> list[Operation]:
    """Those that can run together: nothing else lies on a path from one to another."""
    group, later = dict[Operation, None](), set[Operation]()
    for op in block.ops if waiting else ():
        sources = [value.owner for value in values_read(op)]
        if not later.isdisjoint(sources):
            later.add(op)
        elif op in waiting:
            group[op] = None
        elif any(source in group for source in sources):
            later.add(op)
    return [*group]


def _work(op: Operation) -> Dim:
    assert isinstance(op, nn.TensorOp)
    match op:
        case nn.ContractOp():
            return index.product(op.extents.values())
        case nn.ConvOp():
            return op.type.size * index.product(shape_of(op.weight)[1:])
        case nn.MapOp():
            return op.type.size * functions.FUNCTIONS[op.function.data].cost
    return 0


def _pays(mask: _Mask, group: list[Operation], results: list[SSAValue]) -> bool:
    read = {value for op in group for value in op.operands if value.owner not in group}
    moved = index.total(type_of(x).size for x in (*read, *results) if mask.rows in shape_of(x))
    least = max(_LEAST_WORK * nominal(mask.rows), _WORK_OF_A_MOVE * nominal(moved))
    return nominal(index.total(map(_work, group))) >= least


def _skip(block: Block, mask: _Mask, group: list[Operation]) -> None:
    inside = {*group}
    uses = [use for op in group for use in op.results[0].uses if use.operation not in inside]
    read = {use.operation.operands[use.index] for use in uses}
    results: list[SSAValue] = [op.results[0] for op in group if op.results[0] in read]
    # Anything but a select could trap on the zeros that stand in for the results.
    if not all(is_guard(use.operation) and use.index for use in uses):
        return
    if not _pays(mask, group, results):
        if any(isinstance(op, nn.ContractOp | nn.ConvOp) for op in group):
            remark(group[0], "it runs on all rows: it costs too little to pack the selected ones")
        return
    if (anchor := _gather_before_readers(block, inside, mask.flags)) is None:
        return
    then, otherwise = Block(), Block([end := nn.YieldOp()])
    with rewriting.building_before(end, group[-1]):
        end.operands = [full(shape_of(x), 0, dtype_of(x)).value for x in results]
    with rewriting.building_before(anchor, group[0]):
        flags = Tensor(mask.flags).reshape([mask.rows])
        is_any = (flags if mask.holds else ~flags).reduce("or", [0])
    then.add_ops([*map(block.detach_op, group), nn.YieldOp(*results)])
    choice = nn.IfOp(is_any.value, then, otherwise, sparse=True).at(group[0])
    rewriting.insert_before(anchor, choice)
    for use in uses:
        operands = use.operation.operands
        operands[use.index] = choice.results[results.index(operands[use.index])]


def _gather_before_readers(
    block: Block, group: set[Operation], flags: SSAValue
) -> Operation | None:
    """Moves what depends on the group to the block's end, and gives the first of that."""
    dependent, reached = list[Operation](), {*group}
    for op in block.ops:
        if op not in group and not reached.isdisjoint(x.owner for x in values_read(op)):
            dependent.append(op)
            reached.add(op)
    if flags.owner in reached:
        return None
    block.add_ops([*map(block.detach_op, dependent)])
    return dependent[0]
