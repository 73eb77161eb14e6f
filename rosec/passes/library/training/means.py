"""The entries of a loss. Each finds what its mean divides by, and passes that to the network.

`differentiate-loss` describes the network's arguments.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from rosec.dialects import lib
from rosec.dialects.callers import Caller
from rosec.dialects.syntax import DType
from rosec.dialects.training import IGNORED_LABEL, WEIGHTED
from rosec.dialects.types import BufferType, dtype_of, type_of
from rosec.passes.library.networks import Network
from rosec.passes.library.training.totals import write_total
from rosec.passes.library.writer import INT64, Writer
from rosec.passes.loop.arithmetic.builder import Number, select


@dataclass(frozen=True, eq=False)
class Mean(Network):
    """A loss as its caller sees it, without the inputs that its entry supplies."""

    inner: Network

    @cached_property
    def buffers(self) -> list[SSAValue]:
        buffers, inputs = self.inner.buffers, len(self.inner.interface.inputs)
        return [*buffers[: len(self.interface.inputs)], *buffers[inputs:]]


def _outputs_in(network: Network) -> int:
    (factors,) = network.interface.inputs[-1].shape
    assert isinstance(factors, int)
    return factors - (network.kind == "mse")


class Means:
    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self.of, self._totaller = cache(self._of), cache(self._write_totaller)

    def _of(self, network: Network, kind: str) -> Mean:
        hidden = 1 + _outputs_in(network) * (kind == "mse")
        interface = replace(network.interface, inputs=network.interface.inputs[:-hidden])
        return Mean(kind, network.function, interface, network)

    def arguments(
        self, write: Writer, mean: Mean, caller: Caller, arrays: Sequence[SSAValue]
    ) -> list[SSAValue]:
        """The network's arrays, for a call whose sizes have been checked."""
        count, inputs = _outputs_in(mean.inner), len(mean.interface.inputs)
        last, hidden = arrays[inputs - count : inputs], mean.inner.interface.inputs[-1]
        dtype, has_flag = caller.dtype_of(hidden), mean.inner.kind == "mse"
        (factors,) = write.allocate(
            {"factors": BufferType.of(dtype, [count + has_flag])}, on_heap=False
        )
        for at, array in enumerate(last):
            total = self._total(write, mean.kind, array).cast(np.float64)
            # A mean of nothing is 0, so that an empty call adds nothing to a sum over ranks.
            write.store((1 / select(abs(total) > 0, total, 1)).cast(dtype), factors, at)
        if has_flag:
            write.store(mean.kind == WEIGHTED, factors, count)
        # Weights that do not count are still read, so the targets stand in for them.
        return [*arrays[:inputs], *(last if mean.kind == "mse" else ()), factors, *arrays[inputs:]]

    def _total(self, write: Writer, kind: str, array: SSAValue) -> Number:
        """The number of targets or of labels that count, or the sum of weights."""
        if (size := type_of(array).size) == 0 or kind == "mse":
            return write.of(size)
        totaller = self._totaller(dtype_of(array))
        write.store(0, total := write.local("total", dtype_of(totaller.args[-1])))
        write.invoke(totaller, size, array, total)
        return write.load(total)

    def _write_totaller(self, dtype: DType) -> lib.FuncOp:
        def counts(label: Number) -> Number:
            return select(label.equals(IGNORED_LABEL), label.like(0), 1)

        def widened(weight: Number) -> Number:
            return weight.cast(np.float64)

        if dtype == INT64:
            return write_total(self._module, "count_labels", "", (dtype, dtype), counts)
        return write_total(self._module, f"add_{dtype}_weights", "", (dtype, np.float64), widened)
