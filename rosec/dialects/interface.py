"""A model as its caller sees it. This rides on the entry function through every pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, pairwise
from typing import Self, TypeVar
from urllib.parse import unquote

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from rosec.dialects import index, syntax
from rosec.dialects.arrays import ArrayData, Blob
from rosec.dialects.index import Dim, Shape
from rosec.dialects.parameters import Parameters
from rosec.dialects.syntax import DType
from rosec.dialects.types import ShapedType, TensorType

T = TypeVar("T")


@dataclass(frozen=True)
class Argument:
    name: str
    """The model's own: any text."""
    dtype: DType
    shape: Shape
    block: tuple[int, ...] | None = None
    """In a Jacobian or Hessian, the shape ends with so many axes of the output and each input."""
    is_summed: bool = False
    """Whether this output has no batch, and is the sum of what the samples would give alone."""
    record: str = ""
    """Of a state that is not the model's own: the library's object that has it as a field."""

    @property
    def sides(self) -> list[range]:
        """The axes of each side of a block. Any before them are the batch."""
        ranks = self.block or ()
        ends = accumulate(ranks, initial=len(self.shape) - sum(ranks))
        return [range(start, end) for start, end in pairwise(ends)]


def sizes_in(inputs: Sequence[Argument]) -> tuple[str, ...]:
    """In order of first appearance, which is that of the C arguments."""
    symbols = index.symbols(*(extent for argument in inputs for extent in argument.shape))
    return tuple(size.name for size in symbols if isinstance(size, index.Size))


@dataclass(frozen=True)
class Requirement:
    """A call is refused unless `margin`, an expression of the sizes, is 0 or more."""

    margin: Dim
    reason: str


@dataclass(frozen=True)
class Room:
    """For an extent of outputs that values decide. The last output says how much is used."""

    extent: Dim
    """A size that the caller chooses, or a number."""
    ample: Dim
    """In the inputs' sizes: the most that can be needed, or a first try if there is no most."""
    axes: tuple[tuple[int, int], ...]
    """Each is the position of an output, and one of its axes."""


@dataclass(frozen=True)
class Interface:
    dims: tuple[str, ...]
    """The sizes, in the order of the C arguments. Each is an ASCII identifier."""
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    requirements: tuple[Requirement, ...] = ()
    batch: str | None = None
    """The size along which samples are independent, once `tile-batch` has proved it."""
    extras: str = "{}"
    """A JSON object of further entries for the manifest, such as class labels."""
    states: tuple[Blob, ...] = ()
    """First values of what persists between calls: that many last inputs, and last outputs."""
    parameters: Parameters | None = None
    """Where the weights can be replaced after compiling."""
    empty: tuple[str, ...] = ()
    """In the form of a model for calls in which some sizes are 0, those sizes."""
    is_retrainable: bool = False
    """Whether the code has to serve every training of the architecture, with an image of each."""
    derived: tuple[tuple[str, Dim], ...] = ()
    """Further sizes that the network uses, such as a crop's, as expressions of `dims`."""
    cpu: str | None = None
    """The one that it is scheduled for, in a library for several."""
    rooms: tuple[Room, ...] = ()
    summed_block: int = 0
    """So many samples of a summed output are added up by themselves, once tiles are chosen."""
    growing: tuple[str, Dim] | None = None
    """A size that the caller does not see, and its first try: the room for unbounded extents.

    The network ends with `ERROR_ROOM` where it is too small.
    """
    obstacles: tuple[str, ...] = field(default=(), compare=False)
    """For each size, why `tile-batch` has not found it to be a batch, if none is."""

    @property
    def arguments(self) -> tuple[Argument, ...]:
        return (*self.inputs, *self.outputs)

    @property
    def models_outputs(self) -> tuple[Argument, ...]:
        """All but `used`, which comes last but for the next state."""
        at = len(self.outputs) - len(self.states) - 1
        return (*self.outputs[:at], *self.outputs[at + 1 :]) if self.rooms else self.outputs

    def label(self, position: int, function: str = "run") -> str:
        """`input_0`, `output_2`, or `vjp_input_1`."""
        stem, outputs = "" if function == "run" else f"{function}_", position - len(self.inputs)
        return f"{stem}input_{position}" if outputs < 0 else f"{stem}output_{outputs}"

    @classmethod
    def of(cls, module: ModuleOp) -> "Interface":
        function = entry_function(module)
        if isinstance(attribute := function.attributes.get("interface"), InterfaceAttr):
            return attribute.data
        return cls._from_signature(function)

    @classmethod
    def _from_signature(cls, function: FuncOp) -> Self:
        """For IR that was written by hand."""

        def arguments(prefix: str, types: Sequence[Attribute]) -> tuple[Argument, ...]:
            shaped = (type for type in types if isinstance(type, ShapedType))
            return tuple(Argument(f"{prefix}{i}", t.dtype, t.shape) for i, t in enumerate(shaped))

        inputs = arguments("x", function.function_type.inputs.data)
        return cls(sizes_in(inputs), inputs, arguments("y", function.function_type.outputs.data))

    def attach(self, module: ModuleOp) -> None:
        entry_function(module).attributes["interface"] = InterfaceAttr(self)


