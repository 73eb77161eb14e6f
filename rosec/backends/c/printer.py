"""The statements of one C function."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue

from rosec.backends.c import expressions, microkernels
from rosec.backends.c.vectors import Vectors
from rosec.backends.header import (
    c_comment,
    c_signature,
    c_type,
    declarator,
    object_type,
    result_type,
)
from rosec.backends.library import Library, purpose_of
from rosec.backends.names import comment_text
from rosec.backends.pragmas import PRAGMAS
from rosec.backends.structured import StructuredPrinter
from rosec.backends.syntax import ARITHMETIC, Expression, Level, Spelling, call
from rosec.dialects import index, lib, loop, scalar
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of, source_name
from rosec.dialects.functions import LARGEST_SIZE
from rosec.dialects.index import Atom, Dim, Quotient, Size, Variable
from rosec.dialects.status import Status
from rosec.dialects.syntax import DTYPES
from rosec.dialects.types import BufferType, IndexType, dtype_of, extent_of, type_of

OWN = {"arena": "scratch_arena"}
"""The library's own instance of any other record is `own_RECORD`."""
_BLOCK = "scratch_block"


@dataclass(frozen=True)
class Style:
    """How the processors that the C is for differ."""

    has_vectors: bool = False
    """Its indices have 64 bits, and its arrays start on a cache line."""


