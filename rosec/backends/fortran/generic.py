"""A generic such as `NAME_run`: a specific for each kind of real and each way to index."""

from dataclasses import dataclass

from rosec.backends.fortran import spelling
from rosec.backends.fortran.declarations import STATUS, record_type
from rosec.backends.fortran.overloads import Generic
from rosec.backends.fortran.printer import procedure_name
from rosec.backends.fortran.spelling import INDEX
from rosec.backends.fortran.text import Procedure, string
from rosec.backends.library import Library
from rosec.backends.names import Namespace, comment_text
from rosec.dialects import index
from rosec.dialects.callers import REALS, Caller
from rosec.dialects.index import Dim, Shape, Size
from rosec.dialects.interface import Argument, Interface
from rosec.dialects.status import Status
from rosec.dialects.syntax import DType
from rosec.errors import RosecError

_HIGHEST_RANK = 15
_MOST_BRANCHES = 12
"""gfortran's time grows with the square of the branches and descriptors in a procedure. With more
arguments than this, one branch tests all their shapes, and no specific passes them to another."""


@dataclass(frozen=True)
class _Form:
    """One way to index the arguments."""

    label: str
    shapes: list[Shape]
    """In Fortran's order."""
    sizes: dict[str, Dim]
    """Each of the model's sizes, in terms of those in `shapes`."""


def has_many_arguments(interface: Interface) -> bool:
    return len(interface.arguments) > _MOST_BRANCHES


def run_generic(library: Library, way: str) -> Generic:
    """With a state of the caller's, a call writes nothing else and is pure."""
    generic, interface = Generic(library, f"{library.name}_{way}"), library.ways[way]
    reals = [real for real in REALS if f"{way} {real}" in library.roles]
    if is_long := has_many_arguments(interface):
        generic.helpers.append(misfit_describer(library, way, interface))
    for real in reals:
        prefix = f"{way}_{spelling.kind(real)}" if len(reals) > 1 else way
        is_pure = not library.roles[f"{way} {real}"].impure
        for form in forms_of(library, interface):
            for has_state in (False, True)[: 1 + ("state" in library.records)]:
                takes_all = has_state or "state" not in library.records
                name = f"{prefix}_{form.label}" + "_given" * has_state
                for is_wide in (False, True)[: 1 + is_long]:
                    procedure = generic.start(name + "_w" * is_wide, is_pure and takes_all)
                    specific = Specific(generic, interface, form, procedure)
                    specific.fill(f"{way} {real}", real, has_state, is_wide)
    return generic if is_long else generic.finish()


def misfit_describer(library: Library, way: str, interface: Interface) -> Procedure:
    reasons = []
    for argument in interface.arguments:
        extents = (argument.shape[axis] for axis in declared_axes(library, argument))
        shape = library.extents_text(interface, extents)
        reasons.append(comment_text(f"{argument.name}: the shape must be ({shape})"))
    procedure = Procedure(library.scope.claim(f"describe_{way}_misfit"))
    procedure.dummy(f"{INDEX}, value", "position")
    procedure.dummy("character(*), intent(out)", "reason")
    with procedure.nested("select case (position)", "end select"):
        for position, reason in enumerate(reasons, 1):
            procedure.line(f"case ({position}); reason = {string(reason)}")
    return procedure


def declared_axes(library: Library, argument: Argument) -> list[int]:
    """ONNX's axes, in the order of Fortran's indices."""
    return Caller(None, library.options.layout).axes(argument)[::-1]


def _leading_batch(library: Library, interface: Interface) -> str | None:
    """The batch, if it is the first axis of every argument that depends on it, and no other."""
    # A gradient may sum over the batch. It is spelled as for `run` all the same.
    if (batch := interface.batch or library.interface.batch) is None:
        return None
    for argument in interface.arguments:
        others = argument.shape[argument.shape[:1] == (index.size(batch),) :]
        if Size(batch) in index.symbols(*others):
            return None
    return batch


