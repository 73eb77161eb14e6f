"""Buffers as memrefs of one axis. A boolean takes a byte, as it does in C."""

from typing import cast

from xdsl.dialects import arith, builtin, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr, StridedLayoutAttr
from xdsl.ir import Attribute, SSAValue

from rosec.backends.upstream.emitter import Emitter
from rosec.dialects import lib
from rosec.dialects.arrays import Array
from rosec.dialects.functions import BOOL
from rosec.dialects.syntax import DTYPES, SCALAR_TYPES
from rosec.dialects.types import BufferType, ShapedType

_AT_ANY_OFFSET = StridedLayoutAttr([1], None)


def whole_type(type: ShapedType) -> MemRefType:
    """Of a memref that starts where its allocation does."""
    element = builtin.i8 if type.dtype == BOOL else SCALAR_TYPES[type.dtype]
    return MemRefType(element, [type.size if isinstance(type.size, int) else DYNAMIC_INDEX])


def part_type(type: ShapedType) -> MemRefType:
    """Of one that may lie anywhere in another."""
    whole = whole_type(type)
    return MemRefType(whole.element_type, whole.shape, _AT_ANY_OFFSET)


def type_of_memref(buffer: SSAValue) -> MemRefType:
    assert isinstance(buffer.type, MemRefType)
    return buffer.type


def global_of(symbol: str, array: Array, is_constant: bool) -> memref.GlobalOp:
    type = whole_type(BufferType.of(array.dtype, [array.size]))
    element = cast(builtin.AnyDenseElement, type.element_type)
    content = builtin.DenseIntOrFPElementsAttr(
        builtin.TensorType(element, type.shape), builtin.BytesAttr(array.tobytes())
    )
    constant = builtin.UnitAttr() if is_constant else None
    return memref.GlobalOp.get(
        builtin.StringAttr(symbol), type, content, constant=constant, alignment=lib.ALIGNMENT
    )


def part(emit: Emitter, buffer: SSAValue, offset: SSAValue | None, wanted: MemRefType) -> SSAValue:
    """From an offset on, or from the start. Where its length is not fixed, it is all the rest."""
    if buffer.type == wanted and offset is None:
        return buffer
    (length,), (given,) = wanted.get_shape(), type_of_memref(buffer).get_shape()
    if offset is None and length in (given, DYNAMIC_INDEX):
        return emit.value(memref.CastOp.get(buffer, wanted))
    offset = offset or emit.integer(0)
    size: SSAValue | int = length
    if length == DYNAMIC_INDEX:
        whole = emit.value(memref.DimOp(buffer, emit.integer(0)))
        size = emit.value(arith.SubiOp(whole, offset))
    return emit.value(memref.SubviewOp.get(buffer, [offset], [size], [1], wanted))


def load(emit: Emitter, buffer: SSAValue, offset: SSAValue, type: Attribute) -> SSAValue:
    value = emit.value(memref.LoadOp.get(buffer, [offset]))
    return emit.value(arith.TruncIOp(value, builtin.i1)) if type == builtin.i1 else value


def store(emit: Emitter, value: SSAValue, buffer: SSAValue, offset: SSAValue) -> None:
    if value.type == builtin.i1:
        value = emit.value(arith.ExtUIOp(value, builtin.i8))
    emit.add(memref.StoreOp.get(value, buffer, [offset]))


def address(emit: Emitter, buffer: SSAValue) -> SSAValue:
    """Of the first element, as an i64."""
    type = type_of_memref(buffer)
    start = emit.value(memref.ExtractAlignedPointerAsIndexOp.get(buffer))
    if not isinstance(type.layout, NoneAttr):
        _, offset, *_ = emit.add(memref.ExtractStridedMetaDataOp(buffer))
        width = emit.integer(DTYPES[type.element_type].itemsize)
        start = emit.value(arith.AddiOp(start, emit.value(arith.MuliOp(offset, width))))
    return emit.value(arith.IndexCastOp(start, builtin.i64))
