"""Strip-mines an axis that a reshape has merged, so that no address needs a division.

A flattened image or a `[batch * time]` axis becomes the axes that it was made of. Where the
readers allow, the result is split too, which gives the batch an axis of its own again.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, kernel
from rosec.dialects.base import IndexedOp, body_of
from rosec.dialects.index import Dim, Quotient, Shape, Variable
from rosec.dialects.interface import entry_function
from rosec.dialects.types import extent_of, shape_of
from rosec.passes.kernel.rebuild import Domain, Rebuilder
from rosec.passes.rewriting import is_only_loaded, kernels, readers, rearrange


@dataclass(frozen=True)
class SplitAxes(ModulePass):
    """Split axes that index expressions divide by one of their factors."""

    name = "split-axes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in kernels(body_of(entry_function(op))):
            while split := _find_split(each):
                each = split.apply(each)


@dataclass(frozen=True)
class _Split(Rebuilder):
    axis: SSAValue
    inner: Dim
    """The extent of the new minor axis."""

    def domain(self, op: kernel.GenericOp | kernel.ReduceOp) -> Domain:
        old = Domain.of(op)
        if self.axis not in op.axes:
            return old
        at = op.axes.index(self.axis)
        # old = outer * self.inner + inner, so `old // self.inner` folds to `outer`.
        return Domain(
            self._divided(tuple(old.extents), at, self.inner),
            lambda new: (*new[:at], new[at] * self.inner + new[at + 1], *new[at + 2 :]),
            old.roles and [*old.roles[: at + 1], *old.roles[at:]],
        )

    def _divided(self, dims: Shape, at: int, minor: Dim) -> Shape:
        return (*dims[:at], dims[at] // self.inner, minor, *dims[at + 1 :])

    def apply(self, op: kernel.GenericOp) -> kernel.GenericOp:
        at = op.axes.index(self.axis) if self.axis in op.axes and op.is_formula else None
        new = self.rebuild(op)
        if at is not None and self._readers_allow(new.result, at):
            # From the result's old space to its new one.
            shape = self._divided(shape_of(new.result), at, self.inner)
            rearrange(new.result, shape, lambda old: self._divided(old, at, old[at] % self.inner))
        return new

    def _readers_allow(self, tensor: SSAValue, at: int) -> bool:
        """Whether every reader can be rid of the division that it would gain."""
        return is_only_loaded(tensor) and all(
            _splittable_axis(atom)
            for load in readers(tensor)
            for atom in index.nested_atoms(load.indices[at] // self.inner)
            if isinstance(atom, Quotient)
        )


def _splittable_axis(quotient: Quotient) -> SSAValue | None:
    """The axis in `axis // factor`, if the factor divides its extent."""
    atom = index.as_atom(quotient.numerator)
    if not isinstance(atom, Variable) or not isinstance(axis := atom.key, BlockArgument):
        return None
    is_axis = isinstance(axis.owner.parent_op(), kernel.GenericOp | kernel.ReduceOp)
    divides = extent_of(axis) % quotient.divisor == 0 and extent_of(axis) != quotient.divisor
    return axis if is_axis and divides else None


def _find_split(op: kernel.GenericOp) -> _Split | None:
    splits = [
        _Split(axis, atom.divisor)
        for inner in op.walk()
        if isinstance(inner, IndexedOp)
        for dim in inner.indices
        for atom in index.nested_atoms(dim)
        if isinstance(atom, Quotient) and (axis := _splittable_axis(atom))
    ]
    axes: list[SSAValue] = [
        axis for inner in op.walk() if inner.regions for axis in body_of(inner).args
    ]
    # Terms have no order of their own, and the choice must not vary between runs.
    return min(splits, key=lambda s: (axes.index(s.axis), str(s.inner)), default=None)
