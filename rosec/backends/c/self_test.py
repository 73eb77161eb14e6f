"""`NAME_self_test.c`. It runs in the arena, so it needs no further RAM."""

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from rosec.backends import self_test
from rosec.backends.header import c_type, label
from rosec.backends.program import Program
from rosec.backends.status import Status
from rosec.dialects.arrays import Array


def files(program: Program) -> dict[str, bytes]:
    if not program.features.self_test:
        return {}
    lines = [f"/* {program.banner} */", f'#include "{program.name}.h"', "", *_function(program), ""]
    return {f"{program.name}_self_test.c": "\n".join(lines).encode()}


def _function(program: Program) -> Iterator[str]:
    _, arguments = self_test.stored_call(program)
    places = [f"{program.name}_{label(program, at)}()" for at in range(len(arguments))]
    yield f"int {program.name}_self_test(void) {{"
    steps, failure = [], program.status_name(Status.ERROR_SELF_TEST)
    for position, (each, place) in enumerate(zip(arguments, places, strict=True)):
        dtype, name = program.arguments[position].dtype, label(program, position)
        yield from _constant(name, each.values.view(dtype))
        if position == len(program.interface.inputs):
            steps.append(f"    {program.name}_run({', '.join(places)});")
        steps.append(f"    for (int32_t i = 0; i < {each.count}; i++) {{")
        got, wanted = f"{place}[i]", f"{name}[i]"
        if each.is_input:
            steps.append(f"        {got} = {wanted};")
        else:
            is_right = f"{got} == {wanted}"
            absolute = f"{name}_margin[i % {each.absolute.size}]"
            if each.absolute.any():
                yield from _constant(f"{name}_margin", each.absolute)
                is_right += f" || {absolute}"
            if each.is_real and each.absolute.any():
                size = f"({wanted} < 0 ? -{wanted} : {wanted})"
                most = f"{_numeral(each.relative[()])} * {size} + {absolute}"
                steps.append(f"        {c_type(dtype)} error = {got} - {wanted};")
                steps.append(f"        {c_type(dtype)} most = {most};")
                is_right = "-most <= error && error <= most"
            steps.append(f"        if (!({is_right})) return {failure};")
        steps.append("    }")
    yield from steps
    yield f"    return {program.status_name(Status.OK)};\n}}"


def _constant(name: str, values: Array) -> Iterator[str]:
    yield f"    static const {c_type(values.dtype)} {name}[] = {{"
    numbers, indent = ", ".join(map(_numeral, values)), " " * 8
    yield textwrap.fill(
        numbers, 96, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
    yield "    };"


def _numeral(value: Any) -> str:
    """Of a finite numpy scalar."""
    if value.dtype.kind == "f":
        return str(value) + ("f" if value.itemsize == 4 else "")
    if value.dtype == np.int64 and value == np.iinfo(np.int64).min:
        return "INT64_MIN"
    return str(int(value)) + ("u" if value.dtype.kind == "u" else "")
