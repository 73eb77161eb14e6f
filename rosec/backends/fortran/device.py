"""`NAME.f90` of the `gpu` target: a module over the C functions, for arrays on the device."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rosec.backends.fortran import spelling, support
from rosec.backends.fortran.declarations import STATUS
from rosec.backends.fortran.generic import Specific, forms_of, has_many_arguments, misfit_describer
from rosec.backends.fortran.module import module_text
from rosec.backends.fortran.objects import parameter_count
from rosec.backends.fortran.overloads import Generic
from rosec.backends.fortran.spelling import INDEX
from rosec.backends.fortran.text import Procedure, comment, indented, string
from rosec.backends.library import Library
from rosec.backends.names import comment_text
from rosec.dialects.interface import Interface
from rosec.dialects.status import MESSAGE_BYTES, Status
from rosec.dialects.syntax import DType
from rosec.dialects.types import dtype_of
from rosec.errors import UsageError

_ADDRESS = "type(c_ptr), value"
_SIZE = "integer(c_int64_t), value"
_BYTES = "integer(c_int8_t), intent(in), dimension(*)"


def source(library: Library) -> str:
    if library.options.layout != "reversed":
        raise UsageError("--layout=onnx needs copies, which a call on a GPU does not make")
    bindings = _Bindings(library)
    generics = [*(_run_generic(bindings, way) for way in library.ways), _status_generic(bindings)]
    generics += _weights_generics(bindings) if library.has_weights_file else ()
    procedures = [each for generic in generics for each in (*generic.specifics, *generic.helpers)]
    helpers = support.needed(library, {name for each in procedures for name in each.needs})
    code = [line for each in procedures for line in ("", *each.lines())]
    code += (line for each in helpers.procedures for line in ("", *each.lines(library, "")))
    declared = [
        *(["", *helpers.constants] if helpers.constants else []),
        *parameter_count(library),
        *_weights_type(library),
        *("", "interface", *indented([*bindings.lines(), *helpers.interfaces]), "end interface"),
    ]
    public = (generic.name for generic in generics)
    return module_text(library, _usage(library), public, generics, declared, code)


def _usage(library: Library) -> Iterator[str]:
    objects = [*["weights"] * library.has_weights_file, "stream"]
    tail = " ".join(f"[, {x}]" for x in ("stat", "errmsg", *map(library.object_name, objects)))
    for way, interface in library.ways.items():
        names, call = library.argument_names(interface), f"call {library.name}_{way}_device"
        yield from ("", f"{call}({', '.join(names)} {tail})")
        yield f"{call}({', '.join([*library.size_names(interface).values(), *names])} {tail})"
        for position, (name, argument) in enumerate(zip(names, interface.arguments, strict=True)):
            extents = library.extents_text(interface, argument.shape[::-1])
            role = "input" if position < len(interface.inputs) else "output"
            array = name + f"({extents})" * bool(extents)
            yield comment_text(f"{array} is the {argument.dtype} {role} '{argument.name}'.")
    yield ""
    yield (
        "The first form takes contiguous arrays on the device, as inside OpenMP's use_device_addr "
        "or OpenACC's host_data use_device. The second takes their addresses as type(c_ptr). "
        f"Neither waits: call {library.name}_device_status does, and reports what kernels met."
    )


class _Bindings:
    """The C functions that the module calls."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self._procedures: dict[str, Procedure] = {}

    def call(self, suffix: str, *arguments: tuple[str, str], has_status: bool = True) -> str:
        """A reference to `NAME_suffix`. Each argument is its attributes there, and its value."""
        if suffix not in self._procedures:
            name = self.library.scope.claim(f"c_{suffix}")
            procedure = Procedure(name, kind="function" if has_status else "subroutine")
            procedure.is_interface = True
            procedure.suffix = f' bind(c, name="{self.library.name}_{suffix}")'
            for number, (attributes, _) in enumerate(arguments, 1):
                procedure.dummy(attributes, f"a{number}")
            if has_status:
                procedure.declarations.add("integer(c_int)", name)
            self._procedures[suffix] = procedure
        return f"{self._procedures[suffix].name}({', '.join(value for _, value in arguments)})"

    def lines(self) -> list[str]:
        return [line for each in self._procedures.values() for line in each.lines()]


def _take_stream(library: Library, procedure: Procedure) -> tuple[str, str]:
    stream, chosen = library.object_name("stream"), library.object_name("chosen_stream")
    procedure.dummy("type(c_ptr), intent(in), optional", stream)
    procedure.declarations.add("type(c_ptr)", chosen)
    procedure.line(f"{chosen} = c_null_ptr")
    procedure.line(f"if (present({stream})) {chosen} = {stream}")
    return _ADDRESS, chosen


