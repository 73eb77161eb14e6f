"""Makes a model's replaceable weights an object, of which a program may have any number."""

from dataclasses import dataclass, replace
from itertools import chain

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from rosec.dialects import loop
from rosec.dialects.base import body_of
from rosec.dialects.types import type_of
from rosec.errors import RosecError
from rosec.passes import rewriting
from rosec.passes.library.networks import networks_of
from rosec.passes.library.weights.checksums import Checksums
from rosec.passes.library.weights.exports import Exports
from rosec.passes.library.weights.layout import WEIGHTS, Layout
from rosec.passes.library.weights.messages import Messages
from rosec.passes.library.weights.packing import Packing
from rosec.passes.library.weights.reading import Reading
from rosec.passes.library.weights.saving import write_saver
from rosec.passes.library.writer import Inserter

_LARGEST_SET = 2**31 - 2**26
"""The library's own set is static, and a program's code and static data share 2 GiB."""


@dataclass(frozen=True)
class FormWeights(ModulePass):
    """Move constants with recipes into a record, and add the functions that fill and save one."""

    name = "form-weights"

    on_device: bool = False
    """Whether a set is also copied to a GPU, each time that it is filled."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        networks = networks_of(op)
        if not (
            tables := [each.interface.parameters for each in networks if each.interface.parameters]
        ):
            return
        parameters = replace(tables[0], fixed=frozenset().union(*(each.fixed for each in tables)))
        constants = {
            network: [
                each
                for each in network.function.walk()
                if isinstance(each, loop.ConstantOp) and each.recipe
            ]
            for network in networks
        }
        layout = Layout(
            parameters,
            parameters.precision or parameters.dtype,
            chain(*constants.values()),
            self.on_device,
        )
        if layout.record.bytes > _LARGEST_SET:
            raise RosecError(
                f"the weights take {layout.record.bytes:,} bytes as they are packed, "
                f"and the limit is {_LARGEST_SET:,}"
            )
        op.body.block.add_op(layout.record)
        for network, its_constants in constants.items():
            weights, start = network.add_object(WEIGHTS), body_of(network.function).first_op
            assert start is not None
            pools = layout.pools(Inserter(start), weights)
            for constant in its_constants:
                slot, size = layout.homes[constant], type_of(constant.result).size
                pool, first = pools[slot.dtype]
                rewriting.replace(constant, loop.ViewOp(pool, first + slot.offset, size))
        _add_functions(op, layout)


def _add_functions(module: ModuleOp, layout: Layout) -> None:
    checksums, messages = Checksums(module), Messages(module)
    packing = Packing(module, layout, checksums, messages)
    pack, unpack = packing.pack(), packing.unpack()
    load, from_bytes = Reading(module, layout, checksums, messages, packing).loaders()
    save = write_saver(module, layout, checksums, unpack)
    roles = {"set": pack, "get": unpack, "load": load, "from_bytes": from_bytes, "save": save}
    for role, function in roles.items():
        function.add_role(role)
    Exports(module, layout, messages).write_all()
