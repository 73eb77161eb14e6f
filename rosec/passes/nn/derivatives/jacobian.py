"""The Jacobian of each sample: a derivative in the direction of every element of one side.

All samples take the same direction together, which is sound because they are independent.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, product
from typing import TypeAlias

import numpy as np
from xdsl.ir import Block, SSAValue

from rosec.building.builder import current
from rosec.building.control import Tensors
from rosec.building.mapping import NoRuleError, map_at_once, map_in_turn
from rosec.building.tensor import Tensor, iota
from rosec.building.windows import flat_positions
from rosec.dialects import index
from rosec.dialects.base import yielded
from rosec.dialects.index import Dim, Shape
from rosec.dialects.types import TensorType, dtype_of, shape_of
from rosec.passes.kernel.footprint import nominal
from rosec.passes.nn.derivatives.broadcasts import sink_broadcasts
from rosec.passes.nn.derivatives.flow import Flow
from rosec.passes.nn.derivatives.replay import Replay, trace, types_of
from rosec.passes.nn.derivatives.separation import separate
from rosec.passes.nn.derivatives.tangents import with_tangents
from rosec.passes.nn.derivatives.transposition import transposed

Blocks: TypeAlias = dict[tuple[int, int], Tensor]
"""Matrices, by the positions of their output and their input."""


@dataclass(frozen=True)
class Jacobian:
    model: Block
    batch: Dim | None
    most_bytes: int
    """Of one sample's tensor in all directions. Past it, the directions take turns."""
    is_second: bool = False
    """Whether `model` is a Jacobian already. It has no fewer rows than inputs, so runs forwards."""

    def sample_shape(self, value: SSAValue) -> Shape:
        return tuple(extent for extent in shape_of(value) if extent != self.batch)

    def function(self, by: Sequence[int], of: Sequence[int]) -> Block:
        """The model, with a block after its results for each of `of`, for each of `by`."""
        inputs, outputs = self.model.args, yielded(self.model)
        # A gradient would sum over the samples that share an input.
        own = [i for i in by if self.batch is None or self.batch in shape_of(inputs[i])]
        rows = nominal(self._elements([outputs[o] for o in of]))
        backwards = own if rows < nominal(self._elements([inputs[i] for i in own])) else []
        forwards = [i for i in by if i not in backwards]

        def both_modes(xs: Tensors) -> Tensors:
            blocks: Blocks = {}
            for mode, chosen in ((self._forward, forwards), (self._reverse, backwards)):
                if chosen:
                    ys, found = mode(xs, chosen, of)
                    blocks |= found
            return [*ys, *(shaped(blocks[o, i], outputs[o], inputs[i]) for o, i in product(of, by))]

        def shaped(x: Tensor, output: SSAValue, input: SSAValue) -> Tensor:
            shape = (*x.shape[:-2], *self.sample_shape(output), *self.sample_shape(input))
            return x.reshape(shape).cast(dtype_of(output))

        block = trace(types_of(inputs), both_modes)
        sink_broadcasts(block)
        return block

    def _elements(self, values: Sequence[SSAValue]) -> Dim:
        return index.total(index.product(self.sample_shape(value)) for value in values)

    def _forward(self, xs: Tensors, by: Sequence[int], of: Sequence[int]) -> tuple[Tensors, Blocks]:
        derivative = with_tangents(self.model, by, of, self.is_second)
        separate(derivative, derivative.args[len(xs) :])
        ys, found = self._sweep(derivative, xs)
        columns = zip(product(by, of), found, strict=True)
        return ys, {(o, i): x.move_axis(-2, -1) for (i, o), x in columns}

    def _reverse(self, xs: Tensors, by: Sequence[int], of: Sequence[int]) -> tuple[Tensors, Blocks]:
        forward = with_tangents(self.model, by, of)
        ys, found = self._sweep(transposed(forward, len(xs), len(yielded(self.model))), xs)
        return ys, dict(zip(product(of, by), found, strict=True))

    def _sweep(self, derivative: Block, xs: Tensors) -> tuple[Tensors, list[Tensor]]:
        """The model's results, then matrices for each seeded argument, for each further result."""
        seeded, count = derivative.args[len(xs) :], len(yielded(self.model))
        sizes = [self._elements([value]) for value in seeded]
        *starts, directions = accumulate(sizes, initial=0)

        def in_one_direction(arguments: Tensors) -> Tensors:
            *given, direction = arguments
            seeds = [
                self._seed(value, direction - start)
                for value, start in zip(seeded, starts, strict=True)
            ]
            return Replay().run(derivative, [*given, *seeds])

        parameters = [*types_of(self.model.args), TensorType.of(np.int64, ())]
        results = self._each(trace(parameters, in_one_direction), directions, xs)
        return results[:count], [
            self._matrices(result.slice(0, start, size))
            for start, size in zip(starts, sizes, strict=True)
            for result in results[count:]
        ]

    def _seed(self, value: SSAValue, element: Tensor) -> Tensor:
        """1 at this element of every sample, and 0 elsewhere."""
        shape = tuple(1 if extent == self.batch else extent for extent in shape_of(value))
        return flat_positions(shape).equals(element).cast(dtype_of(value)).expand(shape_of(value))

    def _each(self, function: Block, directions: Dim, xs: Tensors) -> list[Tensor]:
        common, every = len(yielded(self.model)), [iota(directions)]
        varying = Flow(function, lambda op: op.operands).after(function.args[-1:])
        sizes = (self._elements([value]) * dtype_of(value).itemsize for value in varying)
        if all(index.at_most(directions * size, self.most_bytes) for size in sizes):
            with suppress(NoRuleError), current().attempt():
                return map_at_once(function, directions, xs, every, common)
        return map_in_turn(function, directions, xs, every, "direction", common)

    def _matrices(self, x: Tensor) -> Tensor:
        """`[batch, direction, element]`, from a result with the directions before its own axes."""
        directions, *shape = x.shape
        if self.batch is None:
            return x.reshape([directions, index.product(shape)])
        if self.batch not in shape:
            x, shape = x.unsqueeze(1).expand([directions, self.batch, *shape]), [self.batch, *shape]
        x = x.move_axis(1 + shape.index(self.batch), 0)
        return x.reshape([self.batch, directions, index.product(x.shape[2:])])
