"""Turns a module's example into `NAME_self_test`."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import lib
from rosec.dialects.arrays import Array
from rosec.dialects.example import Example
from rosec.dialects.status import Status
from rosec.dialects.types import BufferType
from rosec.errors import UsageError
from rosec.passes.library.exports import ON_STATE
from rosec.passes.library.form_state import STATE, variables_to_fill
from rosec.passes.library.writer import Writer
from rosec.passes.loop.arithmetic.builder import Number

_PURPOSE = "Runs built-in inputs, and checks the outputs. Returns a status."


@dataclass(frozen=True)
class AddSelfTest(ModulePass):
    """Add a function that runs the example, and compares the outputs. It follows the entries."""

    name = "add-self-test"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if (example := Example.taken_from(op)) is None:
            raise UsageError("--self-test needs the model itself, or IR that was dumped with it")
        roles, symbol = lib.serving(op), f"{lib.name_of(op)}_self_test"
        is_firmware, has_state = "place run 0" in roles, ON_STATE in roles
        write = Writer(op, symbol, _PURPOSE, is_public=True)
        if not has_state:
            _test(write, example, None)
            write.finish().add_role("C self_test")
            return
        # A state of its own, so that a stream that is under way goes on undisturbed.
        state = write.add(lib.NewOp(STATE))
        state.result.name_hint, status = STATE, None
        if is_firmware:
            state.on_stack = UnitAttr()
            _test(write, example, state.result)
        else:
            inner = Writer(op, "test_on_state")
            _test(inner, example, inner.object(STATE, is_written=True))
            status = write.call(inner.finish(), state.result)
            write.add(lib.DeleteOp(state.result))
        write.finish(status or Status.OK).add_role("C self_test")


def _test(write: Writer, example: Example, state: SSAValue | None) -> None:
    roles = lib.serving(write.module)
    interface = roles["C run"].interface
    assert interface is not None
    takes, gives = len(interface.data.inputs), len(interface.data.outputs)
    stored = [_stored(write, f"example_input_{n}", x) for n, x in enumerate(example.inputs)]

    def fill(array: SSAValue, number: int) -> None:
        with write.loop(example.inputs[number].size) as at:
            write.store(write.load(stored[number], at), array, at)

    if "place run 0" in roles:
        # In the arena, so that it needs no further RAM.
        places = (roles[f"place run {at}"] for at in range(takes + gives))
        arrays: list[SSAValue] = [write.invoke(each).results[0] for each in places]
        for number in range(takes):
            fill(arrays[number], number)
    else:
        types = [BufferType.of(_signed(y).dtype, [y.size]) for y in example.outputs[:gives]]
        outputs = write.allocate({f"y{n}": t for n, t in enumerate(types)}, on_heap=True)
        arrays = stored[:takes] + outputs
    results, objects = dict(enumerate(arrays[takes:])), []
    if state is not None:
        variables = variables_to_fill(write, state, lib.records_of(write.module)[STATE])
        kept = (at for at, x in enumerate(example.inputs[takes:]) if x.size)
        for at, variable in zip(kept, variables, strict=True):
            fill(variable, takes + at)
            results[gives + at] = variable
        if roles[ON_STATE].linkage == lib.Linkage.PUBLIC:
            objects.append(write.value(lib.NullOp(lib.ObjectType("weights"))))
        objects.append(state)
    run = roles["C run" if state is None else ON_STATE]
    write.pass_on_failure(write.call(run, *objects, *example.sizes, *arrays))
    for number, got in results.items():
        _compare(write, got, example, number)


def _signed(values: Array) -> Array:
    return values.view(f"i{values.itemsize}") if values.dtype.kind == "u" else values


def _stored(write: Writer, hint: str, values: Array) -> SSAValue:
    return write.data(hint, _signed(values) if values.size else _signed(np.zeros(1, values.dtype)))


def _compare(write: Writer, outputs: SSAValue, example: Example, number: int) -> None:
    values, absolute = example.outputs[number], example.absolute[number]
    if not values.size:
        return
    stored = _stored(write, f"example_output_{number}", values)
    is_real = values.dtype.kind == "f"
    slack = (
        _stored(write, f"example_slack_{number}", absolute) if is_real or absolute.any() else None
    )
    with write.loop(values.size // absolute.size) as row, write.loop(absolute.size) as at:
        got, wanted = (write.load(each, row * absolute.size + at) for each in (outputs, stored))
        if slack and is_real:
            most = abs(wanted) * example.relative[number] + write.load(slack, at)
            # As integers, NaN is above every number, whatever a compiler assumes about floats.
            bits = np.dtype(f"i{values.itemsize}")
            is_wrong = ((got - wanted).bitcast(bits) & np.iinfo(bits).max) > most.bitcast(bits)
        else:
            is_wrong = got ^ wanted if values.dtype.kind == "b" else _differ(got, wanted)
            is_wrong = is_wrong & ~write.load(slack, at) if slack else is_wrong
        write.exit_if(is_wrong, Status.ERROR_SELF_TEST)


def _differ(got: Number, wanted: Number) -> Number:
    wide = np.result_type(got.dtype, np.int32)
    return ~got.cast(wide).equals(wanted.cast(wide))
