"""`NAME.c`: the objects and the functions. The weights' numbers are in a file that it includes."""

from collections.abc import Collection, Iterable, Iterator

from rosec.backends import pragmas
from rosec.backends.c.expressions import numerals
from rosec.backends.c.helpers import HELPERS
from rosec.backends.c.microkernels import included
from rosec.backends.c.printer import OWN, CPrinter, Style
from rosec.backends.c.support import SUPPORT
from rosec.backends.header import WIDTH, c_comment, c_type, object_type, structure
from rosec.backends.library import Library, constants_read, purpose_of
from rosec.dialects import lib, scalar
from rosec.dialects.arrays import Array
from rosec.dialects.types import dtype_of

_AGAINST_A_GCC_BUG = """\
/* GCC 12 may base a loop's store on address 0, take that for a fault, and drop the whole call. */
#if defined(__GNUC__) && __GNUC__ >= 12 && !defined(__clang__)
#pragma GCC optimize("no-delete-null-pointer-checks")
#endif"""
_AGAINST_A_CLANG_BUG = (
    """\
/* With Helium's vectors of floats, clang 19 and 22 take NaN to be less than 0. */
#if defined(__clang__) && defined(__ARM_FEATURE_MVE)
#pragma clang attribute push(__attribute__((target("no-mve.fp"))), apply_to = function)
#endif""",
    """\
#if defined(__clang__) && defined(__ARM_FEATURE_MVE)
#pragma clang attribute pop
#endif""",
)
_REPRODUCIBLE = """\
/* The same bits at any batch size need sums in order, and no fused multiply-add. */
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__)
#error "--reproducible needs the flags of `make flags`, which turn fast-math off"
#elif defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
#else
#pragma STDC FP_CONTRACT OFF
#endif"""
AS_CPP = """\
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
HEADERS = {"stdio": ("fopen",), "stdlib": ("malloc",)}
"""Beside those that every file has, each with the routines that tell that it is needed."""


def sources(library: Library, style: Style, apart: Collection[lib.FuncOp] = ()) -> dict[str, str]:
    """Each function that is `apart` calls only exported ones, and gets a file of its own name."""
    functions = [each for each in library.defined if each not in apart]
    data, numbers = f"{library.name}_weights.inc", _constants(library, functions, is_placed=True)
    includes = [f'#include "{name}"' for name in (*included(library), *[data] * bool(numbers))]
    hook = library.hook_macro
    opening = [
        _AGAINST_A_GCC_BUG,
        _REPRODUCIBLE * library.options.reproducible,
        AS_CPP,
        _placement(library, style),
        f"#ifndef {hook}\n#define {hook}()\n#endif" * library.is_firmware,
        "\n".join(includes),
        pragmas.for_source(library),
        *objects(library),
    ]
    files = {f"{library.name}.c": _file(library, style, functions, opening)}
    if numbers:
        files[data] = "\n\n".join([f"/* {library.banner} */", *numbers]) + "\n"
    for function in apart:
        constants = _constants(library, [function], is_placed=False)
        files[f"{function.symbol}.c"] = _file(library, style, [function], [AS_CPP, *constants])
    return files


def _file(
    library: Library, style: Style, functions: Iterable[lib.FuncOp], opening: list[str]
) -> str:
    printers = [CPrinter(library, each, style) for each in functions]
    texts = [printer.text() for printer in printers]
    needs = {name for printer in printers for name in printer.needs}
    helpers = {name: text for name, text in (HELPERS | SUPPORT).items() if name in needs}
    if marks := pragmas.pragmas_of(library):
        on_device = pragmas.device_functions(library)
        there = {at for at, each in enumerate(printers) if each.function in on_device}
        texts = [marks.function(text) if at in there else text for at, text in enumerate(texts)]
        called = {name for at in there for name in printers[at].needs}
        helpers |= {name: marks.helper(helpers[name]) for name in called & helpers.keys()}
    headers = ["math", "string", *(name for name, told in HEADERS.items() if needs & {*told})]
    is_exposed = not style.has_vectors and any(_has_floats(each.function) for each in printers)
    before, after = _AGAINST_A_CLANG_BUG if is_exposed else ("", "")
    sections = [
        "\n".join([*c_comment(*library.provenance), f'#include "{library.name}.h"']),
        "\n".join(f"#include <{name}.h>" for name in sorted(headers)),
        before,
        *opening,
        *helpers.values(),
        *texts,
        after,
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _has_floats(function: lib.FuncOp) -> bool:
    applied = (op for op in function.walk() if isinstance(op, scalar.ApplyOp))
    return any(dtype_of(x).kind == "f" for op in applied for x in (*op.operands, op.result))


def _placement(library: Library, style: Style) -> str:
    """Macros that the user may define, and the alignment that vectors or microkernels need."""
    parts = ["weights", *(each for each in library.records if _is_placed(library, each))]
    macros = (f"{library.name.upper()}_{part.upper()}_PLACEMENT" for part in parts)
    alignment = lib.ALIGNMENT if style.has_vectors else "sizeof(int32_t)"
    return "".join(f"#ifndef {macro}\n#define {macro}\n#endif\n" for macro in macros) + (
        f"#ifdef __GNUC__\n#define ROSEC_ALIGNED __attribute__((aligned({alignment})))\n"
        "#else\n#define ROSEC_ALIGNED\n#endif"
    )


def _is_placed(library: Library, record: str) -> bool:
    """Whether the user may say where the library's own instance lies."""
    return record in ("arena", "state", *library.training_records) and library.has_own(record)


