"""Compile a model, build it, run it, and compare its outputs with a reference."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import count

from rosec.checking.cases import Case, DataSet
from rosec.checking.expectations import expected_outputs, in_rooms, input_types
from rosec.checking.inputs import chosen_inputs
from rosec.checking.judging import Judge
from rosec.checking.lite_reference import Stream
from rosec.driver.compilation import Source, compile_model
from rosec.driver.compilation import loaded as loaded
from rosec.driver.probing.coverage import BlindSpots
from rosec.errors import RosecError
from rosec.frontend import LiteModel, Model
from rosec.harness.arrays import Array
from rosec.harness.build import AS_USERS_DO, Place, built
from rosec.harness.compare import Comparison, Rule, worst_of
from rosec.harness.fitting import fitted_calls, in_order
from rosec.harness.manifest import Manifest
from rosec.harness.program import Checks, ExecutionError, Program
from rosec.options import Options
from rosec.targets import target_for


@dataclass(frozen=True)
class Trial:
    """A call whose outputs were compared, with all that it takes to repeat it."""

    model: Model
    options: Options
    calls: Stream
    """It comes last, after the earlier calls that made its state."""
    wanted: Sequence[Array]
    rule: Rule
    place: Place = Place.TARGET
    checks: Checks = AS_USERS_DO
    overruled: int = 0
    """How many values, in all its calls, the interpreter gave in the reference's place."""


class CrashError(ExecutionError):
    """The generated code did not get to the end of a trial."""

    def __init__(self, cause: ExecutionError, trial: Trial) -> None:
        super().__init__(str(cause))
        self.trial = trial


@dataclass(frozen=True)
class Report:
    program: str
    """How the code was built and where it ran."""
    reference: str
    comparisons: Mapping[str, Comparison]
    """By the label of the data set."""
    sets_that_may_miss: int = 0
    failures: Mapping[str, Trial] = field(default_factory=dict)
    """By the label of each data set that did not pass."""
    blind_spots: BlindSpots = field(default_factory=BlindSpots)
    overruled: int = 0

    @property
    def worst(self) -> Comparison:
        return worst_of([*self.comparisons.values()])

    @property
    def telling_failure(self) -> Trial:
        """The first, which has the smallest batch; but a near miss may be an excusable one."""
        if not self.sets_that_may_miss:
            return next(iter(self.failures.values()))
        return self.failures[max(self.failures, key=lambda label: self.comparisons[label].share)]

    @property
    def passed(self) -> bool:
        return self.agrees and not self.blind_spots.is_total

    @property
    def agrees(self) -> bool:
        misses = sum(not comparison.passed for comparison in self.comparisons.values())
        # However many may miss, one has to agree.
        excused = min(self.sets_that_may_miss, len(self.comparisons) - 1)
        return self.worst.comparable and misses <= excused


def verify_case(
    source: Source,
    options: Options,
    case: Case,
    place: Place = Place.TARGET,
    checks: Checks = AS_USERS_DO,
    finds_blind_spots: bool = False,
) -> Report:
    """Compare with stored outputs. Where shapes must be fixed, they are those of the data."""
    model, options = loaded(source, options)
    case = case.for_micro() if isinstance(model, LiteModel) else case
    fix_shapes = case.needs_fixed_shapes or not target_for(options).has_open_shapes
    programs: dict[tuple[tuple[int, ...], ...], tuple[Program, Judge]] = {}
    results, streams = {}, defaultdict[Judge, list[Stream]](list)
    with ExitStack() as builds:
        for data in case.data_sets:
            inputs = stored_inputs(model, options, data)
            shapes = {name: array.shape for name, array in inputs.items() if fix_shapes}
            key, fixed = (
                tuple(shapes.values()),
                replace(options, shapes={**shapes, **options.shapes}),
            )
            if key not in programs:
                artifact = compile_model(model, fixed)
                program = builds.enter_context(built(artifact, fixed, place, checks))
                programs[key] = program, Judge(model, fixed, program.manifest, case.rule)
            program, judge = programs[key]
            calls = [program.manifest.call_with([*inputs.values()]).inputs]
            wanted = in_rooms(judge.subject.interface, calls[0], data.outputs)
            trial = Trial(model, fixed, calls, wanted, judge.rule, place, checks)
            results[data.label] = _check(program, judge, trial)
            streams[judge].append(calls)
    descriptions = "; ".join(dict.fromkeys(each.description for each, _ in programs.values()))
    report = _report(descriptions, "the stored outputs", results, case.sets_that_may_miss)
    if not finds_blind_spots:
        return report
    spots = [judge.blind_spots(each) for judge, each in streams.items()]
    return replace(report, blind_spots=BlindSpots.in_all(spots))


