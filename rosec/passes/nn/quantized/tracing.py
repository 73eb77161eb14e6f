"""Follows 8-bit tensors through the arithmetic that a model does on their real values.

Beside each operation that it understands, the tracer writes the integer one. Those that no
quantisation comes to use are dead code.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from xdsl.ir import SSAValue

from rosec.dialects import functions, index, nn
from rosec.dialects.arrays import Array
from rosec.dialects.interpreter import Interpreter
from rosec.dialects.nn.base import integers
from rosec.dialects.types import dtype_of, shape_of
from rosec.passes.nn.graph import Constants, Writer, arguments_of, uniform
from rosec.passes.nn.quantized import products
from rosec.passes.nn.quantized.linear import Linear, Quantized

BYTES = (np.dtype(np.int8), np.dtype(np.uint8))
_EXACT_ENOUGH = tuple(map(np.dtype, ("int32", "float32", "float64")))
_MOVES = (nn.ReshapeOp, nn.TransposeOp, nn.SliceOp)
_MOST_TERMS = 8
_LARGEST_REAL = 1e30
_PROBABILITY_BITS = 30


@dataclass(frozen=True)
class Table:
    """A tensor whose every element is a function of one int8 element, listed from -128 up."""

    source: SSAValue
    values: Array


@dataclass(frozen=True)
class Joined:
    """A concatenation of tables."""

    parts: list[Table]
    axis: int


@dataclass(frozen=True)
class Rearranged:
    """A linear tensor whose elements have moved since, away from their scales and offsets."""

    source: Linear
    moves: tuple[nn.TensorOp, ...]

    def applied(self, value: SSAValue, write: Writer) -> SSAValue:
        """The same moves, of the rounded source: then only bytes reach memory."""
        if shape_of(value) != (shape := shape_of(self.moves[0].operands[0])):
            value = write(nn.BroadcastOp(value, shape))
        for move in self.moves:
            value = write.repeated(move, value)
        return value


def lowest_as_int8(dtype: np.dtype[np.generic]) -> int:
    """What recoding as int8 takes off."""
    return 128 if dtype == np.uint8 else 0


class Tracer:
    def __init__(self) -> None:
        self.known = Constants()
        self.linear: dict[SSAValue, Linear] = {}
        self.tables: dict[SSAValue, Table] = {}
        self.joined: dict[SSAValue, Joined] = {}
        self.rearranged: dict[SSAValue, Rearranged] = {}
        self.signed: dict[SSAValue, SSAValue] = {}
        """The int8 form of each uint8 tensor that has one."""

    def visit(self, op: nn.TensorOp) -> None:
        write = Writer(op)
        if not op.operands or 0 in op.type.shape:
            return
        if isinstance(op, _MOVES) and op.input in self.signed:
            self.signed[op.result] = write.repeated(op, self.signed[op.input])
        if table := self._table(op, write):
            self.tables[op.result] = table
        elif joined := self._joined(op):
            self.joined[op.result] = joined
        if op.type.dtype in _EXACT_ENOUGH and (linear := self._linear(op, write)):
            largest = 2**31 if op.type.dtype.kind == "i" else _LARGEST_REAL
            if linear.bound < largest and len(linear.terms) <= _MOST_TERMS:
                self.linear[op.result] = linear
        elif (moved := self._rearranged(op)) and moved.source.bound < _LARGEST_REAL:
            self.rearranged[op.result] = moved

    def _rearranged(self, op: nn.TensorOp) -> Rearranged | None:
        first = op.operands[0]
        x = Rearranged(self.linear[first], ()) if first in self.linear else None
        if isinstance(op, _MOVES) and (x := x or self.rearranged.get(first)):
            return Rearranged(x.source, (*x.moves, op))
        x = self.rearranged.get(first)
        if not (x and isinstance(op, nn.MapOp) and len(op.operands) == 2):
            return None
        constant = self.known(op.operands[1])
        is_alike = op.type.dtype.kind == "f" and op.type.shape == shape_of(first)
        if not is_alike or constant is None or constant.size != 1:
            return None
        source = _with_constant(op.function.data, x.source, constant.reshape(()))
        return Rearranged(source, x.moves) if source else None

    def _as_int8(self, value: SSAValue, write: Writer) -> SSAValue:
        return self.signed.get(value) or write.recoded(value, np.int8)

    def _table(self, op: nn.TensorOp, write: Writer) -> Table | None:
        first = op.operands[0]
        if arguments_of(op.result, "cast") and dtype_of(first) in BYTES:
            if self.known(first) is not None:
                return None
            values = np.arange(-128, 128) + lowest_as_int8(dtype_of(first))
            return Table(self._as_int8(first, write), values.astype(op.type.dtype))
        tables = [self.tables[value] for value in op.operands if value in self.tables]
        if not tables:
            return None
        source = tables[0].source
        if isinstance(op, (*_MOVES, nn.GatherOp)) and first in self.tables:
            return Table(write.repeated(op, source, *op.operands[1:]), tables[0].values)
        is_elementwise = isinstance(op, nn.MapOp) and op.type.shape == shape_of(source)
        if not is_elementwise or any(table.source is not source for table in tables):
            return None
        assert isinstance(op, nn.MapOp)
        return self._mapped(op, source, self.tables)

    def _joined(self, op: nn.TensorOp) -> Joined | None:
        if isinstance(op, nn.ConcatOp) and all(value in self.tables for value in op.operands):
            return Joined([self.tables[value] for value in op.operands], op.axis.data)
        whole = next((value for value in op.operands if value in self.joined), None)
        if whole is None or not isinstance(op, nn.MapOp) or op.type.shape != shape_of(whole):
            return None
        old = self.joined[whole]
        parts = [new for part in old.parts if (new := self._mapped(op, part.source, {whole: part}))]
        return Joined(parts, old.axis) if parts else None

    def _mapped(
        self, op: nn.MapOp, source: SSAValue, tables: Mapping[SSAValue, Table]
    ) -> Table | None:
        arguments = []
        for value in op.operands:
            if value in tables:
                arguments.append(tables[value].values)
            elif (constant := self.known(value)) is not None and constant.size == 1:
                arguments.append(constant.reshape(()))
            else:
                return None
        return Table(source, functions.compute(op.function.data, arguments, op.type.dtype))

    def _linear(self, op: nn.TensorOp, write: Writer) -> Linear | None:
        if isinstance(op, nn.MapOp):
            return self._softmax(op, write) or self._map(op, write)
        if isinstance(op, nn.PoolOp) and op.function.data == "max":
            return self._max_pool(op, write)
        if isinstance(op, _MOVES) and (moved := self._moved(op, write)):
            return moved
        x = self._quantized(op.operands[0])
        if x is None:
            return None
        if isinstance(op, nn.TransposeOp):
            order = integers(op.permutation)
            scales, zeros = (
                products.ranked(a, len(order)).transpose(order) for a in (x.scale, x.zero)
            )
            return Linear.of(write.repeated(op, x.value), scale=scales).plus(-zeros * scales)
        if not x.is_per_tensor:
            return self._moved_weight(op, x, write)
        scale, zero = float(x.scale.flat[0]), int(x.zero.flat[0])
        match op:
            case nn.PadOp() if uniform(self.known(op.value)) == 0:
                padded = write.repeated(op, x.value, write.trained(zero, np.int8))
                return _dequantized(padded, scale, zero)
            case nn.ReduceOp() if op.function.data == "max" and scale > 0:
                is_empty = not index.at_most(1, index.product(_reduced_extents(op)))
                return None if is_empty else _dequantized(write.repeated(op, x.value), scale, zero)
            case nn.ReduceOp() | nn.PoolOp() if op.function.data == "add":
                count = index.product(_reduced_extents(op))
                if not isinstance(count, int) or 128 * count >= 2**31:
                    return None
                sums = write.repeated(op, write.cast(x.value, np.int32))
                return Linear.of(sums, 128 * count, scale).plus(np.array(-zero * count * scale))
            case nn.ConvOp() | nn.ContractOp() if other := self._quantized(op.operands[1]):
                x = Quantized(x.value, np.array(scale), np.array(zero))
                return products.multiply(op, x, other, self.known(other.value), write)
        return None

    def _moved(self, op: nn.TensorOp, write: Writer) -> Linear | None:
        """Elements may go anywhere if they all have one scale and one offset."""
        x = self.linear.get(op.operands[0])
        if x is None or len(x.terms) > 1 or shape_of(x.terms[0].value) != shape_of(op.operands[0]):
            return None
        (term,) = x.terms
        scale, offset = uniform(term.scale), uniform(x.offset)
        if scale is None or offset is None:
            return None
        moved = Linear.of(write.repeated(op, term.value), term.bound.max(), scale)
        return replace(x, terms=moved.terms, offset=np.array(offset))

    def _moved_weight(self, op: nn.TensorOp, x: Quantized, write: Writer) -> Linear | None:
        """The scale and the zero point of each element go with it."""
        weight = self.known(x.value)
        if weight is None or not op.is_fixed or not isinstance(op, (*_MOVES, nn.PadOp)):
            return None
        scale, zero = (np.broadcast_to(each, weight.shape) for each in (x.scale, x.zero))
        if isinstance(op, nn.PadOp):
            if uniform(self.known(op.value)) != 0:
                return None
            widths = [*zip(integers(op.before), integers(op.after), strict=True)]
            centered = np.pad(weight - zero, widths)
            scale, zero = (np.pad(each, widths, "edge") for each in (scale, zero))
            value = write.trained(centered + zero, np.int8)
        else:
            scale, zero = (Interpreter().run(op, [each])[0] for each in (scale, zero))
            value = write.repeated(op, x.value)
        scale, zero = _squeezed(scale), _squeezed(zero)
        return Linear.of(value, scale=scale).plus(-zero * scale)

    def _quantized(self, value: SSAValue) -> Quantized | None:
        x = self.linear[value].quantized() if value in self.linear else None
        return x if x and shape_of(x.value) == shape_of(value) else None

    def _map(self, op: nn.MapOp, write: Writer) -> Linear | None:
        function, first = op.function.data, op.operands[0]
        if function == "cast" and dtype_of(first) in BYTES:
            offset = np.array(lowest_as_int8(dtype_of(first)), float)
            table = self.tables.get(op.result)
            return Linear.of(table.source if table else self._as_int8(first, write)).plus(offset)
        if function == "cast":
            return self.linear.get(first) if op.type.dtype.kind == "f" else None
        if len(op.operands) != 2:
            return None
        second = op.operands[1]
        a, b = self.linear.get(first), self.linear.get(second)
        if a and (constant := self.known(second)) is not None:
            return _with_constant(function, a, constant)
        if b and function != "div" and (constant := self.known(first)) is not None:
            if function == "sub":
                b, function = b.times(-1), "add"
            return b and _with_constant(function, b, constant)
        if a and b and function in ("add", "sub"):
            b = b.times(-1) if function == "sub" else b
            return b and a.plus(b)
        if function == "mul" and (x := self._quantized(first)) and (y := self._quantized(second)):
            product = write.apply("mul", x.centered(write), y.centered(write))
            return Linear.of(product, 255**2, x.scale * y.scale)
        return None

    def _max_pool(self, op: nn.PoolOp, write: Writer) -> Linear | None:
        pad = op.input.owner
        is_padded = isinstance(pad, nn.PadOp) and uniform(self.known(pad.value)) == -math.inf
        x = self._quantized(pad.input if isinstance(pad, nn.PadOp) and is_padded else op.input)
        if x is None or not x.is_per_tensor or x.scale.flat[0] <= 0:
            return None
        value = x.value
        if isinstance(pad, nn.PadOp) and is_padded:
            # A window of nothing but padding would give minus infinity, which no byte stands for.
            sides = zip(pad.before.data, pad.after.data, op.window.data, strict=True)
            is_narrow = all(index.at_most(p + 1, width) for *pads, width in sides for p in pads)
            if not is_narrow or set(op.dilations.data) != {1}:
                return None
            value = write.repeated(pad, value, write.constant(-128, np.int8))
        return _dequantized(write.repeated(op, value), x.scale.flat[0], x.zero.flat[0])

    def _softmax(self, op: nn.MapOp, write: Writer) -> Linear | None:
        """`e * (1 / sum(e))` for `e = exp(x - max(x))`, with a table for `e`."""
        if not (factors := arguments_of(op.result, "mul")):
            return None
        exponent, inverse = arguments_of(factors[0], "exp"), arguments_of(factors[1], "div")
        if not (exponent and inverse and (difference := arguments_of(exponent[0], "sub"))):
            return None
        peak, total = _kept_reduction(difference[1], "max"), _kept_reduction(inverse[1], "add")
        x = self._quantized(difference[0])
        if not (x and peak and total and x.is_per_tensor and x.scale.flat[0] > 0):
            return None
        operands = (peak.input, total.input, peak.axes, uniform(self.known(inverse[0])))
        if operands != (difference[0], factors[0], total.axes, 1):
            return None

        def reduced(like: nn.ReduceOp, value: SSAValue) -> SSAValue:
            return write(nn.ReshapeOp(write.repeated(like, value), shape_of(inverse[1])))

        wide = write.cast(x.value, np.int32)
        # x - max(x) is -scale times a whole number from 0 to 255, since the zero points cancel.
        # Both e and the quotient have 30 fractional bits, so e is widened by 30 more first.
        table = np.rint(np.exp(-x.scale.flat[0] * np.arange(256)) * 2**_PROBABILITY_BITS)
        below_peak = write.apply("sub", reduced(peak, wide), wide)
        weights = write.cast(write.look_up(table.astype(np.int32), below_peak), np.int64)
        shares = write.apply("mul", weights, 2**_PROBABILITY_BITS)
        shares = write.cast(write.apply("div", shares, reduced(total, weights)), np.int32)
        return Linear.of(shares, 2**_PROBABILITY_BITS, 2.0**-_PROBABILITY_BITS)


def _dequantized(value: SSAValue, scale: float, zero: float) -> Linear:
    return replace(Linear.of(value, scale=scale), offset=np.array(-zero * scale))


def _squeezed(array: Array) -> Array:
    """With an extent of 1 for each axis along which it does not vary."""
    for axis in range(array.ndim):
        if (array == (first := array.take([0], axis))).all():
            array = first
    return array


def _reduced_extents(op: nn.ReduceOp | nn.PoolOp) -> index.Shape:
    if isinstance(op, nn.PoolOp):
        return op.window.data
    return tuple(shape_of(op.input)[axis] for axis in integers(op.axes))


def _kept_reduction(value: SSAValue, function: str) -> nn.ReduceOp | None:
    """The reduction behind `value`, if its axes have come back with an extent of 1."""
    op = value.owner.input.owner if isinstance(value.owner, nn.ReshapeOp) else None
    if not isinstance(op, nn.ReduceOp) or op.function.data != function:
        return None
    kept = (1 if axis in op.axes.data else n for axis, n in enumerate(shape_of(op.input)))
    return op if tuple(kept) == shape_of(value) else None


def _with_constant(function: str, x: Linear, constant: Array) -> Linear | None:
    number, only = constant.astype(np.float64), uniform(constant)
    match function:
        case "add" | "sub":
            return x.plus(number if function == "add" else -number)
        case "mul":
            return x.times(number)
        case "div" if constant.dtype.kind == "f":
            return x.times(1 / number)
        case "max" if only is not None:
            return x.clamped(only, math.inf)
        case "min" if only is not None:
            return x.clamped(-math.inf, only)
    return None
