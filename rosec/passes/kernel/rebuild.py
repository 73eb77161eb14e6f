"""Kernels are transformed by building them again, with other axes or other loads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from xdsl.ir import Block, SSAValue

from rosec.dialects import index, kernel, scalar
from rosec.dialects.base import body_of, yielded
from rosec.dialects.index import Dim, Shape, Variable
from rosec.dialects.types import dtype_of, extent_of, variable
from rosec.passes.kernel.body import Body
from rosec.passes.rewriting import replace


@dataclass(frozen=True)
class Domain:
    """New axes for a kernel or a reduction."""

    extents: Sequence[Dim]
    old_indices: Callable[[Shape], Sequence[Dim]] = tuple
    """From the new iteration space to the old one."""
    roles: Sequence[kernel.Role] | None = None
    hints: Sequence[str | None] = ()

    @classmethod
    def of(cls, op: kernel.GenericOp | kernel.ReduceOp) -> Self:
        roles = op.roles if isinstance(op, kernel.GenericOp) else None
        hints = [axis.name_hint for axis in op.axes]
        return cls([extent_of(axis) for axis in op.axes], tuple, roles, hints)


class Rebuilder:
    """Copies kernels. A transformation overrides the parts that it changes."""

    def domain(self, op: kernel.GenericOp | kernel.ReduceOp) -> Domain:
        return Domain.of(op)

    def load(self, body: Body, op: kernel.LoadOp, indices: Shape) -> SSAValue:
        """The value of a load. `indices` map the new iteration space into the tensor's."""
        return body.load(op.tensor, indices)

    def store(self, op: kernel.GenericOp, indices: Shape) -> Shape:
        """Where to store. `indices` map the new iteration space into the result's."""
        return indices

    def build(self, op: kernel.GenericOp, into: SSAValue | None = None) -> kernel.GenericOp:
        domain = self.domain(op)
        body = Body(domain.extents, domain.hints)
        value, at = self.inline(body, op, domain.old_indices(body.indices))
        result = into or op.into or op.result.type
        return body.finish(value, self.store(op, at), result, domain.roles, op.store.function.data)

    def rebuild(self, op: kernel.GenericOp) -> kernel.GenericOp:
        new = self.build(op)
        new.result.name_hint = op.result.name_hint
        return replace(op, new)

    def inline(
        self, body: Body, op: kernel.GenericOp, point: Sequence[Dim]
    ) -> tuple[SSAValue, Shape]:
        """Emit one iteration of a kernel: the value that it stores, and where.

        `point` lies in the iteration space of `op`, and is written in the axes of `body`.
        """
        bound = dict(zip(map(variable, op.axes), point, strict=True))
        value = self.copy(body, body_of(op), bound, {})
        return value, tuple(index.substitute(dim, bound) for dim in op.store.indices)

    def copy(
        self, body: Body, block: Block, bound: dict[Variable, Dim], values: dict[SSAValue, SSAValue]
    ) -> SSAValue:
        """Emit a block's operations, and give the value that it yields or stores.

        `bound` gives each old axis in the new ones, and `values` each old value's copy.
        """
        for op in block.ops:
            match op:
                case scalar.ConstantOp():
                    values[op.result] = body.constant(op.value, dtype_of(op.result))
                case scalar.ApplyOp():
                    arguments = (values[operand] for operand in op.operands)
                    dtype = dtype_of(op.result)
                    values[op.result] = body.apply(op.function.data, *arguments, dtype=dtype)
                case scalar.FromIndexOp():
                    values[op.result] = body.from_index(index.substitute(op.indices[0], bound))
                case scalar.ToIndexOp():
                    position = body.to_index(values[op.value], extent_of(op.result))
                    bound[variable(op.result)] = position
                case kernel.LoadOp():
                    indices = tuple(index.substitute(dim, bound) for dim in op.indices)
                    values[op.result] = self.load(body, op, indices)
                case kernel.PickOp():
                    choices = [values[choice] for choice in op.choices]
                    values[op.result] = body.pick(bound[variable(op.axis)], choices)
                case kernel.PeekOp():
                    axis = bound[variable(op.axis)]
                    values[op.result] = body.peek(values[op.value], axis, op.position.data)
                case kernel.ReduceOp():
                    values[op.result] = self.reduction(body, op, bound, values)
                case _:
                    assert op is block.last_op, f"{op.name} does not belong in a kernel"
        return values[yielded(block)[0]]

    def reduction(
        self,
        body: Body,
        op: kernel.ReduceOp,
        bound: dict[Variable, Dim],
        values: dict[SSAValue, SSAValue],
    ) -> SSAValue:
        """The value of a reduction, given what the axes and values around it have become."""
        domain = self.domain(op)

        def term(inner: Body, point: Shape) -> SSAValue:
            bound.update(zip(map(variable, op.axes), domain.old_indices(point), strict=True))
            return self.copy(inner, body_of(op), bound, values)

        return body.reduce(op.function.data, dtype_of(op.result), domain.extents, term)
