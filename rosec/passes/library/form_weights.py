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
from rosec.passes.library.subnetworks import Subnetworks
from rosec.passes.library.training.checkpoints import add_checkpoints
from rosec.passes.library.training.exports import add_exports
from rosec.passes.library.training.optimizer import Optimizer
from rosec.passes.library.training.settings import add_settings
from rosec.passes.library.training.step import add_step
from rosec.passes.library.weights.checksums import Checksums
from rosec.passes.library.weights.exports import Exports
from rosec.passes.library.weights.layout import WEIGHTS, Layout
from rosec.passes.library.weights.messages import Messages
from rosec.passes.library.weights.packing import Packing
from rosec.passes.library.weights.reading import Reading
from rosec.passes.library.weights.saving import Saving
from rosec.passes.library.writer import Inserter
from rosec.passes.nn.derivatives.freezing import trained_numbers

_LARGEST_SET = 2**31 - 2**26
"""The library's own set is static, and a program's code and static data share 2 GiB."""


@dataclass(frozen=True)
class FormWeights(ModulePass):
    """Move constants with recipes into a record, and add the functions that fill and save one."""

    name = "form-weights"

    on_device: bool = False
    """Whether a set is also copied to a GPU, each time that it is filled."""

    train: bool = False
    """Whether to add optimisers, which update a set where it lies, and checkpoints."""
    cpu: str = "native"
    """What the repacking in a step is vectorised for."""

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
            has_flat=self.train,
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
        self._add_functions(op, layout)

    def _add_functions(self, module: ModuleOp, layout: Layout) -> None:
        checksums, messages = Checksums(module), Messages(module)
        networks = Subnetworks(module, self.cpu if self.train else None)
        packing = Packing(networks, layout, checksums, messages)
        pack, unpack = packing.pack(), packing.unpack()
        reading = Reading(module, layout, checksums, messages, packing)
        load, from_bytes = reading.loaders()
        saving = Saving(module, layout, checksums)
        save = saving.saver(unpack)
        roles = {"set": pack, "get": unpack, "load": load, "from_bytes": from_bytes, "save": save}
        for role, function in roles.items():
            function.add_role(role)
        Exports(module, layout, messages).write_all()
        if self.train:
            trained = trained_numbers(layout.parameters, ())
            repack = packing.repack(trained)
            optimizer = Optimizer(module, layout, trained, repack)
            add_settings(optimizer)
            add_step(optimizer)
            add_checkpoints(optimizer, reading, saving, messages)
            add_exports(optimizer, messages)
