"""Which of a model's parameters are trained."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import starmap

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
_LOST = "the exporter made it part of the code; export with optimize=False"
_MASKED = -1e4
"""Added to a score, this or less hides it from a softmax."""
_MOST_LISTED = 40


def trained_numbers(parameters: Parameters, frozen: Sequence[str]) -> list[int]:
    """Of the parameters that have a gradient. `frozen` are names or patterns."""
    return [number for number, why in enumerate(why_untrained(parameters, frozen)) if not why]


def trained_part(parameters: Parameters, frozen: Sequence[str]) -> TrainedParameters:
    check_trainable(parameters, frozen)
    return TrainedParameters(parameters, (*trained_numbers(parameters, frozen),))


def why_untrained(parameters: Parameters, frozen: Sequence[str]) -> list[str]:
    """For each parameter a reason, which is empty if it is trained."""
    reasons = dict.fromkeys(_frozen_numbers(parameters, frozen), FROZEN)
    reasons |= dict(parameters.unlearned)
    reasons |= dict.fromkeys(parameters.fixed, "the code relies on its values")
    return [reasons.get(number, "") for number in range(len(parameters.names))]


def check_trainable(parameters: Parameters, frozen: Sequence[str]) -> None:
    if not parameters.names:
        raise RosecError("the model has no real parameters, and so nothing to train")
    if not trained_numbers(parameters, frozen):
        reasons = why_untrained(parameters, frozen)
        lines = [f"{name}: {why}" for name, why in zip(_titles(parameters), reasons, strict=True)]
        raise RosecError(f"no parameter is left to train{_indented(lines)}")
    _check_no_doubts(parameters, frozen)


def _check_no_doubts(parameters: Parameters, frozen: Sequence[str]) -> None:
    titles, trained = _titles(parameters), {*trained_numbers(parameters, frozen)}
    lines = [f"{titles[n]}: {printable(why)}" for n, why in parameters.doubts if n in trained]
    lines += (f"'{printable(x)}': {_LOST}" for x in parameters.lost if not _matches(x, frozen))
    if lines:
        raise RosecError(
            "these would not be trained as in PyTorch; export the model as each says, "
            f"or leave them as they are with --freeze{_indented(lines)}"
        )


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def _frozen_numbers(parameters: Parameters, frozen: Sequence[str]) -> Iterator[int]:
    names = (*parameters.names, *(alias for _, alias in parameters.aliases), *parameters.lost)
    for pattern in (each for each in frozen if not any(_matches(x, [each]) for x in names)):
        known = _indented(_titles(parameters)) or " none"
        raise RosecError(f"--freeze '{printable(pattern)}' matches no parameter; there are{known}")
    unlearned = dict(parameters.unlearned)
    for number, name in enumerate(parameters.names):
        parts = [_matches(alias, frozen) for alias in parameters.aliases_of(number)]
        if _matches(name, frozen) or (parts and all(parts)):
            yield number
        elif any(parts) and number not in unlearned:
            raise RosecError(
                f"--freeze matches only a part of {_titles(parameters)[number]}, which the "
                "exporter has joined; freeze all of it, or export with optimize=False"
            )


def _titles(parameters: Parameters) -> list[str]:
    def title(number: int, name: str) -> str:
        aliases = " and ".join(f"'{each}'" for each in parameters.aliases_of(number))
        return printable(f"'{name}' or {aliases}" if aliases else f"'{name}'")

    return [*starmap(title, enumerate(parameters.names))]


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
