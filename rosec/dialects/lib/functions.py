"""Functions, their statuses, and the ways to call them."""

import json
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self
from urllib.parse import unquote

from xdsl.dialects.builtin import (
    ArrayAttr,
    FlatSymbolRefAttr,
    IntAttr,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    i1,
    i32,
    i64,
)
from xdsl.dialects.builtin import SymbolNameConstraint as Name
from xdsl.ir import Attribute, Block, Data, SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_operand_def,
    opt_prop_def,
    opt_result_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import (
    IsolatedFromAbove,
    IsTerminator,
    MemoryReadEffect,
    MemoryWriteEffect,
    NoTerminator,
    SymbolOpInterface,
)
from xdsl.utils.str_enum import StrEnum

from rosec.dialects import base, syntax
from rosec.dialects.base import Dims, IndexedOp, Op, body_of, check
from rosec.dialects.index import Dim
from rosec.dialects.interface import InterfaceAttr
from rosec.dialects.lib.types import SizeType
from rosec.dialects.loop import StoreLike
from rosec.dialects.status import Status
from rosec.dialects.types import BufferType, IndexType, dtype_of

STATUS = i32


class Linkage(StrEnum):
    PUBLIC = "public"
    """Exported to C under its own name."""
    PRIVATE = "private"
    EXTERNAL = "external"
    """Of the C library. It has no body here."""
    DEVICE = "device"
    """For a thread of the caller's own kernel on a GPU."""
    GRID = "grid"
    """What `lib.grid` starts, in every thread of its blocks."""


class Parameter(NamedTuple):
    is_written: bool = False
    c_type: str = ""
    """What C's callers take a buffer's elements for, where the IR holds them as something else."""
    may_alias: bool = False
    """It may overlap another argument, or its address is taken."""


@irdl_attr_definition
class ParametersAttr(Data[tuple[Parameter, ...]]):
    name = "lib.parameters"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Parameter, ...]:
        def parse_one() -> Parameter:
            return Parameter(
                parser.parse_boolean(), parser.parse_str_literal(), parser.parse_boolean()
            )

        return tuple(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parse_one))

    def print_parameter(self, printer: Printer) -> None:
        listed = (" ".join(map(json.dumps, each)) for each in self.data)
        printer.print_string(f"<{', '.join(listed)}>")


@irdl_op_definition
class FuncOp(Op):
    """`lib.func public @f(%n : !lib.size<n>, %y : !loop.buffer<f32[n]> written) -> i32 { ... }`

    A private function with no result is a kernel: its buffers do not overlap. Its location says
    what it does.
    """

    name = "lib.func"
    sym_name = prop_def(Name())
    linkage_name = prop_def(StringAttr)
    parameter_list = prop_def(ParametersAttr)
    returns = opt_prop_def(Attribute)
    body = region_def("single_block")

    interface = opt_attr_def(InterfaceAttr)
    """Of a function whose buffers are a model's inputs and outputs."""
    roles = opt_attr_def(ArrayAttr[StringAttr])
    """By which other passes, and a language's own wrappers, find it. It keeps its arguments."""
    result_c_type = opt_attr_def(StringAttr)
    """As `Parameter.c_type`, for a buffer that it returns."""
    scratch = opt_attr_def(Dims)
    """The bytes of working memory that an exported network takes."""
    stack = opt_attr_def(IntAttr)
    """The most bytes of stack that a call of an exported function takes, in firmware."""
    note = opt_attr_def(StringAttr)
    """What a kernel computes. Its location has the nodes that it comes from."""
    cpu = opt_attr_def(StringAttr)
    """Of a kernel, in a library for several processors."""
    impure = opt_attr_def(UnitAttr)
    """It has an effect that its arguments do not show."""
    no_inline = opt_attr_def(UnitAttr)
    """Its callers' values would take registers from its loops."""
    # An external function has no terminator.
    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface(), NoTerminator())

    def __init__(
        self,
        symbol: str,
        body: Block,
        returns: Attribute | None = None,
        linkage: Linkage = Linkage.PRIVATE,
        parameters: Sequence[Parameter] | None = None,
    ) -> None:
        listed = tuple([Parameter()] * len(body.args) if parameters is None else parameters)
        self.setup(
            regions=[body],
            sym_name=StringAttr(symbol),
            linkage_name=StringAttr(linkage.value),
            parameter_list=ParametersAttr(listed),
            returns=returns,
        )

    @property
    def symbol(self) -> str:
        return self.sym_name.data

    @property
    def linkage(self) -> Linkage:
        return Linkage(self.linkage_name.data)

    @property
    def args(self) -> Sequence[SSAValue]:
        return body_of(self).args

    @property
    def parameters(self) -> dict[SSAValue, Parameter]:
        return dict(zip(self.args, self.parameter_list.data, strict=True))

    @property
    def is_kernel(self) -> bool:
        return self.returns is None and self.linkage == Linkage.PRIVATE

    @property
    def role_names(self) -> list[str]:
        return [role.data for role in self.roles or ()]

    def set_parameters(self, parameters: Sequence[Parameter]) -> None:
        self.parameter_list = ParametersAttr(tuple(parameters))

    def add_role(self, role: str) -> None:
        self.roles = ArrayAttr(map(StringAttr, [*self.role_names, role]))

    def verify_(self) -> None:
        end = body_of(self).last_op
        returned = [*end.operand_types] if isinstance(end, ReturnOp) else None
        wanted = None if self.linkage == Linkage.EXTERNAL else [*filter(None, [self.returns])]
        check(returned == wanted, "a function ends by returning a value of its type")

    def print(self, printer: Printer) -> None:
        def print_parameter(pair: tuple[SSAValue, Parameter]) -> None:
            printer.print_ssa_value(pair[0])
            printer.print_string(f" : {pair[0].type}" + " written" * pair[1].is_written)
            printer.print_string(" aliased" * pair[1].may_alias)
            printer.print_string(f' as "{pair[1].c_type}"' * bool(pair[1].c_type))

        printer.enter_scope()
        with printer.delimited(f" {self.linkage} @{self.symbol}(", ")"):
            printer.print_list(self.parameters.items(), print_parameter)
        printer.print_string(f" -> {self.returns}" if self.returns else "")
        printer.print_op_attributes(self.attributes, print_keyword=True)
        base.print_block(printer, body_of(self))
        printer.exit_scope()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_parameter() -> tuple[Parser.Argument, Parameter]:
            argument, written = parser.parse_argument(), parser.parse_optional_keyword("written")
            aliased = parser.parse_optional_keyword("aliased")
            c_type = parser.parse_str_literal() if parser.parse_optional_keyword("as") else ""
            return argument, Parameter(bool(written), c_type, bool(aliased))

        linkage, symbol = parser.parse_str_enum(Linkage), parser.parse_symbol_name().data
        pairs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_parameter)
        returns = parser.parse_type() if parser.parse_optional_punctuation("->") else None
        attributes = parser.parse_optional_attr_dict_with_keyword()
        body = base.parse_block(parser, [argument for argument, _ in pairs])
        function = cls(symbol, body, returns, linkage, [parameter for _, parameter in pairs])
        function.attributes |= attributes.data if attributes else {}
        return function


