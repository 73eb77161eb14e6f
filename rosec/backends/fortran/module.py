"""`NAME.f90`: the interface first, then the ways in, the layers and their support.

The weights' numbers are in a file that it includes.
"""

from collections.abc import Iterable, Iterator

from rosec.backends.fortran import declarations, objects, rosenna, support, training
from rosec.backends.fortran.directives import OFFLOAD
from rosec.backends.fortran.generic import declared_axes, run_generic
from rosec.backends.fortran.overloads import Generic
from rosec.backends.fortran.printer import FortranPrinter
from rosec.backends.fortran.text import comment, fitted, indented
from rosec.backends.library import Library, purpose_of
from rosec.backends.names import comment_text
from rosec.dialects import lib
from rosec.dialects.status import Status


def sources(library: Library) -> dict[str, str]:
    generics = [*(run_generic(library, way) for way in library.ways), *objects.generics(library)]
    generics += training.generics(library)
    procedures = [each for generic in generics for each in (*generic.specifics, *generic.helpers)]
    procedures += (FortranPrinter(library, each).procedure() for each in library.top_down)
    needs = {name for procedure in procedures for name in procedure.needs}
    records, numbers = (
        [*declarations.records(library, needs)],
        [*declarations.constants(library, needs)],
    )
    offload = OFFLOAD.get(library.options.offload or "")
    on_device = f"{offload.sentinel} {offload.routine}" if offload else ""
    helpers = support.needed(library, [*needs, *["checked_build"] * library.options.reproducible])
    code = [line for each in procedures for line in ("", *each.lines(on_device))]
    code += (line for each in helpers.procedures for line in ("", *each.lines(library, on_device)))
    externals = (f for f in library.functions.values() if f.linkage == lib.Linkage.EXTERNAL)
    interfaces = [
        *(line for f in externals for line in declarations.external(library, f)),
        *helpers.interfaces,
    ]
    if offload:
        numbers += (
            f"{offload.sentinel} {offload.constant.format(library.symbols[c])}"
            for c in library.constants
        )
    public = [*(generic.name for generic in generics), *rosenna.callees(library).values()]
    data = f"{library.name}_weights.inc"
    declared = [
        *(["", *helpers.constants] if helpers.constants else []),
        *records,
        *objects.definitions(library),
        *training.definitions(library),
        *(["", "interface", *indented(interfaces), "end interface"] if interfaces else []),
        *(["", f'include "{data}"'] if numbers else []),
    ]
    public += objects.public_names(library)
    text = module_text(library, usage(library), public, generics, declared, code)
    files = {f"{library.name}.f90": text}
    return files | ({data: _text([*comment(library.banner), *numbers])} if numbers else {})


def module_text(
    library: Library,
    paragraphs: Iterable[str],
    public: Iterable[str],
    generics: Iterable[Generic],
    declared: Iterable[str],
    code: Iterable[str],
) -> str:
    """`declared` follows the statuses and the generic interfaces."""
    specification = [
        "use, intrinsic :: iso_c_binding",
        "use, intrinsic :: iso_fortran_env",
        "implicit none",
        "private",
        f"public :: {', '.join(dict.fromkeys(public))}",
        "",
        *(f"integer, parameter, public :: {library.status_name(s)} = {s.value}" for s in Status),
        *(line for generic in generics for line in ("", *generic.interface())),
        *declared,
    ]
    lines = [
        *(line for paragraph in library.provenance for line in comment(paragraph)),
        *(line for each in paragraphs for line in comment(each) or "!"),
        f"module {library.name}",
        *indented(specification),
        "",
        "contains",
        *indented(code),
        "",
        f"end module {library.name}",
    ]
    return _text(lines)


def _text(lines: Iterable[str]) -> str:
    return "".join(f"{part}\n" for line in lines for part in fitted(line))


def usage(library: Library) -> Iterator[str]:
    """Paragraphs on how to call it, with empty ones between groups."""
    optional = ["stat", "errmsg", *(library.object_name(r) for r in objects.records_in(library))]
    for way, interface in library.ways.items():
        if way.startswith("run_"):
            continue
        function, names = library.roles[f"C {way}"], library.argument_names(interface)
        tail = " ".join(f"[, {each}]" for each in optional)
        yield from ("", f"call {function.symbol}({', '.join(names)} {tail})")
        yield from (*[purpose_of(function)] * (way != "run"), "")
        for position, (name, argument) in enumerate(zip(names, interface.arguments, strict=True)):
            extents = [argument.shape[axis] for axis in declared_axes(library, argument)]
            array = name + (f"({library.extents_text(interface, extents)})" if extents else "")
            role = "input" if position < len(interface.inputs) else "output"
            yield comment_text(f"{array} is the {argument.dtype} {role} '{argument.name}'.")
