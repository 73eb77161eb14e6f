"""Finds the indices that make their own range, as those into `index.max() + 1` rows do.

A recorded run says nothing of that range: it is as narrow as the indices that were tried.
"""

from collections.abc import Callable, Iterable, Iterator

from xdsl.ir import BlockArgument, Operation, SSAValue

from rosec.dialects import nn
from rosec.dialects.index import Dim
from rosec.dialects.types import shape_of
from rosec.driver.probing.subject import Subject


def rooms_of_groups(subject: Subject) -> dict[Operation, list[Dim]]:
    """For each check of such indices, the rooms of the axes that they index."""
    checks = (
        op
        for op in subject.body.walk()
        if isinstance(op, nn.MapOp) and op.function.data == "checked_index"
        if op.operands[2] in subject.varying and _bounds_itself(op)
    )
    return {op: [*_rooms(op.result)] for op in checks}


def _bounds_itself(check: nn.MapOp) -> bool:
    indices, _, extent = check.operands
    maxima = [value for value in _reached([extent], _sources) if _is_largest(value.owner)]
    shared = _reached(maxima, _sources) & _reached([indices], _sources)
    return any(isinstance(value, BlockArgument) for value in shared)


def _is_largest(op: object) -> bool:
    return isinstance(op, nn.ReduceOp) and op.function.data == "max" and op.type.dtype.kind != "f"


def _rooms(indices: SSAValue) -> Iterator[Dim]:
    for value in _reached([indices], _adjusted):
        for op in (use.operation for use in value.uses):
            if isinstance(op, nn.GatherOp | nn.ScatterOp):
                pairs = zip(op.coordinates, shape_of(op.input), strict=True)
                yield from (room for coordinate, room in pairs if coordinate is value)


def _sources(value: SSAValue) -> Iterable[SSAValue]:
    return value.owner.operands if isinstance(value.owner, Operation) else ()


def _adjusted(value: SSAValue) -> Iterator[SSAValue]:
    """Indices are wrapped, clamped and broadcast before they are used."""
    kinds = nn.MapOp, nn.ReshapeOp, nn.BroadcastOp, nn.TransposeOp
    return (use.operation.result for use in value.uses if isinstance(use.operation, kinds))


def _reached(
    starts: Iterable[SSAValue], following: Callable[[SSAValue], Iterable[SSAValue]]
) -> set[SSAValue]:
    pending, seen = [*starts], set[SSAValue]()
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            pending += following(value)
    return seen
