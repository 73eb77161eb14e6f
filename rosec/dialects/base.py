"""What the operations of several dialects have in common."""

from collections.abc import Mapping, Sequence
from typing import Any, Self
from urllib.parse import unquote

from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    IntegerAttr,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
)
from xdsl.ir import Attribute, Block, Data, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation, irdl_attr_definition, opt_attr_def
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.str_enum import StrEnum

from rosec.dialects import index, syntax
from rosec.dialects.index import Dim, Shape, Variable
from rosec.dialects.status import Status
from rosec.dialects.types import Concrete, IndexType, extent_of, variable


def check(condition: object, message: str) -> None:
    if not condition:
        raise VerifyException(message)


def named(source: str) -> LocationAttr:
    """The location of an operation that comes from this node or weight of the model."""
    return NameLoc(StringAttr(syntax.escape(source)), NoneAttr()) if source else UNKNOWN_LOC


def source_name(op: Operation) -> str:
    return unquote(op.location.desc.data) if isinstance(op.location, NameLoc) else ""


def print_note(printer: Printer, note: StringAttr | None) -> None:
    if note is not None:
        printer.print_string(" note ")
        printer.print_attribute(note)


def parse_note(parser: Parser) -> StringAttr | None:
    """What a comment in the generated code will say."""
    return StringAttr(parser.parse_str_literal()) if parser.parse_optional_keyword("note") else None


def node_of(op: Operation) -> str:
    """The source of `op`, or else of the nearest operation around it that has one."""
    parent = op.parent_op()
    return source_name(op) or (node_of(parent) if parent else "")


def body_of(op: Operation) -> Block:
    return op.regions[0].block


def yielded(block: Block) -> tuple[SSAValue, ...]:
    """The operands of the block's terminator."""
    assert block.last_op is not None
    return tuple(block.last_op.operands)


def values_read(op: Operation) -> Sequence[SSAValue]:
    """The operands, and the outer values that the regions use."""
    if not op.regions:
        return op.operands
    inside = list(op.walk())
    defined: set[SSAValue] = {value for inner in inside for value in inner.results}
    defined.update(arg for inner in inside for body in inner.regions for arg in body.block.args)
    return [value for inner in inside for value in inner.operands if value not in defined]


@irdl_attr_definition
class Dims(Data[Shape]):
    """A list of index expressions. `#N` is the N-th index operand of the owner."""

    name = "scalar.dims"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Shape:
        with parser.in_angle_brackets():
            return syntax.parse_dims(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{syntax.format_dims(self.data)}>")


class Op(IRDLOperation, metaclass=Concrete):
    def setup(
        self,
        operands: Sequence[SSAValue] = (),
        result_types: Sequence[Attribute] = (),
        regions: Sequence[Block] = (),
        **properties: Attribute | None,
    ) -> None:
        """Initialise from flat lists, which is several times faster than IRDL's builder."""
        Operation.__init__(
            self,
            operands=operands,
            result_types=result_types,
            properties={name: value for name, value in properties.items() if value is not None},
            regions=[Region(block) for block in regions],
        )

    def at(self, source: Operation) -> Self:
        """Take over the location of the operation that this one derives from."""
        self.location = source.location
        return self


class Requiring(Op):
    """Ends the call with its `status`, by default that for a bad index, unless all flags hold."""

    def __init__(self, flags: SSAValue, status: Status = Status.ERROR_INDEX) -> None:
        self.setup([flags])
        if status != Status.ERROR_INDEX:
            self.attributes["status"] = IntegerAttr(status.value, 32)

    @property
    def status(self) -> Status:
        given = self.attributes.get("status")
        return Status(given.value.data) if isinstance(given, IntegerAttr) else Status.ERROR_INDEX


def _in_slots(indices: Sequence[Dim]) -> tuple[list[Any], Dims]:
    """The values of their variables, and the expressions over the positions of those."""
    variables = [s for s in index.symbols(*indices) if isinstance(s, Variable)]
    slots = {v: Variable(slot, v.extent) for slot, v in enumerate(variables)}
    return [v.key for v in variables], Dims(tuple(index.rename(dim, slots) for dim in indices))


class IndexedOp(Op):
    """An operation with index expressions. The variables in them are its last operands."""

    def setup_indexed(
        self,
        operands: Sequence[SSAValue],
        indices: Sequence[Dim],
        result_types: Sequence[Attribute] = (),
        **properties: Attribute | None,
    ) -> None:
        values, dims = _in_slots(indices)
        self.setup([*operands, *values], result_types, (), dims=dims, **properties)
        self._resolved[tuple(values)] = tuple(indices)

    @property
    def _resolved(self) -> dict[tuple[SSAValue, ...], Shape]:
        # IRDL rejects a cached_property.
        cache: dict[tuple[SSAValue, ...], Shape] = vars(self).setdefault("_cache", {})
        return cache

    @property
    def _variables(self) -> tuple[SSAValue, ...]:
        return tuple(value for value in self.operands if isinstance(value.type, IndexType))

    @property
    def _dims(self) -> Shape:
        dims = self.properties["dims"]
        assert isinstance(dims, Dims)
        return dims.data

    @property
    def indices(self) -> Shape:
        """The expressions, over variables whose keys are SSA values."""
        values = self._variables
        if values not in self._resolved:
            slots = {Variable(slot): index.of(variable(v)) for slot, v in enumerate(values)}
            self._resolved[values] = tuple(index.substitute(dim, slots) for dim in self._dims)
        return self._resolved[values]

    def substitute(self, sizes: Mapping[index.Size, Dim]) -> None:
        """Put expressions in the place of some sizes."""
        indices = [index.substitute(dim, sizes) for dim in self.indices]
        variables, dims = _in_slots(indices)
        others = (value for value in self.operands if not isinstance(value.type, IndexType))
        self.operands, self.properties["dims"] = [*others, *variables], dims
        self._resolved.clear()

    def print_indices(self, printer: Printer) -> None:
        syntax.print_with_operands(printer, syntax.format_dims(self._dims), self._variables)

    def check_indices(self, shape: Shape) -> None:
        check(len(self.indices) == len(shape), f"{len(self.indices)} indices for rank {len(shape)}")
        for position, extent in zip(self.indices, shape, strict=True):
            if index.at_most(position, -1) or index.at_most(extent, position):
                raise VerifyException(f"index {position} is outside an extent of {extent}")


def index_block(extents: Sequence[Dim], hints: Sequence[str | None] = ()) -> Block:
    """A block whose arguments range over `extents`."""
    block = Block(arg_types=[IndexType(extent) for extent in extents])
    for argument, hint in zip(block.args, hints, strict=False):
        argument.name_hint = hint
    return block


def print_range(printer: Printer, argument: SSAValue) -> None:
    """`%i < 8`"""
    printer.print_ssa_value(argument)
    printer.print_string(f" < {syntax.format_dim(extent_of(argument))}")


def parse_range(parser: Parser) -> Parser.Argument:
    argument = parser.parse_argument(expect_type=False)
    parser.parse_punctuation("<")
    return argument.resolve(IndexType(syntax.parse_dim(parser)))


def print_carried(
    printer: Printer, arguments: Sequence[SSAValue], initial: Sequence[SSAValue]
) -> None:
    """` carry(%h = %h0, %c = %c0)`, or nothing."""

    def print_pair(pair: tuple[SSAValue, SSAValue]) -> None:
        printer.print_ssa_value(pair[0])
        printer.print_string(" = ")
        printer.print_operand(pair[1])

    if initial:
        with printer.delimited(" carry(", ")"):
            printer.print_list(zip(arguments, initial, strict=True), print_pair)


def parse_carried(parser: Parser) -> tuple[list[Parser.Argument], list[SSAValue]]:
    def parse_pair() -> tuple[Parser.Argument, SSAValue]:
        argument = parser.parse_argument(expect_type=False)
        parser.parse_punctuation("=")
        initial = syntax.parse_value(parser)
        return argument.resolve(initial.type), initial

    if not parser.parse_optional_keyword("carry"):
        return [], []
    pairs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_pair)
    return [argument for argument, _ in pairs], [initial for _, initial in pairs]


