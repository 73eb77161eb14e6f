"""The model under a check, in an interpreter that can be watched and tampered with."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from rosec.dialects import index, nn
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of, yielded
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.interpreter import Interpreter, with_sizes
from rosec.dialects.types import shape_of
from rosec.errors import RosecError

Stream: TypeAlias = Sequence[Sequence[Array]]
"""The inputs, or the outputs, of calls in a row that begin with a fresh state."""
Compute: TypeAlias = Callable[[list[Array]], list[Array]]
Hook: TypeAlias = Callable[[Operation, list[Array], Compute], list[Array]]
"""Stands in for each operation that depends on an input. It is given the operation's meaning."""

_WORK_OF_A_STEP, _WORK_OF_AN_ELEMENT = 30_000, 8


@dataclass(frozen=True)
class Call:
    arguments: list[Array]
    """The inputs, then the state."""
    outputs: list[Array]
    values: dict[SSAValue, Array]
    """All that was computed; but nothing where the model keeps state, and calls are many."""
    sizes: dict[str, int]


class Subject:
    def __init__(
        self,
        module: ModuleOp,
        batch: int = 0,
        watched: Sequence[SSAValue] | None = None,
        also_varies: Callable[[Operation], bool] = lambda op: False,
    ) -> None:
        """For a module of `nn` operations. `watched` values stand in for its outputs.

        `batch` is the position of the batch among the dimensions. Here it comes first.
        """
        interface, self.body = Interface.of(module), body_of(entry_function(module))
        dims = dict.fromkeys((*interface.dims[batch : batch + 1], *interface.dims))
        self.interface = replace(interface, dims=tuple(dims))
        states, results = len(self.interface.states), yielded(self.body)
        self.inputs = self.body.args[: len(self.body.args) - states]
        self.outputs = results[: len(results) - states] if watched is None else tuple(watched)
        self.next_state = results[len(results) - states :]
        self.varying: set[SSAValue] = {*self.body.args}
        """All but what is computed from constants and sizes alone."""
        for op in self.body.walk():
            self.varying.update(x for region in op.regions for x in region.block.args)
            if op.regions or also_varies(op) or not self.varying.isdisjoint(op.operands):
                self.varying.update(op.results)
        self.work = 0
        """So far, roughly in nanoseconds. A search that is limited by it can be repeated."""
        self.longest_loop = 0
        """The most trips of a loop that nothing has tampered with."""
        self._steps = [(op, _read_by(op)) for op in self.body.ops if op.results]
        self._constants: tuple[dict[str, int] | None, dict[SSAValue, Array]] = None, {}
        """For the sizes of the last call."""

    def calls(
        self, stream: Stream, hook: Hook | None = None, most_trips: float = math.inf
    ) -> Iterator[Call]:
        state = [first.array for first in self.interface.states]

        def run(arguments: list[Array], sizes: dict[str, int]) -> Interpreter:
            interpreter = _Hooked(self, sizes, hook, most_trips)
            interpreter.values.update(self._constants_for(sizes))
            interpreter.values.update(zip(self.body.args, arguments, strict=True))
            interpreter.run_all(op for op, _ in self._steps if op.results[0] in self.varying)
            return interpreter

        for inputs in stream:
            arguments = [*inputs, *state]
            interpreter = with_sizes(self.interface, arguments, partial(run, arguments))
            state = [interpreter.values[value] for value in self.next_state]
            outputs = [interpreter.values[value] for value in self.outputs]
            yield Call(arguments, outputs, {} if state else interpreter.values, interpreter.sizes)

    def damaged(
        self, calls: Sequence[Call], site: SSAValue, damage: Callable[[Array], Array]
    ) -> Iterator[list[Array]]:
        """The outputs of these calls, had one value been damaged whenever it was computed."""

        def hook(op: Operation, operands: list[Array], compute: Compute) -> list[Array]:
            results = compute(operands)
            return [damage(results[0])] if op is site.owner else results

        for_inputs = [damage if value is site else np.asarray for value in self.inputs]
        stream = [[f(x) for f, x in zip(for_inputs, c.arguments, strict=False)] for c in calls]
        if self.next_state:
            yield from (call.outputs for call in self.calls(stream, hook, self.most_trips))
            return
        # Only what follows from the site is computed again.
        changed, ops = {site}, []
        for op, read in self._steps:
            if op is site.owner or not changed.isdisjoint(read):
                changed.update(op.results)
                ops.append(op)
        for call, inputs in zip(calls, stream, strict=True):
            interpreter = _Hooked(self, call.sizes, hook, self.most_trips)
            interpreter.values = call.values | dict(zip(self.inputs, inputs, strict=True))
            interpreter.run_all(ops)
            yield [interpreter.values[value] for value in self.outputs]

    @property
    def sizes(self) -> dict[str, int]:
        """Of the run that is under way, with its rooms."""
        return self._constants[0] or {}

    @property
    def most_trips(self) -> int:
        """For a run that is tampered with, and may never end."""
        return 4 * self.longest_loop + 64

    def _constants_for(self, sizes: dict[str, int]) -> dict[SSAValue, Array]:
        if sizes != self._constants[0]:
            interpreter = _Hooked(self, sizes, None, math.inf)
            interpreter.run_all(op for op, _ in self._steps if op.results[0] not in self.varying)
            self._constants = sizes, interpreter.values
        return self._constants[1]

    def sample_axes(self, value: SSAValue) -> tuple[int, ...]:
        """Those along which the batch runs."""
        batch = [index.size(name) for name in self.interface.dims[:1]]
        return tuple(axis for axis, extent in enumerate(shape_of(value)) if extent in batch)


