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
from rosec.dialects.base import named, source_name
from rosec.dialects.index import Dim
from rosec.dialects.status import Status
from rosec.dialects.types import type_of
from rosec.passes.library.fields import field_of, store_first_values
from rosec.passes.library.networks import networks_of
from rosec.passes.library.writer import Inserter, exported
from rosec.passes.loop.arithmetic.builder import Number
from rosec.passes.loop.arithmetic.formats import bits_of, signed_like
from rosec.passes.rewriting import forward
from rosec.trained_parameters import FINGERPRINT, GRADIENT, MANIFEST_KEY, PARAMETERS, VALUES, WEIGHT

GRADIENT_RESET = "C gradient_reset"
_PURPOSES = {
    PARAMETERS: "Those that are trained, one after another, as the manifest lists them.",
    GRADIENT: "The sum of their gradients, and of the calls' weights, which are 1 by default.",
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
        zeros = {VALUES: np.zeros_like(first), WEIGHT: np.zeros(1, first.dtype)}
        records = {
            PARAMETERS: _add_record(
                op, PARAMETERS, {VALUES: first, FINGERPRINT: np.array([fingerprint], "i4")}
            ),
            GRADIENT: _add_record(op, GRADIENT, zeros),
        }
        for variable, record in variables:
            write, field = Inserter(variable), source_name(variable)
            forward(variable, [write.member(write.own(record), records[record], field)])
        _add_entries(op, records[PARAMETERS], records[GRADIENT], fingerprint)


def largest_bits(write: Inserter, values: SSAValue) -> Number:
    """Of their magnitudes. As an integer NaN is above all else, whatever fast-math assumes."""

    def step(at: Dim, most: Number) -> list[Number]:
        return [most.at_least(bits_of(write.load(values, at)) & np.iinfo(most.dtype).max)]

    type = type_of(values)
    return write.fold(type.size, [write.constant(0, signed_like(type.dtype))], step)[0]


def _add_record(module: ModuleOp, name: str, firsts: dict[str, Array]) -> lib.RecordOp:
    record = lib.RecordOp(name, [*map(field_of, firsts, firsts.values())])
    record.location = named(_PURPOSES[name])
    module.body.block.add_op(record)
    return record


def _add_entries(
    module: ModuleOp, parameters: lib.RecordOp, gradient: lib.RecordOp, fingerprint: int
) -> None:
    write = exported(
        module, "parameters_get", "Those that every call uses. A copy of the bytes saves them."
    )
    write.finish(write.own(PARAMETERS))

    write = exported(module, "parameters_set", "Copies saved ones in. A failure changes nothing.")
    saved = write.object(PARAMETERS)
    is_own = write.load(write.member(saved, parameters, FINGERPRINT)).equals(fingerprint)
    write.exit_if(~is_own, Status.ERROR_OTHER_MODEL)
    values = write.member(saved, parameters, VALUES)
    infinity = bits_of(write.constant(np.inf, type_of(values).dtype))
    write.exit_if(largest_bits(write, values) >= infinity, Status.ERROR_DAMAGED)
    for name, field in parameters.fields.items():
        source, target = (write.member(x, parameters, name) for x in (saved, write.own(PARAMETERS)))
        with write.loop(field.count) as at:
            write.store(write.load(source, at), target, at)
    write.finish()

    write = exported(module, "parameters_reset", "Gives them the model's values again.")
    store_first_values(write, write.own(PARAMETERS), parameters)
    write.finish(None)

    write = exported(module, "gradient_get", "What the losses have added since the last step.")
    write.finish(write.own(GRADIENT))

    write = exported(module, "gradient_reset", "Drops that, as every step does.")
    store_first_values(write, write.own(GRADIENT), gradient)
    write.finish(None).add_role(GRADIENT_RESET)
