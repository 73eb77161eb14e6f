"""The `loop` dialect: explicit loops over flat buffers, which is what back ends print.

A module holds one function for each kernel, then the entry function that calls them. A kernel's
arguments are buffers that do not overlap, and indices. Sizes are visible everywhere by name.
There are no vector types: `loop.lanes` says which iterations may run as one vector.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Self

from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ArrayAttr, IntAttr, StringAttr, UnitAttr, i1, i32
from xdsl.ir import Block, Dialect, Operation, SSAValue
from xdsl.irdl import (
    AnyOf,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    EffectInstance,
    IsTerminator,
    MemoryAllocEffect,
    MemoryEffect,
    MemoryEffectKind,
    MemoryReadEffect,
    MemoryWriteEffect,
    NoTerminator,
    Pure,
    RecursiveMemoryEffect,
)

from rosec.dialects import base, index, syntax
from rosec.dialects.arrays import ArrayData, Blob
from rosec.dialects.base import (
    CountedLoop,
    Dims,
    IndexedOp,
    Op,
    Requiring,
    YieldLike,
    body_of,
    check,
)
from rosec.dialects.index import Dim
from rosec.dialects.microkernel import CallLike, Microkernel, MicrokernelAttr
from rosec.dialects.parameters import Recipe, RecipeAttr, parse_recipe, print_recipe
from rosec.dialects.syntax import SCALAR_TYPES
from rosec.dialects.types import (
    BufferType,
    IndexType,
    ShapedType,
    dtype_of,
    extent_of,
    shape_of,
    type_of,
)


def _print_number(printer: Printer, keyword: str, number: IntAttr | None) -> None:
    if number is not None:
        printer.print_string(f" {keyword} {number.data}")


def _parse_number(parser: Parser, keyword: str) -> int | None:
    return parser.parse_integer() if parser.parse_optional_keyword(keyword) else None


@irdl_op_definition
class ConstantOp(Op):
    """Read-only data, in the entry function. `from RECIPE` is as in `nn.constant`."""

    name = "loop.constant"
    data = prop_def(ArrayData)
    recipe = opt_prop_def(RecipeAttr)
    note = opt_attr_def(StringAttr)
    result = result_def(BufferType)
    traits = traits_def(Pure())

    def __init__(self, array: ArrayLike, recipe: Recipe | None = None) -> None:
        data = ArrayData(Blob(Blob(array).array.reshape(-1)))
        type = BufferType.of(data.array.dtype, data.array.shape)
        self.setup((), [type], data=data, recipe=RecipeAttr(recipe) if recipe else None)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.data.text}")
        print_recipe(printer, self.recipe)
        base.print_note(printer, self.note)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        constant = cls(ArrayData.parse_text(parser).array, parse_recipe(parser))
        constant.note = base.parse_note(parser)
        return constant


@irdl_op_definition
class VariableOp(Op):
    """Data that one call leaves for the next, with its first values. In the entry function.

    It is part of the model's state, unless `in RECORD` makes it the field that its location names.
    """

    name = "loop.variable"
    data = prop_def(ArrayData)
    record = opt_prop_def(StringAttr)
    result = result_def(BufferType)

    def __init__(self, array: ArrayLike, record: str = "") -> None:
        data = ArrayData(Blob(Blob(array).array.reshape(-1)))
        type = BufferType.of(data.array.dtype, data.array.shape)
        self.setup((), [type], data=data, record=StringAttr(record) if record else None)

    def verify_(self) -> None:
        check(self.data.array.size > 0, "a variable has an element")

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.data.text}")
        printer.print_string("" if self.record is None else f" in {self.record.data}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        first, has_record = ArrayData.parse_text(parser), parser.parse_optional_keyword("in")
        return cls(first.array, parser.parse_identifier() if has_record else "")


class _Storage(Op):
    """A buffer with no content yet."""

    result = result_def(BufferType)
    traits = traits_def(MemoryAllocEffect())

    def __init__(self, type: BufferType) -> None:
        self.setup((), [type])

    def verify_(self) -> None:
        check(len(shape_of(self.result)) == 1, "a buffer has one axis")

    def print(self, printer: Printer) -> None:
        printer.print_string(f" : {type_of(self.result).short}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parser.parse_punctuation(":")
        return cls(BufferType.parse_short(parser))


@irdl_op_definition
class AllocOp(_Storage):
    """A temporary of the entry function, until `plan-memory` makes it a view of a pool."""

    name = "loop.alloc"


@irdl_op_definition
class PoolOp(_Storage):
    """All the scratch of one element type, at the top of the entry function."""

    name = "loop.pool"


def structure_bytes(arrays: Sequence[ShapedType], is_union: bool = False) -> int:
    """The size of a C structure of fixed arrays, widest type first, in whole words at least."""
    # C has no empty arrays.
    sizes = [index.maximum(each.size, 1) * each.dtype.itemsize for each in arrays]
    used = reduce(index.maximum, sizes) if is_union and sizes else index.total(sizes)
    assert isinstance(used, int), "a structure has a fixed size"
    return used + -used % max([4, *(each.dtype.itemsize for each in arrays)])


@irdl_op_definition
class LocalOp(_Storage):
    """A small array of fixed size on a kernel's stack, such as a tile of accumulators."""

    name = "loop.local"

    def verify_(self) -> None:
        super().verify_()
        check(isinstance(type_of(self.result).size, int), "a local array has a fixed size")


