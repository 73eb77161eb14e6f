"""Writing a function of the library in Python's own syntax, from top to bottom."""

import itertools
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from rosec.dialects import index, lib, loop, scalar
from rosec.dialects.base import Spread, index_block, named
from rosec.dialects.index import Dim
from rosec.dialects.status import Status
from rosec.dialects.syntax import SCALAR_TYPES, DType
from rosec.dialects.types import BufferType, IndexType, dtype_of, expression
from rosec.passes.loop.arithmetic.builder import Builder, Number
from rosec.passes.rewriting import erase, insert_before, name_hint

OpT = TypeVar("OpT", bound=Operation)
Passed: TypeAlias = SSAValue | lib.Actual | Number | Dim

INT64 = np.dtype(np.int64)


def symbols_in(module: ModuleOp) -> set[str]:
    names = (op.properties.get("sym_name") for op in module.ops)
    return {name.data for name in names if isinstance(name, StringAttr)}


def free_symbol(taken: Container[str], wish: str) -> str:
    return next(s for n in itertools.count(1) if (s := wish + f"_{n}" * (n > 1)) not in taken)


def _without_wrapping(name: str, operands: Sequence[Number], dtype: DType) -> Number | None:
    """The library's own integers are counts and offsets, which do not overflow."""
    if dtype.kind == "i" and name in ("add", "sub", "mul"):
        return operands[0].builder.apply(f"unchecked_{name}", operands)
    return None


