"""Adds the copies that let loops, branches and outputs work in place.

Afterwards a carried tensor, with its initial and next values, can live in one buffer; so can the
results of both branches; and each output has a buffer of its own. This is how compilers leave SSA
form: the values of a phi are coalesced, with a copy wherever their live ranges interfere.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import kernel, nn
from rosec.dialects.base import body_of, yielded
from rosec.dialects.interface import entry_function
from rosec.dialects.types import shape_of, tensor_type_of
from rosec.passes.kernel.aliases import carried_arguments
from rosec.passes.kernel.body import copy_of
from rosec.passes.kernel.versions import is_versioned
from rosec.passes.rewriting import insert_before, tensor_ops


@dataclass(frozen=True)
class InsertCopies(ModulePass):
    """Copy tensors wherever sharing a buffer would overwrite a value that is still needed."""

    name = "insert-copies"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        for each in tensor_ops(block):
            if isinstance(each, kernel.LoopOp | nn.WhileOp):
                _own_initial_values(each)
                _protect_carried(each)
            elif isinstance(each, nn.IfOp):
                for region in each.regions:
                    _own_results(region.block)
        _own_results(block)


def _copy_operand(op: Operation, position: int) -> None:
    value = op.operands[position]
    is_empty = 0 in shape_of(value)
    copy = kernel.EmptyOp(tensor_type_of(value)) if is_empty else copy_of(value)
    if isinstance(value.owner, Operation):
        copy.at(value.owner)
    op.operands[position] = insert_before(op, copy).results[0]


def _is_made_in(value: SSAValue, block: Block | None) -> bool:
    owner = value.owner
    return isinstance(owner, Operation) and owner.parent is block and not _is_constant(owner)


def _is_constant(op: Operation) -> bool:
    return isinstance(op, nn.ConstantOp)


def _own_initial_values(op: Operation) -> None:
    if is_versioned(op.parent_op()):
        # It updates what its fallback does, and only one of the two runs.
        return
    for position, value in enumerate(op.operands):
        if not (_is_made_in(value, op.parent) and value.has_one_use()):
            _copy_operand(op, position)


def _own_results(block: Block) -> None:
    assert block.last_op is not None
    for position, value in enumerate(yielded(block)):
        if not _is_made_in(value, block) or value in yielded(block)[:position]:
            _copy_operand(block.last_op, position)


def _protect_carried(op: kernel.LoopOp | nn.WhileOp) -> None:
    block, arguments = body_of(op), carried_arguments(op)
    end = block.last_op
    assert end is not None
    for position, argument in enumerate(arguments):
        # The swap problem: values that change places are all read before any is written.
        if end.operands[position] in arguments and end.operands[position] is not argument:
            _copy_operand(end, position)
    for position, argument in enumerate(arguments):
        value = end.operands[position]
        if value in end.operands[:position] or not _can_overwrite(value, argument, block):
            _copy_operand(end, position)


def _can_overwrite(value: SSAValue, argument: SSAValue, block: Block) -> bool:
    """Whether `value` updates `argument`, or is first written after the last read of it."""
    while isinstance(value.owner, kernel.GenericOp) and value.owner.into is not None:
        value = value.owner.into
    if value is argument:
        return True
    writer = value.owner
    if not isinstance(writer, kernel.GenericOp | kernel.EmptyOp) or writer.parent is not block:
        return False
    readers = (block.find_ancestor_op_in_block(use.operation) for use in argument.uses)
    return all(reader is not None and reader.is_before_in_block(writer) for reader in readers)
