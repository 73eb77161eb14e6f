"""`rosenna.f90`: the interface of roseNNa's `fLibrary`, over the model's own module."""

from collections.abc import Iterator

import numpy as np

from rosec.backends.fortran import spelling
from rosec.backends.fortran.printer import procedure_name
from rosec.backends.fortran.text import Procedure, comment, fitted, indented, string
from rosec.backends.library import Library
from rosec.dialects import index
from rosec.dialects.callers import REALS, is_real
from rosec.dialects.index import Size
from rosec.dialects.status import Status
from rosec.dialects.syntax import DType
from rosec.errors import RosecError, UsageError

_DOUBLE, _SINGLE = np.dtype(np.float64), np.dtype(np.float32)
_TAKEN = (
    "rosenna",
    "rosenna_double",
    "rosenna_any_real",
    "corelib",
    "initialize",
    "use_model",
    "run",
)


def callees(library: Library) -> dict[DType, str]:
    """What the model's module exports for `use_model`."""
    roles = {real: f"rosenna {real}" for real in REALS if f"rosenna {real}" in library.roles}
    return {real: procedure_name(library, library.roles[role]) for real, role in roles.items()}


def source(library: Library) -> str:
    _check(library)
    doubles = [_initialize(library), _initialize_from_c(), _use_model(library, _DOUBLE)]
    lines = [
        *comment(library.banner),
        "",
        "! What C calls too. Without a generic, arrays of any rank may be passed.",
        *_module("rosenna_double", ["private", "public :: initialize, use_model_real64"], doubles),
        "",
        *_module(
            "rosenna_any_real",
            [
                "private",
                "public :: use_model",
                "interface use_model",
                "  module procedure use_model_real64, use_model_real32",
                "end interface",
            ],
            [_use_model(library, _SINGLE)],
            "use rosenna_double, only: use_model_real64",
        ),
        "",
        "module rosenna",
        "  use, intrinsic :: iso_c_binding",
        "  use rosenna_double, only: initialize",
        "  use rosenna_any_real, only: use_model",
        "  implicit none",
        "end module rosenna",
    ]
    return "".join(f"{part}\n" for line in lines for part in fitted(line))


def _check(library: Library) -> None:
    if "rosenna_outputs" not in library.extras:
        raise UsageError("--compat needs the model itself, or IR that was dumped with it")
    if library.name.lower() in _TAKEN:
        raise UsageError(f"roseNNa's interface has its own '{library.name}'; choose another --name")
    for argument in library.interface.arguments:
        if not is_real(argument.dtype):
            raise RosecError(
                f"roseNNa passes only reals, and '{argument.name}' is {argument.dtype}; "
                f"call {library.name}_run instead, or make an input a constant with --bind"
            )
    for requirement in library.interface.requirements:
        if not index.nonnegative(index.substitute(requirement.margin, _ones(library))):
            raise RosecError(
                f"for roseNNa open dimensions become 1, which is too small ({requirement.reason}); "
                "fix them with --dim or --shape"
            )


def _ones(library: Library) -> dict[Size, index.Dim]:
    return {Size(name): 1 for name in library.interface.dims}


def _module(
    name: str, specification: list[str], procedures: list[Procedure], *uses: str
) -> Iterator[str]:
    yield f"module {name}"
    yield from indented(["use, intrinsic :: iso_c_binding", *uses, "implicit none", *specification])
    yield from ("", "contains")
    yield from indented(line for procedure in procedures for line in ("", *procedure.lines()))
    yield f"end module {name}"


def _initialize(library: Library) -> Procedure:
    name = library.name
    procedure = Procedure("initialize", kind="subroutine")
    if library.has_weights_file:
        procedure.uses.append(f"use {name}, only: {name}_init")
        procedure.call(f"{name}_init", [string(f"{name}.weights")])
    else:
        procedure.line("! The weights are in the library.")
    return procedure


def _initialize_from_c() -> Procedure:
    procedure = Procedure("initialize_from_c", "The file names are ignored.", "subroutine")
    procedure.suffix = ' bind(c, name="initialize")'
    for name in ("model_file", "weights_file"):
        procedure.dummy("type(c_ptr), value", name)
    procedure.line("if (c_associated(model_file, weights_file)) continue")
    procedure.call("initialize", [])
    return procedure


def _use_model(library: Library, real: DType) -> Procedure:
    procedure = Procedure(
        f"use_model_{spelling.kind(real)}",
        kind="subroutine" if library.roles[f"rosenna {real}"].impure else "pure subroutine",
    )
    procedure.suffix = ' bind(c, name="use_model")' * (real == _DOUBLE)
    procedure.uses.append(f"use {library.name}, only: run => {callees(library)[real]}")
    count, order = len(library.interface.inputs), library.extras["rosenna_outputs"]
    names = {position: f"i{position}" for position in range(count)}
    names |= {count + position: f"o{place}" for place, position in enumerate(order)}
    for position, name in names.items():
        shape = [
            index.substitute(dim, _ones(library))
            for dim in library.interface.arguments[position].shape
        ]
        intent = "in" if position < count else "out"
        attributes = f"{spelling.interoperable_type(real)}, intent({intent}), target"
        procedure.dummy(attributes, name, ", ".join(map(str, shape or [1])))
    procedure.declarations.add("integer(c_int32_t)", "run_status")
    sizes = ["1_c_int64_t"] * len(library.interface.dims)
    procedure.call("run", [*sizes, *(names[at] for at in sorted(names)), "run_status"])
    failures = {
        each: each.meaning
        for each in (Status.ERROR_OVERLAP, Status.ERROR_INDEX, Status.ERROR_RANGE)
    }
    failures |= (
        {Status.ERROR_NOT_LOADED: "call initialize() first"} if library.has_weights_file else {}
    )
    for status, reason in failures.items():
        procedure.line(f'if (run_status == {status.value}) error stop "use_model: {reason}"')
    procedure.line(f'if (run_status /= 0) error stop "use_model: {Status.ERROR_MEMORY.meaning}"')
    return procedure


def make_rules(name: str, flags: str) -> str:
    return f"""
# roseNNa's layout: compile with -IobjFiles, and link libcorelib.a.
library: libcorelib.a

libcorelib.a: rosenna.f90 {name}.o
\t$(FC) {flags} -c rosenna.f90 -o rosenna.o
\tmkdir -p objFiles
\tcp {name.lower()}.mod rosenna*.mod objFiles
\trm -f $@
\t$(AR) rcs $@ rosenna.o {name}.o

clean: clean-library
clean-library:
\trm -f libcorelib.a rosenna.o rosenna*.mod objFiles/rosenna*.mod objFiles/{name.lower()}.mod

.PHONY: library clean-library
"""
