"""Takes a model's state out of its arguments, and keeps it in variables between calls."""

from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Block, OpResult, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import loop
from rosec.dialects.base import body_of, index_block, named
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.types import BufferType, expression, type_of
from rosec.passes.rewriting import insert_before


@dataclass(frozen=True)
class KeepState(ModulePass):
    """Turn each state's input and output into one variable. It needs `lower-to-loops` first."""

    name = "keep-state"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        interface, function = Interface.of(op), entry_function(op)
        if not (count := len(interface.states)):
            return
        block, inputs = body_of(function), len(interface.inputs)
        pairs = zip(block.args[inputs - count : inputs], block.args[-count:], strict=True)
        names = (argument.name for argument in interface.inputs[-count:])
        for (old, new), first, name in zip(pairs, interface.states, names, strict=True):
            assert block.first_op is not None
            storage = loop.VariableOp if first.array.size else loop.ConstantOp
            variable = insert_before(block.first_op, storage(first.array))
            variable.location = named(name)
            _keep(block, old, new, variable.results[0])
            block.erase_arg(old)
            block.erase_arg(new)
        function.function_type = FunctionType.from_lists(block.arg_types, ())
        # A batch may be run in several calls, and each would advance the state.
        kept = replace(interface, states=(), batch=None)
        replace(kept, inputs=kept.inputs[:-count], outputs=kept.outputs[:-count]).attach(op)


def _keep(block: Block, old: SSAValue, new: SSAValue, variable: OpResult) -> None:
    """The new value goes straight to the variable if the old one is no longer needed by then."""
    assert block.first_op is not None and block.last_op is not None
    is_in_place = max(_times(block, old), default=-1) < min(_times(block, new), default=0)
    old.replace_all_uses_with(variable)
    if is_in_place:
        new.replace_all_uses_with(variable)
        return
    following = insert_before(block.first_op, loop.AllocOp(BufferType(type_of(new).data)))
    following.location = variable.op.location
    new.replace_all_uses_with(following.result)
    body = index_block([type_of(new).size], ["i"])
    element = loop.LoadOp(following.result, expression(body.args[0]))
    store = loop.StoreOp(element.result, variable, expression(body.args[0]))
    body.add_ops([element, store, loop.YieldOp()])
    insert_before(block.last_op, loop.ForOp((), body))


def _times(block: Block, buffer: SSAValue) -> list[int]:
    users = {block.find_ancestor_op_in_block(use.operation) for use in buffer.uses}
    return [time for time, op in enumerate(block.ops) if op in users]
