"""Takes a model's state out of its arguments, and keeps it in variables between calls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import loop
from rosec.dialects.base import body_of, index_block, named
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.types import BufferType, expression, type_of
from rosec.passes.rewriting import erase, forward, insert_before


@dataclass(frozen=True)
class KeepState(ModulePass):
    """Turn each state's input and output into one variable. It needs `lower-to-loops` first.

    The variables open the function, the last state's first.
    """

    name = "keep-state"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        interface, function = Interface.of(op), entry_function(op)
        if not (count := len(interface.states)):
            return
        block, inputs = body_of(function), len(interface.inputs)
        pairs = zip(block.args[inputs - count : inputs], block.args[-count:], strict=True)
        carriers = interface.inputs[-count:]
        routines = {x.sym_name.data: x for x in op.ops if isinstance(x, func.FuncOp)}
        copiers = {name for name, each in routines.items() if _only_copies(each)}
        advances = False
        for (old, new), first, carrier in zip(pairs, interface.states, carriers, strict=True):
            assert block.first_op is not None
            array = first.array
            storage = (
                loop.VariableOp(array, carrier.record) if array.size else loop.ConstantOp(array)
            )
            variable = insert_before(block.first_op, storage)
            variable.location = named(carrier.name)
            old.replace_all_uses_with(variable.results[0])
            advances |= _keep(block, variable.results[0], new, copiers)
            block.erase_arg(old)
            block.erase_arg(new)
        called = {x.callee.root_reference.data for x in block.walk() if isinstance(x, func.CallOp)}
        for name in (name for name in routines if name in copiers - called):
            erase(routines[name])
        function.function_type = FunctionType.from_lists(block.arg_types, ())
        # A batch may be run in several calls, and each would advance the state.
        kept = replace(interface, states=(), batch=None if advances else interface.batch)
        replace(kept, inputs=kept.inputs[:-count], outputs=kept.outputs[:-count]).attach(op)


def _only_copies(routine: func.FuncOp) -> bool:
    """Whether it moves elements to the same places of another buffer, in whatever order."""
    arguments = body_of(routine).args
    if len(arguments) != 2 or arguments[0].type != arguments[1].type:
        return False
    source, target = arguments
    return target.first_use is not None and all(
        isinstance(store := use.operation, loop.StoreOp)
        and isinstance(load := store.value.owner, loop.LoadOp)
        and (load.buffer, load.indices) == (source, store.indices)
        for use in target.uses
    )


def _keep(block: Block, variable: OpResult, new: SSAValue, copiers: set[str]) -> bool:
    """Have the variable end with the value of `new`. Gives whether anything writes it."""
    is_written = False
    # A scatter writes into a copy of its operand. Where that is the state, it needs none.
    while found := next(_needless_copies(block, variable, new, copiers, is_written), None):
        target, copies = found
        for copy in copies:
            erase(copy)
        is_written |= target.first_use is not None
        if target is new:
            new.replace_all_uses_with(variable)
            return is_written
        assert isinstance(target.owner, Operation)
        forward(target.owner, [variable])
    reads, uses = _users(block, variable), _users(block, new)
    if not (reads and uses) or reads[-1].is_before_in_block(uses[0]):
        new.replace_all_uses_with(variable)
    else:
        _copy_back(block, variable, new)
    return is_written or bool(uses)


def _needless_copies(
    block: Block, variable: OpResult, new: SSAValue, copiers: set[str], is_written: bool
) -> Iterator[tuple[SSAValue, Sequence[Operation]]]:
    """Buffers that begin as the variable and may as well be it, with the calls that fill them."""
    users, filled = _users(block, variable), dict[SSAValue, list[Operation]]()
    for call in (each for each in users if isinstance(each, func.CallOp)):
        if call.callee.root_reference.data in copiers and call.operands[0] is variable:
            filled.setdefault(call.operands[1], []).append(call)
    for target, copies in filled.items():
        own = _users(block, target)
        if own[: len(copies)] != copies or not (
            target is new or isinstance(target.owner, loop.AllocOp)
        ):
            continue
        later = [each for each in users[users.index(copies[0]) :] if each not in copies]
        # Until one of the two is written, reading either gives the same.
        rest = own[len(copies) :]
        are_reads = not is_written and target is new
        if not later or (are_reads and (not rest or later[-1].is_before_in_block(rest[0]))):
            yield target, copies


def _copy_back(block: Block, variable: OpResult, new: SSAValue) -> None:
    """The new value waits in a temporary, but only until the old one has been read."""
    last = _users(block, variable)[-1]
    assert block.first_op is not None and last.next_op is not None
    waiting = insert_before(block.first_op, loop.AllocOp(BufferType(type_of(new).data)))
    waiting.location = variable.op.location
    body = index_block([type_of(new).size], ["i"])
    element = loop.LoadOp(waiting.result, expression(body.args[0]))
    store = loop.StoreOp(element.result, variable, expression(body.args[0]))
    body.add_ops([element, store, loop.YieldOp()])
    later = {each for each in _users(block, new) if last.is_before_in_block(each)}
    insert_before(last.next_op, loop.ForOp((), body))
    for use in [*new.uses]:
        is_later = block.find_ancestor_op_in_block(use.operation) in later
        use.operation.operands[use.index] = variable if is_later else waiting.result


def _users(block: Block, buffer: SSAValue) -> list[Operation]:
    """In program order. A loop or a branch stands for all that is in it."""
    users = {block.find_ancestor_op_in_block(use.operation) for use in buffer.uses}
    return [op for op in block.ops if op in users]
