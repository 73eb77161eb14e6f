"""Where a library's data lies: in constants, in objects, and in the scratch of a call."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Self

from numpy.typing import ArrayLike
from xdsl.dialects.builtin import (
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
from xdsl.ir import Block, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    MemoryAllocEffect,
    MemoryFreeEffect,
    MemoryWriteEffect,
    NoTerminator,
    Pure,
    SymbolOpInterface,
)
from xdsl.utils.str_enum import StrEnum

from rosec.dialects import base, index, loop
from rosec.dialects.arrays import Array, ArrayData, Blob
from rosec.dialects.base import Op, body_of, check
from rosec.dialects.index import Dim
from rosec.dialects.lib.types import HandleType, ObjectType
from rosec.dialects.types import BufferType, type_of

ALIGNMENT = 64
"""Of scratch and weights on hosts: a cache line, and the widest vector."""


def storage_of(buffer: SSAValue) -> SSAValue:
    """The buffer that this one is a view of, or itself."""
    while isinstance(buffer.owner, loop.ViewOp):
        buffer = buffer.owner.buffer
    return buffer


@irdl_op_definition
class ConstantOp(Op):
    """`lib.constant @w [1.0, 2.0] : f32[2]` is read-only data. Its location says what it holds."""

    name = "lib.constant"
    sym_name = prop_def(Name())
    data = prop_def(ArrayData)
    of_model = opt_attr_def(UnitAttr)
    """It counts among the model's weights."""
    traits = traits_def(SymbolOpInterface())

    def __init__(self, symbol: str, array: ArrayLike) -> None:
        self.setup(sym_name=StringAttr(symbol), data=ArrayData(Blob(Blob(array).array.reshape(-1))))

    def print(self, printer: Printer) -> None:
        printer.print_string(f" @{self.sym_name.data} {self.data.text}")
        printer.print_string(" of_model" if self.of_model else "")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        constant = cls(parser.parse_symbol_name().data, ArrayData.parse_text(parser).array)
        constant.of_model = UnitAttr() if parser.parse_optional_keyword("of_model") else None
        return constant


@irdl_op_definition
class GetOp(Op):
    """The buffer of a `lib.constant`."""

    name = "lib.get"
    constant = prop_def(FlatSymbolRefAttr)
    result = result_def(BufferType)
    traits = traits_def(Pure())
    assembly_format = "$constant attr-dict `:` type($result)"

    def __init__(self, constant: ConstantOp) -> None:
        type = BufferType.of(constant.data.array.dtype, constant.data.array.shape)
        self.setup((), [type], constant=SymbolRefAttr(constant.sym_name))

    @property
    def symbol(self) -> str:
        return self.constant.root_reference.data


