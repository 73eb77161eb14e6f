"""Simpler models and calls, made from an imported one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Operation, SSAValue

from rosec.dialects import nn
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of, source_name
from rosec.dialects.interface import Argument, Interface, entry_function
from rosec.dialects.interpreter import Interpreter, interpret
from rosec.dialects.types import dtype_of, shape_of
from rosec.passes.rewriting import erase


def without_state(
    module: ModuleOp, calls: Sequence[Sequence[Array]]
) -> tuple[ModuleOp, list[Array]]:
    """A copy whose state is plain inputs and outputs, and all its inputs in the last call."""
    interface, plain = Interface.of(module), module.clone()
    replace(interface, states=()).attach(plain)
    states = [each.array for each in interface.states]
    for call in calls[:-1] if states else ():
        states = interpret(plain, [*call, *states])[-len(states) :]
    return plain, [*calls[-1], *states]


def samples(module: ModuleOp, batch: Sequence[Array]) -> Iterator[list[Array]]:
    """A call of the model under `--batch`, as calls of the model itself."""
    shapes = [Interpreter().numbers(each.shape) for each in Interface.of(module).inputs]
    for sample in range(len(batch[0])):
        yield [x[sample, ...].reshape(shape) for x, shape in zip(batch, shapes, strict=True)]


def operations(module: ModuleOp) -> list[Operation]:
    """Those at the top of the model's function, without its return."""
    return list(body_of(entry_function(module)).ops)[:-1]


def users(value: SSAValue) -> Iterator[Operation]:
    """The operations beside the value's own that use it, however deep inside them."""
    assert isinstance(value.owner, Operation) and value.owner.parent is not None
    found = (value.owner.parent.find_ancestor_op_in_block(use.operation) for use in value.uses)
    return (user for user in found if user is not None)


def ends_of_nodes(module: ModuleOp) -> list[int]:
    """For each node, how many operations there are up to its last."""
    ops = enumerate(operations(module), 1)
    ends = {source_name(op): end for end, op in ops if not isinstance(op, nn.ConstantOp)}
    return sorted(ends.values())


def beginning(module: ModuleOp, end: int) -> ModuleOp:
    """The first operations. The outputs are what the rest reads, named after their nodes."""
    part = module.clone()
    function, ops = entry_function(part), operations(part)
    kept, block = set(ops[:end]), body_of(function)
    live = {
        value: source_name(op)
        for op in ops[:end]
        for value in op.results
        if not isinstance(op, nn.ConstantOp) and not kept.issuperset(users(value))
    }
    assert block.last_op is not None
    block.last_op.operands = list(live)
    for op in reversed(ops[end:]):
        erase(op)
    function.function_type = FunctionType.from_lists(block.arg_types, block.last_op.operand_types)
    outputs = tuple(Argument(node, dtype_of(x), shape_of(x)) for x, node in live.items())
    replace(Interface.of(module), outputs=outputs, extras="{}").attach(part)
    return part
