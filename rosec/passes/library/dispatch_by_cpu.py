"""Joins the networks that were scheduled for several processors into one, which chooses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, lib, loop
from rosec.dialects.index import Dim
from rosec.dialects.interface import InterfaceAttr
from rosec.dialects.status import Status
from rosec.dialects.syntax import DType
from rosec.dialects.types import BufferType, dtype_of, type_of
from rosec.passes.library.networks import NETWORK, Network, networks_of
from rosec.passes.library.writer import Writer
from rosec.passes.rewriting import erase, forward


@dataclass(frozen=True)
class DispatchByCpu(ModulePass):
    """Run the first network whose processor's instructions are there. They share their memory."""

    name = "dispatch-by-cpu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        alike: dict[str, list[Network]] = defaultdict(list)
        for network in networks_of(op):
            alike[network.label] += [network] * bool(network.interface.cpu)
        for variants in filter(None, alike.values()):
            _join(op, variants)


def _join(module: ModuleOp, variants: Sequence[Network]) -> None:
    first, bodies = variants[0], [each.function.body.detach_block(0) for each in variants]
    for each in variants:
        erase(each.function)
    write = Writer(module, f"{first.label}_layers", "The network, for each processor.")
    arguments = [write.argument(x.name_hint or "x", x.type) for x in bodies[0].args]
    _share_pools(write, bodies)
    _share_variables(write, bodies)
    for variant, body in zip(variants, bodies, strict=True):
        for old, new in zip(body.args, arguments, strict=True):
            old.replace_all_uses_with(new)
        with write.when(write.number(write.value(lib.SupportsOp(variant.interface.cpu or "")))):
            for op in list(body.ops):
                write.add(body.detach_op(op))
    function, parameters = write.finish(Status.ERROR_CPU), first.interface.parameters
    if parameters:
        tables = filter(None, (each.interface.parameters for each in variants))
        parameters = replace(parameters, fixed=frozenset().union(*(x.fixed for x in tables)))
    function.interface = InterfaceAttr(replace(first.interface, cpu=None, parameters=parameters))
    function.add_role(" ".join([NETWORK, first.kind, *first.interface.empty]))


def _share_pools(write: Writer, bodies: Sequence[Block]) -> None:
    pools = [op for body in bodies for op in body.ops if isinstance(op, loop.PoolOp)]
    sizes: dict[DType, Dim] = {}
    for pool in pools:
        dtype, size = dtype_of(pool.result), type_of(pool.result).size
        sizes[dtype] = index.maximum(sizes.get(dtype, size), size)
    shared: dict[DType, SSAValue] = {
        dtype: write.value(loop.PoolOp(BufferType.of(dtype, [size])))
        for dtype, size in sizes.items()
    }
    for pool in pools:
        forward(pool, [shared[dtype_of(pool.result)]])


def _share_variables(write: Writer, bodies: Sequence[Block]) -> None:
    """A state has one layout, whatever the schedule."""
    lists = [[op for op in body.ops if isinstance(op, loop.VariableOp)] for body in bodies]
    for kept, *others in zip(*lists, strict=True):
        write.add(bodies[0].detach_op(kept))
        for other in others:
            forward(other, kept.results)
