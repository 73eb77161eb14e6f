"""`NAME.c`: the weights, the arena, a function for each layer, and the entry points."""

import re
from collections.abc import Iterator

from xdsl.ir import SSAValue

from rosec.backends.c.expressions import numerals
from rosec.backends.c.helpers import HELPERS
from rosec.backends.c.microkernels import included
from rosec.backends.c.printer import CPrinter, array_declaration
from rosec.backends.header import accessor_signature, c_signature, c_type, run_signature
from rosec.backends.library import Library
from rosec.backends.program import Program, byte_size
from rosec.backends.routine import Routine
from rosec.backends.status import Status
from rosec.dialects import loop
from rosec.dialects.arrays import Array
from rosec.dialects.syntax import DTYPE_NAMES
from rosec.dialects.types import dtype_of
from rosec.errors import NotLoweredError, RosecError

_ARENA = "scratch_arena"
_LINE_WIDTH = 96
_LARGEST_OBJECT = 2**31 - 1
_AGAINST_A_GCC_BUG = """\
/* GCC 12 may base a loop's store on address 0, take that for a fault, and drop the whole call. */
#if defined(__GNUC__) && __GNUC__ >= 12 && !defined(__clang__)
#pragma GCC optimize("no-delete-null-pointer-checks")
#endif"""
_AS_CPP = """\
/* C++ lacks restrict, and had designators only as an extension before 2020. */
#ifdef __cplusplus
#define restrict __restrict
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wc++20-designator"
#elif defined(__GNUC__) && __GNUC__ >= 12
#pragma GCC diagnostic ignored "-Wc++20-extensions"
#elif defined(__GNUC__)
#pragma GCC diagnostic ignored "-Wpedantic"
#endif
#endif"""


def source(library: Library) -> str:
    _check_fits(library)
    functions = []
    for program in library.programs:
        functions += [
            *(_kernel(program, each) for each in program.kernels),
            *_entry_points(program),
        ]
    called = {name for function in functions for name in re.findall(r"(\w+)\(", function)}
    headers = (f"#include <{name}.h>" for name in ("math", "stdbool", "stdint", "string"))
    sections = [
        f'/* {library.banner} */\n#include "{library.name}.h"',
        _AGAINST_A_GCC_BUG,
        "\n".join(headers),
        *filter(None, ["\n".join(f'#include "{name}"' for name in included(library))]),
        _AS_CPP,
        _placement(library),
        *_arena(library),
        *(definition for name, definition in HELPERS.items() if name in called),
        *(_constant(library, name, op.data.array) for name, op in library.constants.items()),
        *_state(library),
        *functions,
    ]
    return "\n\n".join(sections) + "\n"


def _check_fits(library: Library) -> None:
    for program in library.programs:
        if program.interface.dims or len(_places(program)) != len(program.arguments):
            raise NotLoweredError("C needs fixed shapes, and plan-memory{arena=true} first")
    ram, most = library.arena_bytes + library.state_bytes, library.features.max_ram
    if (needed := ram + library.weight_bytes) > _LARGEST_OBJECT:
        raise RosecError(
            f"the arena and the weights take {needed:,} bytes, which no microcontroller can "
            "address; choose smaller shapes or a host target"
        )
    if most is not None and ram > most:
        raise RosecError(
            f"the arena of all functions needs {library.arena_bytes:,} bytes and the state "
            f"{library.state_bytes:,}, and --max-ram is {most:,}"
        )


def _places(program: Program) -> list[SSAValue]:
    """The views of the arena that hold the inputs and outputs, in their order."""
    views = (op for op in program.entry.body.ops if isinstance(op, loop.ViewOp))
    found = {op.argument.data: op.result for op in views if op.argument is not None}
    return [found[position] for position in sorted(found)]


def _placement(library: Library) -> str:
    """Macros that the user may define, and the alignment that microkernels need."""
    macros = (f"{library.name.upper()}_{part}_PLACEMENT" for part in ("ARENA", "WEIGHTS"))
    return "".join(f"#ifndef {macro}\n#define {macro}\n#endif\n" for macro in macros) + (
        "#ifdef __GNUC__\n#define ROSEC_ALIGNED __attribute__((aligned(sizeof(int32_t))))\n"
        "#else\n#define ROSEC_ALIGNED\n#endif"
    )