class CPrinter(StructuredPrinter):
    indent, not_equal, restrict = "    ", "!=", "restrict "

    def __init__(self, library: Library, function: lib.FuncOp, style: Style) -> None:
        super().__init__(library, function)
        self._style, self._has_block = style, False
        self._declared = {x: each for x, each in function.parameters.items() if each.c_type}
        """The buffers that C knows under another type."""
        self._vectors: Vectors | None = None
        """While a loop over lanes is printed as vectors."""

    def text(self) -> str:
        function, library = self.function, self.library
        self.block(body_of(function))
        unused = (self.names[each] for each in function.args if each not in self.mentioned)
        storage = self.qualifiers()
        head = storage + result_type(library, function) + library.symbols[function.symbol]
        signature = c_signature(head, [*map(self._parameter, function.args)])
        comment = c_comment(purpose_of(function)) if storage else []
        return "\n".join(
            [*comment, f"{signature} {{", *(f"    (void){x};" for x in unused), *self.lines, "}"]
        )

    def qualifiers(self) -> str:
        storage = "" if self.function.linkage == lib.Linkage.PUBLIC else "static "
        if self.function.no_inline:
            self.needs.add("ROSEC_NO_INLINE")
            storage += "ROSEC_NO_INLINE "
        return storage

    def _parameter(self, value: SSAValue) -> str:
        if isinstance(value.type, IndexType):
            return f"{self._scalar_type(value)} {self.names[value]}"
        is_apart = self.function.is_kernel and isinstance(value.type, BufferType)
        type = declarator(self.library, value.type, self.function.parameters[value])
        return type + self.restrict * is_apart + self.names[value]

    def literal(self, value: Array) -> Expression:
        # Outside kernels, an integer meets only sizes and addresses, which give it their type.
        is_plain = (
            not self.function.is_kernel and value.dtype.kind == "i" and abs(int(value)) < 2**31
        )
        return expressions.literal(value.astype("i4") if is_plain else value)

    def spelling(self, op: scalar.ApplyOp | scalar.FromIndexOp | scalar.ToIndexOp) -> Spelling:
        if isinstance(op, scalar.FromIndexOp):
            is_wide = self._index_bits(op.indices[0]) == 64 and not isinstance(op.indices[0], int)
            level = self.dim_expression(op.indices[0]).level
            return Spelling("{}", level) if is_wide else expressions.cast(dtype_of(op.result))
        if isinstance(op, scalar.ToIndexOp):
            if self._style.has_vectors and not self.is_scalar_gather(op.parent_op()):
                return call("as_index")
            # This form also keeps GCC from gather instructions, which are slower than loads.
            name = f"as_index{(bits := self._index_bits(extent_of(op.result)))}"
            return Spelling(f"{name}((int{bits}_t){{}})", Level.ATOM, (Level.ATOM,), (name,))
        name, operand = op.function.data, dtype_of(op.operands[-1])
        if name in ("eq", "lt", "le") and operand.kind == "i" and not self.function.is_kernel:
            return ARITHMETIC[name]
        return expressions.spelling(name, len(op.operands), operand, dtype_of(op.result))

    def dim(self, dim: Dim) -> str:
        if self._style.has_vectors or self._index_bits(dim) == 32:
            return super().dim(dim)
        narrow = super().dim
        return index.render(
            dim, lambda x: "(int64_t)" * (self._index_bits(index.of(x)) == 32) + narrow(index.of(x))
        )

    def index_call(self, function: str, operands: Sequence[Dim]) -> str:
        self.needs.add(name := f"{function}{self._index_bits(*operands)}")
        return f"{name}({', '.join(map(self.dim, operands))})"

    def storage(self, op: lib.OwnOp | lib.MemberOp) -> str:
        if isinstance(op, lib.OwnOp):
            record = op.result.type.data
            is_pointer = self.library.records[record] is self.library.image
            return "&" * (not is_pointer) + OWN.get(record, f"own_{record}")
        whole = self.name_of(op.object)
        return f"{whole[1:]}.{op.field.data}" if whole[0] == "&" else f"{whole}->{op.field.data}"

    def place(self, buffer: SSAValue, offset: Dim = 0) -> tuple[str, Dim]:
        array, offset = super().place(buffer, offset)
        if declared := self._declared.get(lib.storage_of(buffer)):
            type = declarator(self.library, buffer.type, lib.Parameter(declared.is_written))
            array = f"(({type}){array})"
        return array, offset

    def element(self, buffer: SSAValue, offset: Dim) -> Expression:
        array, offset = self.place(buffer, offset)
        return Expression(f"{array}[{self.dim(offset)}]")

    def address(self, buffer: SSAValue, start: Dim = 0) -> str:
        array, offset = self.place(buffer, start)
        return array if offset == 0 else f"&{array}[{self.dim(offset)}]"

    def store(self, buffer: SSAValue, offset: Dim, value: Expression) -> None:
        self.assign(self.element(buffer, offset).text, value)

    def define(self, name: str, like: SSAValue, value: Expression, varies: bool = False) -> None:
        if like.type in DTYPES or isinstance(like.type, IndexType):
            self.line(
                f"{'' if varies else 'const '}{self._scalar_type(like)} {name} = {value.text};"
            )
        else:
            pointer = declarator(self.library, like.type, lib.Parameter(True))
            self.line(f"{pointer}const {name} = {value.text};")

    def assign(self, name: str, value: Expression) -> None:
        self.line(f"{name} = {value.text};")

    @contextmanager
    def counted_loop(self, op: loop.ForOp | loop.LanesOp) -> Iterator[None]:
        counter, extent = self.names[op.index], self.dim(extent_of(op.index))
        if isinstance(op, loop.LanesOp) and self._style.has_vectors:
            self.needs.add("ROSEC_LANES")
            self.line("ROSEC_LANES")
        start = f"{self._scalar_type(op.index)} {counter} = 0"
        with self.nested(f"for ({start}; {counter} < {extent}; {counter}++) {{", "}"):
            yield

    def _loop(self, op: loop.ForOp | loop.LanesOp) -> None:
        if isinstance(op, loop.LanesOp) and (vectors := Vectors.of(op, self.library.machine)):
            self._vectors = vectors
            self.block(body_of(op))
            self._vectors = None
        else:
            super()._loop(op)

    def _statement(self, op: Operation) -> Expression | None:
        vectors = self._vectors
        if vectors and isinstance(op, loop.StoreOp):
            self.line(f"{vectors.access(op, self.address, self.value).text};")
        elif not vectors or op.regions or vectors.varying.isdisjoint(op.results):
            return super()._statement(op)
        elif isinstance(op, loop.LoadOp):
            return vectors.access(op, self.address, self.value)
        elif isinstance(op, scalar.ToIndexOp):
            self.define(self.name(op.result, "at"), op.result, self.value(op.value))
        elif isinstance(op, scalar.ApplyOp) and not vectors.is_absorbed(op):
            return vectors.applied(op, self.value)
        return None

    def held_like(self, carried: SSAValue, value: SSAValue) -> Expression:
        text = self.value(value)
        return self._vectors.spread(value, text) if self._vectors else text

    def conditional(self, op: loop.WhileOp | loop.IfOp) -> None:
        keyword = "while" if isinstance(op, loop.WhileOp) else "if"
        with self.nested(f"{keyword} ({self.flag(op.flag).text}) {{", None):
            self.block(op.regions[0].block)
        if isinstance(op, loop.IfOp) and op.otherwise.block.first_op:
            with self.nested("} else {", None):
                self.block(op.otherwise.block)
        self.line("}")

    def leave(self, result: Expression | None, condition: Expression | None = None) -> None:
        if condition and self._has_block:
            with self.nested(f"if ({condition.text}) {{", "}"):
                self.leave(result)
            return
        if self._has_block and result:
            # The result may be a call that still needs the block.
            if not result.text.isidentifier():
                self.line(f"const int {(name := self.scope.numbered('t'))} = {result.text};")
                result = Expression(name)
            self.line(f"free({_BLOCK});")
        if result:
            self.line((f"if ({condition.text}) " if condition else "") + f"return {result.text};")

    def statement(self, op: Operation) -> Expression | None:
        match op:
            case loop.LocalOp():
                self._declare(op.result)
            case lib.AllocateOp():
                self._allocate(op)
            case lib.CallOp():
                return self._call(op)
            case lib.LaunchOp():
                self._launch(op)
            case lib.ReturnOp() if op.value and self.function.result_c_type:
                cast = f"({name} *)" if (name := self.function.result_c_type.data) else ""
                self.leave(Expression(cast + self.address(op.value)))
            case lib.ReturnOp() if op.value:
                self.leave(Expression(self.name_of(op.value)))
            case lib.ThreadsOp():
                return call("thread_count", 0)()
            case lib.AddressOp():
                return Expression(f"(int64_t)(uintptr_t){self.address(op.buffer)}")
            case lib.DistanceOp():
                return call("byte_distance", 2)(*(Expression(self.address(x)) for x in op.operands))
            case lib.IsNullOp():
                name = self.name_of(op.reference)
                return Expression(f"!{name}", opposite=Expression(name))
            case lib.NullOp():
                return Expression("NULL")
            case lib.NewOp() if op.on_stack:
                type = object_type(self.library, op.result.type.data)
                self.line(f"{type} {self.name(op.result, 'x')}[1];")
            case lib.NewOp():
                self.needs.add("malloc")
                type, name = (
                    object_type(self.library, op.result.type.data),
                    self.name(op.result, "x"),
                )
                self.define(name, op.result, Expression(f"({type} *)malloc(sizeof({type}))"))
                self.leave(self.status(Status.ERROR_MEMORY), Expression(f"!{name}"))
            case lib.OverlayOp():
                type = object_type(self.library, op.result.type.data)
                start = Expression(f"({type} *)(uintptr_t){self.address(op.buffer)}")
                self.define(self.name(op.result, "x"), op.result, start)
            case lib.PublishOp():
                place = f"*{self.name_of(op.handle)}" if op.handle else "own_weights"
                self.line(f"{place} = {self.name_of(op.object)};")
            case lib.DeleteOp():
                self.line(f"free({self.name_of(op.object)});")
            case loop.CallOp() if op.loaded:
                # In a block of their own, the settings of all layers share one place on the stack.
                with self.nested("{", "}"):
                    self._call_microkernel(op)
            case loop.CallOp():
                self._call_microkernel(op)
            case lib.RetypeOp():
                self.needs.add("ROSEC_RETYPE")
                self.line(f"ROSEC_RETYPE({self.name_of(op.object)});")
            case lib.HookOp():
                self.line(f"{self.library.hook_macro}();")
            case loop.ProbeOp():
                self.line(f"{{ void rosec_probe(int32_t); rosec_probe({op.number.data}); }}")
            case _:
                raise NotImplementedError(f"{op.name} has no form in C")
        return None

    def _declare(self, buffer: SSAValue) -> None:
        """C has no empty arrays."""
        size, aligned = (
            index.maximum(1, type_of(buffer).size),
            " ROSEC_ALIGNED" * self._style.has_vectors,
        )
        self.line(f"{c_type(dtype_of(buffer))} {self.name(buffer, 'tile')}[{size}]{aligned};")

    def _allocate(self, op: lib.AllocateOp) -> None:
        if not op.on_heap:
            for buffer in op.results:
                self._declare(buffer)
            return
        *starts, total = op.offsets
        self.needs.update(("malloc", "allocated", "aligned_start"))
        self.line(f"void *const {_BLOCK} = allocated({self.dim(total + lib.ALIGNMENT)});")
        self.leave(self.status(Status.ERROR_MEMORY), Expression(f"!{_BLOCK}"))
        self._has_block = True
        for buffer, start in zip(op.results, starts, strict=True):
            address = f"({c_type(dtype_of(buffer))} *)aligned_start({_BLOCK}, {self.dim(start)})"
            self.define(self.name(buffer, "x"), buffer, Expression(address))

    def _call_text(
        self, op: lib.CallLike, actuals: Sequence[lib.Actual], first: Sequence[str] = ()
    ) -> str:
        callee = self.library.functions[op.symbol]
        formals = callee.parameter_list.data[len(first) :]
        self.needs.add(op.symbol)
        arguments = [*first, *map(self._actual, actuals, formals)]
        return c_signature(self.library.symbols[op.symbol], arguments, if_none="")

    def _actual(self, actual: lib.Actual, formal: lib.Parameter) -> str:
        value, at = actual
        if value is None or not isinstance(value.type, BufferType):
            number = self.dim_expression(at) if value is None else self.value(value)
            return f"({formal.c_type}){number.within(Level.ATOM)}" if formal.c_type else number.text
        if at == 0 and value in self._declared and self._declared[value].c_type == formal.c_type:
            return self.name_of(value)
        is_cast = formal.c_type not in ("", "void")
        return f"({declarator(self.library, value.type, formal)})" * is_cast + self.address(
            value, at
        )

    def _call(self, op: lib.CallOp) -> Expression | None:
        text, callee = self._call_text(op, op.actuals), self.library.functions[op.symbol]
        if op.result is None or op.result.first_use is None:
            self.line(f"{text};")
            return None
        if isinstance(op.result.type, BufferType):
            return Expression(f"({c_type(dtype_of(op.result))} *){text}")
        is_count = callee.linkage == lib.Linkage.EXTERNAL and op.result.type == i64
        return Expression("(int64_t)" * is_count + text)

    def _launch(self, op: lib.LaunchOp) -> None:
        assert op.result is not None
        count, *rest = op.actuals
        worst, at = self.name(op.result, "status"), self.scope.claim("i")
        end, own = self.scope.numbered("t"), self.scope.numbered("t")
        self.line(f"int {worst} = {self.status(Status.OK).text};")
        self.line(f"const int64_t {end} = {self._actual(count, lib.Parameter())};")
        if op.on_device:
            inputs, outputs = (
                [f"{self.name_of(x)}[0:{self.dim(type_of(x).size)}]" for x in arrays]
                for arrays in self.library.launched_arrays(op)
            )
            pragmas = PRAGMAS[self.library.options.offload or ""]
            for line in pragmas.launch(worst, inputs, outputs, bool(op.in_place)):
                self.line(line)
        else:
            self.needs.add("ROSEC_PARALLEL")
            self.line(f"ROSEC_PARALLEL(omp parallel for reduction(max : {worst}))")
        with self.nested(f"for (int64_t {at} = 0; {at} < {end}; {at}++) {{", "}"):
            self.line(f"const int {own} = {self._call_text(op, rest, [at])};")
            self.line(f"{worst} = {own} > {worst} ? {own} : {worst};")

    def _call_microkernel(self, op: loop.CallOp) -> None:
        name, settings = f"rosec_{op.microkernel.data.name}", self.scope.numbered("layer")
        self.line(f"/* {comment_text(source_name(op) or name)} */")
        varying = {member: self.dim(dim) for member, dim in op.varying.items()}
        varying |= {member: self.value(value).text for member, value in op.loaded.items()}
        for line in microkernels.definition(settings, op.microkernel.data, varying):
            self.line(line)
        arguments = [f"&{settings}", *map(self.address, op.buffers, op.starts)]
        self.line(f"{c_signature(name, arguments)};")

    def _scalar_type(self, value: SSAValue) -> str:
        if self._vectors and value in self._vectors.varying:
            return self._vectors.type_of(value)
        if isinstance(value.type, IndexType):
            return f"int{self._index_bits(extent_of(value))}_t"
        return c_type(dtype_of(value))

    def _index_bits(self, *dims: Dim) -> int:
        """With 32-bit registers, indices have 64 bits only where a partial sum needs them."""
        return 64 if self._style.has_vectors or max(map(_magnitude, dims)) >= 2**31 else 32


def _magnitude(dim: Dim) -> int:
    def of_atom(atom: Atom) -> int:
        if isinstance(atom, Size):
            return LARGEST_SIZE
        if isinstance(atom, Variable):
            return max(1, _magnitude(atom.extent or 0))
        if isinstance(atom, Quotient):
            divisor = atom.divisor if isinstance(atom.divisor, int) else 1
            return _magnitude(atom.numerator) // divisor + 1
        return max(1, *map(_magnitude, atom.operands))

    total = 0
    for monomial, factor in index.terms(dim).items():
        for atom, power in monomial:
            factor *= of_atom(atom) ** power
        total += abs(factor)
    return total
