"""Alias classes: tensors that must share one buffer, and so one layout."""

from collections.abc import Iterator

from xdsl.ir import Block, Operation, SSAValue

from rosec.dialects import kernel, nn
from rosec.dialects.base import body_of, yielded
from rosec.dialects.types import TensorType
from rosec.passes.rewriting import tensor_ops


def carried_arguments(op: kernel.LoopOp | nn.WhileOp) -> list[SSAValue]:
    return [value for value in body_of(op).args if isinstance(value.type, TensorType)]


def _aliased(op: Operation) -> Iterator[tuple[SSAValue, ...]]:
    if isinstance(op, kernel.GenericOp):
        if op.into is not None:
            yield op.into, op.result
    elif isinstance(op, kernel.LoopOp | nn.WhileOp):
        lists = (op.operands, carried_arguments(op), yielded(body_of(op)), op.results)
        yield from zip(*lists, strict=True)
    elif isinstance(op, nn.IfOp):
        yield from zip(op.results, *(yielded(r.block) for r in op.regions), strict=True)


class Aliases:
    """A union-find over a function's tensors, once `insert-copies` has made every alias safe."""

    def __init__(self, block: Block) -> None:
        self._parents: dict[SSAValue, SSAValue] = {}
        for op in tensor_ops(block):
            for first, *others in _aliased(op):
                for other in others:
                    if self.leader(other) is not self.leader(first):
                        self._parents[self.leader(other)] = self.leader(first)

    def leader(self, value: SSAValue) -> SSAValue:
        """One member that stands for the value's class."""
        while value in self._parents:
            value = self._parents[value]
        return value
