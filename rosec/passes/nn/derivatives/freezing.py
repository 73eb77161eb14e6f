"""Which of a model's parameters are trained."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from rosec.dialects import nn
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of, yielded
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.parameters import Parameters
from rosec.errors import RosecError
from rosec.passes.nn.derivatives.flow import Flow, real_carriers
from rosec.passes.nn.derivatives.signature import positions
from rosec.text import printable
from rosec.trained_parameters import TrainedParameters

FROZEN = "it is frozen"
_MASKED = -1e4
"""Added to a score, this or less hides it from a softmax."""
_MOST_LISTED = 40


def trained_numbers(parameters: Parameters, frozen: Sequence[str]) -> list[int]:
    """Of the parameters that have a gradient. `frozen` are names or patterns."""
    return [number for number, why in enumerate(why_untrained(parameters, frozen)) if not why]


def trained_part(parameters: Parameters, frozen: Sequence[str]) -> TrainedParameters:
    check_some_trained(parameters, frozen)
    return TrainedParameters(parameters, (*trained_numbers(parameters, frozen),))


def why_untrained(parameters: Parameters, frozen: Sequence[str]) -> list[str]:
    """For each parameter a reason, which is empty if it is trained."""
    reasons = {number: FROZEN for each in frozen for number in _matching(parameters, each)}
    reasons |= dict(parameters.unlearned)
    reasons |= dict.fromkeys(parameters.fixed, "the code relies on its values")
    return [reasons.get(number, "") for number in range(len(parameters.names))]


def check_some_trained(parameters: Parameters, frozen: Sequence[str]) -> None:
    if not parameters.names:
        raise RosecError("the model has no real parameters, and so nothing to train")
    if not trained_numbers(parameters, frozen):
        reasons = why_untrained(parameters, frozen)
        lines = [f"{name}: {why}" for name, why in zip(_titles(parameters), reasons, strict=True)]
        raise RosecError(f"no parameter is left to train{_indented(lines)}")


def _matching(parameters: Parameters, pattern: str) -> list[int]:
    names = (*enumerate(parameters.names), *parameters.aliases)
    found = [number for number, name in names if name == pattern or fnmatchcase(name, pattern)]
    if not found:
        known = _indented(_titles(parameters)) or " none"
        raise RosecError(f"--freeze '{printable(pattern)}' matches no parameter; there are{known}")
    return found


def _titles(parameters: Parameters) -> list[str]:
    aliases = {number: f" or '{alias}'" for number, alias in parameters.aliases}
    return [printable(f"'{x}'{aliases.get(n, '')}") for n, x in enumerate(parameters.names)]


def _indented(lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _MOST_LISTED:,} more"] * (len(lines) > _MOST_LISTED)
    return "".join(f"\n  {line}" for line in (*lines[:_MOST_LISTED], *more))


def mark_unlearned(module: ModuleOp, of: Sequence[str]) -> None:
    """Add to what the importer knows all that shows in a parameter's values and uses."""
    interface, block = Interface.of(module), body_of(entry_function(module))
    parameters = interface.parameters
    assert parameters is not None
    outputs = interface.outputs[: len(interface.outputs) - len(interface.states)]
    wanted = (yielded(block)[at] for at in positions(outputs, of, "output"))
    # None passes a rounding, so the scales of quantised layers stay as they are.
    reaching = {nn.parameter_number(value) for value in Flow(block, real_carriers).before(wanted)}
    powers = (op for op in block.walk() if isinstance(op, nn.MapOp) and op.function.data == "pow")
    exponents = {nn.parameter_number(_unconverted(op.operands[1])) for op in powers}

    def reason(number: int, array: Array) -> str:
        if number not in reaching:
            return "no output has a slope by it"
        if _is_mask(array):
            return "it is a mask, or is not finite"
        # The slope by it is NaN wherever the base is negative.
        return "it is a whole exponent" * (number in exponents and not (array % 1).any())

    own = {number: reason(number, x.array) for number, x in enumerate(parameters.tensors)}
    unlearned = tuple(pair for pair in (own | dict(parameters.unlearned)).items() if pair[1])
    replace(interface, parameters=replace(parameters, unlearned=unlearned)).attach(module)


def _unconverted(value: SSAValue) -> SSAValue:
    while isinstance(op := value.owner, nn.ReshapeOp | nn.BroadcastOp) or (
        isinstance(op, nn.MapOp) and op.function.data == "cast"
    ):
        value = op.operands[0]
    return value


def _is_mask(array: Array) -> bool:
    least = array.min()
    hides = least <= _MASKED and array.max() == 0 and ((array == 0) | (array == least)).all()
    return bool(hides) or not np.isfinite(array).all()