def functions_of(module: ModuleOp) -> dict[str, FuncOp]:
    """By their symbols. A function stands after those that it calls."""
    return {op.symbol: op for op in module.ops if isinstance(op, FuncOp)}


def serving(module: ModuleOp) -> dict[str, FuncOp]:
    """By their roles."""
    return {role: op for op in functions_of(module).values() for role in op.role_names}


@irdl_op_definition
class ReturnOp(Op):
    """Ends its function, from the end of the body or of a branch."""

    name = "lib.return"
    value = opt_operand_def()
    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict ($value^ `:` type($value))?"

    def __init__(self, value: SSAValue | None = None) -> None:
        self.setup([] if value is None else [value])


@irdl_op_definition
class ExitOp(Op):
    """`lib.exit_if %c ERROR_SHAPE "why"` returns that status if the condition holds."""

    name = "lib.exit_if"
    condition = operand_def(i1)
    code = prop_def(IntAttr)
    text = prop_def(StringAttr)
    traits = traits_def(MemoryWriteEffect())

    def __init__(self, condition: SSAValue, status: Status, reason: str = "") -> None:
        self.setup([condition], code=IntAttr(status.value), text=StringAttr(syntax.escape(reason)))

    @property
    def status(self) -> Status:
        return Status(self.code.data)

    @property
    def reason(self) -> str:
        return unquote(self.text.data)

    def print(self, printer: Printer) -> None:
        base.print_operands(printer, self.operands)
        printer.print_string(f" {self.status.name}")
        if self.reason:
            printer.print_string(" ")
            printer.print_attribute(self.text)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = syntax.parse_value(parser)
        status = Status[parser.parse_keyword_in([each.name for each in Status])]
        return cls(condition, status, unquote(parser.parse_optional_str_literal() or ""))


@irdl_op_definition
class CheckOp(Op):
    """Returns the status that a call gave, unless that is success."""

    name = "lib.check"
    status = operand_def(STATUS)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$status attr-dict"

    def __init__(self, status: SSAValue) -> None:
        self.setup([status])


@irdl_op_definition
class HookOp(Op):
    """Calls the firmware's own function, if it has named one. That touches none of our memory."""

    name = "lib.hook"
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "attr-dict"

    def __init__(self) -> None:
        self.setup()


@irdl_op_definition
class BarrierOp(Op):
    """Each thread of a block waits here for the others, and then sees what they have stored."""

    name = "lib.barrier"
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = "attr-dict"

    def __init__(self) -> None:
        self.setup()


@irdl_op_definition
class AccumulateOp(StoreLike):
    """`lib.accumulate %v, %y[%i]` adds to an element, and loses nothing that other threads add."""

    name = "lib.accumulate"
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())


class Actual(NamedTuple):
    """One argument of a call: a value, a buffer from some element on, or an index expression."""

    value: SSAValue | None
    at: Dim = 0