@irdl_op_definition
class FieldOp(Op):
    """`lib.field h : f32[8]`, or with its first values: `lib.field h = [0.0] : f32[8]`."""

    name = "lib.field"
    field_name = prop_def(StringAttr)
    type = prop_def(BufferType)
    first = opt_prop_def(ArrayData)

    def __init__(self, name: str, type: BufferType, first: Array | None = None) -> None:
        data = None if first is None else ArrayData(Blob(first))
        self.setup(field_name=StringAttr(name), type=type, first=data)

    @property
    def count(self) -> int:
        assert isinstance(self.type.size, int)
        return self.type.size

    @property
    def is_uniform(self) -> bool:
        """Whether all its elements start with the same bits."""
        assert self.first is not None
        return self.first.array.tobytes() == self.first.array[:1].tobytes() * self.count

    def verify_(self) -> None:
        is_fixed = isinstance(self.type.size, int) and self.type.size > 0
        check(is_fixed, "a field has a fixed size, and an element")

    def print(self, printer: Printer) -> None:
        content = f"= {self.first.text}" if self.first else f": {self.type.short}"
        printer.print_string(f" {self.field_name.data} {content}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_identifier()
        if parser.parse_optional_punctuation("="):
            first = ArrayData.parse_text(parser).array
            return cls(name, BufferType.of(first.dtype, first.shape), first)
        parser.parse_punctuation(":")
        return cls(name, BufferType.parse_short(parser))


@irdl_op_definition
class RecordOp(Op):
    """A type of object: plain data, laid out as a C structure of arrays.

    The widest elements come first, so that no language puts padding between the fields.

    `lib.record @weights image "5be1..." { ... }` is constant, and lies in the caller's memory. The
    text identifies the code that reads it, and the first values are those of this model's image.

    The fields of `lib.record @arena union { ... }` all start at its first byte.
    """

    name = "lib.record"
    sym_name = prop_def(Name())
    fingerprint = opt_prop_def(StringAttr)
    is_union = opt_prop_def(UnitAttr)
    body = region_def("single_block")
    traits = traits_def(SymbolOpInterface(), NoTerminator())

    def __init__(self, symbol: str, fields: Sequence[FieldOp], is_union: bool = False) -> None:
        ordered = sorted(fields, key=lambda field: -field.type.dtype.itemsize)
        self.setup(regions=[Block(ordered)], sym_name=StringAttr(symbol))
        self.is_union = UnitAttr() if is_union else None

    @property
    def fields(self) -> dict[str, FieldOp]:
        return {op.field_name.data: op for op in body_of(self).ops if isinstance(op, FieldOp)}

    @property
    def offsets(self) -> dict[str, int]:
        """Of each field, in bytes."""
        offsets, end = {}, 0
        for name, field in self.fields.items():
            offsets[name], end = end, end + field.count * field.type.dtype.itemsize
        return dict.fromkeys(offsets, 0) if self.is_union else offsets

    @property
    def bytes(self) -> int:
        return loop.structure_bytes(
            [field.type for field in self.fields.values()], bool(self.is_union)
        )

    @property
    def alignment(self) -> int:
        return max(4, *(field.type.dtype.itemsize for field in self.fields.values()))

    def print(self, printer: Printer) -> None:
        printer.print_string(f" @{self.sym_name.data}")
        printer.print_string(f" image {self.fingerprint}" if self.fingerprint is not None else "")
        printer.print_string(" union" if self.is_union else "")
        base.print_block(printer, body_of(self))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        symbol, is_image = parser.parse_symbol_name().data, parser.parse_optional_keyword("image")
        fingerprint = StringAttr(parser.parse_str_literal()) if is_image else None
        is_union = parser.parse_optional_keyword("union") is not None
        block = base.parse_block(parser)
        fields = [block.detach_op(op) for op in list(block.ops)]
        if not fields or not all(isinstance(op, FieldOp) for op in fields):
            parser.raise_error("a record holds fields")
        record = cls(symbol, [op for op in fields if isinstance(op, FieldOp)], is_union)
        record.fingerprint = fingerprint
        return record


def records_of(module: ModuleOp) -> dict[str, RecordOp]:
    return {op.sym_name.data: op for op in module.ops if isinstance(op, RecordOp)}


@irdl_op_definition
class RetypeOp(Op):
    """From here on, memory of a union may be used under another of its types."""

    name = "lib.retype"
    object = operand_def(ObjectType)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$object attr-dict `:` type($object)"

    def __init__(self, object: SSAValue) -> None:
        self.setup([object])


@irdl_op_definition
class OwnOp(Op):
    """The library's own instance of a record. It is static, or for an image, null at first."""

    name = "lib.own"
    result = result_def(ObjectType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, record: str) -> None:
        self.setup((), [ObjectType(record)])


@irdl_op_definition
class MemberOp(Op):
    """The buffer of one of an object's fields."""

    name = "lib.member"
    object = operand_def(ObjectType)
    field = prop_def(StringAttr)
    result = result_def(BufferType)
    traits = traits_def(Pure())
    assembly_format = "$object $field attr-dict `:` type($object) `->` type($result)"

    def __init__(self, object: SSAValue, field: FieldOp) -> None:
        self.setup([object], [field.type], field=field.field_name)


@irdl_op_definition
class NewOp(Op):
    """An object on the heap, with no content. Without room, the function returns a status."""

    name = "lib.new"
    on_stack = opt_attr_def(UnitAttr)
    """For firmware, which has no heap. It then lasts until the function returns."""
    result = result_def(ObjectType)
    traits = traits_def(MemoryAllocEffect(), MemoryWriteEffect())
    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, record: str) -> None:
        self.setup((), [ObjectType(record)])


@irdl_op_definition
class OverlayOp(Op):
    """The object that lies in a buffer of bytes, which is aligned for it."""

    name = "lib.overlay"
    buffer = operand_def(BufferType)
    result = result_def(ObjectType)
    traits = traits_def(Pure())
    assembly_format = "$buffer attr-dict `:` type($buffer) `->` type($result)"

    def __init__(self, buffer: SSAValue, record: str) -> None:
        self.setup([buffer], [ObjectType(record)])


