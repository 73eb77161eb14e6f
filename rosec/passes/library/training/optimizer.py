"""An optimiser as an object: its method, its settings, and the moments of what is trained."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from rosec.dialects import lib
from rosec.dialects.training import OPTIMIZER, Method, Setting
from rosec.dialects.types import BufferType, type_of
from rosec.passes.library.weights.layout import Layout
from rosec.passes.library.writer import INT64, Inserter
from rosec.passes.loop.arithmetic.builder import Number

METHOD, STEPS, SETTINGS, MOMENTS = "method", "steps", "settings", "moments"


class Run(NamedTuple):
    """Trained parameters that follow each other in the flat vector."""

    offset: int
    length: int
    place: int
    """Among those that are trained."""


class Optimizer:
    def __init__(
        self, module: ModuleOp, layout: Layout, trained: Sequence[int], repack: lib.FuncOp
    ) -> None:
        """It also holds the scratch of `repack`, so that no step has to allocate."""
        self.module, self.layout, self.repack = module, layout, repack
        self.runs, self.count = list[Run](), 0
        for number in trained:
            first, end = layout.parameters.offsets[number : number + 2]
            if self.runs and (last := self.runs[-1]).offset + last.length == first:
                self.runs[-1] = last._replace(length=end - last.offset)
            else:
                self.runs.append(Run(first, end - first, self.count))
            self.count += end - first
        self.scratch = {f"scratch{n}": type_of(x) for n, x in enumerate(repack.args[1:])}
        types = {
            METHOD: BufferType.of(INT64, [1]),
            STEPS: BufferType.of(INT64, [1]),
            SETTINGS: BufferType.of(np.float64, [len(Setting)]),
            MOMENTS: BufferType.of(layout.dtype, [max(x.moments for x in Method) * self.count]),
            **{name: BufferType(each.data) for name, each in self.scratch.items()},
        }
        self._record = lib.RecordOp(OPTIMIZER, [*map(lib.FieldOp, types, types.values())])
        module.body.block.add_op(self._record)

    def field(self, write: Inserter, optimizer: SSAValue, name: str) -> SSAValue:
        return write.member(optimizer, self._record, name)

    def parameters(self, write: Inserter, weights: SSAValue, offset: int = 0) -> lib.Actual:
        """A set's flat vector, from this element on."""
        pool, start = self.layout.pools(write, weights)[self.layout.dtype]
        return lib.Actual(pool, start + offset)


def by_formula(method: Number) -> dict[Method, Number]:
    """Whether a method is SGD, and whether it is Adam or AdamW."""
    is_sgd = method.equals(Method.SGD)
    return {Method.SGD: is_sgd, Method.ADAM: ~is_sgd}
