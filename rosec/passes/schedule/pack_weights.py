"""Stores each weight where the tiled kernel reads it next, so that loads stream through memory.

The network exists once for each size of batch tile. Where lanes run across a layer's outputs, all
of them share one copy of its weights. That is cut into *panels*: the weights of a few vectors of
outputs, side by side for each trip of the reduction.

A register tile that is narrower than a panel steps over part of each row. That costs little while
the weights fit L2, so panels are then as wide as the widest tile, a single sample's. From main
memory it wastes bandwidth, so larger weights take the width of the largest batch tile, which does
most of the work.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, kernel, nn
from rosec.dialects.arrays import Array, Blob
from rosec.dialects.base import body_of
from rosec.dialects.index import Dim, Shape
from rosec.dialects.interface import entry_function
from rosec.dialects.kernel import Role
from rosec.dialects.parameters import Recipe
from rosec.dialects.types import dtype_of, expression, extent_of, type_of, variable
from rosec.machine import machine_for
from rosec.passes import rewriting
from rosec.passes.kernel.footprint import is_packable, nominal

_MOST_GROWTH = 2
"""Overlapping tiles repeat some weights. A window that slides over a constant repeats many."""
_NEGLIGIBLE = 256
_RANKS: dict[Role | None, int] = {Role.THREADS: 1, Role.UNROLLED: 2, Role.LANES: 2}
_WORDS = {
    None: "term",
    Role.PARALLEL: "tile",
    Role.SERIAL: "tile",
    Role.THREADS: "thread",
    Role.UNROLLED: "row",
    Role.LANES: "lane",
}

_Packing: TypeAlias = tuple[Array, Shape]
"""For each element of a new constant its position in the old one, and a load's indices into it."""


@dataclass(frozen=True)
class PackWeights(ModulePass):
    """Rearrange constants into the order in which their kernels read them."""

    name = "pack-weights"

    cpu: str = "native"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        readings: dict[SSAValue, list[_Reading]] = defaultdict(list)
        for each in rewriting.kernels(block):
            for load in filter(is_packable, rewriting.loads(each)):
                readings[load.tensor].append(_Reading(each, load))
        packed: dict[tuple[Recipe | None, Blob], SSAValue] = {}
        total = sum(nominal(type_of(w).size) * dtype_of(w).itemsize for w in readings)
        fits = total <= machine_for(self.cpu).l2_bytes
        while readings:
            tensor, readers = readings.popitem()
            widths = [reading.vectors for reading in readers if reading.has_lanes] or [1]
            source, width = tensor.owner, max(widths) if fits else widths[0]
            assert isinstance(source, nn.ConstantOp)
            for reading in readers:
                if (packing := reading.pack(width if len(readers) > 1 else None)) is None:
                    continue
                layout, indices = packing
                array = rewriting.constant_at(tensor, layout)
                recipe = rewriting.picked_recipe(tensor, layout)
                if (key := (recipe, Blob(array))) not in packed:
                    constant = nn.ConstantOp(array, recipe).at(source)
                    order = ", ".join(reading.words(indices))
                    constant.note = StringAttr(
                        f"packed from {[*source.data.array.shape]} as [{order}]"
                    )
                    block.insert_op_before(constant, block.first_op or source)
                    packed[key] = constant.result
                rewriting.replace(reading.load, kernel.LoadOp(packed[key], indices))
            if tensor.first_use is None:
                rewriting.erase(source)


class _Reading:
    """How one load walks over a constant."""

    def __init__(self, op: kernel.GenericOp, load: kernel.LoadOp) -> None:
        self.load, roles = load, dict(zip(op.axes, op.roles, strict=True))
        used, self._roles = rewriting.index_values(*load.indices), roles
        self._axes = sorted(
            (axis for axis in rewriting.enclosing_axes(load) if axis in used),
            key=lambda axis: _RANKS.get(roles.get(axis), 0),
        )
        """Slowest first: tiles, the reduction, threads, rows, lanes."""
        self._start: Dim | None = None
        """Of a vector, along the axis of the constant that the lanes follow."""
        if self._axes and roles.get(lane := self._axes[-1]) == Role.LANES:
            moving = index.total(d for d in load.indices if lane in rewriting.index_values(d))
            self._start = index.substitute(moving, {variable(lane): 0})
        choosing = rewriting.index_values(self._start or 0)
        rows = (axis for axis in choosing if roles.get(axis) == Role.UNROLLED)
        self.vectors = math.prod(nominal(extent_of(axis)) for axis in rows)
        """Side by side in one tile."""

    @property
    def has_lanes(self) -> bool:
        return self._start is not None

    def words(self, indices: Shape) -> list[str]:
        """What each axis of a packed constant runs over."""
        used = [rewriting.index_values(dim) for dim in indices]
        words = [_WORDS[self._roles.get(axes[0])] if axes else "tile" for axes in used]
        is_in_panels = indices != tuple(map(expression, self._axes))
        return ["panel", *words[1:-2], "vector", "lane"] if is_in_panels else words

    def pack(self, vectors_in_panel: int | None) -> _Packing | None:
        """None if the constant serves as it is."""
        data, indices = nn.constant_value(self.load.tensor), tuple(map(expression, self._axes))
        assert data is not None
        shape = tuple(nominal(extent_of(axis)) for axis in self._axes)
        offset = index.linearize(self.load.indices, data.shape)
        is_too_large = math.prod(shape) > _MOST_GROWTH * data.size + _NEGLIGIBLE
        if is_too_large or offset == index.linearize(indices, shape):
            return None
        array = rewriting.read_positions(self.load, self._axes)
        return (vectors_in_panel and self._in_panels(array, vectors_in_panel)) or (array, indices)

    def _in_panels(self, array: Array, width: int) -> _Packing | None:
        """From this kernel's iteration space to `[panel, reduction..., vector, lane]`.

        Vectors are numbered along the constant, so kernels with other tiles get the same layout.
        """
        if self._start is None:
            return None
        # Rounded up, since the last vector moves back and starts between two multiples.
        vector = index.ceil_divide(self._start, array.shape[-1])
        choosing = [axis for axis in self._axes if axis in rewriting.index_values(vector)]
        positions = list(map(self._axes.index, choosing))
        grid = np.indices([array.shape[at] for at in positions])
        values = dict[index.Symbol, Array](zip(map(variable, choosing), grid, strict=True))
        numbers = np.ravel(index.evaluate(vector, values.__getitem__))
        read = np.moveaxis(array, positions, range(len(positions)))
        read = read.reshape(-1, *read.shape[len(positions) :])
        if set(numbers) != set(range(count := int(numbers.max()) + 1)):
            return None
        # The last panel is filled up with a vector that nothing reads.
        stored = np.repeat(read[:1], count + -count % width, axis=0)
        stored[numbers] = read
        if not np.array_equal(stored[numbers], read):
            return None
        *others, lane = (expression(axis) for axis in self._axes if axis not in choosing)
        panels = np.moveaxis(stored.reshape(-1, width, *read.shape[1:]), 1, -2)
        return panels, (vector // width, *others, vector % width, lane)