def _arena(library: Library) -> Iterator[str]:
    pools = library.arena
    members = "".join(f"    {array_declaration(DTYPE_NAMES[dtype_of(p)], p)};\n" for p in pools)
    if pools:
        upper = library.name.upper()
        yield (
            f"/* All {upper}_ARENA_BYTES of working memory, with an array for each type of "
            f"element. */\nstruct ROSEC_ALIGNED arena {{\n{members}}};\n"
            f"#ifdef {upper}_ARENA_SYMBOL\n"
            f"extern struct arena {upper}_ARENA_SYMBOL;\n"
            f"#define {_ARENA} {upper}_ARENA_SYMBOL\n#else\n"
            f"static struct arena {_ARENA} {upper}_ARENA_PLACEMENT;\n#endif"
        )


def _constant(library: Library, name: str, array: Array) -> str:
    placement = f" {library.name.upper()}_WEIGHTS_PLACEMENT"
    return _definition("static const", name, array, placement, numerals(array))


def _definition(storage: str, name: str, array: Array, placement: str, texts: list[str]) -> str:
    texts = texts or ["0"]
    count = _LINE_WIDTH // (max(map(len, texts)) + 2)
    rows = (", ".join(texts[start : start + count]) for start in range(0, len(texts), count))
    declaration = f"{storage} {c_type(array.dtype)} {name}[{max(1, array.size)}]{placement}"
    declaration += " ROSEC_ALIGNED" * (array.itemsize < 4)
    return "\n".join([f"{declaration} = {{", *(f"    {row}," for row in rows), "};"])


def _state(library: Library) -> Iterator[str]:
    """It lies outside the arena, which other models may use between two runs."""
    resets = []
    for name, op in library.variables.items():
        array = op.data.array
        yield _definition("static", name, array, "", numerals(array) * any(array.tobytes()))
        if op.is_uniform:
            resets.append(f"memset({name}, {array.tobytes()[0]}, sizeof {name});")
        else:
            yield _constant(library, first := library.scope.claim(f"first_{name}"), array)
            resets.append(f"memcpy({name}, {first}, sizeof {name});")
    if library.has_reset:
        body = "".join(f"    {line}\n" for line in resets)
        yield f"void {library.name}_reset(void) {{\n{body}}}"


def _kernel(program: Program, kernel: Routine) -> str:
    printer = CPrinter(program, kernel)
    parameters = [printer.parameter(argument) for argument in kernel.arguments]
    printer.body()
    signature = c_signature(f"static void {program.kernel_names[kernel]}", parameters)
    return "\n".join([f"/* {program.title_of(kernel)} */", f"{signature} {{", *printer.lines, "}"])


def _entry_points(program: Program) -> Iterator[str]:
    printer = CPrinter(program, program.entry)
    printer.names |= {pool: f"{_ARENA}.{DTYPE_NAMES[dtype_of(pool)]}" for pool in program.pools}
    places = _places(program)
    addresses = []
    for position, (argument, place) in enumerate(zip(program.arguments, places, strict=True)):
        # Unsigned integers and float16 lie in signed integers, which C lets them alias.
        pointer = "" if argument.dtype == dtype_of(place) else f"({c_type(argument.dtype)} *)"
        addresses.append(pointer + printer.address(place))
        yield f"{accessor_signature(program, position)} {{ return {addresses[-1]}; }}"

    def copy(position: int) -> None:
        name, address = program.argument_names[position], addresses[position]
        to, origin = (address, name) if program.is_input(position) else (name, address)
        if size := byte_size(places[position]):
            with printer.nested(f"if ({name} != {address})", None):
                printer.line(f"memcpy({to}, {origin}, {size});")
        else:
            printer.line(f"(void){name};")

    inputs = len(program.interface.inputs)
    for position in range(inputs):
        copy(position)
    printer.body()
    for position in range(inputs, len(places)):
        copy(position)
    printer.line(f"return {program.status_name(Status.OK)};")
    yield "\n".join([f"{run_signature(program)} {{", *printer.lines, "}"])