def forms_of(library: Library, interface: Interface) -> list[_Form]:
    for argument in interface.arguments:
        if len(argument.shape) > _HIGHEST_RANK:
            raise RosecError(
                f"'{argument.name}' has {len(argument.shape)} axes, and a Fortran array has at "
                f"most {_HIGHEST_RANK}: reshape it in the model"
            )
    sizes: dict[str, Dim] = {name: index.size(name) for name in interface.dims}

    def respelled(first: Dim | None, extents: Shape) -> list[Shape]:
        """With these extents in place of a leading `first`."""
        return [
            tuple(
                extent
                for axis in declared_axes(library, each)
                for extent in (extents if axis in _leading(each, first) else [each.shape[axis]])
            )
            for each in interface.arguments
        ]

    if batch := _leading_batch(library, interface):
        # No size of a model has a space in its name.
        grid = tuple(index.size(f"{batch} {axis}") for axis in (1, 2, 3))
        spellings = {"sample": (), "batch": (sizes[batch],), "grid2": grid[:2], "grid3": grid}
        forms = [
            _Form(label, respelled(sizes[batch], extents), sizes | {batch: index.product(extents)})
            for label, extents in spellings.items()
        ]
        return [form for form in forms if max(map(len, form.shapes)) <= _HIGHEST_RANK]
    forms = [_Form("whole", respelled(None, ()), sizes)]
    if any(argument.shape[:1] == (1,) for argument in interface.inputs):
        forms.append(_Form("sample", respelled(1, ()), sizes))
    return forms


def _leading(argument: Argument, extent: Dim | None) -> set[int]:
    """The first axis, if it has this extent. A block with no batch has one on each side."""
    axes = {0}
    if argument.block and sum(argument.block) == len(argument.shape):
        axes.update(side.start for side in argument.sides)
    return {axis for axis in axes if argument.shape[axis : axis + 1] == (extent,)}


