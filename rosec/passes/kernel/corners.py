"""Lets the pieces of nested concatenations go straight to their places."""

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from rosec.dialects import nn
from rosec.dialects.nn.base import integers
from rosec.dialects.types import shape_of


class SliceBorderFromPieces(RewritePattern):
    """A field that is padded along one axis after another is then copied only once."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.SliceOp, rewriter: PatternRewriter) -> None:
        whole = op.input.owner
        if not isinstance(whole, nn.ConcatOp):
            return
        axis, shape, steps = whole.axis.data, op.type.shape, integers(op.steps)
        takes_all = (op.starts.data[axis], steps[axis], shape[axis]) == (
            0,
            1,
            whole.type.shape[axis],
        )
        outer = op.result.get_user_of_unique_use()
        if takes_all and isinstance(outer, nn.ConcatOp) and op.input in outer.operands:
            shapes = (
                (*shape[:axis], shape_of(x)[axis], *shape[axis + 1 :]) for x in whole.operands
            )
            pieces = [
                nn.SliceOp(x, op.starts.data, steps, own).at(op)
                for x, own in zip(whole.operands, shapes, strict=True)
            ]
            rewriter.replace(op, [*pieces, nn.ConcatOp([x.result for x in pieces], axis).at(op)])
