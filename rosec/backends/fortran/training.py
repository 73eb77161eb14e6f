"""Fortran's own procedures for an optimiser, over the library's functions."""

from collections.abc import Iterable, Iterator

from rosec.backends.fortran import spelling
from rosec.backends.fortran.declarations import STATUS, record_type
from rosec.backends.fortran.objects import callee_for, check_flat, start_message
from rosec.backends.fortran.overloads import Generic
from rosec.backends.fortran.text import Procedure, comment, string
from rosec.backends.library import Library
from rosec.dialects.callers import REALS
from rosec.dialects.status import Status
from rosec.dialects.syntax import DType
from rosec.dialects.training import OPTIMIZER, STEPS, Method, Setting
from rosec.dialects.types import dtype_of

_NUMBERS = ("real(real32)", "real(real64)", "integer(int32)", "integer(int64)")
"""What a setting may be given as. Optional arguments could not tell specifics apart."""
_SET, _NAME = "optimizer%set", "setting_name"


def definitions(library: Library) -> Iterator[str]:
    if library.has_optimizer:
        yield from ("", *comment("Assignment copies an optimiser, and leaving its scope frees it."))
        yield from (f"type, public :: {library.name}_optimizer", "  private")
        yield from (f"  {record_type(library, OPTIMIZER)}, allocatable :: set", "end type")


def generics(library: Library) -> list[Generic]:
    return [each.finish() for each in _Writing(library).all()] if library.has_optimizer else []