class PlacesABuffer(MemoryEffect):
    """A view of a pool stands for an allocation, with a lifetime of its own. Any other is pure.

    So two tenants of one place stay two, and an argument keeps its place even if nothing reads it.
    """

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        assert isinstance(op, ViewOp)
        is_placed = op.argument is not None or isinstance(op.buffer.owner, PoolOp)
        return {EffectInstance(MemoryEffectKind.ALLOC)} if is_placed else set()


@irdl_op_definition
class ViewOp(IndexedOp):
    """`loop.view %pool[64] : f32[8]` is part of a buffer.

    With `argument N` it holds the N-th of the model's inputs and outputs, counted together. The
    entry function then has no arguments: that is how a microcontroller's arena looks.
    """

    name = "loop.view"
    buffer = operand_def(BufferType)
    variables = var_operand_def(IndexType)
    dims = prop_def(Dims)
    argument = opt_prop_def(IntAttr)
    result = result_def(BufferType)
    traits = traits_def(PlacesABuffer())

    def __init__(self, buffer: SSAValue, offset: Dim, size: Dim, argument: int | None = None):
        type = BufferType.of(dtype_of(buffer), [size])
        position = None if argument is None else IntAttr(argument)
        self.setup_indexed([buffer], [offset], [type], argument=position)

    def verify_(self) -> None:
        end = self.indices[0] + type_of(self.result).size
        check(not index.at_most(type_of(self.buffer).size + 1, end), "the view ends too late")

    def print(self, printer: Printer) -> None:
        base.print_operands(printer, [self.buffer])
        self.print_indices(printer)
        printer.print_string(f" : {type_of(self.result).short}")
        _print_number(printer, "argument", self.argument)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        buffer, (offset,) = syntax.parse_value(parser), syntax.parse_dims(parser)
        parser.parse_punctuation(":")
        size = BufferType.parse_short(parser).size
        return cls(buffer, offset, size, _parse_number(parser, "argument"))


