"""Makes what a model keeps between calls an object, of which a program may have any number."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from rosec.dialects import lib, loop
from rosec.dialects.base import source_name
from rosec.dialects.types import BufferType
from rosec.passes.library.networks import networks_of
from rosec.passes.library.writer import Inserter, Writer
from rosec.passes.rewriting import forward, identifier

STATE = "state"
_WORD_BYTES = 4
"""Microkernels read bytes a word at a time, so every field starts on one."""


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
            fields = [_field(number, each) for number, each in enumerate(variables[0])]
            op.body.block.add_op(record := lib.RecordOp(STATE, fields))
            for network, its_variables in zip(networks, variables, strict=True):
                state = network.add_object(STATE)
                for variable, field in zip(its_variables, fields, strict=False):
                    member = Inserter(variable).member(state, record, field.field_name.data)
                    forward(variable, [member])
            reset = _reset(op, record)
        if reset or self.always_reset:
            _export(op, reset)


def _field(number: int, variable: loop.VariableOp) -> lib.FieldOp:
    first = variable.data.array
    first = np.pad(first, (0, -first.nbytes % _WORD_BYTES // first.itemsize), "edge")
    # With its number, a name is neither a keyword nor another field's.
    name = f"{identifier(source_name(variable), 'value')[:32].lower()}_{number}"
    return lib.FieldOp(name, BufferType.of(first.dtype, first.shape), first)


def _reset(module: ModuleOp, record: lib.RecordOp) -> lib.FuncOp:
    write = Writer(module, "clear_state", "Gives a state its first values.")
    state = write.object(STATE, is_written=True)
    for name, field in record.fields.items():
        assert field.first is not None
        member, first = write.member(state, record, name), field.first.array
        stored = None if field.is_uniform else write.data(f"first_{name}", first)
        with write.loop(field.count) as at:
            value = write.load(stored, at) if stored else write.constant(first[0], first.dtype)
            write.store(value, member, at)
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
