"""The printer that C and Fortran share: statements, with values folded into expressions."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property

from xdsl.ir import Block, Operation, SSAValue

from rosec.backends.library import Library
from rosec.backends.names import Namespace
from rosec.backends.syntax import Expression, Level, Spelling, infix
from rosec.dialects import index, lib, loop, scalar
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of, yielded
from rosec.dialects.index import Atom, Dim, Extremum, Quotient, Size, Variable
from rosec.dialects.status import Status
from rosec.dialects.types import BufferType, dtype_of

_LONGEST_FOLDED = 56


class StructuredPrinter(ABC):
    """Prints the body of one function into `lines`. A subclass supplies the language."""

    indent: str
    not_equal: str

    def __init__(self, library: Library, function: lib.FuncOp) -> None:
        self.library, self.function = library, function
        # A function's own names may hide any symbol that it does not use.
        used = (op.symbol for op in function.walk() if isinstance(op, lib.CallLike | lib.GetOp))
        symbols = [library.symbols[each] for each in (function.symbol, *used)]
        self.names: dict[Hashable, str] = {}
        if function.linkage == lib.Linkage.PUBLIC:
            self.names.update(library.parameter_names(function).items())
        self.scope = Namespace([*symbols, *self.names.values()], library.public)
        for argument in function.args:
            if argument not in self.names:
                self.name(argument, "x" if isinstance(argument.type, BufferType) else "at")
        self._sizes = {x.type.data: x for x in function.args if isinstance(x.type, lib.SizeType)}
        self.mentioned: set[Hashable] = set()
        """Compilers warn of an argument that is not among these."""
        self.needs: set[str] = set()
        """The functions and constants of the language's support that the lines use."""
        self.lines: list[str] = []
        self._depth = 1
        self._folded: dict[SSAValue, Expression] = {}

    @abstractmethod
    def literal(self, value: Array) -> Expression: ...

    @abstractmethod
    def spelling(self, op: scalar.ApplyOp | scalar.FromIndexOp | scalar.ToIndexOp) -> Spelling: ...

    @abstractmethod
    def index_call(self, function: str, operands: Sequence[Dim]) -> str:
        """`min`, `max` or `floor_divide` of two indices."""

    @abstractmethod
    def element(self, buffer: SSAValue, offset: Dim) -> Expression: ...

    @abstractmethod
    def store(self, buffer: SSAValue, offset: Dim, value: Expression) -> None: ...

    @abstractmethod
    def define(self, name: str, like: SSAValue, value: Expression, varies: bool = False) -> None:
        """Introduce a variable of the type of `like`."""

    @abstractmethod
    def assign(self, name: str, value: Expression) -> None: ...

    @abstractmethod
    def counted_loop(self, op: loop.ForOp | loop.LanesOp) -> AbstractContextManager[None]: ...

    @abstractmethod
    def conditional(self, op: loop.WhileOp | loop.IfOp) -> None: ...

    @abstractmethod
    def storage(self, op: lib.OwnOp | lib.MemberOp) -> str: ...

    @abstractmethod
    def leave(self, result: Expression | None, condition: Expression | None = None) -> None: ...

    @abstractmethod
    def statement(self, op: Operation) -> Expression | None:
        """Print an operation that the languages do not share, or return its expression."""

    def line(self, text: str) -> None:
        self.lines += (self.indent * self._depth + each for each in text.split("\n"))

    @contextmanager
    def nested(self, opening: str, closing: str | None) -> Iterator[None]:
        self.line(opening)
        self._depth += 1
        yield
        self._depth -= 1
        if closing:
            self.line(closing)

    @property
    def is_nested(self) -> bool:
        return self._depth > 1

    @cached_property
    def _has_lanes(self) -> bool:
        return any(isinstance(op, loop.LanesOp) for op in self.function.walk())

    def is_scalar_gather(self, op: Operation | None) -> bool:
        """Whether it is a kernel's innermost loop, which gathers and was given no lanes."""
        if not isinstance(op, loop.ForOp) or not self.function.is_kernel or self._has_lanes:
            return False
        ops = body_of(op).ops
        return any(isinstance(x, scalar.ToIndexOp) for x in ops) and not any(x.regions for x in ops)

    def name(self, value: SSAValue, fallback: str) -> str:
        self.names[value] = self.scope.claim(value.name_hint or "", fallback)
        return self.names[value]

    def name_of(self, key: Hashable) -> str:
        owner = key.owner if isinstance(key, SSAValue) else None
        if isinstance(owner, lib.GetOp):
            return self.library.symbols[owner.symbol]
        if isinstance(owner, lib.OwnOp | lib.MemberOp):
            return self.storage(owner)
        self.mentioned.add(key)
        return self.names[key]

    def place(self, buffer: SSAValue, offset: Dim = 0) -> tuple[str, Dim]:
        """The array that an element really lies in, and its offset there."""
        while isinstance(view := buffer.owner, loop.ViewOp):
            buffer, offset = view.buffer, offset + view.indices[0]
        return self.name_of(buffer), offset

    def dim(self, dim: Dim) -> str:
        return index.render(dim, self._atom)

    def dim_expression(self, dim: Dim) -> Expression:
        is_atom = index.as_atom(dim) or (isinstance(dim, int) and dim >= 0)
        return Expression(self.dim(dim), Level.ATOM if is_atom else Level.SUM)

    def _atom(self, atom: Atom) -> str:
        match atom:
            case Size(name):
                return self.name_of(self._sizes[name])
            case Variable(key):
                return self.name_of(key)
            case Extremum(kind, operands):
                return self.index_call(kind, sorted(operands, key=self.dim))
            case Quotient(numerator, divisor):
                return self.quotient(numerator, divisor)

    def quotient(self, numerator: Dim, divisor: Dim) -> str:
        if not index.nonnegative(numerator):
            return self.index_call("floor_divide", [numerator, divisor])
        left, right = (
            self.dim_expression(part).within(Level.ATOM) for part in (numerator, divisor)
        )
        return f"({left}/{right})"

    def noted(self, expression: Expression) -> Expression:
        self.needs.update(expression.needs)
        return expression

    def value(self, value: SSAValue) -> Expression:
        if isinstance(value.owner, scalar.ConstantOp):
            return self.noted(self.literal(value.owner.value))
        if value in self._folded:
            return self._folded.pop(value)
        return Expression(name := self.name_of(value), variables=frozenset([name]))

    def held_like(self, carried: SSAValue, value: SSAValue) -> Expression:
        """A value that a loop's variable is to take."""
        return self.value(value)

    def status(self, status: Status | SSAValue) -> Expression:
        if isinstance(status, SSAValue):
            if not isinstance(status.owner, scalar.ConstantOp):
                return self.value(status)
            status = Status(int(status.owner.value))
        return Expression(self.library.status_name(status))

    def flag(self, flag: SSAValue) -> Expression:
        return self.element(flag, 0) if isinstance(flag.type, BufferType) else self.value(flag)

    def block(self, block: Block) -> None:
        # A value is folded only into a use in its own stretch, so no load moves past a store.
        stretches: dict[Operation, int] = {}
        stretch = 0
        for op in block.ops:
            stretches[op] = stretch
            stretch += bool(op.regions) or not op.results or isinstance(op, lib.CallLike)
        updates = self._updates_in_place(block)
        for op in block.ops:
            if (expression := self._statement(op)) is None:
                continue
            result, expression = op.results[0], self.noted(expression)
            user = result.get_user_of_unique_use()
            is_near = user and stretches.get(user) == stretches[op] and not _is_choice(user, result)
            if result in updates:
                self.names[result] = updates[result]
                self.assign(updates[result], expression)
            elif (is_near and len(expression.text) <= _LONGEST_FOLDED) or (
                isinstance(op, lib.CallOp) and isinstance(user, lib.ReturnOp) and user is op.next_op
            ):
                self._folded[result] = expression
            else:
                self.names[result] = self.scope.numbered("t")
                self.define(self.names[result], result, expression)

    def _updates_in_place(self, block: Block) -> dict[SSAValue, str]:
        """The values that may overwrite an accumulator at once, as nothing else reads the last.

        Put off to the end of the loop, the updates would keep all their terms in registers.
        """
        owner, updates = block.parent_op(), dict[SSAValue, str]()
        if not isinstance(owner, loop.ForOp):
            return {}
        for argument, following in zip(owner.carried, yielded(block), strict=True):
            steps = [argument]
            while steps[-1] is not following:
                readers = {use.operation for use in steps[-1].uses}
                step = readers.pop() if len(readers) == 1 else None
                if not (isinstance(step, scalar.ApplyOp) and step.parent is block):
                    break
                steps.append(step.result)
            else:
                own = (value for value in steps[1:] if value.type == argument.type)
                updates |= dict.fromkeys(own, self.names[argument])
        return updates

    def _statement(self, op: Operation) -> Expression | None:
        """Print `op`, or return the expression that it stands for."""
        match op:
            case scalar.ApplyOp():
                return self.applied(op, [*map(self.value, op.operands)])
            case scalar.FromIndexOp():
                return self.spelling(op)(self.dim_expression(op.indices[0]))
            case loop.LoadOp():
                return self.element(op.buffer, op.indices[0])
            case scalar.ToIndexOp():
                value = self.noted(self.spelling(op)(self.value(op.value)))
                self.define(self.name(op.result, "at"), op.result, value)
            case scalar.LetOp():
                value = self.dim_expression(op.indices[0])
                self.define(self.name(op.result, "at"), op.result, value)
            case loop.StoreOp():
                self.store(op.buffer, op.indices[0], self.value(op.value))
            case loop.ForOp() | loop.LanesOp():
                self._loop(op)
            case loop.WhileOp() | loop.IfOp():
                self.conditional(op)
            case lib.ExitOp():
                self.leave(self.status(op.status), self.value(op.condition))
            case lib.CheckOp():
                status = self.value(op.status)
                self.leave(
                    status, infix(self.not_equal, Level.COMPARISON)(status, self.status(Status.OK))
                )
            case lib.ReturnOp() if op.value is None or op.value.type == lib.STATUS:
                self.leave(self.status(op.value) if op.value else None)
            case scalar.ConstantOp() | loop.ViewOp() | loop.YieldOp():
                pass
            case lib.GetOp() | lib.OwnOp() | lib.MemberOp():
                pass
            case _:
                return self.statement(op)
        return None

    def applied(self, op: scalar.ApplyOp, operands: Sequence[Expression]) -> Expression:
        if op.function.data == "not" and operands[0].opposite:
            return operands[0].opposite
        expression = self.spelling(op)(*operands)
        if (
            op.function.data == "eq"
            and dtype_of(op.operands[0]).kind == "i"
            and not expression.needs
        ):
            return replace(expression, opposite=infix(self.not_equal, Level.COMPARISON)(*operands))
        return expression

    def _loop(self, op: loop.ForOp | loop.LanesOp) -> None:
        carried = op.carried if isinstance(op, loop.ForOp) else []
        for initial, argument, result in zip(op.operands, carried, op.results, strict=True):
            name = self.names[argument] = self.names[result] = self.scope.numbered("acc")
            self.define(name, argument, self.held_like(argument, initial), varies=True)
        counter = self.name(op.index, "i" if isinstance(op, loop.ForOp) else "lane")
        with self.counted_loop(op):
            self.block(body_of(op))
            self._update([*zip(carried, yielded(body_of(op)) if carried else (), strict=True)])
        self.scope.release(counter)

    def _update(self, pairs: Sequence[tuple[SSAValue, SSAValue]]) -> None:
        """Assign every carried value at once: one that reads an earlier one is saved first."""
        updates: dict[str, Expression] = {}
        for argument, following in pairs:
            value = self.held_like(argument, following)
            if value.text == self.names[argument]:
                continue
            if value.variables & updates.keys():
                saved = self.scope.numbered("t")
                self.define(saved, argument, value)
                value = Expression(saved)
            updates[self.names[argument]] = value
        for name, value in updates.items():
            self.assign(name, value)


def _is_choice(user: Operation, value: SSAValue) -> bool:
    """Folded into one side of a select, a value would be computed under a branch."""
    is_select = isinstance(user, scalar.ApplyOp) and user.function.data == "select"
    return is_select and value is not user.operands[0]