def objects(library: Library) -> Iterator[str]:
    for name, record in library.records.items():
        type, own = object_type(library, name), OWN.get(name, f"own_{name}")
        macro = f"{library.name.upper()}_{name.upper()}"
        is_in_header = name in ("state", *library.training_records)
        lines = [] if is_in_header else [structure(type.split()[-1], record)]
        if not library.has_own(name):
            yield "\n".join(lines)
            continue
        if record is library.image:
            yield "\n".join([*lines, f"static const {type} *{own};"])
            continue
        firsts = [field.first.array for field in record.fields.values() if field.first]
        placement, content = f" {macro}_PLACEMENT" * _is_placed(library, name), ""
        if any(any(first.tobytes()) for first in firsts):
            content = " = {{\n{}\n}}".format(
                "\n".join(f"{{\n{_rows(first)}\n}}," for first in firsts)
            )
        definition = f"static {type} {own}{placement}{content};"
        if name == "arena":
            lines.insert(
                0,
                f"/* All {macro}_BYTES of working memory, as an array of each element type. */",
            )
            lines += [f"#ifdef {macro}_SYMBOL", f"extern {type} {macro}_SYMBOL;"]
            definition = f"#define {own} {macro}_SYMBOL\n#else\n{definition}\n#endif"
        yield "\n".join([*lines, definition])


def _constants(library: Library, functions: Iterable[lib.FuncOp], is_placed: bool) -> list[str]:
    used = constants_read(functions)
    suffix = f" {library.name.upper()}_WEIGHTS_PLACEMENT ROSEC_ALIGNED" * is_placed
    ops = (op for symbol, op in library.constants.items() if symbol in used)
    return [constant(library, op, "static const", suffix) for op in ops]


def constant(library: Library, op: lib.ConstantOp, qualifiers: str, suffix: str = "") -> str:
    array, name = op.data.array, library.symbols[op.sym_name.data]
    head = f"{qualifiers} {c_type(array.dtype)} {name}[{max(1, array.size)}]{suffix} = {{"
    return "\n".join([*c_comment(purpose_of(op)), head, _rows(array), "};"])


def _rows(array: Array) -> str:
    texts = numerals(array) or ["0"]
    count = WIDTH // (max(map(len, texts)) + 2)
    return "\n".join(
        f"    {', '.join(texts[at : at + count])}," for at in range(0, len(texts), count)
    )
