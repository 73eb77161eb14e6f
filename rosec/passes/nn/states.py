"""Forms of a model that read its state, and leave it as it is."""

from dataclasses import replace

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import SSAValue

from rosec.dialects.arrays import Array, Blob
from rosec.dialects.base import body_of, yielded
from rosec.dialects.interface import Argument, Interface, entry_function
from rosec.dialects.types import TensorType
from rosec.passes.rewriting import remove_dead

HELD = "run_held"
"""The network that computes a call's outputs alone, which threads may do at once."""


def drop_next_state(module: ModuleOp) -> Interface:
    """Make the states plain inputs. Gives the interface as it was."""
    interface, block = Interface.of(module), body_of(entry_function(module))
    count = len(interface.outputs) - len(interface.states)
    assert block.last_op is not None
    block.last_op.operands = yielded(block)[:count]
    remove_dead(block)
    retype(module, replace(interface, outputs=interface.outputs[:count], states=()))
    return interface


def restore_as_held(module: ModuleOp, before: Interface) -> None:
    """Make those inputs states again, each of which is its own next value."""
    interface, block = Interface.of(module), body_of(entry_function(module))
    first, end = len(before.inputs) - len(before.states), len(before.inputs)
    assert block.last_op is not None
    for argument in block.args[first:end]:
        moved = block.insert_arg(argument.type, len(block.args))
        argument.replace_all_uses_with(moved)
        block.erase_arg(argument)
        block.last_op.operands = [*yielded(block), moved]
    xs, ys = interface.inputs, interface.outputs
    inputs, outputs = (*xs[:first], *xs[end:], *xs[first:end]), (*ys, *xs[first:end])
    retype(module, replace(interface, inputs=inputs, outputs=outputs, states=before.states))


def add_held_state(module: ModuleOp, record: str, field: str, first: Array) -> SSAValue:
    """A last state that is its own next value, in that field of an object of the library's."""
    interface, block = Interface.of(module), body_of(entry_function(module))
    assert block.last_op is not None
    value = block.insert_arg(TensorType.of(first.dtype, first.shape), len(block.args))
    block.last_op.operands = [*yielded(block), value]
    carrier = Argument(field, first.dtype, first.shape, record=record)
    inputs, outputs = (*interface.inputs, carrier), (*interface.outputs, carrier)
    states = (*interface.states, Blob(first))
    retype(module, replace(interface, inputs=inputs, outputs=outputs, states=states))
    return value


def held(module: ModuleOp) -> ModuleOp:
    restore_as_held(copy := module.clone(), drop_next_state(copy))
    return copy


def retype(module: ModuleOp, interface: Interface) -> None:
    function = entry_function(module)
    block = body_of(function)
    function.function_type = FunctionType.from_lists(
        block.arg_types, [x.type for x in yielded(block)]
    )
    interface.attach(module)
