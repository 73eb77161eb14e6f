"""Takes floating point out from between a model's 8-bit tensors.

Importers write quantised operators as their definitions: dequantise, compute, quantise. Here each
quantisation looks back at what it is applied to. A function of one byte becomes a table, which is
exact. A linear function of bytes becomes an int32 sum and an `nn.requantize`. Anything else stays.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import nn
from rosec.dialects.base import body_of, named, source_name
from rosec.dialects.interface import entry_function
from rosec.dialects.types import dtype_of, shape_of
from rosec.passes.nn.graph import Writer, arguments_of, uniform, untransposed
from rosec.passes.nn.quantized.tracing import BYTES, Table, Tracer, lowest_as_int8
from rosec.passes.rewriting import forward, remove_dead, tensor_ops


@dataclass(frozen=True)
class UseIntegers(ModulePass):
    """Compute quantised networks in integers. It runs before their weights fold into floats."""

    name = "use-integers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block, tracer = body_of(entry_function(op)), Tracer()
        if not any(_makes_bytes(x) or isinstance(x, nn.RequantizeOp) for x in tensor_ops(block)):
            return
        before = set(block.walk())
        # Scales of 0 or infinity make forms that are not finite, and those are dropped.
        with np.errstate(all="ignore"):
            for each in tensor_ops(block):
                if isinstance(each, nn.TransposeOp) and _cancel(each):
                    continue
                if isinstance(each, nn.RequantizeOp):
                    _fold_zero_point(each, tracer)
                elif isinstance(each, nn.TensorOp):
                    tracer.visit(each)
                    if _makes_bytes(each) and tracer.known(each.result) is None:
                        _replace(each, tracer)
        remove_dead(block)
        if not before.issuperset(block.walk()):
            # Scales and biases have become integers, for which there is no recipe.
            nn.fix_parameters(op)


def _makes_bytes(op: Operation) -> bool:
    is_cast = isinstance(op, nn.MapOp) and op.function.data == "cast"
    return is_cast and dtype_of(op.operands[0]).kind == "f" and dtype_of(op.results[0]) in BYTES


def _cancel(op: nn.TransposeOp) -> bool:
    """Layers of a format with its channels last come with a transpose on each side."""
    source, order = untransposed(op.result)
    if order == sorted(order):
        forward(op, [source])
    return order == sorted(order)


def _fold_zero_point(op: nn.RequantizeOp, tracer: Tracer) -> None:
    """Where the importer has rescaled a layer itself, its sums become a product plus a bias."""
    sums = tracer.linear.get(op.input)
    if sums is None or sums.is_clamped or len(sums.terms) > 1 or (sums.terms[0].scale != 1).any():
        return
    value = sums.terms[0].value
    if isinstance(value.owner, nn.ConvOp | nn.ContractOp) and value.type == op.input.type:
        write = Writer(op)
        op.operands[0] = write.apply("add", value, write.trained(sums.offset, np.int32))


def _replace(op: nn.TensorOp, tracer: Tracer) -> None:
    write, signed = Writer(op), None
    if table := tracer.tables.get(op.result):
        signed = _look_up(table, write)
    elif joined := tracer.joined.get(op.result):
        signed = write(nn.ConcatOp([_look_up(part, write) for part in joined.parts], joined.axis))
    else:
        signed = _requantize(op, tracer, write)
    if signed is None:
        return
    if shape_of(signed) != op.type.shape:
        signed = write(nn.BroadcastOp(signed, op.type.shape))
    result = write.recoded(signed, op.type.dtype)
    if result is not signed:
        tracer.signed[result] = signed
    forward(op, [result])


def _look_up(table: Table, write: Writer) -> SSAValue:
    values = table.values.astype(np.int32) - lowest_as_int8(table.values.dtype)
    low, high, y = values[0], values[-1], table.source
    if (values != np.clip(np.arange(-128, 128), low, high)).any():
        positions = write.apply("add", write.cast(y, np.int32), 128)
        return write.look_up(values.astype(np.int8), positions)
    y = y if low == -128 else write.apply("max", y, write.trained(low, np.int8))
    return y if high == 127 else write.apply("min", y, write.trained(high, np.int8))


def _requantize(op: nn.TensorOp, tracer: Tracer, write: Writer) -> SSAValue | None:
    """Of `cast(min(max(round(x) + zero, lowest), highest))`, where `x` is linear."""
    value, limits, numbers = op.operands[0], np.iinfo(op.type.dtype), {"add": 0.0}
    for function in ("min", "max", "add"):
        if arguments := arguments_of(value, function):
            if (number := uniform(tracer.known(arguments[1]))) is None:
                return None
            value, numbers[function] = arguments[0], number
    zero, rounded = numbers["add"] - lowest_as_int8(op.type.dtype), arguments_of(value, "round")
    saturates = (numbers.get("max"), numbers.get("min")) == (limits.min, limits.max)
    if not (saturates and zero in range(-128, 128) and rounded):
        return None
    moved = tracer.rearranged.get(rounded[0])
    if (linear := moved.source if moved else tracer.linear.get(rounded[0])) is None:
        return None
    result = linear.rounded(write, int(zero))
    source = linear.terms[0].value.owner
    if result and isinstance(source, nn.ConvOp | nn.ContractOp) and source_name(source):
        assert isinstance(result.owner, Operation)
        result.owner.location = named(source_name(source))
    return moved.applied(result, write) if moved and result else result
