"""Gives a loss in firmware the inputs that a host's entry supplies; see `differentiate-loss`.

A call's gradient is its mean's, times the call's weight: the share of its labels that count, or the
mean of its weights. Over the sum of those, several calls give what one batch does on a host.
"""

from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from rosec.building.tensor import Tensor, scalar, stack, where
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
        totals = [scalar(x.size, dtype) if kind == "mse" else _total(x, dtype) for x in last]
        shares = (total / (each.size or 1) for total, each in zip(totals, last, strict=True))
        weight = sum(shares, scalar(0, dtype)) / count
        flag = [scalar(kind != "mse", dtype)] * has_flag
        supplied = [stack([*(weight / _divisor(each) for each in totals), *flag], 0)]
    if kind == "mse":
        # The targets stand in for weights that do not count.
        supplied[:0] = map(Tensor, block.args[inputs - 1 - 2 * count :][:count])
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
