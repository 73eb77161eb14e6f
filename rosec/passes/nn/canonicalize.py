"""Removes `nn` operations that do nothing, and merges those that compose."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.transforms.common_subexpression_elimination import cse

from rosec.dialects import nn
from rosec.dialects.base import body_of, values_read, yielded
from rosec.dialects.interface import entry_function
from rosec.dialects.nn.base import integers
from rosec.dialects.types import shape_of
from rosec.passes.rewriting import erase, forward, insert_before, remove_dead, replace, tensor_ops


@dataclass(frozen=True)
class Canonicalize(ModulePass):
    """Drop identities, dead code and repeats from `nn`."""

    name = "canonicalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        remove_dead(block)
        for each in tensor_ops(block):
            _simplify(each)
        remove_dead(block)
        cse(block)
        for each in tensor_ops(block):
            if isinstance(each, nn.PadOp):
                _read_through_padding(each)


def _simplify(op: Operation) -> None:
    if isinstance(op, nn.IfOp):
        _take_known_branch(op)
    elif isinstance(op, nn.ScanOp):
        _drop_unused_results(op)
    elif isinstance(op, nn.TensorOp):
        op = _compose(op)
        if (source := _unchanged_operand(op)) is not None and source.type == op.type:
            forward(op, [source])


def _compose(op: nn.TensorOp) -> nn.TensorOp:
    inner = op.operands[0].owner if op.operands else None
    if isinstance(op, nn.ReshapeOp) and isinstance(inner, nn.ReshapeOp):
        return replace(op, nn.ReshapeOp(inner.input, op.type.shape))
    if isinstance(op, nn.TransposeOp) and isinstance(inner, nn.TransposeOp):
        order = [integers(inner.permutation)[axis] for axis in integers(op.permutation)]
        return replace(op, nn.TransposeOp(inner.input, order))
    return op


def _unchanged_operand(op: nn.TensorOp) -> SSAValue | None:
    """The operand that the result equals, provided that their types are the same."""
    match op:
        case nn.ReshapeOp() | nn.BroadcastOp() | nn.PadOp() | nn.ReduceOp():
            return op.input
        case nn.TransposeOp() if sorted(order := integers(op.permutation)) == list(order):
            return op.input
        case nn.SliceOp() if set(op.steps.data) <= {1} and set(op.starts.data) <= {0}:
            return op.input
        case nn.ConcatOp() if len(op.operands) == 1:
            return op.operands[0]
        case nn.MapOp() if op.function.data == "cast":
            return op.operands[0]
        # Adding 0 is not here: it turns -0 into 0.
        case nn.MapOp() if op.function.data in ("mul", "div") and _is_one(op.operands[1]):
            return op.operands[0]
        case nn.MapOp() if op.function.data == "mul" and _is_one(op.operands[0]):
            return op.operands[1]
    return None


def _read_through_padding(op: nn.PadOp) -> None:
    """Later arithmetic reads the padded tensor, so that the producer can store there alone."""
    assert op.parent is not None
    later = [
        use
        for use in op.input.uses
        if isinstance(use.operation, nn.MapOp)
        and use.operation.parent is op.parent
        and op.is_before_in_block(use.operation)
    ]
    if later and isinstance(op.input.owner, nn.MapOp | nn.ConvOp | nn.PoolOp):
        shape = shape_of(op.input)
        inside = nn.SliceOp(op.result, op.before.data, [1] * len(shape), shape).at(op)
        op.parent.insert_op_after(inside, op)
        for use in later:
            use.operation.operands[use.index] = inside.result


def _is_one(value: SSAValue) -> bool:
    data = nn.final_value(value)
    return data is not None and bool((data == 1).all())


def _take_known_branch(op: nn.IfOp) -> None:
    if (condition := nn.constant_value(op.condition)) is None:
        return
    branch = (op.then if condition else op.otherwise).block
    for inner in list(branch.ops)[:-1]:
        insert_before(op, branch.detach_op(inner))
    forward(op, yielded(branch))


def _needed_results(op: nn.ScanOp) -> list[int]:
    """Those that are used, and the carried values from which they are computed."""
    body, needed = body_of(op), {i for i, result in enumerate(op.results) if result.first_use}
    positions = {argument: i for i, argument in enumerate(op.carried)}
    pending, seen = [yielded(body)[i] for i in needed], set[SSAValue]()
    while pending:
        value = pending.pop()
        if value not in seen:
            seen.add(value)
            if value in positions:
                needed.add(positions[value])
                pending.append(yielded(body)[positions[value]])
            elif isinstance(value.owner, Operation) and value.owner.parent is body:
                pending += values_read(value.owner)
    return sorted(needed)


def _drop_unused_results(op: nn.ScanOp) -> None:
    kept = _needed_results(op)
    if len(kept) == len(op.results):
        return
    idle = [argument for i, argument in enumerate(body_of(op).args[1:]) if i not in kept]
    initial = [value for i, value in enumerate(op.operands) if i in kept]
    body = op.body.detach_block(0)
    assert body.last_op is not None
    body.last_op.operands = [yielded(body)[i] for i in kept]
    remove_dead(body)
    for argument in idle:
        body.erase_arg(argument)
    smaller = insert_before(op, nn.ScanOp(initial, body).at(op))
    for i, result in zip(kept, smaller.results, strict=True):
        op.results[i].replace_all_uses_with(result)
    erase(op)
