"""Leaves only the types and integer operations that Fortran, C and LLVM agree on.

| Type | In memory | In between |
|---|---|---|
| int8, int16, uint8, uint16 | signed, of the same width | an int32 of the same value |
| uint32 | int32 | an int64 of the same value |
| uint64 | int64 | an int64 with the same bits |
| float16 | int16 | a float32 of the same value |
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from rosec.dialects import functions, loop, scalar
from rosec.dialects.arrays import ArrayData, Blob
from rosec.dialects.base import body_of
from rosec.dialects.functions import BOOL
from rosec.dialects.syntax import DTYPES, SCALAR_TYPES, DType
from rosec.dialects.types import BufferType, dtype_of
from rosec.passes.loop.arithmetic import halves, integers
from rosec.passes.loop.arithmetic.builder import Builder, Number, select
from rosec.passes.loop.arithmetic.formats import signed_like

_HOLDERS: dict[DType, DType] = {
    np.dtype(dtype): np.dtype(holder)
    for holder, dtypes in {"i4": "i1 i2 u1 u2", "i8": "u4 u8", "f4": "f2"}.items()
    for dtype in dtypes.split()
}
"""The last column of the table above."""

_STAYS_IN_TYPE = {"min", "max", "and", "or", "xor", "shr", "rem", "select", "copysign"}
_STAYS_IN_HALF = {*_STAYS_IN_TYPE, "neg", "abs", "floor", "ceil", "round"}
"""Their results need no wrapping or rounding."""


@dataclass(frozen=True)
class LegalizeTypes(ModulePass):
    """Define float16, narrow and unsigned integers, casts, shifts and integer division."""

    name = "legalize-types"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            assert isinstance(function, FuncOp)
            _legalize(function)


def _holder(dtype: DType) -> DType:
    return _HOLDERS.get(dtype, dtype)


def _stored_as(dtype: DType) -> DType:
    return signed_like(dtype) if dtype in _HOLDERS else dtype


def _signature(op: Operation) -> tuple[DType, DType]:
    """What an operation takes and gives. Of an `apply`, the last operand counts."""
    source = op.operands[-1 if isinstance(op, scalar.ApplyOp) else 0]
    return dtype_of(source), dtype_of(op.results[0] if op.results else source)


def _legalize(function: FuncOp) -> None:
    ops = list(function.walk())
    converting = scalar.ApplyOp | loop.LoadOp | loop.StoreOp
    signatures = {op: _signature(op) for op in ops if isinstance(op, converting)}
    for op in ops:
        _retype(op)
    function.function_type = FunctionType.from_lists(body_of(function).arg_types, ())
    builder = Builder(_expand_signed)
    # What memory held, so that a copy need not convert there and back.
    loaded: dict[tuple[SSAValue, DType], SSAValue] = {}
    for op, (source, target) in signatures.items():
        builder.anchor = op
        if isinstance(op, scalar.ApplyOp) and not _is_legal(op.function.data, source, target):
            builder.replace(_apply(op.function.data, builder.operands(), source, target))
        elif isinstance(op, loop.LoadOp) and source in _HOLDERS:
            stored = builder.insert(loop.LoadOp(op.buffer, op.indices[0]))
            builder.replace(value := _unpack(stored, source))
            loaded[value.value, source] = stored.value
        elif isinstance(op, loop.StoreOp) and source in _HOLDERS:
            copied = loaded.get((op.value, source))
            op.operands[0] = copied or _pack(builder.operands()[0], source).value
    builder.remove_unused()


def _retype(op: Operation) -> None:
    for value in (*op.results, *(a for region in op.regions for a in region.block.args)):
        if isinstance(value.type, BufferType):
            Rewriter.replace_value_with_new_type(
                value, BufferType.of(_stored_as(value.type.dtype), value.type.shape)
            )
        elif value.type in DTYPES:
            Rewriter.replace_value_with_new_type(value, SCALAR_TYPES[_holder(dtype_of(value))])
    if isinstance(op, loop.ConstantOp | loop.VariableOp):
        op.data = ArrayData(Blob(op.data.array.view(dtype_of(op.result))))
    elif isinstance(op, scalar.ConstantOp):
        op.data = ArrayData(Blob(op.value.astype(dtype_of(op.result))))


def _is_legal(name: str, source: DType, target: DType) -> bool:
    """Functions of float32 and float64, and special products, are left to `expand-math`."""
    if name in functions.DOTS or name in functions.HIGH_PRODUCTS:
        return True
    if source in _HOLDERS or target in _HOLDERS:
        return False
    return functions.is_primitive(name, source, target) or (source.kind == "f" and name != "cast")


def _unpack(stored: Number, dtype: DType) -> Number:
    if dtype == np.float16:
        return halves.decode(stored)
    value = stored.cast(_holder(dtype))
    return integers.wrap(value, dtype) if dtype.kind == "u" else value


def _pack(value: Number, dtype: DType) -> Number:
    if dtype == np.float16:
        return halves.encode(value)
    signed = integers.wrap(value, _stored_as(dtype)) if dtype.kind == "u" else value
    return signed.unchecked_cast(_stored_as(dtype))


def _apply(name: str, operands: Sequence[Number], source: DType, target: DType) -> Number:
    name, first = name.removeprefix("unchecked_"), operands[0]
    if name == "cast":
        return _cast(first, source, target)
    if name == "bitcast":
        return _unpack(_pack(first, source).bitcast(_stored_as(target)), target)
    if source == np.uint64 and name in integers.UINT64:
        return integers.UINT64[name](*operands)
    if source.kind == "u" and name == "abs":
        return first
    if source == BOOL and name == "eq":
        return ~(first ^ operands[1])
    if source.kind in "iu" and name in ("add", "sub", "mul") and _has_headroom(name, source):
        name = f"unchecked_{name}"
    result = first.builder.apply(name, operands)
    if target == np.float16:
        return result if name in _STAYS_IN_HALF else halves.nearest(result)
    return result if target == BOOL or name in _STAYS_IN_TYPE else integers.wrap(result, target)


def _has_headroom(name: str, dtype: DType) -> bool:
    """Whether the exact result fits the type that holds the operands."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    largest = max(-low, high)
    return (largest**2 if name == "mul" else 2 * largest) <= np.iinfo(_holder(dtype)).max


def _cast(x: Number, source: DType, target: DType) -> Number:
    holder = _holder(target)
    if source == target:
        return x
    if source == BOOL:
        return select(x, x.builder.constant(1, holder), 0)
    if target == BOOL:
        return ~x.equals(0)
    if target.kind == "f":
        wide = x.dtype if source.kind == "f" and target == np.float16 else holder
        value = integers.uint64_to_float(x, wide) if source == np.uint64 else x.cast(wide)
        return halves.nearest(value) if target == np.float16 else value
    if source.kind == "f":
        return integers.saturate(x, target, holder)
    if holder.itemsize < x.dtype.itemsize:
        return integers.wrap(x, target).unchecked_cast(holder)
    return x.cast(holder) if np.can_cast(source, target) else integers.wrap(x.cast(holder), target)


def _expand_signed(name: str, operands: Sequence[Number], dtype: DType) -> Number | None:
    if dtype.kind == "i" and name in integers.SIGNED:
        return integers.SIGNED[name](*operands)
    return None