@irdl_op_definition
class LoadOp(IndexedOp):
    """`loop.load %x[3*%i + %k]`"""

    name = "loop.load"
    buffer = operand_def(BufferType)
    variables = var_operand_def(IndexType)
    dims = prop_def(Dims)
    result = result_def()
    traits = traits_def(MemoryReadEffect())

    def __init__(self, buffer: SSAValue, offset: Dim) -> None:
        self.setup_indexed([buffer], [offset], [SCALAR_TYPES[dtype_of(buffer)]])

    def verify_(self) -> None:
        self.check_indices(shape_of(self.buffer))

    def print(self, printer: Printer) -> None:
        base.print_operands(printer, [self.buffer])
        self.print_indices(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(syntax.parse_value(parser), *syntax.parse_dims(parser))


@irdl_op_definition
class StoreOp(IndexedOp):
    """`loop.store %v, %y[%i]`"""

    name = "loop.store"
    value = operand_def()
    buffer = operand_def(BufferType)
    variables = var_operand_def(IndexType)
    dims = prop_def(Dims)
    traits = traits_def(MemoryWriteEffect())

    def __init__(self, value: SSAValue, buffer: SSAValue, offset: Dim) -> None:
        self.setup_indexed([value, buffer], [offset])

    def verify_(self) -> None:
        check(self.value.type == SCALAR_TYPES[dtype_of(self.buffer)], "wrong element type")
        self.check_indices(shape_of(self.buffer))

    def print(self, printer: Printer) -> None:
        base.print_operands(printer, [self.value, self.buffer])
        self.print_indices(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value, buffer = base.parse_operands(parser)
        return cls(value, buffer, *syntax.parse_dims(parser))


@irdl_op_definition
class YieldOp(YieldLike):
    name = "loop.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator(), Pure())


@irdl_op_definition
class ForOp(CountedLoop):
    """Counts up from 0, carrying scalars. An extent of 0 or less means no trip."""

    name = "loop.for"
    initial = var_operand_def()
    outputs = var_result_def()
    body = region_def("single_block")
    transposes = opt_attr_def(UnitAttr)
    """It copies between rows and columns, in a shape for which a vector unit has shuffles."""
    traits = traits_def(RecursiveMemoryEffect())

    def print(self, printer: Printer) -> None:
        printer.print_string(" transposing" if self.transposes else "")
        super().print(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        transposes = parser.parse_optional_keyword("transposing")
        op = super().parse(parser)
        op.transposes = UnitAttr() if transposes else None
        return op


@irdl_op_definition
class LanesOp(Op):
    """A loop of a fixed, small count whose iterations do not depend on each other.

    Its body may hold `loop.for`, whose count is the same in every lane, and no other control.
    """

    name = "loop.lanes"
    body = region_def("single_block")
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    def __init__(self, body: Block) -> None:
        self.setup(regions=[body])

    @property
    def index(self) -> SSAValue:
        return body_of(self).args[0]

    def verify_(self) -> None:
        check(isinstance(extent_of(self.index), int), "the number of lanes is fixed")
        nested = (op for op in body_of(self).walk() if op.regions)
        check(all(isinstance(op, ForOp) for op in nested), "only loop.for may nest in lanes")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        base.print_range(printer, self.index)
        base.print_block(printer, body_of(self))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(base.parse_block(parser, [base.parse_range(parser)]))


class _Conditional(Op):
    """Control flow that tests a boolean, or the one element of a boolean buffer."""

    flag = operand_def()
    traits = traits_def(NoTerminator())

    def __init__(self, flag: SSAValue, blocks: Sequence[Block]) -> None:
        self.setup([flag], regions=blocks)

    def verify_(self) -> None:
        check(SCALAR_TYPES[dtype_of(self.flag)] == i1, "the flag is boolean")

    def print(self, printer: Printer) -> None:
        base.print_operands(printer, self.operands)
        for position, region in enumerate(self.regions):
            printer.print_string(" else" if position else "")
            base.print_block(printer, region.block)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        flag, blocks = syntax.parse_value(parser), [base.parse_block(parser)]
        if parser.parse_optional_keyword("else"):
            blocks.append(base.parse_block(parser))
        return cls(flag, blocks)


@irdl_op_definition
class WhileOp(_Conditional):
    name = "loop.while"
    body = region_def("single_block")


@irdl_op_definition
class IfOp(_Conditional):
    name = "loop.if"
    then = region_def("single_block")
    otherwise = region_def("single_block")


@irdl_op_definition
class CallOp(CallLike, IndexedOp):
    """`loop.call <add [...]> %a, %b into %y`: a microkernel, in the entry function.

    It writes its result, then perhaps its scratch. To work on a part, it goes on with
    `at [0, 0, 8*%i] with count [8]`: where each buffer starts, and settings to replace. Settings
    that are only known at run time come last, as in `set output.zero %zero`.
    """

    name = "loop.call"
    values = var_operand_def(AnyOf.get(BufferType, IndexType, i32))
    reads = prop_def(IntAttr)
    dims = prop_def(Dims)
    replaced = prop_def(ArrayAttr[StringAttr])
    given = prop_def(ArrayAttr[StringAttr])

    def __init__(
        self,
        microkernel: Microkernel,
        read: Sequence[SSAValue],
        written: Sequence[SSAValue],
        starts: Sequence[Dim] = (),
        varying: Mapping[str, Dim] = {},
        loaded: Mapping[str, SSAValue] = {},
    ) -> None:
        self.setup_indexed(
            [*read, *written, *loaded.values()],
            [*starts, *varying.values()],
            microkernel=MicrokernelAttr(microkernel),
            reads=IntAttr(len(read)),
            replaced=ArrayAttr(map(StringAttr, varying)),
            given=ArrayAttr(map(StringAttr, loaded)),
        )

    @property
    def buffers(self) -> Sequence[SSAValue]:
        return [value for value in self.operands if isinstance(value.type, BufferType)]

    @property
    def output(self) -> SSAValue:
        return self.operands[self.reads.data]

    @property
    def starts(self) -> Sequence[Dim]:
        return self.indices[: len(self.buffers)] or [0] * len(self.buffers)

    @property
    def varying(self) -> dict[str, Dim]:
        members = (member.data for member in self.replaced)
        return dict(zip(members, self.indices[len(self.buffers) :], strict=True))

    @property
    def loaded(self) -> dict[str, SSAValue]:
        values = self.operands[len(self.buffers) :]
        return dict(zip((member.data for member in self.given), values, strict=False))

    @property
    def alias_distances(self) -> list[tuple[SSAValue, int]]:
        """The inputs that the output may overlap, and how far below each it must then start."""
        distances = () if self.indices else self.microkernel.data.alias_distances
        return list(zip(self.operands, distances, strict=False))

    def verify_(self) -> None:
        reads, buffers = self.reads.data, self.buffers
        self.check_call(buffers[:reads], buffers[reads:], is_whole=not self.indices)
        if self.indices:
            count = len(buffers) + len(self.replaced)
            check(len(self.indices) == count, "each buffer has one start")
            numbers = {path for path, _, _ in self.microkernel.data.numbers()}
            check(self.varying.keys() <= numbers, "only a setting that is a number can be replaced")
        trained = {path for path, _, _ in self.microkernel.data.trained_numbers()}
        check(self.loaded.keys() <= trained, "only a trained setting can be set at run time")

    def print(self, printer: Printer) -> None:
        def print_dims(label: str, dims: Sequence[Dim]) -> None:
            text = f" {label} {syntax.format_dims(dims)}"
            syntax.print_with_operands(printer, text, self._variables)

        buffers = self.buffers
        self.print_call(printer, buffers[: self.reads.data])
        printer.print_string(" into")
        base.print_operands(printer, buffers[self.reads.data :])
        if self._dims:
            print_dims("at", self._dims[: len(buffers)])
        for member, dim in zip(self.replaced, self._dims[len(buffers) :], strict=False):
            print_dims(f"with {member.data}", [dim])
        for path, value in self.loaded.items():
            printer.print_string(f" set {path}")
            base.print_operands(printer, [value])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        microkernel, read = MicrokernelAttr.parse_parameter(parser), base.parse_operands(parser)
        parser.parse_keyword("into")
        written, varying = base.parse_operands(parser), {}
        starts = syntax.parse_dims(parser) if parser.parse_optional_keyword("at") else ()
        while starts and parser.parse_optional_keyword("with"):
            member = parser.parse_identifier()
            with parser.in_square_brackets():
                varying[member] = syntax.parse_dim(parser)
        loaded = {}
        while parser.parse_optional_keyword("set"):
            member = parser.parse_identifier()
            loaded[member] = syntax.parse_value(parser)
        return cls(microkernel, read, written, starts, varying, loaded)


@irdl_op_definition
class RequireOp(Requiring):
    """As `kernel.require`: unless every flag is true, the call ends with a status."""

    name = "loop.require"
    flags = operand_def(BufferType)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = "$flags attr-dict `:` type($flags)"


@irdl_op_definition
class ProbeOp(Op):
    """`loop.probe 3` tells a profiler what runs next, by calling C's `rosec_probe(3)`."""

    name = "loop.probe"
    number = prop_def(IntAttr)

    def __init__(self, number: int) -> None:
        self.setup(number=IntAttr(number))

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.number.data}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(parser.parse_integer(allow_negative=False))


Loop = Dialect(
    "loop",
    [
        *(ConstantOp, VariableOp, AllocOp, PoolOp, LocalOp, ViewOp, LoadOp, StoreOp),
        *(ForOp, LanesOp, WhileOp, IfOp, CallOp, RequireOp, ProbeOp, YieldOp),
    ],
    [BufferType],
)