def _launch(
    bindings: _Bindings, procedure: Procedure, way: str, sizes: Sequence[str], arrays: Sequence[str]
) -> None:
    library = bindings.library
    arguments = [*((_SIZE, each) for each in sizes), *((_ADDRESS, each) for each in arrays)]
    arguments.append(_take_stream(library, procedure))
    with_own = f"{STATUS} = {bindings.call(f'{way}_device', *arguments)}"
    if not library.has_weights_file:
        procedure.line(with_own)
        return
    weights = library.object_name("weights")
    objects = (_ADDRESS, f"{weights}%set"), (_ADDRESS, "c_null_ptr")
    with procedure.nested(f"if (.not. present({weights})) then", None):
        procedure.line(with_own)
    with procedure.nested(f"else if (c_associated({weights}%set)) then", None):
        procedure.line(f"{STATUS} = {bindings.call(f'{way}_device_with', *objects, *arguments)}")
    with procedure.nested("else", "end if"):
        procedure.line(f"{STATUS} = {library.status_name(Status.ERROR_NOT_LOADED)}")


class _OnArrays(Specific):
    """It reads the arrays' descriptors, and never their elements."""

    bindings: _Bindings

    def _declare(self, position: int, real: DType | None) -> str:
        name, argument = self._names[position], self._interface.arguments[position]
        # With `contiguous` or `intent(out)`, a compiler may copy or clear the array on the host.
        intent = "in" if position < len(self._interface.inputs) else "inout"
        attributes = f"{spelling.element_type(argument.dtype)}, intent({intent}), target"
        self._procedure.dummy(attributes, name, ", ".join(":" * len(self._form.shapes[position])))
        return name

    def _call(self, role: str, arguments: list[str], state: list[str]) -> None:
        arrays = [name for name, shape in zip(self._names, self._form.shapes, strict=True) if shape]
        if gaps := [f"(size({x}, kind=int64) > 1 .and. .not. is_contiguous({x}))" for x in arrays]:
            with self._procedure.leaving_if(" .or. ".join(gaps)):
                self._refuse(string("an array is not contiguous"))
        sizes = arguments[: len(self._form.sizes)]
        _launch(self.bindings, self._procedure, role, sizes, [f"c_loc({x})" for x in self._names])


def _run_generic(bindings: _Bindings, way: str) -> Generic:
    library = bindings.library
    generic, interface = Generic(library, f"{library.name}_{way}_device"), library.ways[way]
    # Nothing is transposed, so a Jacobian's axes are reversed like any others.
    interface = replace(interface, outputs=(*(replace(x, block=None) for x in interface.outputs),))
    if is_long := has_many_arguments(interface):
        generic.helpers.append(misfit_describer(library, way, interface))
    for is_wide in (False, True)[: 1 + is_long]:
        for form in forms_of(library, interface):
            procedure = generic.start(f"{way}_{form.label}" + "_w" * is_wide)
            specific = _OnArrays(generic, interface, form, procedure)
            specific.bindings = bindings
            specific.fill(way, None, False, is_wide)
        for kind in ("int64", "int32")[: 1 + bool(interface.dims)]:
            _add_on_addresses(bindings, generic, way, interface, kind, is_wide)
    return generic if is_long else generic.finish()


def _add_on_addresses(
    bindings: _Bindings, generic: Generic, way: str, interface: Interface, kind: str, is_wide: bool
) -> None:
    library = bindings.library
    procedure = generic.start(f"{way}_addresses_{kind}" + "_w" * is_wide)
    sizes, arrays = library.size_names(interface).values(), library.argument_names(interface)
    for size in sizes:
        procedure.dummy(f"integer({kind}), intent(in)", size)
    for array in arrays:
        procedure.dummy("type(c_ptr), intent(in)", array)
    generic.take_stat(procedure, is_wide)
    if library.has_weights_file:
        attributes = f"type({library.name}_weights), intent(in), optional"
        procedure.dummy(attributes, library.object_name("weights"))
    _launch(bindings, procedure, way, [f"int({size}, int64)" for size in sizes], arrays)
    generic.report(procedure)


def _status_generic(bindings: _Bindings) -> Generic:
    generic = Generic(bindings.library, f"{bindings.library.name}_device_status")
    generic.take_stat(procedure := generic.start("wait_for_device"))
    stream = _take_stream(bindings.library, procedure)
    procedure.line(f"{STATUS} = {bindings.call('device_status', stream)}")
    generic.report(procedure)
    return generic.finish()