def print_block(printer: Printer, block: Block) -> None:
    assert block.parent is not None
    printer.print_string(" ")
    printer.print_region(block.parent, print_entry_block_args=False, print_empty_block=False)


def parse_block(parser: Parser, arguments: Sequence[Parser.Argument] = ()) -> Block:
    region = parser.parse_region(arguments)
    return region.detach_block(0) if region.blocks else Block()


def parse_operands(parser: Parser) -> list[SSAValue]:
    """Comma-separated operands on the current line, perhaps none."""
    return (
        parser.parse_optional_undelimited_comma_separated_list(
            lambda: syntax.parse_optional_value(parser), lambda: syntax.parse_value(parser)
        )
        or []
    )


def print_operands(printer: Printer, operands: Sequence[SSAValue]) -> None:
    if operands:
        printer.print_string(" ")
        printer.print_list(operands, printer.print_operand)


class YieldLike(Op):
    """A terminator that hands its operands to the enclosing operation."""

    def __init__(self, *values: SSAValue) -> None:
        self.setup(values)

    def print(self, printer: Printer) -> None:
        print_operands(printer, self.operands)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(*parse_operands(parser))


class Spread(StrEnum):
    """How a GPU runs a loop. One trip after another always gives the same result."""

    BLOCKS = "blocks"
    """The blocks of the grid share the trips."""
    GRID = "grid"
    """It has a block for each trip. With no loop left, a compiler hoists nothing into registers."""
    THREADS = "threads"
    """The threads of a block share them. Outside such a loop, all its threads do the same."""
    UNROLLED = "unrolled"
    """Its compiler spells out every trip, so that arrays can lie in registers."""


class CountedLoop(Op):
    """`%i < n carry(%h = %h0) { ... }`: the body's arguments are the index and what is carried."""

    spread_name = opt_attr_def(StringAttr)

    def __init__(self, initial: Sequence[SSAValue], body: Block) -> None:
        self.setup(initial, [value.type for value in initial], [body])

    @property
    def index(self) -> SSAValue:
        return body_of(self).args[0]

    @property
    def spread(self) -> Spread | None:
        return Spread(self.spread_name.data) if self.spread_name else None

    def spread_over(self, spread: Spread | None) -> Self:
        self.spread_name = StringAttr(spread.value) if spread else None
        return self

    @property
    def carried(self) -> Sequence[SSAValue]:
        return body_of(self).args[1:]

    def verify_(self) -> None:
        check(body_of(self).args, "a loop needs an index")
        check(isinstance(self.index.type, IndexType), "a loop's first argument is its index")
        types = [value.type for value in self.operands]
        check([value.type for value in self.carried] == types, "arguments differ from operands")
        check(self.next_values_types() == types, "a carried value changes its type")

    def next_values_types(self) -> list[Attribute]:
        return [value.type for value in yielded(body_of(self))]

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.spread} " if self.spread else " ")
        print_range(printer, self.index)
        print_carried(printer, self.carried, self.operands)
        print_block(printer, body_of(self))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        spread, counter = parser.parse_optional_str_enum(Spread), parse_range(parser)
        arguments, initial = parse_carried(parser)
        return cls(initial, parse_block(parser, [counter, *arguments])).spread_over(spread)
