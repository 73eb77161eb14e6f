"""`--state INPUT=OUTPUT`: an output that is fed back to an input becomes the model's state."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Block

from rosec.building.builder import Builder
from rosec.building.tensor import Tensor, vector, where
from rosec.dialects.arrays import Blob
from rosec.dialects.base import body_of
from rosec.dialects.interface import Argument, Interface, entry_function
from rosec.dialects.types import TensorType
from rosec.errors import RosecError, UsageError


def add_state(module: ModuleOp, pairs: Mapping[str, str]) -> None:
    """Move these inputs and outputs to the end of the interface, as state that starts at zero."""
    interface, function = Interface.of(module), entry_function(module)
    block, own = body_of(function), len(interface.states)
    inputs = [_position(interface.inputs, own, name, "input") for name in pairs]
    outputs = [_position(interface.outputs, own, name, "output") for name in pairs.values()]
    firsts = [
        _zeros(interface.inputs[old], interface.outputs[new])
        for old, new in zip(inputs, outputs, strict=True)
    ]
    if interface.rooms:
        _keep_without_room(block, interface, dict(zip(outputs, inputs, strict=True)))
    input_order = [at for at in range(len(interface.inputs)) if at not in inputs] + inputs
    output_order = [at for at in range(len(interface.outputs)) if at not in outputs]
    if len(output_order) == own:
        # As from a recurrent cell alone, whose state is also its result.
        output_order = [*dict.fromkeys(outputs), *output_order]
    output_order += outputs

    for argument in [block.args[at] for at in inputs]:
        moved = block.insert_arg(argument.type, len(block.args))
        moved.name_hint = argument.name_hint
        argument.replace_all_uses_with(moved)
        block.erase_arg(argument)
    end = block.last_op
    assert end is not None
    end.operands = [end.operands[at] for at in output_order]
    function.function_type = FunctionType.from_lists(block.arg_types, end.operand_types)
    replace(
        interface,
        inputs=tuple(interface.inputs[at] for at in input_order),
        outputs=tuple(interface.outputs[at] for at in output_order),
        states=(*interface.states, *firsts),
        rooms=tuple(
            replace(room, axes=tuple((output_order.index(at), axis) for at, axis in room.axes))
            for room in interface.rooms
        ),
    ).attach(module)


def _keep_without_room(block: Block, interface: Interface, fed_back: Mapping[int, int]) -> None:
    """A call with too little room leaves the state as it was, so that it can be repeated."""
    counted = {at for room in interface.rooms for at, _ in room.axes} | {len(interface.outputs) - 1}
    for at in counted.intersection(fed_back):
        name = interface.outputs[at].name
        raise RosecError(f"state has a fixed size, and values decide that of '{name}'")
    end, builder, added = block.last_op, Builder(), Block()
    assert end is not None
    with builder.active(), builder.inside(added):
        rooms = vector([room.extent for room in interface.rooms], np.dtype(np.int64))
        fits = (Tensor(end.operands[-1]) <= rooms).reduce("and", [0])
        for new, old in fed_back.items():
            chosen = where(fits, Tensor(end.operands[new]), Tensor(block.args[old]))
            end.operands[new] = chosen.value
    block.insert_ops_before([*map(added.detach_op, [*added.ops])], end)


def _position(arguments: Sequence[Argument], states: int, name: str, role: str) -> int:
    names = [argument.name for argument in arguments[: len(arguments) - states]]
    if name not in names:
        raise UsageError(f"--state: the model has no {role} '{name}'; its {role}s are {names}")
    return names.index(name)


def _zeros(old: Argument, new: Argument) -> Blob:
    types = [TensorType.of(each.dtype, each.shape).short for each in (old, new)]
    shape = [extent for extent in old.shape if isinstance(extent, int)]
    if len(shape) != len(old.shape):
        raise RosecError(
            f"state has a fixed size, and '{old.name}' is {types[0]}; fix it with --dim or --shape"
        )
    if (old.dtype, old.shape) != (new.dtype, new.shape):
        raise RosecError(
            f"'{new.name}' is {types[1]}, so it cannot be fed back to '{old.name}', "
            f"which is {types[0]}"
        )
    return Blob(np.zeros(shape, old.dtype))
