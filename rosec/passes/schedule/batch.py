"""Dependence analysis: proves that no value flows from one sample of a batch to another."""

from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from rosec.dialects import index, kernel, nn
from rosec.dialects.base import IndexedOp, yielded
from rosec.dialects.index import Dim, Shape
from rosec.dialects.interface import Interface
from rosec.dialects.types import IndexType, TensorType, dtype_of, extent_of, shape_of, variable
from rosec.passes.kernel.aliases import Aliases
from rosec.passes.kernel.versions import in_guard
from rosec.passes.remarks import remark, title
from rosec.passes.rewriting import enclosing_axes, kernels, loads


@dataclass(frozen=True)
class _Obstacle:
    op: Operation | None
    reason: str
    """With an operation, that is its subject."""

    def told(self, subject: str) -> str:
        return self.reason if self.op is None else f"{subject} {self.reason}"


@dataclass(frozen=True)
class Batch:
    extent: Dim
    """A size, or a fixed number. The batch lies on every axis that has this extent."""
    sums: tuple[int, ...] = ()
    """Positions of the outputs that are summed over it. With any, kernels may add up samples."""

    def axis(self, value: SSAValue) -> int | None:
        shape = _extents(value)
        return shape.index(self.extent) if self.extent in shape else None

    def shape_for(self, tensor: SSAValue, size: int) -> Shape:
        return tuple(size if dim == self.extent else dim for dim in shape_of(tensor))

    def resized(self, value: SSAValue, size: int) -> SSAValue:
        """Gives a tensor or an index the type that it has in a tile, and replaces it."""
        if self.axis(value) is None:
            return value
        if isinstance(value.type, IndexType):
            return Rewriter.replace_value_with_new_type(value, IndexType(size))
        type = TensorType.of(dtype_of(value), self.shape_for(value, size))
        return Rewriter.replace_value_with_new_type(value, type)

    def per_sample_ops(self, block: Block) -> list[Operation] | None:
        """The operations that run for each sample, or None if any of them mixes samples."""
        if isinstance(found := self._examined(block), list):
            return found
        remark(found.op, f"no tiles along {self.extent}: {found.told('this node')}")
        return None

    def obstacle(self, block: Block) -> str | None:
        """For a refusal: why this is no batch."""
        if isinstance(found := self._examined(block), list):
            return None
        return f"along {self.extent}, {found.told(title(found.op) if found.op else '')}"

    def _examined(self, block: Block) -> list[Operation] | _Obstacle:
        inside: dict[Operation, None] = {}
        if not all(map(self._has_one_axis, block.args)):
            return _Obstacle(None, "an input has it on more than one axis")
        for op in list(block.ops)[:-1]:
            nested = list(op.walk())
            if not all(map(self._separates, nested)):
                mixer = next(inner for inner in nested if not self._separates(inner))
                return _Obstacle(mixer, "is not shown to keep samples apart")
            used = (value for inner in nested for value in (*inner.operands, *inner.results))
            if any(value.owner in inside or self.axis(value) is not None for value in used):
                inside[op] = None
        for position, value in enumerate(yielded(block)):
            if position in self.sums and self.axis(value) is not None:
                return _Obstacle(None, "a summed output has an axis of that extent")
            if position not in self.sums and self.axis(value) is None and value.owner in inside:
                return _Obstacle(None, "an output without that axis depends on the samples")
        if self.sums and (reader := self._reader_of_sums(block)):
            return _Obstacle(reader, "gives a sum over the samples back to each of them")
        return list(inside)

    def _reader_of_sums(self, block: Block) -> kernel.GenericOp | None:
        """A kernel that goes through the samples, and needs what they all have added up."""
        leader, summed = Aliases(block).leader, set[SSAValue]()
        reads = {op: {leader(load.tensor) for load in loads(op)} for op in kernels(block)}
        found = {leader(op.result) for op in reads if any(map(self.summed_axis, op.walk()))}
        while found - summed:
            summed |= found
            found = {leader(op.result) for op, read in reads.items() if read & summed}
        for op in reads:
            for load in (each for each in loads(op) if leader(each.tensor) in summed):
                if self.extent in map(extent_of, enclosing_axes(load)):
                    return op
        return None

    def summed_axis(self, op: Operation) -> SSAValue | None:
        """The axis along which a reduction or a scatter adds up samples."""
        if isinstance(op, kernel.GenericOp):
            adds = op.store.function.data == "add" and self.axis(op.result) is None
        elif isinstance(op, kernel.ReduceOp):
            adds = op.function.data == "add"
        else:
            return None
        axes = (axis for axis in op.axes if extent_of(axis) == self.extent)
        return next(axes, None) if adds and self.sums else None

    def _has_one_axis(self, value: SSAValue) -> bool:
        others = [extent for extent in _extents(value) if extent != self.extent]
        return len(_extents(value)) - len(others) <= 1 and not self._mentioned_in(*others)

    def _mentioned_in(self, *dims: Dim) -> bool:
        return index.as_atom(self.extent) in index.symbols(*dims)

    def _separates(self, op: Operation) -> bool:
        if isinstance(op, kernel.CallOp):
            return False
        if in_guard(op):
            # It looks at all the samples of a tile, but either answer gives them the same results.
            return True
        arguments = [value for region in op.regions for value in region.block.args]
        if not all(map(self._has_one_axis, (*op.results, *arguments))):
            return False
        if isinstance(op, kernel.GenericOp):
            return self._keeps_samples_apart(op)
        if isinstance(op, nn.ConstantOp):
            return self.axis(op.result) is None
        if self.summed_axis(op) is not None:
            return True
        indices = (
            value for value in (*op.results, *arguments) if isinstance(value.type, IndexType)
        )
        return all(extent_of(value) != self.extent for value in indices)

    def _keeps_samples_apart(self, op: kernel.GenericOp) -> bool:
        """One axis picks the sample in every batched tensor, and has no other use."""
        has_samples = self.axis(op.result) is not None or self.summed_axis(op) is not None
        if sum(extent_of(axis) == self.extent for axis in op.axes) != has_samples:
            return False
        for inner in op.walk():
            if not isinstance(inner, IndexedOp):
                continue
            axes = enclosing_axes(inner)
            samples = [variable(axis) for axis in axes if extent_of(axis) == self.extent]
            indices, at = list(inner.indices), None
            if isinstance(inner, kernel.LoadOp | kernel.StoreOp):
                at = self.axis(inner.tensor if isinstance(inner, kernel.LoadOp) else op.result)
            if at is not None and [index.as_atom(indices.pop(at))] != samples:
                return False
            if self._mentioned_in(*indices) or set(samples) & set(index.symbols(*indices)):
                return False
        return True


def batches_of(interface: Interface) -> list[Batch]:
    sums = tuple(at for at, output in enumerate(interface.outputs) if output.is_summed)
    if interface.dims:
        names = [interface.batch] if sums and interface.batch else interface.dims
        return [Batch(index.size(name), sums) for name in names]
    firsts = (each.shape[0] for each in interface.inputs[:1] if each.shape)
    return [Batch(extent, sums) for extent in firsts if extent not in (0, 1)]


def _extents(value: SSAValue) -> Shape:
    if isinstance(value.type, IndexType):
        return (extent_of(value),)
    return shape_of(value) if isinstance(value.type, TensorType) else ()
