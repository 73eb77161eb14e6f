"""Prints a function of the library as a procedure."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.ir import Operation, SSAValue

from rosec.backends.fortran import spelling
from rosec.backends.fortran.declarations import STATUS, declare_dummy, declare_nullable, record_type
from rosec.backends.fortran.directives import OFFLOAD, STAYS_SCALAR, before_lanes
from rosec.backends.fortran.spelling import INDEX
from rosec.backends.fortran.text import INDENT, Procedure
from rosec.backends.library import Library, purpose_of
from rosec.backends.structured import StructuredPrinter
from rosec.backends.syntax import Expression, Level, Spelling, call
from rosec.dialects import index, lib, loop, scalar
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of
from rosec.dialects.functions import BOOL
from rosec.dialects.index import Dim, Variable
from rosec.dialects.status import Status
from rosec.dialects.types import BufferType, IndexType, dtype_of, extent_of, type_of
from rosec.errors import NotLoweredError


class FortranPrinter(StructuredPrinter):
    """A status is a function's result for C, and otherwise a subroutine's last argument."""

    indent, not_equal = INDENT, "/="

    def __init__(self, library: Library, function: lib.FuncOp) -> None:
        super().__init__(library, function)
        self._compiler = library.options.fortran_compiler
        self._is_for_c = function.linkage == lib.Linkage.PUBLIC
        keyword = "function" if self._is_for_c and function.returns else "subroutine"
        kind = keyword if self._is_for_c or function.impure else f"pure {keyword}"
        purpose = (
            f"{function.symbol} of {library.name}.h." if self._is_for_c else purpose_of(function)
        )
        self._procedure = Procedure(procedure_name(library, function), purpose, kind)
        self._starts: dict[SSAValue, Variable] = {}
        """Where the aligned contents of a scratch array begin."""
        self._locals: list[str] = []
        """In the order of their definitions."""

    def procedure(self) -> Procedure:
        function, procedure = self.function, self._procedure
        for value in function.args:
            if self._is_for_c and any(isinstance(u.operation, lib.IsNullOp) for u in value.uses):
                address = self.scope.claim(f"{self.names[value]}_address")
                declare_nullable(procedure, self.library, value, self.names[value], address)
                continue
            bounds = self._dummy_bounds(value) if isinstance(value.type, BufferType) else ""
            declare_dummy(procedure, self.library, function, value, self.names[value], bounds)
        if self._is_for_c:
            procedure.suffix = f" result({STATUS})" * bool(function.returns)
            procedure.suffix += f' bind(c, name="{function.symbol}")'
            procedure.declarations.add("integer(c_int)", *[STATUS] * bool(function.returns))
        elif function.returns:
            procedure.dummy("integer(int32), intent(out)", STATUS)
        self.block(body_of(function))
        for value in (each for each in function.args if each not in self.mentioned):
            procedure.mention(self.names[value] + "(0:-1)" * isinstance(value.type, BufferType))
        procedure.body += self.lines
        procedure.needs |= self.needs
        return procedure

    def _dummy_bounds(self, buffer: SSAValue) -> str:
        if not self.function.is_kernel:
            return "0:*"
        size = type_of(buffer).size
        last = self.index_call("last_of", [size]) if isinstance(size, int) else self.dim(size - 1)
        return f"0:{last}"

    def dim(self, dim: Dim) -> str:
        return spelling.widened(super().dim(dim))

    def dim_expression(self, dim: Dim) -> Expression:
        return Expression(self._typed(dim), super().dim_expression(dim).level)

    def _typed(self, dim: Dim) -> str:
        return f"{dim}_int64" if isinstance(dim, int) else self.dim(dim)

    def index_call(self, function: str, operands: Sequence[Dim]) -> str:
        self.needs.add(function)
        return f"{function}({', '.join(map(self._typed, operands))})"

    def quotient(self, numerator: Dim, divisor: Dim) -> str:
        """gfortran tries a loop's bounds in each subscript, and warns if a `/` then truncates."""
        counts = any(isinstance(symbol, Variable) for symbol in index.symbols(numerator))
        if not (counts and isinstance(divisor, int) and index.nonnegative(numerator)):
            return super().quotient(numerator, divisor)
        if divisor.bit_count() == 1:
            return f"shiftr({self.dim(numerator)}, {divisor.bit_length() - 1})"
        return self.index_call("index_quotient", [numerator, divisor])

    def literal(self, value: Array) -> Expression:
        return spelling.constant(value[()])

    def spelling(self, op: scalar.ApplyOp | scalar.FromIndexOp | scalar.ToIndexOp) -> Spelling:
        if isinstance(op, scalar.ApplyOp):
            operand = dtype_of(op.operands[-1])
            return spelling.function(op.function.data, operand, dtype_of(op.result), self._compiler)
        if isinstance(op, scalar.ToIndexOp):
            return (
                Spelling("{}", Level.SUM)
                if self._stays_scalar(op.parent_op())
                else call("as_index")
            )
        return Spelling("{}", self.dim_expression(op.indices[0]).level)

    def applied(self, op: scalar.ApplyOp, operands: Sequence[Expression]) -> Expression:
        """Compilers evaluate a function of literals, and refuse one such as `log(0.0)`."""
        last = op.operands[-1].owner
        is_division = op.function.data in ("div", "unchecked_div", "unchecked_rem")
        if all(isinstance(operand.owner, scalar.ConstantOp) for operand in op.operands) or (
            is_division and isinstance(last, scalar.ConstantOp) and last.value == 0
        ):
            name = self.scope.numbered("t")
            self.define(name, op.operands[-1], operands[-1])
            operands = [*operands[:-1], Expression(name)]
        return super().applied(op, operands)

    def storage(self, op: lib.OwnOp | lib.MemberOp) -> str:
        if isinstance(op, lib.OwnOp):
            return f"own_{op.result.type.data}"
        return f"{self.name_of(op.object)}%{op.field.data}"

    def _reference(self, buffer: SSAValue, offset: Dim) -> str:
        name, offset = self.place(buffer, offset)
        start = self._starts.get(lib.storage_of(buffer))
        return f"{name}({self.dim(offset + index.of(start) if start else offset)})"

    def element(self, buffer: SSAValue, offset: Dim) -> Expression:
        reference = self._reference(buffer, offset)
        return Expression(f"logical({reference})" if dtype_of(buffer) == BOOL else reference)

    def store(self, buffer: SSAValue, offset: Dim, value: Expression) -> None:
        text = f"logical({value.text}, c_bool)" if dtype_of(buffer) == BOOL else value.text
        self.line(f"{self._reference(buffer, offset)} = {text}")

    def define(self, name: str, like: SSAValue, value: Expression, varies: bool = False) -> None:
        self._procedure.declarations.add(_type(like), name)
        self._locals.append(name)
        self.assign(name, value)

    def assign(self, name: str, value: Expression) -> None:
        self.line(f"{name} = {value.text}")

    @contextmanager
    def counted_loop(self, op: loop.ForOp | loop.LanesOp) -> Iterator[None]:
        counter = self.names[op.index]
        self._procedure.declarations.add(INDEX, counter)
        self._locals.append(counter)
        first_line, first_local = len(self.lines), len(self._locals)
        with self.nested(f"do {counter} = 0, {self.dim(extent_of(op.index) - 1)}", "end do"):
            yield
        directives = [*STAYS_SCALAR] * self._stays_scalar(op)
        if isinstance(op, loop.LanesOp):
            directives = before_lanes(self._compiler, dict.fromkeys(self._locals[first_local:]))
        margin = self.indent * self._depth
        self.lines[first_line:first_line] = (margin + line for line in directives)

    def _stays_scalar(self, op: Operation | None) -> bool:
        return self._compiler == "gfortran" and self.is_scalar_gather(op)

    def conditional(self, op: loop.WhileOp | loop.IfOp) -> None:
        if isinstance(op, loop.WhileOp):
            with self.nested(f"do while ({self.flag(op.flag).text})", "end do"):
                self.block(body_of(op))
            return
        with self.nested(f"if ({self.flag(op.flag).text}) then", None):
            self.block(op.then.block)
        if op.otherwise.block.first_op:
            with self.nested("else", None):
                self.block(op.otherwise.block)
        self.line("end if")

    def leave(self, result: Expression | None, condition: Expression | None = None) -> None:
        has_it = result is None or result.text == STATUS
        if condition and has_it:
            self.line(f"if ({condition.text}) return")
        elif condition:
            with self.nested(f"if ({condition.text}) then", "end if"):
                self.leave(result)
        else:
            if result and not has_it:
                self.assign(STATUS, result)
            if self.is_nested:
                self.line("return")

    def statement(self, op: Operation) -> Expression | None:
        declarations = self._procedure.declarations
        match op:
            case loop.LocalOp():
                entity = (
                    f"{self.name(op.result, 'tile')}(0:{self.dim(type_of(op.result).size - 1)})"
                )
                declarations.add(spelling.element_type(dtype_of(op.result)), entity)
            case lib.AllocateOp():
                for buffer in op.results:
                    self._allocate(buffer, op.on_heap)
            case lib.LaunchOp():
                self._launch(op)
            case lib.CallOp():
                return self._call(op)
            case lib.ThreadsOp():
                return call("thread_count", 0)()
            case lib.AddressOp():
                return call("address_of")(
                    Expression(f"c_loc({self._actual(lib.Actual(op.buffer))})")
                )
            case lib.IsNullOp():
                test = "associated" if self._is_for_c else "c_associated"
                exists = Expression(f"{test}({self.name_of(op.reference)})")
                return Expression(f".not. {exists.text}", Level.LOGIC, opposite=exists)
            case lib.NullOp():
                return Expression("c_null_ptr")
            case lib.NewOp():
                name, block = self.name(op.result, "x"), self.scope.numbered("t")
                declarations.add(f"{record_type(self.library, op.result.type.data)}, pointer", name)
                declarations.add("type(c_ptr)", block)
                self.needs.add("c_malloc")
                size = self.library.records[op.result.type.data].bytes
                self.line(f"{block} = c_malloc({size}_c_size_t)")
                self.leave(
                    self.status(Status.ERROR_MEMORY), Expression(f".not. c_associated({block})")
                )
                self.line(f"call c_f_pointer({block}, {name})")
            case lib.PublishOp():
                self.line(f"{self.name_of(op.handle)} = c_loc({self.name_of(op.object)})")
            case lib.DeleteOp():
                self.needs.add("c_free")
                self.line(f"call c_free(c_loc({self.name_of(op.object)}))")
            case loop.ProbeOp():
                self.needs.add("rosec_probe")
                self.line(f"call rosec_probe({op.number.data})")
            case _:
                raise NotLoweredError(f"{op.name} has no form in Fortran")
        return None

    def _allocate(self, buffer: SSAValue, on_heap: bool) -> None:
        """Fortran cannot align an array, so its contents start on its first cache line."""
        name, dtype, declarations = (
            self.name(buffer, "x"),
            dtype_of(buffer),
            self._procedure.declarations,
        )
        bounds = f"0:{self.dim(type_of(buffer).size + lib.ALIGNMENT // dtype.itemsize - 1)}"
        if on_heap:
            declarations.add(f"{spelling.element_type(dtype)}, allocatable, target", f"{name}(:)")
            self.line(f"allocate ({name}({bounds}), stat={STATUS})")
            self.leave(self.status(Status.ERROR_MEMORY), Expression(f"{STATUS} /= 0"))
        else:
            declarations.add(f"{spelling.element_type(dtype)}, target", f"{name}({bounds})")
        start = self._starts[buffer] = Variable((buffer, "start"))
        self.names[start.key] = self.scope.claim(
            f"{name}_start" if len(self._starts) > 1 else "start"
        )
        declarations.add(INDEX, self.names[start.key])
        self.needs.add("aligned_start")
        self.line(f"{self.names[start.key]} = aligned_start(c_loc({name}), {dtype.itemsize})")

    def _actual(self, actual: lib.Actual) -> str:
        """A part of an array is passed as its first element, which needs no descriptor."""
        value, at = actual
        if value is None:
            return self._typed(at)
        if not isinstance(value.type, BufferType):
            return self.value(value).text
        name, offset = self.place(value, at)
        return (
            name
            if offset == 0 and lib.storage_of(value) not in self._starts
            else self._reference(value, at)
        )

    def _call(self, op: lib.CallOp) -> Expression | None:
        callee, arguments = self.library.functions[op.symbol], [*map(self._actual, op.actuals)]
        name = procedure_name(self.library, callee)
        if op.result is not None:
            if callee.linkage != lib.Linkage.PRIVATE:
                return Expression(f"{name}({', '.join(arguments)})")
            user = op.result.get_user_of_unique_use()
            is_passed_on = user is op.next_op and isinstance(user, lib.ReturnOp | lib.CheckOp)
            self.names[op.result] = STATUS if is_passed_on else self.scope.numbered("t")
            self._procedure.declarations.add(
                "integer(int32)", *[self.names[op.result]] * (not is_passed_on)
            )
            arguments.append(self.names[op.result])
        self.line(f"call {name}({', '.join(arguments)})")
        return None

    def _launch(self, op: lib.LaunchOp) -> None:
        assert op.result is not None
        callee, (count, *rest) = self.library.functions[op.symbol], op.actuals
        at, own, worst = (
            self.scope.claim("i"),
            self.scope.numbered("t"),
            self.name(op.result, "worst"),
        )
        self._procedure.declarations.add(INDEX, at)
        self._procedure.declarations.add("integer(int32)", own, worst)
        end, arguments = self._actual(count), [*map(self._actual, rest)]
        self.assign(worst, self.status(Status.OK))
        clauses, closing = [f"private({own}) reduction(max: {worst})"], []
        if op.on_device:
            offload = OFFLOAD[self.library.options.offload or ""]
            inputs, outputs = (
                [f"{self.name_of(x)}(0:{self.dim(type_of(x).size - 1)})" for x in arrays]
                for arrays in self.library.launched_arrays(op)
            )
            if op.in_place:
                self._directive(
                    offload.sentinel, offload.region, *map(offload.both.format, outputs)
                )
                closing.append(f"{offload.sentinel} end {offload.region}")
            clauses += [*map(offload.input.format, inputs), *map(offload.output.format, outputs)]
            self._directive(offload.sentinel, offload.loop, *clauses)
        else:
            self._directive("!$omp", "parallel do", *clauses)
        with self.nested(f"do {at} = 0, {end} - 1", "end do"):
            self.line(
                f"call {procedure_name(self.library, callee)}({', '.join([at, *arguments, own])})"
            )
            self.line(f"{worst} = max({worst}, {own})")
        for line in closing:
            self.line(line)

    def _directive(self, sentinel: str, *parts: str) -> None:
        for number, part in enumerate(parts, 1):
            self.line(f"{sentinel} {part}{' &' * (number < len(parts))}")


def procedure_name(library: Library, function: lib.FuncOp) -> str:
    """Fortran's own callers get the names that C's have."""
    if function.linkage == lib.Linkage.PUBLIC:
        return f"{function.symbol.removeprefix(library.name + '_')}_from_c"
    return "c_" * (function.linkage == lib.Linkage.EXTERNAL) + library.symbols[function.symbol]


def _type(value: SSAValue) -> str:
    if isinstance(value.type, lib.ObjectType):
        return "type(c_ptr)"
    return INDEX if isinstance(value.type, IndexType) else spelling.scalar_type(dtype_of(value))
