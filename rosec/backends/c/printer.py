"""The statements of one C function."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from xdsl.dialects.func import CallOp
from xdsl.ir import SSAValue

from rosec.backends.c import expressions, microkernels
from rosec.backends.header import c_signature, c_type
from rosec.backends.names import comment_text
from rosec.backends.program import fixed
from rosec.backends.structured import StructuredPrinter
from rosec.backends.syntax import Expression, Level, Spelling
from rosec.dialects import index, loop, scalar
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of, source_name
from rosec.dialects.index import Atom, Dim, Quotient, Variable
from rosec.dialects.types import BufferType, IndexType, dtype_of, extent_of, type_of


class CPrinter(StructuredPrinter):
    indent = "    "

    def literal(self, value: Array) -> Expression:
        return expressions.literal(value)

    def spelling(self, op: scalar.ApplyOp | scalar.FromIndexOp | scalar.ToIndexOp) -> Spelling:
        if isinstance(op, scalar.FromIndexOp):
            return expressions.cast(dtype_of(op.result))
        if isinstance(op, scalar.ToIndexOp):
            bits = _index_bits(extent_of(op.result))
            return Spelling(f"as_index{bits}((int{bits}_t){{}})", Level.ATOM, (Level.ATOM,))
        operand, result = dtype_of(op.operands[-1]), dtype_of(op.result)
        return expressions.spelling(op.function.data, len(op.operands), operand, result)

    def dim(self, dim: Dim) -> str:
        if _index_bits(dim) == 32:
            return super().dim(dim)
        narrow = super().dim
        return index.render(dim, lambda atom: f"(int64_t){narrow(index.of(atom))}")

    def index_call(self, function: str, operands: Sequence[Dim]) -> str:
        return f"{function}{_index_bits(*operands)}({', '.join(map(self.dim, operands))})"

    def element(self, buffer: SSAValue, offset: Dim) -> Expression:
        array, offset = self.place(buffer, offset)
        return Expression(f"{array}[{self.dim(offset)}]")

    def address(self, buffer: SSAValue, start: Dim = 0) -> str:
        array, offset = self.place(buffer, start)
        return array if offset == 0 else f"&{array}[{self.dim(offset)}]"

    def store(self, buffer: SSAValue, offset: Dim, value: Expression) -> None:
        self.assign(self.element(buffer, offset).text, value)

    def define(self, name: str, like: SSAValue, value: Expression, varies: bool = False) -> None:
        self.line(f"{'' if varies else 'const '}{_scalar_type(like)} {name} = {value.text};")

    def assign(self, name: str, value: Expression) -> None:
        self.line(f"{name} = {value.text};")

    def declare_local(self, buffer: SSAValue) -> None:
        self.line(f"{array_declaration(self.names[buffer], buffer)};")

    def counted_loop(self, op: loop.ForOp | loop.LanesOp) -> AbstractContextManager[None]:
        counter, extent = self.names[op.index], self.dim(extent_of(op.index))
        start = f"{_scalar_type(op.index)} {counter} = 0"
        return self.nested(f"for ({start}; {counter} < {extent}; {counter}++) {{", "}")

    def conditional(self, op: loop.WhileOp | loop.IfOp) -> None:
        keyword = "while" if isinstance(op, loop.WhileOp) else "if"
        has_else = isinstance(op, loop.IfOp) and self.routine.live_ops(op.otherwise.block)
        with self.nested(f"{keyword} ({self.element(op.flag, 0).text}) {{", None):
            self.block(op.regions[0].block)
        if has_else:
            with self.nested("} else {", None):
                self.block(op.regions[1].block)
        self.line("}")

    def call(self, op: CallOp) -> None:
        arguments = [
            self.address(value) if isinstance(value.type, BufferType) else self.names[value]
            for value in self.routine.passed(op)
        ]
        text = c_signature(self.program.kernel_names[self.routine.callee(op)], arguments)
        for line in f"{text if arguments else text.replace('(void)', '()')};".splitlines():
            self.line(line)

    def probe(self, number: int) -> None:
        self.line(f"{{ void rosec_probe(int32_t); rosec_probe({number}); }}")

    def call_microkernel(self, op: loop.CallOp) -> None:
        name, settings = f"rosec_{op.microkernel.data.name}", self.scope.numbered("layer")
        self.line(f"/* {comment_text(source_name(op) or name)} */")
        varying = {member: self.dim(dim) for member, dim in op.varying.items()}
        for line in microkernels.definition(settings, op.microkernel.data, varying):
            self.line(line)
        arguments = [f"&{settings}", *map(self.address, op.buffers, op.starts)]
        for line in f"{c_signature(name, arguments)};".splitlines():
            self.line(line)

    def parameter(self, argument: SSAValue) -> str:
        if isinstance(argument.type, IndexType):
            return f"{_scalar_type(argument)} {self.name(argument, 'at')}"
        qualifier = "" if argument in self.routine.written else "const "
        return f"{qualifier}{c_type(dtype_of(argument))} *restrict {self.name(argument, 'x')}"

    def body(self) -> None:
        self.block(body_of(self.routine.function))


def array_declaration(name: str, buffer: SSAValue) -> str:
    """C has no empty arrays."""
    return f"{c_type(dtype_of(buffer))} {name}[{max(1, fixed(type_of(buffer).size))}]"


def _scalar_type(value: SSAValue) -> str:
    if isinstance(value.type, IndexType):
        return f"int{_index_bits(extent_of(value))}_t"
    return c_type(dtype_of(value))


def _index_bits(*dims: Dim) -> int:
    """A core has 32-bit registers, so indices have 64 bits only where a partial sum needs them."""
    return 32 if max(map(_magnitude, dims)) < 2**31 else 64


def _magnitude(dim: Dim) -> int:
    def of_atom(atom: Atom) -> int:
        if isinstance(atom, Variable):
            return max(1, _magnitude(atom.extent or 0))
        if isinstance(atom, Quotient):
            divisor = atom.divisor if isinstance(atom.divisor, int) else 1
            return _magnitude(atom.numerator) // divisor + 1
        assert isinstance(atom, index.Extremum), "a microcontroller's shapes are fixed"
        return max(1, *map(_magnitude, atom.operands))

    total = 0
    for monomial, factor in index.terms(dim).items():
        for atom, power in monomial:
            factor *= of_atom(atom) ** power
        total += abs(factor)
    return total
