"""Finds the first node that a pass or a back end gets wrong.

Ever shorter beginnings of the model are compiled. Asking for every node's value at once would
switch fusion off, and many a bug with it.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from rosec import progress
from rosec.checking.diagnosis import graphs
from rosec.checking.diagnosis.nodes import Departure
from rosec.checking.evaluators import UndefinedBehaviorError, evaluate
from rosec.checking.verify import Trial
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of, source_name, yielded
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.lib import is_library
from rosec.driver.compilation import emit_module
from rosec.driver.pipeline import LIBRARY, passes_for, stages
from rosec.driver.probing.probe import Probe
from rosec.driver.probing.subject import Subject
from rosec.errors import RosecError
from rosec.harness.build import built
from rosec.harness.compare import compare
from rosec.harness.program import ExecutionError, StatusError
from rosec.options import Options


def all_passes(options: Options) -> tuple[ModulePass, ...]:
    """From the import to a library that holds only the model itself."""
    options = _without_extras(options)
    return (*passes_for(options), *passes_for(options, LIBRARY))


def _without_extras(options: Options) -> Options:
    return replace(options, self_test=False, self_test_inputs={}, compat=None, max_ram=None)


def _is_on_tensors(module: ModuleOp) -> bool:
    return not is_library(module) and bool(yielded(body_of(entry_function(module))))


@dataclass(frozen=True)
class Search:
    """For the shortest beginning of a model whose values change at one stage."""

    module: ModuleOp
    """As imported, and without state."""
    inputs: Sequence[Array]
    trial: Trial
    stage: int
    """The number of the pass, from 1. One past the last stands for the back end."""

    def departure(self) -> Departure | None:
        ends = graphs.ends_of_nodes(self.module)
        departure_within = cache(self._departure_within)
        if not ends or not departure_within(ends[-1]):
            return None
        shortest = bisect_left(ends, True, key=lambda end: bool(departure_within(end)))
        return departure_within(ends[shortest])

    def _departure_within(self, end: int) -> Departure | None:
        last_node = source_name(graphs.operations(self.module)[end - 1])
        progress.report(f"checking the model up to {last_node}")
        beginning = graphs.beginning(self.module, end)
        names = [output.name for output in Interface.of(beginning).outputs]
        probe = Probe(Subject(beginning.clone()), [self.inputs])
        try:
            wanted, outputs = self._before_and_after(beginning)
        except (UndefinedBehaviorError, ExecutionError, StatusError) as error:
            return Departure(last_node, str(error))
        except RosecError:
            return None
        for node, got, want, margin in zip(names, outputs, wanted, probe.margins(0), strict=True):
            rule = replace(self.trial.rule, margins=[margin])
            if fault := compare(["value"], [got], [want], rule).fault:
                return Departure(node, fault)
        return None

    def _before_and_after(self, module: ModuleOp) -> tuple[list[Array], list[Array]]:
        options = replace(_without_extras(self.trial.options), name="net")
        passes = all_passes(options)
        for stage in stages(module, passes[: self.stage]):
            # Loops take long to evaluate, and mean the same as the kernels before them.
            if stage.number < self.stage and _is_on_tensors(module):
                sound = module.clone()
        before = evaluate(sound, self.inputs)
        if self.stage <= len(passes):
            return before, evaluate(module, self.inputs)
        artifact = emit_module(module, "net", options)
        with built(artifact, options, self.trial.place, self.trial.checks) as program:
            return before, program.run(self.inputs)
