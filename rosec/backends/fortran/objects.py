"""Fortran's own procedures for weights, state and the self-test, over the library's functions."""

from collections.abc import Iterator

from rosec.backends.fortran import spelling
from rosec.backends.fortran.declarations import STATUS, record_type
from rosec.backends.fortran.overloads import Generic
from rosec.backends.fortran.printer import procedure_name
from rosec.backends.fortran.text import Procedure, comment
from rosec.backends.library import Library
from rosec.dialects.callers import REALS
from rosec.dialects.status import MESSAGE_BYTES, Status
from rosec.dialects.types import dtype_of


def records_in(library: Library) -> list[str]:
    """Those of which a caller may have its own."""
    return [each for each in ("weights", "state") if each in library.records]


def public_names(library: Library) -> list[str]:
    return [f"{library.name}_{record}" for record in records_in(library)]


def parameter_count(library: Library) -> Iterator[str]:
    if library.parameters is not None:
        count = spelling.widened(str(library.parameter_count))
        yield ""
        yield f"integer, parameter, public :: {library.name.upper()}_PARAMETERS = {count}"


def definitions(library: Library) -> Iterator[str]:
    if "state" in library.records:
        size = f"{library.name.upper()}_STATE_BYTES = {library.state_bytes}"
        yield from ("", f"integer, parameter, public :: {size}")
    yield from parameter_count(library)
    if library.interface.parameters:
        yield from comment(
            "A set of weights. Assignment copies it, and leaving its scope frees it."
        )
        yield from (f"type :: {library.name}_weights", "  private")
        yield from (f"  {record_type(library, 'weights')}, allocatable :: set", "end type")


def generics(library: Library) -> list[Generic]:
    found = [*_weights(library)] if library.has_weights_file else []
    if "C reset" in library.roles:
        found.append(generic := Generic(library, f"{library.name}_reset"))
        generic.start("reset_own_state").call(callee_for(library, "C reset"), [])
    if "state" in library.records:
        found.append(generic := Generic(library, f"{library.name}_state_reset"))
        procedure = generic.start("reset_given_state", is_pure=True)
        procedure.dummy(f"{record_type(library, 'state')}, intent(inout)", "state")
        procedure.call(callee_for(library, "clear"), ["state"])
    if "C self_test" in library.roles:
        found.append(generic := Generic(library, f"{library.name}_self_test"))
        generic.take_stat(procedure := generic.start("run_self_test"))
        procedure.line(f"{STATUS} = {callee_for(library, 'C self_test')}()")
        generic.report(procedure)
    return [generic.finish() for generic in found]


def callee_for(library: Library, role: str) -> str:
    return procedure_name(library, library.roles[role])


def _weights(library: Library) -> Iterator[Generic]:
    def begin(suffix: str, intent: str) -> tuple[Generic, Procedure]:
        generic = Generic(library, f"{library.name}_{suffix}")
        return generic, add(generic, suffix, intent)

    def add(generic: Generic, wish: str, intent: str) -> Procedure:
        procedure = generic.start(f"{wish}_f90")
        if intent:
            procedure.dummy(f"type({library.name}_weights), intent({intent}), target", "weights")
        return procedure

    for suffix, role, intent in (
        ("init", "init", ""),
        ("weights_load", "load", "inout"),
        ("weights_save", "save", "in"),
    ):
        generic, procedure = begin(suffix, intent)
        procedure.dummy("character(*), intent(in)", "path")
        procedure.needs.add("c_string")
        _call(generic, procedure, role, ["c_string(path)"], "trim(path)")
        yield generic

    generic, procedure = begin("weights_from_bytes", "inout")
    procedure.dummy("integer(int8), intent(in), contiguous", "file_content", ":")
    _call(generic, procedure, "from_bytes", ["file_content", "size(file_content, kind=int64)"])
    for label, bounds in (("text", ""), ("characters", ":")):
        procedure = add(generic, f"weights_from_{label}", "inout")
        procedure.dummy("character(*), intent(in)", "file_content", bounds)
        length = "len(file_content, int64)" + " * size(file_content, kind=int64)" * bool(bounds)
        _call(generic, procedure, "from_bytes", ["transfer(file_content, [0_int8])", length])
    yield generic

    real = dtype_of(library.roles["get"].args[1])
    assert real in REALS
    for role, intent, other in (("get", "in", "out"), ("set", "inout", "in")):
        generic, procedure = begin(f"weights_{role}", intent)
        procedure.dummy(
            f"{spelling.element_type(real)}, intent({other}), contiguous", "parameters", ":"
        )
        check_flat(generic, procedure, "parameters")
        _call(generic, procedure, role, ["parameters"])
        yield generic

    generic, procedure = begin("weights_free", "inout")
    procedure.line("if (allocated(weights%set)) deallocate (weights%set)")
    yield generic


def check_flat(generic: Generic, procedure: Procedure, name: str) -> None:
    """That an argument has a number for each parameter."""
    count = f"{generic.library.name.upper()}_PARAMETERS"
    with procedure.leaving_if(f"size({name}, kind=int64) /= {count}"):
        shapes = [f"shape({name}, int64)", f"[int({count}, int64)]"]
        procedure.call("report_shape", [f'"{generic.name}: {name}"', *shapes, "stat", "errmsg"])


def start_message(procedure: Procedure) -> None:
    procedure.declarations.add("integer(int8)", f"message(0:{MESSAGE_BYTES - 1})")
    procedure.line("message(0) = 0")


def _call(
    generic: Generic, procedure: Procedure, role: str, arguments: list[str], subject: str = ""
) -> None:
    """A set that a failed call has allocated goes again, so that it is not taken for loaded."""
    library, callee = generic.library, callee_for(generic.library, role)
    generic.take_stat(procedure)
    if role in ("get", "save"):
        procedure.line(f"{STATUS} = {library.status_name(Status.ERROR_NOT_LOADED)}")
        procedure.line(
            f"if (allocated(weights%set)) call {callee}(weights%set, {arguments[0]}, {STATUS})"
        )
        generic.report(procedure, subject)
        return
    start_message(procedure)
    passed = ", ".join([*arguments, "message", STATUS])
    if role == "init":
        procedure.line(f"call {callee}({passed})")
    elif role != "set":
        procedure.declarations.add(
            f"{record_type(library, 'weights')}, allocatable, target", "fresh"
        )
        procedure.line(f"allocate (fresh, stat={STATUS})")
        procedure.line(f"{STATUS} = {library.status_name(Status.ERROR_MEMORY)}")
        procedure.line(f"if (allocated(fresh)) call {callee}(fresh, {passed})")
        is_done = f"{STATUS} == {library.status_name(Status.OK)}"
        procedure.line(f"if ({is_done}) call move_alloc(fresh, weights%set)")
    else:
        procedure.declarations.add("logical", "is_new")
        procedure.line("is_new = .not. allocated(weights%set)")
        procedure.line(f"if (is_new) allocate (weights%set, stat={STATUS})")
        procedure.line(f"{STATUS} = {library.status_name(Status.ERROR_MEMORY)}")
        with procedure.nested("if (allocated(weights%set)) then", "end if"):
            procedure.line(f"call {callee}(weights%set, {passed})")
            procedure.line(
                f"if (is_new .and. {STATUS} /= {library.status_name(Status.OK)}) "
                "deallocate (weights%set)"
            )
    generic.report(procedure, subject, "message")