def _read_by(op: Operation) -> set[SSAValue]:
    return {value for each in op.walk() for value in each.operands}


class _Hooked(Interpreter):
    def __init__(
        self, subject: Subject, sizes: dict[str, int], hook: Hook | None, most_trips: float
    ) -> None:
        super().__init__(sizes)
        self._subject, self._hook, self._most_trips = subject, hook, most_trips

    def run_all(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            results = self.run(op, [self.values[value] for value in op.operands])
            self.values.update(zip(op.results, results, strict=True))

    def run(self, op: Operation, operands: list[Array]) -> list[Array]:
        if self._hook is None or self._subject.varying.isdisjoint(op.results):
            return self._meaning(op, operands)
        return self._hook(op, operands, partial(self._meaning, op))

    def _meaning(self, op: Operation, operands: list[Array]) -> list[Array]:
        if isinstance(op, nn.WhileOp):
            return self._bounded(op, operands)
        results = super().run(op, operands)
        if not op.regions:
            self._subject.work += _work_of(op, operands, results[0])
        return results

    def _bounded(self, op: nn.WhileOp, carried: list[Array]) -> list[Array]:
        trips = 0
        while carried[0]:
            if (trips := trips + 1) > self._most_trips:
                raise RosecError(f"a loop had not ended after {trips - 1:,} trips")
            carried = self.run_block(body_of(op), carried)
        if self._hook is None:
            self._subject.longest_loop = max(self._subject.longest_loop, trips)
        return carried


def _work_of(op: Operation, operands: Sequence[Array], result: Array) -> int:
    steps, products = 1, 0
    if isinstance(op, nn.ConvOp):
        steps, products = 4 + 2 * op.groups.data, result.size * math.prod(operands[1].shape[1:])
    elif isinstance(op, nn.ContractOp):
        steps, products = 4, math.isqrt(math.prod(x.size for x in (*operands, result)))
    elements = sum(np.size(array) for array in (*operands, result))
    # numpy hands only products of floats to BLAS.
    products //= 8 if result.dtype.kind == "f" else 1
    return steps * _WORK_OF_A_STEP + elements * _WORK_OF_AN_ELEMENT + products