class CallLike(IndexedOp):
    """`@f([n], %x[3*%i], %state) : i32`"""

    callee = prop_def(FlatSymbolRefAttr)
    dims = prop_def(Dims)
    kinds = prop_def(StringAttr)
    """A letter for each argument: `v` if it has a value, and `i` if it is only an expression."""
    values = var_operand_def()
    result = opt_result_def()
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    def __init__(self, callee: str, actuals: Sequence[Actual], returns: Attribute | None) -> None:
        self.setup_indexed(
            [each.value for each in actuals if each.value is not None],
            [each.at for each in actuals],
            [] if returns is None else [returns],
            callee=SymbolRefAttr(callee),
            kinds=StringAttr("".join("i" if each.value is None else "v" for each in actuals)),
        )

    @property
    def symbol(self) -> str:
        return self.callee.root_reference.data

    @property
    def actuals(self) -> list[Actual]:
        """Those that are the callee's."""
        return self.listed

    @property
    def listed(self) -> list[Actual]:
        values, pairs = iter(self.operands), zip(self.kinds.data, self.indices, strict=True)
        return [Actual(next(values) if kind == "v" else None, at) for kind, at in pairs]

    def print(self, printer: Printer) -> None:
        def print_actual(pair: tuple[Actual, Dim]) -> None:
            (value, _), at = pair
            if value is not None:
                printer.print_operand(value)
            if value is None or at != 0:
                syntax.print_with_operands(printer, syntax.format_dims([at]), self._variables)

        with printer.delimited(f" @{self.symbol}(", ")"):
            printer.print_list(zip(self.listed, self._dims, strict=True), print_actual)
        printer.print_string(f" : {self.result.type}" if self.result else "")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_actual() -> Actual:
            value = syntax.parse_optional_value(parser)
            at = parser.parse_optional_comma_separated_list(
                parser.Delimiter.SQUARE, lambda: syntax.parse_dim(parser)
            )
            return Actual(value, *at or ())

        callee = parser.parse_symbol_name().data
        actuals = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_actual)
        returns = parser.parse_type() if parser.parse_optional_punctuation(":") else None
        return cls(callee, actuals, returns)

    def verify_(self) -> None:
        module = self.get_toplevel_object()
        assert isinstance(module, ModuleOp)
        callee = next(
            (op for op in module.ops if isinstance(op, FuncOp) and op.symbol == self.symbol), None
        )
        check(callee, f"there is no function @{self.symbol}")
        assert callee is not None
        fitting = map(partial(_fits, callee.linkage == Linkage.EXTERNAL), self.actuals, callee.args)
        fits = len(self.actuals) == len(callee.args) and all(fitting)
        check(fits, f"the arguments do not fit @{self.symbol}")


def _fits(is_external: bool, actual: Actual, formal: SSAValue) -> bool:
    """The size of a buffer is in the callee's terms, so only its elements are compared."""
    if actual.value is None:
        return isinstance(formal.type, SizeType | IndexType) or formal.type == i64
    if isinstance(formal.type, BufferType) and isinstance(actual.value.type, BufferType):
        return is_external or dtype_of(formal) == dtype_of(actual.value)
    is_number = isinstance(formal.type, SizeType | IndexType)
    return actual.value.type == (i64 if is_number else formal.type)


@irdl_op_definition
class CallOp(CallLike):
    name = "lib.call"


@irdl_op_definition
class LaunchOp(CallLike):
    """A parallel loop, whose body is a function. It gives the greatest of their statuses.

    The first argument is a count here, and the callee gets each index below it.
    """

    name = "lib.launch"
    on_device = opt_attr_def(UnitAttr)
    """Whether the calls run on a GPU, and not on the host's threads."""
    in_place = opt_attr_def(UnitAttr)
    """Whether an output may be an input, so that a device must have one copy for both."""

    def print(self, printer: Printer) -> None:
        printer.print_string(" device" if self.on_device else " threads")
        printer.print_string(" in_place" if self.in_place else "")
        super().print(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        on_device = parser.parse_keyword_in(("device", "threads")) == "device"
        in_place = parser.parse_optional_keyword("in_place")
        launch = super().parse(parser)
        launch.on_device = UnitAttr() if on_device else None
        launch.in_place = UnitAttr() if in_place else None
        return launch


@irdl_op_definition
class GridOp(CallLike):
    """`lib.grid @f([blocks], %stream, ...) : i32` queues a function, and tells if that worked."""

    name = "lib.grid"

    @property
    def actuals(self) -> list[Actual]:
        return self.listed[2:]


@irdl_op_definition
class SupportsOp(Op):
    """Whether this processor runs the kernels that are compiled for `cpu`."""

    name = "lib.supports"
    cpu = prop_def(StringAttr)
    result = result_def(i1)
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$cpu attr-dict"

    def __init__(self, cpu: str) -> None:
        self.setup((), [i1], cpu=StringAttr(cpu))


@irdl_op_definition
class ThreadsOp(Op):
    """How many threads a launch would have."""

    name = "lib.threads"
    result = result_def(i64)
    traits = traits_def(MemoryReadEffect())
    assembly_format = "attr-dict"

    def __init__(self) -> None:
        self.setup((), [i64])
