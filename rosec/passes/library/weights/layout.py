"""Where each constant lies in a set of weights, and from which of them the parameters come back.

A set keeps no second copy of a parameter that one of its constants holds in another order, unless
it is trained: it then starts with the flat vector, which a step updates where it lies.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects.builtin import DictionaryAttr, StringAttr
from xdsl.ir import SSAValue

from rosec.dialects import lib, loop
from rosec.dialects.index import Dim
from rosec.dialects.parameters import Computed, Given, Parameters, Picked, Recipe, covers, picked
from rosec.dialects.syntax import DTYPE_NAMES, DType
from rosec.dialects.types import BufferType, TensorType, dtype_of
from rosec.passes.library import libc
from rosec.passes.library.writer import INT64, Inserter, Writer

WEIGHTS = "weights"
DEVICE = "device"
"""The field with the address of a set's copy on a GPU, or 0."""
_STARTS = "starts"


@dataclass(frozen=True)
class Slot:
    recipe: Picked
    dtype: DType
    """As it is stored."""
    offset: int
    """From the first aligned element of its type."""


class Layout:
    def __init__(
        self,
        parameters: Parameters,
        dtype: DType,
        constants: Iterable[loop.ConstantOp],
        on_device: bool,
        has_flat: bool = False,
    ) -> None:
        """`dtype` is that of the flat vector of parameters."""
        self.parameters, self.dtype = parameters, dtype
        self._ends: dict[DType, int] = {dtype: 0}
        self._slots: dict[Hashable, Slot] = {}
        numbers = range(len(parameters.tensors))
        self.flat = [self._place(self._whole(n), dtype, 1) for n in numbers if has_flat]
        """The slots that make up the flat vector, if there is one."""
        self._ends[dtype] += -self._ends[dtype] % _slack(dtype)
        self.homes = {
            op: self._place(op.recipe.data, dtype_of(op.result)) for op in constants if op.recipe
        }
        self.keepers = {
            source.number: slot
            for slot in self._slots.values()
            if isinstance(source := slot.recipe.source, Given) and covers(slot.recipe)
        }
        """For each parameter, a constant that has all its elements."""
        for number in numbers:
            if has_flat or number not in self.keepers:
                self.keepers[number] = self._place(self._whole(number), dtype)
        fields = [lib.FieldOp(_STARTS, BufferType.of(INT64, [len(self._ends)]))]
        fields += [lib.FieldOp(DEVICE, BufferType.of(INT64, [1]))] * on_device
        for each, end in self._ends.items():
            fields.append(lib.FieldOp(DTYPE_NAMES[each], BufferType.of(each, [end + _slack(each)])))
        self.record = lib.RecordOp(WEIGHTS, fields)

    @property
    def slots(self) -> list[Slot]:
        return [*self._slots.values()]

    def _whole(self, number: int) -> Given:
        return Given(number, TensorType.of(self.dtype, self.parameters.tensors[number].array.shape))

    def _place(self, recipe: Recipe, dtype: DType, line: int | None = None) -> Slot:
        count = recipe.type.size
        assert isinstance(count, int)
        recipe = recipe if isinstance(recipe, Picked) else picked(recipe, np.arange(count))
        if isinstance(source := recipe.source, Given) and source.type.dtype != self.dtype:
            recipe = replace(recipe, source=converted(source, self.dtype))
        # Two packings of one weight may differ in nothing but their shapes.
        if (key := (recipe.source, recipe.positions.tobytes())) not in self._slots:
            offset = self._ends.get(dtype, 0)
            self._slots[key] = Slot(recipe, dtype, offset)
            self._ends[dtype] = offset + count + -count % (line or _slack(dtype))
        return self._slots[key]

    def align(self, write: Inserter, weights: SSAValue) -> None:
        """Let the contents start on a cache line. A copy of the set is then right, if unaligned."""
        starts = write.member(weights, self.record, _STARTS)
        for position, dtype in enumerate(self._ends):
            address = write.address(write.member(weights, self.record, DTYPE_NAMES[dtype]))
            skipped = ((0 - address) & lib.ALIGNMENT - 1) >> dtype.itemsize.bit_length() - 1
            write.store(skipped, starts, position)

    def copy(self, write: Writer, source: SSAValue, target: SSAValue) -> None:
        """Unlike a copy of its bytes, this keeps the contents on a cache line."""
        self.align(write, target)
        memmove, origins = libc.routine(write.module, "memmove"), self.pools(write, source)
        for dtype, place in self.pools(write, target).items():
            if length := self._ends[dtype] * dtype.itemsize:
                write.invoke(memmove, lib.Actual(*place), lib.Actual(*origins[dtype]), length)

    def pools(self, write: Inserter, weights: SSAValue) -> dict[DType, tuple[SSAValue, Dim]]:
        """Each type's buffer, and where its contents start."""
        starts = write.member(weights, self.record, _STARTS)
        return {
            dtype: (
                write.member(weights, self.record, DTYPE_NAMES[dtype]),
                write.as_index(write.load(starts, position), _slack(dtype), "start"),
            )
            for position, dtype in enumerate(self._ends)
        }


def converted(parameter: Given, flat: DType) -> Computed:
    source = Given(parameter.number, TensorType.of(flat, parameter.type.shape))
    properties = DictionaryAttr({"function": StringAttr("cast")})
    return Computed("nn.map", properties, (source,), parameter.type)


def _slack(dtype: DType) -> int:
    return lib.ALIGNMENT // dtype.itemsize