def entry_function(module: ModuleOp) -> FuncOp:
    """The model's function: the last one. Any others are its kernels."""
    function = module.body.block.last_op
    assert isinstance(function, FuncOp), "a module ends with its entry function"
    return function


@irdl_attr_definition
class InterfaceAttr(Data[Interface]):
    """`<dims [n] inputs ["x" f32[n, 3]] outputs [...] requires [n - 2 "why"] batch n>`"""

    name = "nn.interface"

    def print_parameter(self, printer: Printer) -> None:
        def print_text(text: str) -> None:
            printer.print_string_literal(syntax.escape(text))

        def print_argument(argument: Argument) -> None:
            print_text(argument.name)
            printer.print_string(f" {TensorType.of(argument.dtype, argument.shape).short}")
            if argument.block:
                printer.print_string(f" block {' '.join(map(str, argument.block))}")
            if argument.is_summed:
                printer.print_string(" summed")
            if argument.record:
                printer.print_string(f" in {argument.record}")

        def print_requirement(requirement: Requirement) -> None:
            printer.print_string(f"{syntax.format_dim(requirement.margin)} ")
            print_text(requirement.reason)

        def section(title: str, items: Sequence[T], print_item: Callable[[T], None]) -> None:
            with printer.delimited(f"{title} [", "]"):
                printer.print_list(items, print_item)

        with printer.in_angle_brackets():
            section("dims", self.data.dims, printer.print_string)
            section(" inputs", self.data.inputs, print_argument)
            section(" outputs", self.data.outputs, print_argument)
            if self.data.requirements:
                section(" requires", self.data.requirements, print_requirement)
            if self.data.batch:
                printer.print_string(f" batch {self.data.batch}")
            if self.data.extras != "{}":
                printer.print_string(" extras ")
                print_text(self.data.extras)
            if self.data.states:
                texts = [ArrayData(state).text for state in self.data.states]
                section(" states", texts, printer.print_string)
            if self.data.parameters:
                printer.print_string(" parameters ")
                self.data.parameters.print(printer)
            if self.data.empty:
                section(" empty", self.data.empty, printer.print_string)
            if self.data.is_retrainable:
                printer.print_string(" retrainable")
            if self.data.derived:
                texts = [f"{name} = {syntax.format_dim(dim)}" for name, dim in self.data.derived]
                section(" derived", texts, printer.print_string)
            if self.data.cpu:
                printer.print_string(" cpu ")
                printer.print_string_literal(self.data.cpu)
            if self.data.rooms:
                lists = [(r.extent, r.ample, *chain(*r.axes)) for r in self.data.rooms]
                section(" rooms", [*map(syntax.format_dims, lists)], printer.print_string)
            if self.data.summed_block:
                printer.print_string(f" summed_block {self.data.summed_block}")
            if self.data.growing:
                name, first = self.data.growing
                printer.print_string(f" growing [{name} = {syntax.format_dim(first)}]")
            if self.data.obstacles:
                section(" obstacles", self.data.obstacles, print_text)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Interface:
        def text() -> str:
            return unquote(parser.parse_str_literal())

        def argument() -> Argument:
            name, (dtype, shape) = text(), TensorType.parse_short(parser).data
            is_block = parser.parse_optional_keyword("block")
            block = tuple(iter(parser.parse_optional_integer, None)) if is_block else None
            is_summed = bool(parser.parse_optional_keyword("summed"))
            record = parser.parse_identifier() if parser.parse_optional_keyword("in") else ""
            return Argument(name, dtype, shape, block, is_summed, record)

        def definition() -> tuple[str, Dim]:
            name = parser.parse_identifier()
            parser.parse_punctuation("=")
            return name, syntax.parse_dim(parser)

        def room() -> Room:
            extent, ample, *rest = syntax.parse_dims(parser)
            numbers = [each for each in rest if isinstance(each, int)]
            return Room(extent, ample, tuple(zip(numbers[::2], numbers[1::2], strict=False)))

        def section(title: str, parse_item: Callable[[], T]) -> tuple[T, ...]:
            if not parser.parse_optional_keyword(title):
                return ()
            return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_item))

        with parser.in_angle_brackets():
            return Interface(
                section("dims", parser.parse_identifier),
                section("inputs", argument),
                section("outputs", argument),
                section("requires", lambda: Requirement(syntax.parse_dim(parser), text())),
                parser.parse_identifier() if parser.parse_optional_keyword("batch") else None,
                text() if parser.parse_optional_keyword("extras") else "{}",
                section("states", lambda: ArrayData.parse_text(parser)),
                Parameters.parse(parser) if parser.parse_optional_keyword("parameters") else None,
                section("empty", parser.parse_identifier),
                bool(parser.parse_optional_keyword("retrainable")),
                section("derived", definition),
                text() if parser.parse_optional_keyword("cpu") else None,
                section("rooms", room),
                parser.parse_integer() if parser.parse_optional_keyword("summed_block") else 0,
                next(iter(section("growing", definition)), None),
                section("obstacles", text),
            )
