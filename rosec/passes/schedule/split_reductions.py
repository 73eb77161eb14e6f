"""Gives a reduction independent parts, where its kernel has too few points to keep a core busy.

One sample through a narrow layer is a few long chains of dependent additions. Split, it becomes a
kernel of interleaved partial results, which can be unrolled or put across lanes like any other
axis, and a second one that combines them and applies the epilogue.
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
from rosec.dialects.index import Dim, Shape, Variable
from rosec.dialects.types import TensorType, dtype_of, expression, extent_of, variable
from rosec.machine import Machine, machine_for
from rosec.passes import rewriting
from rosec.passes.kernel.body import Body
from rosec.passes.kernel.footprint import is_schedulable, nominal
from rosec.passes.kernel.rebuild import Rebuilder

_FEWEST_STEPS = 32
"""A shorter chain ends before a second kernel would."""
_FEWEST_STEPS_IN_PART = 4
"""With fewer, combining the parts costs what splitting saves."""
_NARROWEST_VECTOR = 4
"""A shorter axis of the kernel is not worth putting across the lanes."""


@dataclass(frozen=True)
class SplitReductions(ModulePass):
    """Split the reductions of kernels that are too small to hide the latency of arithmetic."""

    name = "split-reductions"

    cpu: str = "native"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewriting.sweep(op, SplitReduction(machine_for(self.cpu)))


@dataclass(frozen=True)
class SplitReduction(RewritePattern):
    machine: Machine

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: kernel.GenericOp, rewriter: PatternRewriter) -> None:
        if not is_schedulable(op) or len(op.reductions) != 1 or op.whole_axes:
            return
        if _is_self_contained(op.reductions[0]) and (parts := _parts(op, self.machine)) > 1:
            rewriter.replace(op, [each.at(op) for each in _Split(op, parts).kernels()])


def _is_self_contained(op: kernel.ReduceOp) -> bool:
    """Whether the terms use no value that the kernel has computed before the reduction."""
    owners = (value.owner for inner in op.walk() for value in inner.operands)
    return all(getattr(owner, "parent", None) is not op.parent for owner in owners)


def _longest_axis(op: kernel.ReduceOp) -> SSAValue:
    return max(reversed(op.axes), key=lambda axis: nominal(extent_of(axis)))


def _parts(op: kernel.GenericOp, machine: Machine) -> int:
    """How many partial results to keep: a power of two, which is 1 where the kernel has enough."""
    (reduction,) = op.reductions
    length, extents = extent_of(_longest_axis(reduction)), [extent_of(axis) for axis in op.axes]
    steps = math.prod(nominal(extent_of(axis)) for axis in reduction.axes)
    if not machine.vector_bytes or index.symbols(length, *extents) or steps < _FEWEST_STEPS:
        return 1
    lanes = machine.lanes(dtype_of(reduction.result).itemsize)
    points, longest = math.prod(map(nominal, extents)), max(map(nominal, extents), default=1)
    if longest < _NARROWEST_VECTOR:
        # Only the parts could fill the lanes. With many points, scalar chains keep the core busy.
        wanted = lanes if points * lanes < 8 * machine.chains else 1
    else:
        # The longest axis fills the lanes, and each vector is one chain. Parts make up the rest.
        width = min(lanes, 1 << longest.bit_length() - 1)
        wanted = machine.chains // (points // longest * math.ceil(longest / width))
    most = nominal(length) // _FEWEST_STEPS_IN_PART
    return 1 << max(1, min(wanted, most)).bit_length() - 1


class _Split(Rebuilder):
    def __init__(self, op: kernel.GenericOp, parts: int) -> None:
        self._op, self._parts = op, parts
        (self._reduction,) = op.reductions
        self._axis = _longest_axis(self._reduction)
        self._steps, self._remainder = divmod(nominal(extent_of(self._axis)), parts)

    def kernels(self) -> list[kernel.GenericOp]:
        op = self._op
        body = Body([self._parts, *map(extent_of, op.axes)])
        part, *point = body.indices
        value = self._terms(body, point, self._steps, self._parts, part)
        type = TensorType.of(dtype_of(value), [extent_of(axis) for axis in body.block.args])
        self._partial = body.finish(value, body.indices, type)
        return [self._partial, self.build(op)]

    def _terms(self, body: Body, point: list[Dim], count: int, step: int, first: Dim) -> SSAValue:
        """The reduction over every `step`-th position of the split axis."""
        op, at = self._reduction, self._reduction.axes.index(self._axis)
        extents = [count if axis is self._axis else extent_of(axis) for axis in op.axes]

        def term(inner: Body, new: Shape) -> SSAValue:
            # From the part's own iteration space to the whole reduction's.
            old = (*new[:at], step * new[at] + first, *new[at + 1 :])
            axes = map(variable, (*self._op.axes, *op.axes))
            return self.copy(inner, body_of(op), dict(zip(axes, (*point, *old), strict=True)), {})

        return body.reduce(op.function.data, dtype_of(op.result), extents, term)

    def reduction(
        self,
        body: Body,
        op: kernel.ReduceOp,
        bound: dict[Variable, Dim],
        values: dict[SSAValue, SSAValue],
    ) -> SSAValue:
        if op is not self._reduction:
            return super().reduction(body, op, bound, values)
        point = [index.substitute(expression(axis), bound) for axis in self._op.axes]
        parts = [body.load(self._partial.result, [part, *point]) for part in range(self._parts)]
        total = body.combine(op.function.data, parts)
        if not self._remainder:
            return total
        rest = self._terms(body, point, self._remainder, 1, self._steps * self._parts)
        return body.apply(op.function.data, total, rest)