class Inserter:
    """Adds operations before one that stands in a function."""

    def __init__(self, anchor: Operation) -> None:
        self._builder = Builder(_without_wrapping)
        self._builder.anchor = anchor

    def add(self, op: OpT) -> OpT:
        return insert_before(self._builder.anchor, op)

    def value(self, op: Operation, hint: str | None = None) -> SSAValue:
        op.results[0].name_hint = hint
        return self.add(op).results[0]

    def number(self, value: SSAValue) -> Number:
        return Number(self._builder, value)

    def constant(self, value: ArrayLike, dtype: DTypeLike = INT64) -> Number:
        return self._builder.constant(value, dtype)

    def of(self, dim: Dim) -> Number:
        """An index expression as an int64."""
        if isinstance(dim, int):
            return self.constant(dim)
        return self.number(self.value(scalar.FromIndexOp(dim)))

    def as_index(self, value: Number, extent: Dim, hint: str = "at") -> Dim:
        """The caller has made sure that it lies in `range(extent)`."""
        return expression(self.value(scalar.ToIndexOp(value.value, extent), hint))

    def let(self, value: Dim, extent: Dim, hint: str) -> Dim:
        return expression(self.value(scalar.LetOp(value, extent), hint))

    def load(self, buffer: SSAValue, at: Dim = 0) -> Number:
        return self.number(self.value(loop.LoadOp(buffer, at)))

    def store(self, value: Number | int, buffer: SSAValue, at: Dim = 0) -> None:
        number = value if isinstance(value, Number) else self.constant(value, dtype_of(buffer))
        self.add(loop.StoreOp(number.value, buffer, at))

    def local(self, hint: str, dtype: DTypeLike, count: int = 1) -> SSAValue:
        return self.value(loop.LocalOp(BufferType.of(dtype, [count])), hint)

    def allocate(self, arrays: dict[str, BufferType], on_heap: bool) -> list[SSAValue]:
        if not arrays:
            return []
        place = lib.Place.HEAP if on_heap else lib.Place.STACK
        op = self.add(lib.AllocateOp([*arrays.values()], place))
        for buffer, hint in zip(op.results, arrays, strict=True):
            buffer.name_hint = name_hint(hint, "x")
        return [*op.results]

    def own(self, record: str) -> SSAValue:
        return self.value(lib.OwnOp(record))

    def member(self, object: SSAValue, record: lib.RecordOp, field: str) -> SSAValue:
        return self.value(lib.MemberOp(object, record.fields[field]))

    def address(self, buffer: SSAValue) -> Number:
        return self.number(self.value(lib.AddressOp(buffer)))

    def distance(self, origin: SSAValue, buffer: SSAValue) -> Number:
        return self.number(self.value(lib.DistanceOp(origin, buffer)))

    def is_null(self, reference: SSAValue) -> Number:
        return self.number(self.value(lib.IsNullOp(reference)))

    @contextmanager
    def _inside(self, block: Block, end: Operation, keep_end: bool = True) -> Iterator[None]:
        outer, self._builder.anchor = self._builder.anchor, end
        block.add_op(end)
        yield
        self._builder.anchor = outer
        if not keep_end:
            erase(end)

    @contextmanager
    def loop(self, count: Dim, hint: str = "i", spread: Spread | None = None) -> Iterator[Dim]:
        if count == 1 and spread is None:
            yield 0
            return
        block = index_block([count], [hint])
        with self._inside(block, loop.YieldOp()):
            yield expression(block.args[0])
        if count == 0:
            block.drop_all_references()
        else:
            self.add(loop.ForOp((), block).spread_over(spread))

    def for_each(self, count: Dim, lanes: int, hint: str, step: Callable[[Dim], None]) -> None:
        """Whole vectors first, then what is left one by one."""
        with self.loop(count // lanes, hint) as vector, self.lanes(lanes) as lane:
            step(lanes * vector + lane)
        with self.loop(count % lanes) as at:
            step(count // lanes * lanes + at)

    @contextmanager
    def lanes(self, count: int) -> Iterator[Dim]:
        block = index_block([count], ["lane"])
        with self._inside(block, loop.YieldOp(), keep_end=False):
            yield expression(block.args[0])
        self.add(loop.LanesOp(block))

    def fold(
        self, count: Dim, initial: Sequence[Number], step: Callable[..., Sequence[Number]]
    ) -> list[Number]:
        """A loop that carries numbers. `step` takes the index, and then those."""
        if count == 0:
            return [*initial]
        block, end = index_block([count], ["i"]), loop.YieldOp()
        carried = [block.insert_arg(each.value.type, len(block.args)) for each in initial]
        with self._inside(block, end):
            following = step(expression(block.args[0]), *map(self.number, carried))
        end.operands = [each.value for each in following]
        op = self.add(loop.ForOp([each.value for each in initial], block))
        return [*map(self.number, op.results)]

    @contextmanager
    def when(self, condition: Number) -> Iterator[None]:
        block = Block()
        with self._inside(block, loop.YieldOp(), keep_end=False):
            yield
        if condition.known is None or condition.known:
            self.add(loop.IfOp(condition.value, [block, Block()]))
        else:
            block.drop_all_references()

    def exit_if(self, condition: Number, status: Status, reason: str = "") -> None:
        if condition.known is None or condition.known:
            self.add(lib.ExitOp(condition.value, status, reason))

    def leave(self, status: Number | Status) -> None:
        """Return, as the last thing under a `when`."""
        number = self.constant(status, np.int32) if isinstance(status, Status) else status
        self.add(lib.ReturnOp(number.value))

    def invoke(self, callee: lib.FuncOp, *arguments: Passed) -> lib.CallOp:
        return self.add(lib.CallOp(callee.symbol, [*map(actual, arguments)], callee.returns))

    def call(self, callee: lib.FuncOp, *arguments: Passed) -> Number:
        return self.number(self.invoke(callee, *arguments).results[0])

    def pass_on_failure(self, status: Number) -> None:
        self.add(lib.CheckOp(status.value))


def actual(argument: Passed) -> lib.Actual:
    if isinstance(argument, lib.Actual):
        return argument
    if isinstance(argument, Number):
        return lib.Actual(argument.value)
    return lib.Actual(argument) if isinstance(argument, SSAValue) else lib.Actual(None, argument)


class Writer(Inserter):
    """A new function. Its arguments come in the order in which they are asked for."""

    def __init__(
        self, module: ModuleOp, symbol: str, purpose: str = "", is_public: bool = False
    ) -> None:
        self.module, self._symbol, self._purpose = module, symbol, purpose
        self._linkage = lib.Linkage.PUBLIC if is_public else lib.Linkage.PRIVATE
        self._end, self._parameters = lib.ReturnOp(), list[lib.Parameter]()
        self._block = Block([self._end])
        super().__init__(self._end)

    def link_as(self, linkage: lib.Linkage) -> Self:
        self._linkage = linkage
        return self

    def argument(
        self, hint: str, type: Attribute, is_written: bool = False, c_type: str = ""
    ) -> SSAValue:
        value = self._block.insert_arg(type, len(self._block.args))
        value.name_hint = name_hint(hint, "x")
        self._parameters.append(lib.Parameter(is_written, c_type))
        return value

    def let_alias(self, arguments: Sequence[SSAValue]) -> None:
        chosen, pairs = set(arguments), zip(self._block.args, self._parameters, strict=True)
        self._parameters = [p._replace(may_alias=True) if x in chosen else p for x, p in pairs]

    def size(self, name: str) -> Dim:
        """Like any size, it is taken for 1 or more wherever an expression is folded."""
        self.argument(name, lib.SizeType(name))
        return index.size(name)

    def index(self, hint: str, extent: Dim) -> Dim:
        return expression(self.argument(hint, IndexType(extent)))

    def scalar(self, hint: str, dtype: DType = INT64) -> Number:
        return self.number(self.argument(hint, SCALAR_TYPES[dtype]))

    def buffer(
        self, hint: str, dtype: DTypeLike, count: Dim, is_written: bool = False, c_type: str = ""
    ) -> SSAValue:
        return self.argument(hint, BufferType.of(dtype, [count]), is_written, c_type)

    def object(self, record: str, is_written: bool = False) -> SSAValue:
        return self.argument(record.lower(), lib.ObjectType(record), is_written)

    def data(self, hint: str, array: ArrayLike, purpose: str = "") -> SSAValue:
        """A new constant of the library."""
        constant = lib.ConstantOp(free_symbol(symbols_in(self.module), hint), array)
        constant.location = named(purpose)
        self.module.body.block.add_op(constant)
        return self.value(lib.GetOp(constant))

    def finish(self, result: Number | SSAValue | Status | None = Status.OK) -> lib.FuncOp:
        if isinstance(result, Status):
            result = self.constant(result, np.int32)
        value = result.value if isinstance(result, Number) else result
        self._end.operands = [] if value is None else [value]
        symbol, returns = (
            free_symbol(symbols_in(self.module), self._symbol),
            value.type if value else None,
        )
        assert symbol == self._symbol or self._linkage != lib.Linkage.PUBLIC, f"{symbol} is taken"
        function = lib.FuncOp(symbol, self._block, returns, self._linkage, self._parameters)
        function.location = named(self._purpose)
        self.module.body.block.add_op(function)
        return function


def exported(module: ModuleOp, suffix: str, purpose: str) -> Writer:
    """Begins the public function `NAME_SUFFIX`."""
    return Writer(module, f"{lib.name_of(module)}_{suffix}", purpose, is_public=True)
