"""Versioning: a fast kernel that is right for ordinary data, and a fallback for the rest."""

from collections.abc import Callable

from xdsl.ir import Block, Operation, SSAValue

from rosec.dialects import kernel, nn
from rosec.passes.rewriting import insert_before


def add_fast_version(
    op: kernel.GenericOp, guard: SSAValue, fast: Callable[[SSAValue], Operation]
) -> None:
    """Keep `op` for when the guard fails. `fast` does its work, into the given tensor."""
    ops: list[Operation] = [] if op.into else [kernel.EmptyOp(op.result.type).at(op)]
    ops.append(fast(op.into or ops[0].results[0]))
    then, fallback = Block([*ops, nn.YieldOp(*ops[-1].results)]), Block()
    choice = insert_before(op, nn.IfOp(guard, then, fallback, versioned=True).at(op))
    op.result.replace_all_uses_with(choice.results[0])
    assert op.parent is not None
    op.parent.detach_op(op)
    fallback.add_ops([op, nn.YieldOp(op.result)])


def is_versioned(op: Operation | None) -> bool:
    return isinstance(op, nn.IfOp) and op.versioned is not None


def is_sparse(op: Operation | None) -> bool:
    return isinstance(op, nn.IfOp) and op.sparse is not None


def in_fallback(op: Operation) -> bool:
    """Whether `op` seldom runs, so that estimates should leave it out."""
    parent = op.parent_op()
    if parent is None:
        return False
    return (is_versioned(parent) and op.parent is parent.regions[1].block) or in_fallback(parent)


def in_guard(op: Operation) -> bool:
    """Whether `op` is, or is part of, a kernel that does nothing but choose a version.

    A sparse branch counts as one: either side gives all that is needed of it.
    """
    if isinstance(op, kernel.GenericOp):
        user = op.result.get_user_of_unique_use()
        return is_versioned(user) or is_sparse(user)
    parent = op.parent_op()
    return isinstance(parent, kernel.GenericOp | kernel.ReduceOp) and in_guard(parent)