class Specific:
    def __init__(
        self, generic: Generic, interface: Interface, form: _Form, procedure: Procedure
    ) -> None:
        self._generic, self._library, self._interface = generic, generic.library, interface
        self._form, self._procedure = form, procedure
        self._names = self._library.argument_names(interface)
        self._scope = Namespace(outer=self._library.scope)
        self._size_names: dict[str, str] = {}

    def fill(self, role: str, real: DType | None, has_state: bool, is_wide: bool) -> None:
        library, procedure, count = self._library, self._procedure, len(self._interface.inputs)
        passed = [self._declare(position, real) for position in range(len(self._names))]
        self._generic.take_stat(procedure, is_wide)
        if library.has_weights_file:
            attributes = f"type({library.name}_weights), intent(in), optional, target"
            procedure.dummy(attributes, library.object_name("weights"))
        if has_state:
            procedure.dummy(
                f"{record_type(library, 'state')}, intent(inout)", library.object_name("state")
            )

        inputs, outputs = range(count), range(count, len(self._names))
        sources = [self._read_sizes(position) for position in inputs]
        self._check_shapes(dict(enumerate(sources)))
        self._check_requirements()
        # What an output alone has is the room for an extent that values decide.
        self._check_shapes({position: self._read_sizes(position) for position in outputs})
        sizes = [spelling.typed_size(dim, self._size_names) for dim in self._form.sizes.values()]
        extents = (dim for shape in self._form.shapes for dim in shape)
        if any(
            isinstance(atom, index.Quotient)
            for dim in (*extents, *self._margins)
            for atom in index.nested_atoms(dim)
        ):
            procedure.needs.add("floor_divide")

        state = [library.object_name("state") if has_state else "own_state"] * (
            "state" in library.records
        )
        self._call(role, [*sizes, *passed], state)
        for position in outputs:
            if passed[position] != self._names[position]:
                procedure.line(f"{self._names[position]} = {passed[position]}(1)")
        self._generic.report(procedure)

    def _call(self, role: str, arguments: list[str], state: list[str]) -> None:
        library, procedure = self._library, self._procedure
        callee = procedure_name(library, library.roles[role])
        if not library.has_weights_file:
            procedure.call(callee, [*arguments, *state, STATUS])
            return
        weights = library.object_name("weights")
        with procedure.nested(f"if (.not. present({weights})) then", None):
            own = procedure_name(library, library.roles[f"{role} own"])
            procedure.call(own, [*arguments, *state, STATUS])
        with procedure.nested(f"else if (allocated({weights}%set)) then", None):
            procedure.call(callee, [*arguments, *state, f"{weights}%set", STATUS])
        with procedure.nested("else", "end if"):
            procedure.line(f"{STATUS} = {library.status_name(Status.ERROR_NOT_LOADED)}")

    def _declare(self, position: int, real: DType | None) -> str:
        """Declare an argument, and return the array that stands for it."""
        name, argument = self._names[position], self._interface.arguments[position]
        element, is_input = (
            spelling.element_type(Caller(real).dtype_of(argument)),
            position < len(self._interface.inputs),
        )
        if rank := len(self._form.shapes[position]):
            # As targets, an input and an output may be the same array.
            attributes = f"{element}, intent({'in' if is_input else 'out'}), contiguous, target"
            self._procedure.dummy(attributes, name, ", ".join(":" * rank))
            return name
        # gfortran discards a scalar's value before a call that has it as `intent(out)`.
        self._procedure.dummy(f"{element}, intent({'in' if is_input else 'inout'})", name)
        cell = self._scope.claim(f"{name}_cell")
        self._procedure.declarations.add(f"{element}, target", f"{cell}(1)")
        # A call that fails leaves an output's unwritten, and it is copied out all the same.
        blank = ".false." if argument.dtype.kind == "b" else 0
        self._procedure.line(f"{cell} = {name if is_input else blank}")
        return cell

    def _extent(self, position: int, axis: int) -> str:
        return f"size({self._names[position]}, {axis + 1}, int64)"

    def _read_sizes(self, position: int) -> set[int]:
        """Take the sizes that first appear in this input from it, and return their axes."""
        axes, own = set(), self._library.size_names(self._interface)
        for axis, dim in enumerate(self._form.shapes[position]):
            if isinstance(size := index.as_atom(dim), Size) and size.name not in self._size_names:
                name = own.get(size.name) or self._scope.claim(size.name, "n")
                self._size_names[size.name] = name
                self._procedure.declarations.add(INDEX, name)
                self._procedure.line(f"{name} = {self._extent(position, axis)}")
                axes.add(axis)
        return axes

    def _needed(self, position: int) -> list[str]:
        return [spelling.size_expression(d, self._size_names) for d in self._form.shapes[position]]

    def _check_shapes(self, known_axes: dict[int, set[int]]) -> None:
        if not has_many_arguments(self._interface):
            for position, axes in known_axes.items():
                self._check_shape(position, axes)
            return
        procedure = self._procedure
        procedure.declarations.add(INDEX, "misfit")
        procedure.declarations.add("character(200)", "misfit_reason")
        procedure.line("misfit = 0")
        for position, axes in known_axes.items():
            gaps = " + ".join(
                f"abs({self._extent(position, axis)} - ({extent}))"
                for axis, extent in enumerate(self._needed(position))
                if axis not in axes
            )
            if gaps:
                procedure.line(f"misfit = max(misfit, {position + 1} * min({gaps}, 1_int64))")
        with procedure.leaving_if("misfit /= 0"):
            procedure.call(self._generic.helpers[0].name, ["misfit", "misfit_reason"])
            self._refuse("misfit_reason")

    def _refuse(self, reason: str) -> None:
        status = f"int({self._library.status_name(Status.ERROR_SHAPE)}, int32)"
        subject = string(self._generic.name)
        self._generic.fail(self._procedure, "report_failure", status, subject, reason)

    def _check_shape(self, position: int, known_axes: set[int]) -> None:
        extents = self._needed(position)
        tests = [
            f"{self._extent(position, axis)} /= {extent}"
            for axis, extent in enumerate(extents)
            if axis not in known_axes
        ]
        if not tests:
            return
        with self._procedure.leaving_if(" .or. ".join(tests)):
            name = comment_text(self._interface.arguments[position].name)
            given, needed = (
                f"shape({self._names[position]}, int64)",
                f"[{INDEX} :: {', '.join(extents)}]",
            )
            subject = string(f"{self._generic.name}: {name}")
            self._generic.fail(self._procedure, "report_shape", subject, given, needed)

    @property
    def _margins(self) -> list[Dim]:
        sizes = {Size(name): dim for name, dim in self._form.sizes.items()}
        return [index.substitute(each.margin, sizes) for each in self._interface.requirements]

    def _check_requirements(self) -> None:
        """The library tests them too. Here the reason is known, and no output's shape is yet."""
        is_filled = [f"{name} > 0" for name in self._size_names.values()]
        for requirement, margin in zip(self._interface.requirements, self._margins, strict=True):
            is_unmet = f"{spelling.typed_size(margin, self._size_names)} < 0"
            with self._procedure.leaving_if(" .and. ".join([*is_filled, is_unmet])):
                self._refuse(string(comment_text(requirement.reason)))