@irdl_op_definition
class PublishOp(Op):
    """Hands an object to the caller. Without a handle, an image becomes the library's own."""

    name = "lib.publish"
    object = operand_def(ObjectType)
    handle = opt_operand_def(HandleType)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$object (`to` $handle^)? attr-dict `:` type($object) (`,` type($handle)^)?"

    def __init__(self, object: SSAValue, handle: SSAValue | None = None) -> None:
        self.setup([object] if handle is None else [object, handle])


@irdl_op_definition
class DeleteOp(Op):
    name = "lib.delete"
    object = operand_def(ObjectType)
    traits = traits_def(MemoryFreeEffect())
    assembly_format = "$object attr-dict `:` type($object)"

    def __init__(self, object: SSAValue) -> None:
        self.setup([object])


class Place(StrEnum):
    HEAP = "heap"
    STACK = "stack"
    SHARED = "shared"
    """The memory that the threads of a GPU's block have in common."""
    SLOTS = "slots"
    """So many static copies in a GPU's main memory. A block takes a free one, or waits for one."""


@irdl_op_definition
class AllocateOp(Op):
    """`lib.allocate heap : f32[n], i64[8]`: aligned scratch that lasts until the function returns.

    If the heap has no room, it returns at once with a status.
    """

    name = "lib.allocate"
    place_name = prop_def(StringAttr)
    slots = opt_prop_def(IntAttr)
    buffers = var_result_def(BufferType)
    traits = traits_def(MemoryAllocEffect(), MemoryWriteEffect())

    def __init__(self, types: Sequence[BufferType], place: Place, slots: int | None = None) -> None:
        count = None if slots is None else IntAttr(slots)
        self.setup((), types, place_name=StringAttr(place.value), slots=count)

    @property
    def place(self) -> Place:
        return Place(self.place_name.data)

    @property
    def on_heap(self) -> bool:
        return self.place == Place.HEAP

    @property
    def offsets(self) -> list[Dim]:
        """Of each buffer in one aligned block, in bytes, and then of the block's end."""
        lengths = (type_of(each).size * type_of(each).dtype.itemsize for each in self.results)
        return [0, *accumulate(index.ceil_divide(n, ALIGNMENT) * ALIGNMENT for n in lengths)]

    def verify_(self) -> None:
        is_fixed = all(isinstance(type_of(each).size, int) for each in self.results)
        check(self.on_heap or is_fixed, "scratch on the stack has a fixed size")

    def print(self, printer: Printer) -> None:
        types = ", ".join(type_of(each).short for each in self.results)
        count = "" if self.slots is None else f" {self.slots.data}"
        printer.print_string(f" {self.place}{count} : {types}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        place = parser.parse_str_enum(Place)
        slots = parser.parse_integer(allow_negative=False) if place == Place.SLOTS else None
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, lambda: BufferType.parse_short(parser)
        )
        return cls(types, place, slots)


@irdl_op_definition
class AddressOp(Op):
    """Where a buffer starts, in bytes."""

    name = "lib.address"
    buffer = operand_def(BufferType)
    result = result_def(i64)
    traits = traits_def(Pure())
    assembly_format = "$buffer attr-dict `:` type($buffer)"

    def __init__(self, buffer: SSAValue) -> None:
        self.setup([buffer], [i64])


@irdl_op_definition
class DistanceOp(Op):
    """The bytes from one buffer's start to another's, or the greatest i32 if that cannot hold them.

    A core with 32-bit addresses needs one subtraction for it, where two `lib.address` take pairs.
    """

    name = "lib.distance"
    origin = operand_def(BufferType)
    buffer = operand_def(BufferType)
    result = result_def(i32)
    traits = traits_def(Pure())
    assembly_format = "$origin `,` $buffer attr-dict `:` type($origin) `,` type($buffer)"

    def __init__(self, origin: SSAValue, buffer: SSAValue) -> None:
        self.setup([origin, buffer], [i32])


@irdl_op_definition
class NullOp(Op):
    """No object, of an opaque type."""

    name = "lib.null"
    result = result_def(ObjectType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, type: ObjectType) -> None:
        self.setup((), [type])


@irdl_op_definition
class IsNullOp(Op):
    """Whether a caller has passed no object or array, or a file has not opened."""

    name = "lib.is_null"
    reference = operand_def()
    result = result_def(i1)
    traits = traits_def(Pure())
    assembly_format = "$reference attr-dict `:` type($reference)"

    def __init__(self, reference: SSAValue) -> None:
        self.setup([reference], [i1])