class _Writing:
    def __init__(self, library: Library) -> None:
        self._library, self._ok = library, library.status_name(Status.OK)
        self._give, self._take = self._transfer(is_changing=True), self._transfer(is_changing=False)

    def all(self) -> Iterator[Generic]:
        yield from map(self._new, Method)
        yield from (self._set(), self._get(), self._step(), self._save(), self._load())
        generic, procedure = self._begin("optimizer_free", "inout")
        procedure.line(f"if (allocated({_SET})) deallocate ({_SET})")
        yield generic

    def _begin(self, suffix: str, intent: str) -> tuple[Generic, Procedure]:
        generic = Generic(self._library, f"{self._library.name}_{suffix}")
        return generic, self._specific(generic, suffix, intent)

    def _specific(self, generic: Generic, wish: str, intent: str) -> Procedure:
        procedure = generic.start(f"{wish}_f90")
        attributes = f"type({self._library.name}_optimizer), intent({intent}), target"
        procedure.dummy(attributes, OPTIMIZER)
        return procedure

    def _status(self, status: Status) -> str:
        return f"{STATUS} = {self._library.status_name(status)}"

    def _call(self, role: str, *arguments: str) -> str:
        return f"call {callee_for(self._library, role)}({', '.join([*arguments, STATUS])})"

    def _transfer(self, is_changing: bool) -> Procedure:
        """Of one optional setting, unless an earlier one has failed."""
        wish, intents = ("give", ("inout", "in")) if is_changing else ("take", ("in", "inout"))
        procedure = Procedure(self._library.scope.claim(f"{wish}_setting"), kind="subroutine")
        procedure.dummy(f"{record_type(self._library, OPTIMIZER)}, intent({intents[0]})", "set")
        procedure.dummy(f"{spelling.INDEX}, intent(in)", "setting")
        procedure.dummy("character(*), intent(in)", "label")
        procedure.dummy(f"class(*), intent({intents[1]}), optional", "value")
        procedure.dummy("character(*), intent(inout)", _NAME)
        procedure.dummy("integer(int32), intent(inout)", STATUS)
        procedure.declarations.add("real(real64)", "number(1)")
        procedure.line(f"if ({STATUS} /= {self._ok} .or. .not. present(value)) return")
        procedure.line(f"{_NAME} = label")
        procedure.line("number = 0")
        if not is_changing:
            procedure.line(self._call("read setting", "set", "setting", "number"))
            procedure.line(f"if ({STATUS} /= {self._ok}) return")
        with procedure.nested("select type (value)", "end select"):
            for type in _NUMBERS:
                converted = type.replace("integer", "int").replace("(", "(number(1), ")
                copy = "number = real(value, real64)" if is_changing else f"value = {converted}"
                procedure.line(f"type is ({type}); {copy}")
            procedure.line(f"class default; {self._status(Status.ERROR_SETTING)}")
        if is_changing:
            change = self._call("change setting", "set", "setting", "number(1)")
            procedure.line(f"if ({STATUS} == {self._ok}) {change}")
        return procedure

    def _take_settings(
        self, generic: Generic, procedure: Procedure, names: Iterable[str], intent: str
    ) -> None:
        for name in names:
            procedure.dummy(f"class(*), intent({intent}), optional", name)
        generic.take_stat(procedure)
        procedure.declarations.add("character(16)", _NAME)
        procedure.line(f"{_NAME} = {string(OPTIMIZER)}")

    def _pass_settings(
        self, procedure: Procedure, helper: Procedure, set: str, settings: dict[str, int]
    ) -> None:
        procedure.line(self._status(Status.OK))
        for name, number in settings.items():
            procedure.call(helper.name, [set, f"{number}_int64", string(name), name, _NAME, STATUS])

    def _allocate(self, procedure: Procedure, record: str) -> str:
        name = f"fresh_{record}"
        procedure.declarations.add(
            f"{record_type(self._library, record)}, allocatable, target", name
        )
        procedure.line(f"allocate ({name}, stat={STATUS})")
        procedure.line(self._status(Status.ERROR_MEMORY))
        return name

    def _new(self, method: Method) -> Generic:
        generic, procedure = self._begin(method.name.lower(), "inout")
        self._take_settings(generic, procedure, settings := _named(method.defaults), "in")
        fresh = self._allocate(procedure, OPTIMIZER)
        with procedure.nested(f"if (allocated({fresh})) then", "end if"):
            start = callee_for(self._library, "start optimizer")
            procedure.call(start, [fresh, f"{method.value}_int64"])
            self._pass_settings(procedure, self._give, fresh, settings)
        procedure.line(f"if ({STATUS} == {self._ok}) call move_alloc({fresh}, {_SET})")
        generic.report(procedure, f"trim({_NAME})")
        return generic

    def _set(self) -> Generic:
        generic, procedure = self._begin("optimizer_set", "inout")
        generic.helpers.append(self._give)
        self._take_settings(generic, procedure, _named(Setting), "in")
        procedure.declarations.add("real(real64)", f"before({len(Setting)})")
        procedure.line(self._status(Status.ERROR_SETTING))
        with procedure.nested(f"if (allocated({_SET})) then", "end if"):
            procedure.line(f"before = {_SET}%settings")
            self._pass_settings(procedure, self._give, _SET, _named(Setting))
            procedure.line(f"if ({STATUS} /= {self._ok}) {_SET}%settings = before")
        generic.report(procedure, f"trim({_NAME})")
        return generic

    def _get(self) -> Generic:
        generic, procedure = self._begin("optimizer_get", "in")
        generic.helpers.append(self._take)
        settings = _named(Setting) | {"steps": STEPS}
        self._take_settings(generic, procedure, settings, "inout")
        procedure.line(self._status(Status.ERROR_SETTING))
        with procedure.nested(f"if (allocated({_SET})) then", "end if"):
            self._pass_settings(procedure, self._take, _SET, settings)
        generic.report(procedure, f"trim({_NAME})")
        return generic

    def _take_weights(self, generic: Generic, procedure: Procedure, intent: str) -> None:
        generic.take_stat(procedure)
        attributes = f"type({self._library.name}_weights), intent({intent}), optional, target"
        procedure.dummy(attributes, "weights")

    def _on_weights(self, procedure: Procedure, role: str, argument: str) -> None:
        branches = {
            f"if (.not. allocated({_SET})) then": self._status(Status.ERROR_SETTING),
            "else if (.not. present(weights)) then": self._call(f"{role} own", _SET, argument),
            "else if (allocated(weights%set)) then": self._call(
                role, _SET, "weights%set", argument
            ),
            "else": self._status(Status.ERROR_NOT_LOADED),
        }
        for opening, statement in branches.items():
            with procedure.nested(opening, "end if" if opening == "else" else None):
                procedure.line(statement)

    def _step(self) -> Generic:
        """A gradient has the kind of the caller's other reals, and maybe not the model's."""
        generic = Generic(self._library, f"{self._library.name}_step")
        for real in REALS:
            procedure = self._specific(generic, f"step_{spelling.kind(real)}", "inout")
            procedure.dummy(
                f"{spelling.element_type(real)}, intent(in), contiguous", "gradient", ":"
            )
            self._take_weights(generic, procedure, "inout")
            check_flat(generic, procedure, "gradient")
            if real == (own := dtype_of(self._library.roles["step"].args[-1])):
                self._on_weights(procedure, "step", "gradient")
            else:
                self._step_converted(procedure, own)
            generic.report(procedure)
        return generic

    def _step_converted(self, procedure: Procedure, own: DType) -> None:
        procedure.declarations.add(f"{spelling.element_type(own)}, allocatable", "converted(:)")
        procedure.line(f"allocate (converted(size(gradient, kind=int64)), stat={STATUS})")
        procedure.line(self._status(Status.ERROR_MEMORY))
        with procedure.nested("if (allocated(converted)) then", "end if"):
            procedure.line(f"converted(:) = real(gradient, {spelling.kind(own)})")
            self._on_weights(procedure, "step", "converted")

    def _with_path(self, suffix: str, intent: str) -> tuple[Generic, Procedure]:
        generic, procedure = self._begin(suffix, intent)
        procedure.dummy("character(*), intent(in)", "path")
        procedure.needs.add("c_string")
        self._take_weights(generic, procedure, intent)
        return generic, procedure

    def _save(self) -> Generic:
        generic, procedure = self._with_path("checkpoint_save", "in")
        self._on_weights(procedure, "save checkpoint", "c_string(path)")
        generic.report(procedure, "trim(path)")
        return generic

    def _load(self) -> Generic:
        generic, procedure = self._with_path("checkpoint_load", "inout")
        start_message(procedure)
        fresh, rest = self._allocate(procedure, OPTIMIZER), ("c_string(path)", "message")
        with procedure.nested(f"if (allocated({fresh}) .and. present(weights)) then", None):
            weights = self._allocate(procedure, "weights")
            load = self._call("load checkpoint", fresh, weights, *rest)
            procedure.line(f"if (allocated({weights})) {load}")
            procedure.line(f"if ({STATUS} == {self._ok}) call move_alloc({weights}, weights%set)")
        with procedure.nested(f"else if (allocated({fresh})) then", "end if"):
            procedure.line(self._call("load checkpoint own", fresh, *rest))
        procedure.line(f"if ({STATUS} == {self._ok}) call move_alloc({fresh}, {_SET})")
        generic.report(procedure, "trim(path)", "message")
        return generic


def _named(settings: Iterable[Setting]) -> dict[str, int]:
    return {each.name.lower(): each.value for each in settings}
