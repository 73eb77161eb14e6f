"""Makes what a model keeps between calls an object, of which a program may have any number."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import lib, loop
from rosec.dialects.base import body_of, named, source_name
from rosec.dialects.parameters import Trained
from rosec.dialects.types import TensorType
from rosec.passes.library.fields import field_of, field_stem, store_first_values
from rosec.passes.library.networks import Network, networks_of
from rosec.passes.library.writer import Inserter, Writer
from rosec.passes.rewriting import forward

STATE = "state"
_IS_STARTED = "is_started"


@dataclass(frozen=True)
class FormState(ModulePass):
    """Turn variables into the fields of a record, and add the functions that reset one."""

    name = "form-state"

    always_reset: bool = False
    """So that one program can call a model whether or not it is compiled `--stateless`."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        networks = networks_of(op)
        variables = [
            [each for each in network.function.walk() if isinstance(each, loop.VariableOp)]
            for network in networks
        ]
        reset = None
        if any(variables):
            fields = [
                field_of(f"{field_stem(source_name(each))}_{number}", each.data.array)
                for number, each in enumerate(variables[0])
            ]
            is_late = networks[0].interface.is_retrainable
            op.body.block.add_op(
                record := _cleared(fields) if is_late else lib.RecordOp(STATE, fields)
            )
            for network, its_variables in zip(networks, variables, strict=True):
                state = network.add_object(STATE)
                for variable, field in zip(its_variables, fields, strict=False):
                    member = Inserter(variable).member(state, record, field.field_name.data)
                    forward(variable, [member])
                if is_late:
                    _start_late(network, state, record, fields)
            reset = _reset(op, record)
        if reset or self.always_reset:
            _export(op, reset)


def variables_to_fill(write: Inserter, state: SSAValue, record: lib.RecordOp) -> list[SSAValue]:
    """Its variables in the model's order, for a caller that is about to fill them all."""
    if _IS_STARTED in record.fields:
        write.store(1, write.member(state, record, _IS_STARTED))
    names = sorted(record.fields.keys() - {_IS_STARTED}, key=lambda x: int(x.rpartition("_")[2]))
    return [write.member(state, record, name) for name in reversed(names)]


def _cleared(fields: list[lib.FieldOp]) -> lib.RecordOp:
    zeros = {x.field_name.data: np.zeros(x.count, x.type.dtype) for x in fields}
    zeros[_IS_STARTED] = np.zeros(1, np.int32)
    return lib.RecordOp(STATE, [*map(field_of, zeros, zeros.values())])


def _start_late(
    network: Network, state: SSAValue, record: lib.RecordOp, fields: list[lib.FieldOp]
) -> None:
    """First values, such as a zero point, are in the image, which only a run is given."""
    start = body_of(network.function).first_op
    assert start is not None
    write, firsts = Inserter(start), []
    for field in fields:
        assert field.first is not None
        array = field.first.array[:1] if field.is_uniform else field.first.array
        firsts.append(
            write.add(loop.ConstantOp(array, Trained(TensorType.of(array.dtype, array.shape))))
        )
        firsts[-1].location = named(f"first {field.field_name.data}")
    is_started = write.member(state, record, _IS_STARTED)
    with write.when(write.load(is_started).equals(0)):
        for field, first in zip(fields, firsts, strict=True):
            member = write.member(state, record, field.field_name.data)
            with write.loop(field.count) as at:
                write.store(write.load(first.result, 0 if field.is_uniform else at), member, at)
        write.store(1, is_started)


def _reset(module: ModuleOp, record: lib.RecordOp) -> lib.FuncOp:
    write = Writer(module, "clear_state", "Gives a state its first values.")
    store_first_values(write, write.object(STATE, is_written=True), record)
    function = write.finish(None)
    function.add_role("clear")
    return function


def _export(module: ModuleOp, reset: lib.FuncOp | None) -> None:
    name, purpose = lib.name_of(module), "Returns the library's own state to its first values."
    write = Writer(module, f"{name}_reset", purpose, is_public=True)
    if reset:
        write.invoke(reset, write.own(STATE))
    write.finish(None).add_role("C reset")
    if reset:
        purpose = (
            "Gives a state of the caller's its first values. It needs that before its first run."
        )
        write = Writer(module, f"{name}_state_reset", purpose, is_public=True)
        write.invoke(reset, write.object(STATE, is_written=True))
        write.finish(None)