def verify_on_random_inputs(
    source: Source, options: Options, place: Place = Place.TARGET, checks: Checks = AS_USERS_DO
) -> Report:
    return _verify_on(source, options, place, checks, lambda judge, _: chosen_inputs(judge))


def verify_on_inputs(
    source: Source,
    options: Options,
    inputs_for: Callable[[Sequence[str]], Mapping[str, Array]],
    place: Place = Place.TARGET,
    checks: Checks = AS_USERS_DO,
) -> Report:
    """`inputs_for` is told the names of the compiled function's inputs."""

    def given(judge: Judge, manifest: Manifest) -> tuple[dict[str, Stream], BlindSpots]:
        named = inputs_for([argument.name for argument in manifest.inputs])
        calls = fitted_calls(manifest, in_order(manifest, (), named))
        stream = [manifest.call_with(inputs).inputs for inputs in calls]
        streams = [stream] if manifest.state_bytes else [[call] for call in stream]
        labels = (f"the given inputs{f', sample {n}' * (len(streams) > 1)}" for n in count())
        return dict(zip(labels, streams, strict=False)), judge.blind_spots(streams)

    return _verify_on(source, options, place, checks, given)


def _verify_on(
    source: Source,
    options: Options,
    place: Place,
    checks: Checks,
    inputs_for: Callable[[Judge, Manifest], tuple[dict[str, Stream], BlindSpots]],
) -> Report:
    """Compare with the format's own runtime or, where that cannot be had, with the interpreter."""
    model, options = loaded(source, options)
    with built(compile_model(model, options), options, place, checks) as program:
        judge = Judge(model, options, program.manifest)
        streams, blind_spots = inputs_for(judge, program.manifest)
        reference, wanted = expected_outputs(model, options, [*streams.values()])
        results = {
            label: _check(
                program,
                judge,
                Trial(model, options, calls, last, judge.rule, place, checks),
                earlier,
            )
            for (label, calls), (*earlier, last) in zip(streams.items(), wanted, strict=True)
        }
    return replace(_report(program.description, reference, results), blind_spots=blind_spots)


def stored_inputs(source: Source, options: Options, data: DataSet) -> dict[str, Array]:
    """The inputs of a data set by name, less those that are bound."""
    names = [*input_types(loaded(source, options)[0])]
    if len(data.inputs) != len(names):
        raise RosecError(f"{data.label} has {len(data.inputs)} inputs, but the model's are {names}")
    pairs = zip(names, data.inputs, strict=True)
    return {name: array for name, array in pairs if name not in options.bind}


def _check(
    program: Program, judge: Judge, trial: Trial, earlier: Stream = ()
) -> tuple[Comparison, Trial]:
    """Up to the first call that fails. `earlier` is what the calls before the last should give."""
    try:
        results = program.stream(trial.calls)
    except ExecutionError as error:
        raise CrashError(error, trial) from error
    comparisons, overruled = [], 0
    for verdict in judge.verdicts(trial.calls, results, [*earlier, trial.wanted]):
        comparisons.append(verdict.comparison)
        overruled += verdict.overruled
        if not verdict.comparison.passed:
            break
    calls = trial.calls[: len(comparisons)]
    return worst_of(comparisons), replace(
        trial, calls=calls, wanted=verdict.wanted, rule=verdict.rule, overruled=overruled
    )


def _report(
    program: str, reference: str, results: Mapping[str, tuple[Comparison, Trial]], misses: int = 0
) -> Report:
    comparisons = {label: comparison for label, (comparison, _) in results.items()}
    failures = {label: trial for label, (found, trial) in results.items() if not found.passed}
    overruled = sum(trial.overruled for _, trial in results.values())
    return Report(program, reference, comparisons, misses, failures, overruled=overruled)
