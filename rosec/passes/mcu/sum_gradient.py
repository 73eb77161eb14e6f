"""Lets a loss add its gradient to a sum in RAM, in place of giving it to the caller.

Each parameter's share is added as soon as it exists. That of a dense layer is then never stored,
and no two of the others are in the arena together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.building.tensor import Tensor, iota, scalar, scatter
from rosec.dialects import nn
from rosec.dialects.base import body_of
from rosec.dialects.functions import CHECKS
from rosec.dialects.interface import Interface, entry_function
from rosec.passes.levels import Level
from rosec.passes.mcu.loss_factors import supply_factors
from rosec.passes.nn.derivatives.freezing import trained_part
from rosec.passes.nn.states import add_held_state, retype
from rosec.passes.rewriting import building_before, first_after, remove_dead
from rosec.trained_parameters import GRADIENT, VALUES, WEIGHT


@dataclass(frozen=True)
class SumGradient(ModulePass):
    """Replace the last output, a flat gradient, with additions to a state of the trained part."""

    name = "sum-gradient"
    takes = (Level.NN,)

    loss: str = ""
    """`mse`, `weighted_mse` or `cross_entropy`. With none, the caller gives the cotangents."""
    frozen: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if (parameters := Interface.of(op).parameters) is None:
            return
        trained = trained_part(parameters, self.frozen)
        weight = supply_factors(op, self.loss) if self.loss else None
        block, gradient = body_of(entry_function(op)), _take_gradient(op)
        assert block.last_op is not None
        parts = gradient.owner.operands if isinstance(gradient.owner, nn.ConcatOp) else [gradient]
        shares = [(_unreshaped(parts[number]), start) for number, start in trained.offsets.items()]
        zeros = {VALUES: np.zeros_like(trained.first_values), WEIGHT: np.zeros(1, trained.dtype)}
        values, so_far = (Tensor(add_held_state(op, GRADIENT, *each)) for each in zeros.items())
        values = _with_added(values, shares, block)
        with building_before(block.last_op):
            so_far = _added(so_far, scalar(1) if weight is None else weight, 0)
        block.last_op.operands = [*block.last_op.operands[:-2], values.value, so_far.value]
        remove_dead(block)


def _take_gradient(module: ModuleOp) -> SSAValue:
    interface, end = Interface.of(module), body_of(entry_function(module)).last_op
    assert end is not None
    results, outputs = [*end.operands], [*interface.outputs]
    gradient: SSAValue = results.pop(at := -1 - len(interface.states))
    del outputs[at]
    end.operands = results
    retype(module, replace(interface, outputs=(*outputs,)))
    return gradient


def _with_added(total: Tensor, shares: Sequence[tuple[SSAValue, int]], block: Block) -> Tensor:
    """Each comes with its start in the sum."""
    order = {each: position for position, each in enumerate(block.ops)}
    # A call that fails adds nothing.
    checked = [first_after(each.results[0]) for each in block.ops if _may_fail(each)]
    anchors = {x: max([first_after(x), *checked], key=order.__getitem__) for x, _ in shares}
    for share, start in sorted(shares, key=lambda pair: order[anchors[pair[0]]]):
        source = share.owner if isinstance(share.owner, Operation) else None
        with building_before(anchors[share], source):
            total = _added(total, Tensor(share), start)
    return total


def _added(total: Tensor, addend: Tensor, start: int) -> Tensor:
    """A scatter works in place."""
    positions = iota(addend.size).reshape(addend.shape) + start
    return scatter("add", total, addend.cast(total.dtype), [positions])


def _unreshaped(value: SSAValue) -> SSAValue:
    while isinstance(value.owner, nn.ReshapeOp):
        value = value.owner.input
    return value


def _may_fail(op: Operation) -> bool:
    return any(isinstance(x, nn.MapOp) and x.function.data in CHECKS for x in op.walk())
