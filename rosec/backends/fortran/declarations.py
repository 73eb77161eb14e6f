"""How Fortran declares a library's arguments, records, constants and outside routines."""

from collections.abc import Iterator

import numpy as np
from xdsl.ir import SSAValue

from rosec.backends.fortran import spelling
from rosec.backends.fortran.text import INDENT, WIDTH, Procedure, comment
from rosec.backends.library import Library, purpose_of
from rosec.dialects import lib
from rosec.dialects.arrays import Array
from rosec.dialects.syntax import DTYPES
from rosec.dialects.types import BufferType, dtype_of

STATUS = "run_status"
_LINES_A_STATEMENT = 200
"""The standard allows 255 continuation lines."""


def record_type(library: Library, record: str) -> str:
    return f"type({library.name}_state)" if record == "state" else f"type({record}_record)"


def declare_dummy(
    procedure: Procedure,
    library: Library,
    function: lib.FuncOp,
    value: SSAValue,
    name: str,
    bounds: str,
) -> None:
    """What may overlap is a target."""
    parameter, type = function.parameters[value], value.type
    spell = (
        spelling.element_type
        if function.linkage == lib.Linkage.PRIVATE
        else spelling.interoperable_type
    )
    attributes = f", intent({'inout' if parameter.is_written else 'in'})"
    if function.linkage != lib.Linkage.EXTERNAL:
        attributes += ", target" * parameter.may_alias
    if isinstance(type, BufferType):
        is_untyped = function.linkage == lib.Linkage.EXTERNAL and parameter.c_type == "void"
        procedure.dummy(("type(*)" if is_untyped else spell(type.dtype)) + attributes, name, bounds)
    elif isinstance(type, lib.HandleType):
        procedure.dummy("type(c_ptr), intent(inout)", name)
    elif isinstance(type, lib.ObjectType):
        is_known = type.data in library.records
        procedure.dummy(
            record_type(library, type.data) + attributes if is_known else "type(c_ptr), value", name
        )
    else:
        procedure.dummy(f"{spell(DTYPES.get(type, np.dtype(np.int64)))}, value", name)


def declare_nullable(
    procedure: Procedure, library: Library, value: SSAValue, name: str, address: str
) -> None:
    """A pointer to what C may pass as null. flang calls an optional dummy here not portable."""
    procedure.dummy("type(c_ptr), value", address)
    if isinstance(type := value.type, lib.ObjectType):
        procedure.declarations.add(f"{record_type(library, type.data)}, pointer", name)
    elif isinstance(type, lib.HandleType):
        procedure.declarations.add("type(c_ptr), pointer", name)
    else:
        element = spelling.interoperable_type(dtype_of(value))
        procedure.declarations.add(f"{element}, pointer, contiguous", f"{name}(:)")
    # An array is only passed on, to a dummy of assumed size.
    target = name + ", [1]" * isinstance(type, BufferType)
    procedure.body += [
        f"nullify ({name})",
        f"if (c_associated({address})) call c_f_pointer({address}, {target})",
    ]


def external(library: Library, function: lib.FuncOp) -> list[str]:
    """The body of an interface block."""
    procedure = Procedure(
        f"c_{function.symbol}", kind="function" if function.returns else "subroutine"
    )
    procedure.is_interface, procedure.suffix = True, f' bind(c, name="{function.symbol}")'
    for value in function.args:
        declare_dummy(procedure, library, function, value, value.name_hint or "", "*")
    if function.returns:
        is_number = function.returns in DTYPES
        result = (
            spelling.interoperable_type(DTYPES[function.returns]) if is_number else "type(c_ptr)"
        )
        procedure.declarations.add(result, procedure.name)
    return procedure.lines()


def records(library: Library, needs: set[str]) -> Iterator[str]:
    """A field with first values has them in every variable of its type."""
    for name, record in library.records.items():
        type = record_type(library, name)
        yield from ("", f"type, bind(c) :: {type[5:-1]}")
        for member, field in record.fields.items():
            entity = f"{member}(0:{field.count - 1})"
            if field.first:
                numbers = _numerals(
                    field.first.array[: 1 if field.is_uniform else None], needs, True
                )
                entity += f" = {numbers[0]}" if field.is_uniform else f" = [{', '.join(numbers)}]"
            yield f"{INDENT}{spelling.interoperable_type(field.type.dtype)} :: {entity}"
        yield "end type"
        yield from [f"{type}, target :: own_{name}"] * library.has_own(name)


def constants(library: Library, needs: set[str]) -> Iterator[str]:
    calls = (op for op in library.module.walk() if isinstance(op, lib.CallOp))
    aliased = {
        value.owner.symbol
        for call in calls
        for (value, _), formal in zip(
            call.actuals, library.functions[call.symbol].parameter_list.data, strict=True
        )
        if formal.may_alias and value and isinstance(value.owner, lib.GetOp)
    }
    for symbol, op in library.constants.items():
        array, name = op.data.array, library.symbols[symbol]
        yield from ("", *comment(purpose_of(op)))
        type = spelling.element_type(array.dtype) + ", target" * (symbol in aliased)
        yield f"{type} :: {name}(0:{array.size - 1})"
        yield from _data_statements(name, array, needs)


def _numerals(array: Array, needs: set[str], suffixed: bool) -> list[str]:
    if array.dtype.kind == "f" and (np.isfinite(array) & ~spelling.is_subnormal(array)).all():
        suffix = f"_{spelling.kind(array.dtype)}" * suffixed
        return [text + suffix for text in array.astype(str).tolist()]
    if array.dtype.kind == "b":
        return [spelling.literal(value) + "_c_bool" * suffixed for value in array]
    numbers = [spelling.literal(value, suffixed) for value in array]
    needs.update(numbers)
    return numbers


def _data_statements(name: str, array: Array, needs: set[str]) -> Iterator[str]:
    """One array constructor would be too long for the standard, and for compilers."""
    # A default real holds a real32, and a default integer an int32.
    numbers = _numerals(array, needs, array.dtype not in (np.float32, np.int32, np.bool_))
    columns = (WIDTH - 6) // (max(map(len, numbers), default=0) + 2)
    for first in range(0, len(numbers), columns * _LINES_A_STATEMENT):
        part = numbers[first : first + columns * _LINES_A_STATEMENT]
        target = name if len(part) == len(numbers) else f"{name}({first}:{first + len(part) - 1})"
        yield f"data {target} / &"
        for at in range(0, len(part), columns):
            ending = ", &" if at + columns < len(part) else " /"
            yield INDENT + ", ".join(part[at : at + columns]) + ending
