"""Chooses which axis of each intermediate tensor is innermost in memory.

Across a tile of samples, the batch often ends up innermost; in a convolution on one sample, the
channels. The caller's arrays keep their layout, and a kernel that would read one many times with a
stride gets a transposed copy of the part that it needs.
"""

from collections import defaultdict
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, kernel
from rosec.dialects.base import body_of
from rosec.dialects.index import Shape
from rosec.dialects.interface import entry_function
from rosec.dialects.types import TensorType, dtype_of, shape_of, variable
from rosec.machine import machine_for
from rosec.passes import rewriting
from rosec.passes.kernel.body import Body
from rosec.passes.kernel.footprint import Box
from rosec.passes.schedule.layouts import Network, Search, tensors
from rosec.passes.schedule.tiles import innermost_axis


@dataclass(frozen=True)
class ChooseLayouts(ModulePass):
    """Move the axis that kernels want across their lanes to the end of each intermediate."""

    name = "choose-layouts"

    cpu: str = "native"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        network = Network(block)
        search = Search(network, machine_for(self.cpu))
        chosen = [pair for part in _parts(network) for pair in search.solve(part).items()]
        layouts = {tensor: search.innermost(tensor) for tensor in tensors(block)}
        for each, option in chosen:
            for access in option.accesses:
                if access in search.staged and access.axis != layouts[access.tensor]:
                    assert isinstance(access.op, kernel.LoadOp)
                    assert access.axis is not None
                    _stage(each, access.op, access.axis, network.box(access.op))
            for load in filter(_sums_across_rows, rewriting.loads(each)):
                wanted = (a.axis for a in option.accesses if a.op is load and a.axis is not None)
                if not index.symbols(*(box := network.box(load)).shape):
                    _stage(each, load, next(wanted, len(box.shape) - 1), box)
        for tensor, axis in layouts.items():
            _move_innermost(tensor, axis)


def _parts(network: Network) -> list[list[kernel.GenericOp]]:
    """A loop that carries only outputs, as one over tiles does, is a network of its own."""
    parts: dict[kernel.LoopOp | None, list[kernel.GenericOp]] = defaultdict(list)
    for op in network.footprints:
        separate = (
            loop
            for loop in rewriting.loops_around(op)[-1:]
            if network.fixed.issuperset(map(network.aliases.leader, loop.results))
        )
        parts[next(separate, None)].append(op)
    return list(parts.values())


def _moved(items: Shape, axis: int) -> Shape:
    return (*items[:axis], *items[axis + 1 :], items[axis])


def _sums_across_rows(load: kernel.LoadOp) -> bool:
    """Of a caller's array, whose length may make them share cache sets, and defeats GCC."""
    reduction = load.parent_op()
    if not isinstance(reduction, kernel.ReduceOp) or not isinstance(load.tensor.owner, Block):
        return False
    address = index.linearize(load.indices, shape_of(load.tensor))
    steps = (index.stride(address, variable(axis)) or 0 for axis in reduction.axes)
    return isinstance(load.tensor.owner.parent_op(), FuncOp) and bool(index.symbols(*steps))


def _stage(reader: kernel.GenericOp, load: kernel.LoadOp, axis: int, box: Box) -> None:
    """The copy's space is the tensor's, less the box's corner, and with the wanted axis last."""
    body = Body(box.shape)
    source = [start + i for start, i in zip(box.corner, body.indices, strict=True)]
    type = TensorType.of(dtype_of(load.tensor), _moved(box.shape, axis))
    copy = body.finish(body.load(load.tensor, source), _moved(body.indices, axis), type)
    rewriting.insert_before(reader, copy.at(reader))
    inside = tuple(i - start for i, start in zip(load.indices, box.corner, strict=True))
    rewriting.replace(load, kernel.LoadOp(copy.result, _moved(inside, axis)))


def _move_innermost(tensor: SSAValue, axis: int | None) -> None:
    if axis is not None and axis != innermost_axis(shape_of(tensor)):
        rewriting.rearrange(tensor, _moved(shape_of(tensor), axis), lambda old: _moved(old, axis))
