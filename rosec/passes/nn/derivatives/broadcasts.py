"""Delays broadcasts, so that what all samples have in common is computed once, or folded.

A Jacobian's seeds are the same for every sample, and so is all before the first nonlinearity.
"""

from xdsl.ir import Block, SSAValue

from rosec.dialects import nn
from rosec.dialects.types import shape_of
from rosec.passes.rewriting import forward, insert_before, tensor_ops


def sink_broadcasts(block: Block) -> None:
    for op in tensor_ops(block):
        if isinstance(op, nn.MapOp) and any(_source(x) is not x for x in op.operands):
            operands = [_source(value) for value in op.operands]
            _finish(op, nn.MapOp(op.function.data, operands, op.type.dtype, op.convention))
        elif isinstance(op, nn.ContractOp):
            _sink_through(op)


def _source(value: SSAValue) -> SSAValue:
    return value.owner.input if isinstance(value.owner, nn.BroadcastOp) else value


def _sink_through(op: nn.ContractOp) -> None:
    """Where an operand is stretched only along axes that go straight to the result."""
    for side, value in enumerate(op.operands):
        own, other, output = op.subscripts[side], op.subscripts[1 - side], op.subscripts[2]
        source = _source(value)
        if source is value or len(shape_of(source)) != len(own):
            continue
        axes = zip(own, shape_of(source), shape_of(value), strict=True)
        stretched = [letter for letter, before, after in axes if before != after]
        if all(own.count(x) == 1 and x in output and x not in other for x in stretched):
            operands = (source, op.right) if side == 0 else (op.left, source)
            _finish(op, nn.ContractOp(op.equation.data, *operands))
            return


def _finish(op: nn.TensorOp, smaller: nn.TensorOp) -> None:
    result = insert_before(op, smaller.at(op)).result
    if smaller.type != op.type:
        result = insert_before(op, nn.BroadcastOp(result, op.type.shape).at(op)).result
    forward(op, [result])
