"""Lets a loss add its gradient to a sum in RAM, in place of giving it to the caller.

Each parameter's share is added as soon as it exists. That of a dense layer is then never stored,
and no two of the others are in the arena together.
"""

from dataclasses import dataclass, replace

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.building.tensor import Tensor, iota, scatter
from rosec.dialects import nn
from rosec.dialects.base import body_of, yielded
from rosec.dialects.functions import CHECKS
from rosec.dialects.interface import Interface, entry_function
from rosec.passes.levels import Level
from rosec.passes.nn.derivatives.freezing import trained_numbers
from rosec.passes.nn.states import add_held_state, retype
from rosec.passes.rewriting import building_before, first_after, remove_dead
from rosec.trained_parameters import GRADIENT, TrainedParameters


@dataclass(frozen=True)
class SumGradient(ModulePass):
    """Replace the last output, a flat gradient, with additions to a state of the trained part."""

    name = "sum-gradient"
    takes = (Level.NN,)

    frozen: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        interface, block = Interface.of(op), body_of(entry_function(op))
        if (parameters := interface.parameters) is None:
            return
        trained = TrainedParameters(parameters, (*trained_numbers(parameters, self.frozen),))
        at, end = len(interface.outputs) - len(interface.states) - 1, block.last_op
        assert end is not None
        gradient = yielded(block)[at]
        parts = gradient.owner.operands if isinstance(gradient.owner, nn.ConcatOp) else [gradient]
        shares = [(_unreshaped(parts[number]), start) for number, start in trained.offsets.items()]
        total = Tensor(add_held_state(op, GRADIENT, np.zeros_like(trained.first_values)))
        order = {each: position for position, each in enumerate(block.ops)}
        # A call that fails adds nothing.
        checked = [first_after(each.results[0]) for each in block.ops if _may_fail(each)]
        anchors = {x: max([first_after(x), *checked], key=order.__getitem__) for x, _ in shares}
        for share, start in sorted(shares, key=lambda pair: order[anchors[pair[0]]]):
            source = share.owner if isinstance(share.owner, Operation) else None
            with building_before(anchors[share], source):
                addend = Tensor(share)
                positions = iota(addend.size).reshape(addend.shape) + start
                total = scatter("add", total, addend, [positions])
        end.operands = [*end.operands[:at], *end.operands[at + 1 : -1], total.value]
        remove_dead(block)
        outputs = (interface := Interface.of(op)).outputs
        retype(op, replace(interface, outputs=(*outputs[:at], *outputs[at + 1 :])))


def _unreshaped(value: SSAValue) -> SSAValue:
    while isinstance(value.owner, nn.ReshapeOp):
        value = value.owner.input
    return value


def _may_fail(op: Operation) -> bool:
    return any(isinstance(x, nn.MapOp) and x.function.data in CHECKS for x in op.walk())
