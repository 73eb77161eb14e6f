"""Removes `nn` operations that do nothing, and merges those that compose."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue, Use
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import InsertPoint
from xdsl.transforms.common_subexpression_elimination import cse
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from rosec.dialects import nn
from rosec.dialects.base import body_of, values_read, yielded
from rosec.dialects.index import Shape
from rosec.dialects.interface import entry_function
from rosec.dialects.nn.base import integers
from rosec.dialects.types import dtype_of, shape_of
from rosec.passes.rewriting import remove_dead, sweep


@dataclass(frozen=True)
class Canonicalize(ModulePass):
    """Drop identities, dead code and repeats from `nn`."""

    name = "canonicalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        remove_dead(block)
        patterns = (
            MergeReshapes(),
            MergeTransposes(),
            BroadcastIndicesLast(),
            DropIdentity(),
            TakeKnownBranch(),
            DropUnusedScanResults(),
        )
        applier = GreedyRewritePatternApplier([*patterns])
        PatternRewriteWalker(applier, walk_regions_first=True).rewrite_module(op)
        cse(block)
        # After the repeats are gone, since its slices would set equal readers apart.
        sweep(op, ReadThroughPadding())


class MergeReshapes(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.ReshapeOp, rewriter: PatternRewriter) -> None:
        if isinstance(inner := op.input.owner, nn.ReshapeOp):
            rewriter.replace(op, nn.ReshapeOp(inner.input, op.type.shape).at(op))


class MergeTransposes(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.TransposeOp, rewriter: PatternRewriter) -> None:
        if isinstance(inner := op.input.owner, nn.TransposeOp):
            order = [integers(inner.permutation)[axis] for axis in integers(op.permutation)]
            rewriter.replace(op, nn.TransposeOp(inner.input, order).at(op))


class BroadcastIndicesLast(RewritePattern):
    """A scatter of rows repeats each index along its row, and one check serves them all."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.MapOp, rewriter: PatternRewriter) -> None:
        if any(dtype_of(x).name not in ("int64", "bool") for x in (*op.operands, op.result)):
            return
        sources = [x.owner.input if isinstance(x.owner, nn.BroadcastOp) else x for x in op.operands]
        varying = {a for x in map(shape_of, sources) for a in range(-len(x), 0) if x[a] != 1}

        def narrowed(shape: Shape) -> Shape:
            # An extent that may be 0 stays, since no index is checked then.
            return tuple(
                1 if axis not in varying and isinstance(extent, int) and extent else extent
                for axis, extent in enumerate(shape, -len(shape))
            )

        if narrowed(op.type.shape) == op.type.shape:
            return
        operands = [
            x
            if x is source
            else rewriter.insert(nn.BroadcastOp(source, narrowed(shape_of(x))).at(op)).result
            for x, source in zip(op.operands, sources, strict=True)
        ]
        narrow = nn.MapOp(op.function.data, operands, op.type.dtype, op.convention).at(op)
        rewriter.replace(op, [narrow, nn.BroadcastOp(narrow.result, op.type.shape).at(op)])


class DropIdentity(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.TensorOp, rewriter: PatternRewriter) -> None:
        if (source := _unchanged_operand(op)) is not None and source.type == op.type:
            rewriter.replace(op, (), [source])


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


def _is_one(value: SSAValue) -> bool:
    data = nn.final_value(value)
    return data is not None and bool((data == 1).all())


class TakeKnownBranch(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.IfOp, rewriter: PatternRewriter) -> None:
        if (condition := nn.final_value(op.condition)) is not None:
            branch = (op.then if condition else op.otherwise).block
            inside = [branch.detach_op(inner) for inner in list(branch.ops)[:-1]]
            rewriter.replace(op, inside, yielded(branch))


class DropUnusedScanResults(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.ScanOp, rewriter: PatternRewriter) -> None:
        kept = _needed_results(op)
        if len(kept) == len(op.results):
            return
        idle = [argument for i, argument in enumerate(body_of(op).args[1:]) if i not in kept]
        initial = [value for i, value in enumerate(op.operands) if i in kept]
        body = op.body.detach_block(0)
        assert body.last_op is not None
        body.last_op.operands = [yielded(body)[i] for i in kept]
        for inner in filter(is_trivially_dead, reversed(list(body.ops))):
            rewriter.erase(inner)
        for argument in idle:
            body.erase_arg(argument)
        smaller = nn.ScanOp(initial, body).at(op)
        results = dict(zip(kept, smaller.results, strict=True))
        rewriter.replace(op, smaller, [results.get(i) for i in range(len(op.results))])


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


class ReadThroughPadding(RewritePattern):
    """Later arithmetic reads the padded tensor, so that the producer can store there alone."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.PadOp, rewriter: PatternRewriter) -> None:
        def is_later(use: Use) -> bool:
            user = use.operation
            is_beside = isinstance(user, nn.MapOp) and user.parent is op.parent
            return is_beside and op.is_before_in_block(user)

        is_computed = isinstance(op.input.owner, nn.MapOp | nn.ConvOp | nn.PoolOp)
        if is_computed and any(map(is_later, op.input.uses)):
            shape = shape_of(op.input)
            inside = nn.SliceOp(op.result, op.before.data, [1] * len(shape), shape).at(op)
            rewriter.insert(inside, InsertPoint.after(op))
            rewriter.replace_uses_with_if(op.input, inside.result, is_later)