def _weights_type(library: Library) -> Iterator[str]:
    if library.interface.parameters:
        name = library.name
        yield from comment(
            f"Refers to a set of weights on the device, which lasts until {name}_weights_free."
        )
        yield from (f"type, public :: {name}_weights", "  private")
        yield from ("  type(c_ptr) :: set = c_null_ptr", "end type")


def _weights_generics(bindings: _Bindings) -> list[Generic]:
    library, generics = bindings.library, list[Generic]()
    held, path = (_ADDRESS, "weights%set"), (_BYTES, "c_string(path)")
    is_done = f"{STATUS} == {library.status_name(Status.OK)}"
    free = f"call {bindings.call('weights_free', held, has_status=False)}"

    def begin(suffix: str, intent: str, argument: tuple[str, str, str] | None) -> Procedure:
        generics.append(generic := Generic(library, f"{library.name}_{suffix}"))
        procedure = generic.start(f"{suffix}_f90")
        if intent:
            procedure.dummy(f"type({library.name}_weights), intent({intent})", "weights")
        if argument:
            procedure.dummy(*argument)
            procedure.needs.update(["c_string"] * (argument[1] == "path"))
            generic.take_stat(procedure)
        return procedure

    def create(procedure: Procedure, suffix: str, *arguments: tuple[str, str]) -> None:
        procedure.declarations.add("type(c_ptr)", "fresh")
        fresh = "type(c_ptr), intent(inout)", "fresh"
        procedure.line("fresh = c_null_ptr")
        procedure.line(f"{STATUS} = {bindings.call(suffix, fresh, *arguments)}")
        with procedure.nested(f"if ({is_done}) then", "end if"):
            procedure.line(free)
            procedure.line("weights%set = fresh")

    def use(procedure: Procedure, suffix: str, argument: tuple[str, str]) -> None:
        """To C, a null set would mean the library's own."""
        procedure.line(f"{STATUS} = {library.status_name(Status.ERROR_NOT_LOADED)}")
        call = bindings.call(suffix, held, argument)
        procedure.line(f"if (c_associated(weights%set)) {STATUS} = {call}")

    def report_loading(procedure: Procedure) -> None:
        procedure.declarations.add("integer(int8)", f"message({MESSAGE_BYTES})")
        message = "integer(c_int8_t), intent(inout), dimension(*)", "message"
        procedure.line("message(1) = 0")
        with procedure.nested(f"if (.not. {is_done}) then", "end if"):
            explained = bindings.call("weights_explain", path, message)
            procedure.line(f"if ({explained} /= {STATUS}) message(1) = 0")
        generics[-1].report(procedure, "trim(path)", "message")

    named = "character(*), intent(in)", "path", ""
    procedure = begin("init", "", named)
    procedure.line(f"{STATUS} = {bindings.call('init', path)}")
    report_loading(procedure)

    create(procedure := begin("weights_load", "inout", named), "weights_load", path)
    report_loading(procedure)

    content = "integer(int8), intent(in), contiguous", "file_content", ":"
    procedure = begin("weights_from_bytes", "inout", content)
    size = _SIZE, "size(file_content, kind=int64)"
    create(procedure, "weights_from_bytes", (_BYTES, "file_content"), size)
    generics[-1].report(procedure)

    use(procedure := begin("weights_save", "in", named), "weights_save", path)
    generics[-1].report(procedure, "trim(path)")

    real = dtype_of(library.functions[f"{library.name}_weights_get"].args[1])
    count = f"{library.name.upper()}_PARAMETERS"
    for suffix, intent, other in (("weights_get", "in", "out"), ("weights_set", "inout", "in")):
        attributes = f"{spelling.interoperable_type(real)}, intent({other})"
        procedure = begin(suffix, intent, (f"{attributes}, contiguous", "parameters", ":"))
        with procedure.leaving_if(f"size(parameters, kind=int64) /= {count}"):
            subject, needed = string(f"{generics[-1].name}: parameters"), f"[{INDEX} :: {count}]"
            generics[-1].fail(
                procedure, "report_shape", subject, "shape(parameters, int64)", needed
            )
        use(procedure, suffix, (f"{attributes}, dimension(*)", "parameters"))
        generics[-1].report(procedure)

    procedure = begin("weights_free", "inout", None)
    procedure.line(free)
    procedure.line("weights%set = c_null_ptr")
    return [generic.finish() for generic in generics]
