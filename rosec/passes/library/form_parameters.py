"""Makes what firmware trains two objects of the library's own: parameters, and a gradient's sum."""

import json
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import lib, loop
from rosec.dialects.arrays import Array
from rosec.dialects.base import named
from rosec.dialects.index import Dim
from rosec.dialects.status import Status
from rosec.dialects.types import type_of
from rosec.passes.library.fields import field_of, store_first_values
from rosec.passes.library.networks import networks_of
from rosec.passes.library.writer import Inserter, Writer
from rosec.passes.loop.arithmetic.builder import Number
from rosec.passes.loop.arithmetic.formats import bits_of
from rosec.passes.rewriting import forward
from rosec.trained_parameters import FINGERPRINT, GRADIENT, MANIFEST_KEY, PARAMETERS, VALUES

CALLS = "calls"
"""The field that counts the gradients in the sum."""
GRADIENT_RESET = "C gradient_reset"
_PURPOSES = {
    PARAMETERS: "Those that are trained, one after another, as the manifest lists them.",
    GRADIENT: "The sum of their gradients over so many calls.",
}


@dataclass(frozen=True)
class FormParameters(ModulePass):
    """Turn the variables of training into records, and add the functions that save and reset."""

    name = "form-parameters"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        networks = networks_of(op)
        variables = [
            (each, each.record.data)
            for each in op.walk()
            if isinstance(each, loop.VariableOp) and each.record is not None
        ]
        if not variables:
            return
        first = next(each.data.array for each, record in variables if record == PARAMETERS)
        fingerprint = json.loads(networks[0].interface.extras)[MANIFEST_KEY][FINGERPRINT]
        records = {
            PARAMETERS: _add_record(op, PARAMETERS, first, FINGERPRINT, fingerprint),
            GRADIENT: _add_record(op, GRADIENT, np.zeros_like(first), CALLS, 0),
        }
        for variable, record in variables:
            if record == GRADIENT:
                assert variable.parent is not None and variable.parent.last_op is not None
                at_end = Inserter(variable.parent.last_op)
                count_up(at_end, at_end.member(at_end.own(record), records[record], CALLS))
            write = Inserter(variable)
            forward(variable, [write.member(write.own(record), records[record], VALUES)])
        _add_entries(op, records[PARAMETERS], records[GRADIENT], fingerprint)


def count_up(write: Inserter, counter: SSAValue) -> Number:
    """Gives the new count, which stops short of overflowing."""
    count = write.load(counter).at_most(np.iinfo(np.int32).max - 1) + 1
    write.store(count, counter)
    return count


def reaches(write: Inserter, values: SSAValue, limit: float) -> Number:
    """Whether any is NaN or that large. Fast-math cannot change a comparison of their bits."""

    def step(at: Dim, most: Number) -> list[Number]:
        return [most.at_least(bits_of(write.load(values, at)) & np.iinfo(most.dtype).max)]

    bound = bits_of(write.constant(limit, type_of(values).dtype))
    return write.fold(type_of(values).size, [bound.like(0)], step)[0] >= bound


def _add_record(module: ModuleOp, name: str, values: Array, word: str, first: int) -> lib.RecordOp:
    record = lib.RecordOp(name, [field_of(VALUES, values), field_of(word, np.array([first], "i4"))])
    record.location = named(_PURPOSES[name])
    module.body.block.add_op(record)
    return record


def _add_entries(
    module: ModuleOp, parameters: lib.RecordOp, gradient: lib.RecordOp, fingerprint: int
) -> None:
    def exported(suffix: str, purpose: str) -> Writer:
        return Writer(module, f"{lib.name_of(module)}_{suffix}", purpose, is_public=True)

    write = exported("parameters_get", "Those that every call uses. A copy of the bytes saves them.")
    write.finish(write.own(PARAMETERS))

    write = exported("parameters_set", "Copies saved ones in. A failure changes nothing.")
    saved = write.object(PARAMETERS)
    is_own = write.load(write.member(saved, parameters, FINGERPRINT)).equals(fingerprint)
    write.exit_if(~is_own, Status.ERROR_OTHER_MODEL)
    write.exit_if(reaches(write, write.member(saved, parameters, VALUES), np.inf), Status.ERROR_DAMAGED)
    for name, field in parameters.fields.items():
        source, target = (write.member(x, parameters, name) for x in (saved, write.own(PARAMETERS)))
        with write.loop(field.count) as at:
            write.store(write.load(source, at), target, at)
    write.finish()

    write = exported("parameters_reset", "Gives them the model's values again.")
    store_first_values(write, write.own(PARAMETERS), parameters)
    write.finish(None)

    write = exported("gradient_get", "What the losses have added since the last step.")
    write.finish(write.own(GRADIENT))

    write = exported("gradient_reset", "Drops that, as every step does.")
    store_first_values(write, write.own(GRADIENT), gradient)
    write.finish(None).add_role(GRADIENT_RESET)
