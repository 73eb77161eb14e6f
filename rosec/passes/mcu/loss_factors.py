"""Gives a loss in firmware the inputs that a host's entry supplies, as `differentiate-loss` has them.

A call's gradient is its mean's, times the call's weight: the share of its labels that count, or the
mean of its weights. Over the sum of those, several calls give what one batch does on a host.
"""

from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from rosec.building.tensor import Tensor, full, scalar, stack, where
from rosec.dialects.base import body_of, yielded
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.syntax import DType
from rosec.dialects.training import IGNORED_LABEL
from rosec.passes.nn.states import retype
from rosec.passes.rewriting import building_before


def supply_factors(module: ModuleOp, kind: str) -> Tensor:
    """Gives the call's weight. The last output but the gradient and the states is the loss."""
    interface, block = Interface.of(module), body_of(entry_function(module))
    inputs, outputs = (
        len(x) - len(interface.states) for x in (interface.inputs, interface.outputs)
    )
    factors, has_flag = Tensor(block.args[inputs - 1]), kind != "cross_entropy"
    count, dtype = factors.size - has_flag, factors.dtype
    assert isinstance(count, int) and block.first_op is not None and block.last_op is not None
    last = [*map(Tensor, block.args[inputs - 1 - count : inputs - 1])]
    with building_before(block.first_op):
        supplied = [full(each.shape, 1, dtype) for each in last if kind == "mse"]
        totals = [_total(each, dtype) for each in supplied or last]
        shares = (total / (each.size or 1) for total, each in zip(totals, last, strict=True))
        weight = sum(shares, scalar(0, dtype)) / count
        flag = [scalar(1, dtype)] * has_flag
        supplied.append(stack([*(weight / _divisor(each) for each in totals), *flag], 0))
    first = inputs - len(supplied)
    for argument, value in zip(block.args[first:inputs], supplied, strict=True):
        argument.replace_all_uses_with(value.value)
        block.erase_arg(argument)
    with building_before(block.last_op):
        loss = Tensor(yielded(block)[outputs - 2]) / _divisor(weight)
    block.last_op.operands[outputs - 2] = loss.value
    retype(
        module, replace(interface, inputs=(*interface.inputs[:first], *interface.inputs[inputs:]))
    )
    return weight


def _total(given: Tensor, dtype: DType) -> Tensor:
    """The sum of weights, or the number of labels that count."""
    terms = given if given.dtype.kind == "f" else ~given.equals(IGNORED_LABEL)
    return terms.cast(dtype).reduce("add", range(given.rank))


def _divisor(total: Tensor) -> Tensor:
    """A mean of nothing is 0."""
    return where(abs(total) > 0, total, 1)
