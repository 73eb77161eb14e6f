"""Lets a network try again with more room, where nothing bounds an extent that values decide.

A try ends at the test of that extent, before it has touched the scratch of that size.
"""

from dataclasses import dataclass, replace

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from rosec.dialects import index
from rosec.dialects.base import Dims, body_of
from rosec.dialects.functions import LARGEST_SIZE
from rosec.dialects.index import Dim
from rosec.dialects.interface import InterfaceAttr
from rosec.dialects.status import Status
from rosec.passes.levels import Level
from rosec.passes.library.aliasing import byte_count
from rosec.passes.library.guards import size_limits
from rosec.passes.library.networks import Network, networks_of, retire
from rosec.passes.library.writer import Inserter, Writer
from rosec.passes.loop.arithmetic.builder import Number


@dataclass(frozen=True)
class GrowRooms(ModulePass):
    """Call a network with twice the inner room each time, until that is enough."""

    name = "grow-rooms"
    takes = (Level.LIBRARY,)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for network in networks_of(op):
            if network.interface.growing:
                _wrap(op, network)


def _wrap(module: ModuleOp, network: Network) -> None:
    interface, inner = network.interface, network.function
    assert interface.growing is not None
    name, first = interface.growing
    start = body_of(inner).first_op
    assert start is not None
    test = Inserter(start)
    for size, most in size_limits(network, (*interface.dims, name)):
        test.exit_if(test.of(most) < test.of(index.size(size)), Status.ERROR_MEMORY)

    write = Writer(module, f"{network.label}_growing", "Doubles the room until it is enough.")
    for size in interface.dims:
        write.size(size)
    pairs = zip(inner.args, inner.parameter_list.data, strict=True)
    others = [
        write.argument(value.name_hint or "x", value.type, parameter.is_written)
        for value, parameter in [*pairs][len(interface.dims) + 1 :]
    ]

    def attempt(_: Dim, room: Number) -> list[Number]:
        status = write.call(inner, *network.sizes, room, *others)
        with write.when(~status.equals(write.constant(Status.ERROR_ROOM, np.int32))):
            write.leave(status)
        return [room + room]

    write.fold(LARGEST_SIZE.bit_length(), [write.of(first)], attempt)
    outer, roles = write.finish(Status.ERROR_MEMORY), inner.roles
    scratch = index.total(map(byte_count, network.scratch))
    retire([network])
    outer.interface, outer.roles = InterfaceAttr(replace(interface, growing=None)), roles
    outer.scratch = Dims((index.substitute(scratch, {index.Size(name): first}),))
