"""Fuses a pooling with the convolution before it, whose full result then never exists.

The window becomes an axis of the fused kernel, so that a register tile holds all its sums at once.
Outputs that no window covers are not computed at all.
"""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from rosec.dialects import index, kernel
from rosec.dialects.base import body_of
from rosec.dialects.index import Dim, Variable
from rosec.dialects.types import dtype_of, extent_of, type_of, variable
from rosec.passes import rewriting
from rosec.passes.kernel.body import Body
from rosec.passes.kernel.footprint import is_schedulable, nominal
from rosec.passes.kernel.rebuild import Domain, Rebuilder
from rosec.passes.remarks import remark, title

_LARGEST_WINDOW = 9
"""Each element of the window needs a register."""


@dataclass(frozen=True)
class FusePools(ModulePass):
    """Fuse reductions over small windows that do not overlap with the reductions that feed them."""

    name = "fuse-pools"

    reproducible: bool = False
    """Leaves averages alone: fused, they add in another order, and the image's size decides."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewriting.sweep(op, FuseIntoPool(self.reproducible))


@dataclass(frozen=True)
class FuseIntoPool(RewritePattern):
    keeps_order: bool

    @op_type_rewrite_pattern
    def match_and_rewrite(self, pool: kernel.GenericOp, rewriter: PatternRewriter) -> None:
        load = _pooled(pool)
        if load is None or not isinstance(producer := load.tensor.owner, kernel.GenericOp):
            return
        obstacle = _why_not(pool, load, producer)
        if self.keeps_order and _rounds(pool.reductions[0]):
            obstacle = obstacle or "that would change the order of its sum"
        if obstacle:
            remark(pool, f"not fused with {title(producer)}: {obstacle}")
            return
        fused = _Fuser(pool, producer).build(pool)
        fused.location = rewriting.fused_location([producer, pool])
        rewriter.replace(pool, fused)
        rewriter.erase(producer)


def _rounds(op: kernel.ReduceOp) -> bool:
    return dtype_of(op.result).kind == "f" and op.function.data in ("add", "mul")


def _window_size(pool: kernel.GenericOp) -> int:
    return math.prod(nominal(extent_of(axis)) for axis in pool.reductions[0].axes)


def _pooled(op: kernel.GenericOp) -> kernel.LoadOp | None:
    """The load of a kernel that does nothing but reduce a window of one tensor."""
    if not is_schedulable(op) or len(op.reductions) != 1 or op.whole_axes:
        return None
    load, *rest = body_of(op.reductions[0]).ops
    return load if isinstance(load, kernel.LoadOp) and len(rest) == 1 else None


def _why_not(pool: kernel.GenericOp, load: kernel.LoadOp, producer: kernel.GenericOp) -> str | None:
    axes = rewriting.enclosing_axes(load)
    if producer.parent is not pool.parent:
        return "that would move into a loop or a branch"
    if not producer.is_formula or not producer.reductions:
        return "that is not a layer with sums of its own"
    if index.symbols(*map(extent_of, pool.reductions[0].axes)):
        return "the size of the window is not fixed"
    if _window_size(pool) > _LARGEST_WINDOW:
        return f"the window has more than {_LARGEST_WINDOW} elements"
    if not load.tensor.has_one_use():
        return "that has other readers"
    # More reads than elements: some sums would be computed twice.
    if nominal(index.product(map(extent_of, axes))) > nominal(type_of(load.tensor).size):
        return "the windows overlap"
    is_linear = set(rewriting.index_values(*load.indices)) <= set(axes) and all(
        index.stride(dim, variable(axis)) is not None for dim in load.indices for axis in axes
    )
    return None if is_linear else "the windows lie at uneven steps"


class _Fuser(Rebuilder):
    def __init__(self, pool: kernel.GenericOp, producer: kernel.GenericOp) -> None:
        self._pool, self._producer = pool, producer

    def domain(self, op: kernel.GenericOp | kernel.ReduceOp) -> Domain:
        if op is not self._pool:
            return Domain.of(op)
        return Domain([*map(extent_of, op.axes), _window_size(self._pool)], lambda new: new[:-1])

    def reduction(
        self,
        body: Body,
        op: kernel.ReduceOp,
        bound: dict[Variable, Dim],
        values: dict[SSAValue, SSAValue],
    ) -> SSAValue:
        if op is not self._pool.reductions[0]:
            return super().reduction(body, op, bound, values)
        # New last axis -> the window's iteration space -> the producer's, through the pool's load.
        element = body.indices[-1]
        offsets = index.delinearize(element, tuple(map(extent_of, op.axes)))
        bound = bound | dict(zip(map(variable, op.axes), offsets, strict=True))
        point = [index.substitute(dim, bound) for dim in rewriting.loads(op)[0].indices]
        value, _ = self.inline(body, self._producer, point)
        window = [body.peek(value, element, at) for at in range(_window_size(self._pool))]
        return body.combine(op.function.data, window)
