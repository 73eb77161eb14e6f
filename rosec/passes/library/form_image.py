"""Moves all that a training decides out of a firmware's code, into the record of an image.

The code that is left has a fingerprint. Two models that leave the same code differ in their images
alone, so either's code runs the other's image rightly. A model whose values have shaped the code in
some way that no pass foresaw gets another fingerprint, and its image is rejected.
"""

import json
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import lib, loop
from rosec.dialects.arrays import Array
from rosec.dialects.base import source_name
from rosec.dialects.interface import Interface
from rosec.passes.library.fields import field_of, field_stem
from rosec.passes.library.fingerprint import fingerprint
from rosec.passes.library.networks import networks_of
from rosec.passes.library.weights.layout import WEIGHTS
from rosec.passes.library.writer import Inserter
from rosec.passes.rewriting import forward, replace

SCALES, ZERO_POINTS = "scales", "zero_points"


@dataclass(frozen=True)
class FormImage(ModulePass):
    """Put constants with recipes, and the trained settings of microkernels, in one record."""

    name = "form-image"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        networks = networks_of(op)
        if not networks[0].interface.is_retrainable:
            return
        fields = _Fields()
        for network in networks:
            weights = network.add_object(WEIGHTS)
            for each in list(network.function.walk()):
                if isinstance(each, loop.ConstantOp) and each.recipe:
                    key, array = (each.recipe, each.data), each.data.array
                    forward(each, [fields.member(weights, each, array, key)])
                elif isinstance(each, loop.CallOp):
                    _load_settings(each, weights, fields)
        listed = [*fields.all.values(), *_quantization(networks[0].interface)]
        # C has no empty structures.
        record = lib.RecordOp(WEIGHTS, listed or [field_of("nothing", np.zeros(1, np.int32))])
        op.body.block.add_op(record)
        record.fingerprint = StringAttr(fingerprint(op, record))


class _Fields:
    def __init__(self) -> None:
        self.all: dict[Hashable, lib.FieldOp] = {}

    def member(
        self, weights: SSAValue, user: Operation, array: Array, key: Hashable, suffix: str = ""
    ) -> SSAValue:
        """Those with one key share a field. Equal values alone would not in another training."""
        if key not in self.all:
            name = f"{field_stem(source_name(user))}{suffix}_{len(self.all)}"
            self.all[key] = field_of(name, array)
        return Inserter(user).value(lib.MemberOp(weights, self.all[key]))


def _load_settings(call: loop.CallOp, weights: SSAValue, fields: _Fields) -> None:
    microkernel = call.microkernel.data
    # A flag that the shapes rule out stays in the code, so that no image can set it.
    numbers = {
        path: number
        for path, dtype, number in microkernel.trained_numbers()
        if dtype != np.bool_ or microkernel.with_number(path, True).fault is None
    }
    if not numbers:
        return
    stored = fields.member(
        weights, call, np.array([*numbers.values()], np.int32), call, "_settings"
    )
    write, reads = Inserter(call), call.reads.data
    loaded = {path: write.load(stored, at).value for at, path in enumerate(numbers)}
    # In place of this training's, a number that suits every setting.
    for path in numbers:
        microkernel = microkernel.with_number(path, 1)
    buffers, starts = call.buffers, call.starts if call.indices else ()
    replace(
        call,
        loop.CallOp(microkernel, buffers[:reads], buffers[reads:], starts, call.varying, loaded),
    )


def _quantization(interface: Interface) -> Iterator[lib.FieldOp]:
    """Of the inputs and outputs, which a caller needs and the code does not."""
    if stated := json.loads(interface.extras).get("quantization"):
        grids: Sequence[dict[str, float]] = [stated.get(x.name, {}) for x in interface.arguments]
        yield field_of(SCALES, np.array([each.get("scale", 0) for each in grids], np.float32))
        yield field_of(ZERO_POINTS, np.array([each.get("zero_point", 0) for each in grids], "i4"))
