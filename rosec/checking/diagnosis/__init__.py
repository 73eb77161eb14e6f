"""Finds where wrong numbers come from: the part of the compiler, and the node of the model.

The IR is evaluated between the passes, to find the first stage whose outputs are wrong. If that is
the import, its nodes are compared with the model's own runtime (`nodes.py`). Otherwise, beginnings
of the model are compared before and after that stage (`beginnings.py`).
"""

from bisect import bisect_left
from dataclasses import dataclass, replace

from rosec import progress
from rosec.checking.diagnosis import graphs
from rosec.checking.diagnosis.beginnings import Search, all_passes
from rosec.checking.diagnosis.nodes import Departure, NodeComparison
from rosec.checking.diagnosis.references import node_values
from rosec.checking.evaluators import UndefinedBehaviorError, evaluate
from rosec.checking.reference import NoReferenceError
from rosec.checking.verify import Trial
from rosec.dialects.lib import is_library
from rosec.driver.compilation import import_module
from rosec.driver.dumps import IMPORT
from rosec.driver.pipeline import REQUIRED, stages
from rosec.errors import RosecError
from rosec.frontend import LiteModel
from rosec.harness.compare import compare


@dataclass(frozen=True)
class Diagnosis:
    culprit: str
    """`pass 'fuse'`, `the importer`, ..."""
    departure: Departure | None
    advice: str = ""

    def __str__(self) -> str:
        lines = [f"the difference comes from {self.culprit}"]
        if self.departure:
            node, fault = self.departure
            lines.append(f"the first node that departs is {node!r}: {fault}")
        return "\n".join([*lines, *filter(None, [self.advice])])


def diagnose(trial: Trial) -> Diagnosis:
    """Why the last call of a trial did not give what was wanted."""
    *earlier, inputs = trial.calls
    imported, passes = import_module(trial.model, trial.options), all_passes(trial.options)
    modules = [imported]

    def is_wrong(number: int) -> bool:
        progress.report(f"evaluating the IR after {passes[number - 1].name if number else IMPORT}")
        try:
            outputs = evaluate(modules[number], inputs, earlier)
        except UndefinedBehaviorError:
            return True
        except RosecError:
            if not is_library(modules[number]):
                raise
            # A status is a fault, unless it is for the lack of the model's forms for empty calls.
            return all(each.size for each in inputs)
        return not compare([""] * len(outputs), outputs, trial.wanted, trial.rule).passed

    if is_wrong(0):
        return _blame_import(trial)
    modules = [stage.module.clone() for stage in stages(imported.clone(), passes)]
    # One past the last pass stands for the back end.
    first = bisect_left(range(len(modules)), True, 1, key=is_wrong)
    departure = Search(*graphs.without_state(imported, trial.calls), trial, first).departure()
    if first == len(modules):
        culprit = f"the {trial.options.target} back end, or the compiler that built its output"
        return Diagnosis(culprit, departure, "the IR is right after every pass")
    name = passes[first - 1].name
    advice = "" if name in REQUIRED else f"--disable-pass={name} compiles without it"
    return Diagnosis(f"pass '{name}'", departure, advice)


def _blame_import(trial: Trial) -> Diagnosis:
    model, options = trial.model, trial.options
    module = import_module(model, replace(options, batch=False))
    # A node may have spoilt the state in an earlier call.
    streams = [trial.calls[:count] for count in range(1, len(trial.calls) + 1)]
    if options.batch:
        streams = [[sample] for sample in graphs.samples(module, trial.calls[-1])]
    for calls in streams:
        try:
            reference = node_values(model, options, module, calls)
        except NoReferenceError as error:
            culprit = "the importer, or the expected outputs"
            return Diagnosis(culprit, None, f"no node can be named: {error}")
        nodes = NodeComparison(*graphs.without_state(module, calls), reference, trial.rule)
        if drift := nodes.first_to_drift():
            if departure := nodes.first_wrong_alone(ties=not isinstance(model, LiteModel)):
                return Diagnosis("the importer's definition of an operator", departure)
            advice = "given the reference's inputs, each node agrees with it"
            return Diagnosis("rounding, which the model magnifies", drift, advice)
    culprit = "the expected outputs" + (", or --batch" if options.batch else "")
    return Diagnosis(culprit, None, "as imported, the model agrees with its own runtime")
