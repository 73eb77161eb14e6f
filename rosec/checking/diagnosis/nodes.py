"""Compares an imported model with its own runtime, node by node."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from rosec.checking.diagnosis import graphs
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of, source_name, yielded
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.interpreter import Interpreter, after_running, sizes_of
from rosec.driver.probing.probe import Probe
from rosec.driver.probing.subject import Subject
from rosec.harness.compare import Comparison, Rule, compare

_CANCELLING_ULPS = 8


class Departure(NamedTuple):
    node: str
    fault: str


class NodeComparison:
    """Of one call of a module without state, with what the reference gives at each node."""

    def __init__(
        self,
        module: ModuleOp,
        inputs: Sequence[Array],
        reference: Iterable[tuple[str, Sequence[Array]]],
        rule: Rule,
    ) -> None:
        self._module, self._inputs, self._rule = module, inputs, replace(rule, exact=False)
        self._wanted: dict[str, list[Array]] = defaultdict(list)
        for node, arrays in reference:
            self._wanted[node] += arrays
        values = [value for op in graphs.operations(module) for value in op.results]
        probe = Probe(Subject(module, watched=values), [inputs])
        self._margins = dict(zip(values, probe.margins(0, of_a_runtime=True), strict=True))

    def first_to_drift(self) -> Departure | None:
        """With the errors of the nodes before it. There is none if the model's outputs agree."""
        found = dict(self._departures(isolates=False))
        outputs = yielded(body_of(entry_function(self._module)))
        return None if found.keys().isdisjoint(outputs) else next(iter(found.values()))

    def first_wrong_alone(self, ties: bool) -> Departure | None:
        """When each node gets the reference's values as its inputs.

        With `ties`, as in ONNX, runtimes may round 8-bit values either way.
        """
        found = self._departures(isolates=True, ties=ties)
        return next((departure for _, departure in found), None)

    def _departures(
        self, isolates: bool, ties: bool = False
    ) -> Iterator[tuple[SSAValue, Departure]]:
        interface = Interface.of(self._module)
        interpreter = Interpreter(
            after_running(self._module, self._inputs).sizes
            if interface.growing
            else sizes_of(interface, self._inputs)
        )
        values, wanted = interpreter.values, self._wanted
        values.update(zip(body_of(entry_function(self._module)).args, self._inputs, strict=True))
        operands: dict[str, list[Array]] = defaultdict(list)
        for op in graphs.operations(self._module):
            node, arrays = _node_of(op, wanted), [values[each] for each in op.operands]
            operands[node] += arrays
            for result, got in zip(op.results, interpreter.run(op, arrays), strict=True):
                values[result] = got
                if not wanted.get(node) or not _leaves(result, node, wanted):
                    continue
                rule = replace(self._rule, margins=[self._margins[result]])
                if isolates:
                    allowed = _rounding(got, operands[node], self._margins[result], ties)
                    rule = replace(rule, allowed_error=allowed)
                comparison, want = _closest(got, wanted[node], rule)
                if comparison.fault:
                    yield result, Departure(node, comparison.fault)
                if isolates and comparison.comparable:
                    values[result] = want.astype(got.dtype)


def _rounding(result: Array, operands: Sequence[Array], margin: Array, ties: bool) -> float:
    """What one correct node may be off by: a tie in quantising, or the digits that cancel."""
    if result.dtype.kind != "f":
        return float(ties and result.dtype.kind in "iu" and result.itemsize == 1)
    floats = (np.abs(each) for each in operands if each.dtype.kind == "f")
    largest = max((each.max(initial=0, where=np.isfinite(each)) for each in floats), default=0)
    cancelled = float(largest) * _CANCELLING_ULPS * float(np.finfo(result.dtype).eps)
    return min(cancelled, float(margin.max(initial=0)))


def _node_of(op: Operation, nodes: Mapping[str, object]) -> str:
    """What the body of a function builds is located at `CALL/NODE`."""
    name = source_name(op)
    while name and name not in nodes:
        name = name.rpartition("/")[0]
    return name


def _leaves(value: SSAValue, node: str, nodes: Mapping[str, object]) -> bool:
    return any(_node_of(user, nodes) != node for user in graphs.users(value))


def _closest(got: Array, outputs: Sequence[Array], rule: Rule) -> tuple[Comparison, Array]:
    """The IR does not say which of a node's outputs a value is."""
    pairs = ((compare(["value"], [got], [want], rule), want) for want in outputs)
    return min(pairs, key=lambda pair: (not pair[0].comparable, pair[0].share))
