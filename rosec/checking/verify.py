"""Compile a model, build it, run it, and compare its outputs with a reference."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from rosec.checking.cases import Case, DataSet
from rosec.checking.expectations import expected_outputs, input_types
from rosec.checking.lite_reference import Stream
from rosec.driver.compilation import Source, compile_model, name_for
from rosec.errors import RosecError
from rosec.frontend import LiteModel, Model, load_model
from rosec.harness.arrays import Array
from rosec.harness.build import AS_USERS_DO, Place, built
from rosec.harness.compare import Comparison, Rule, compare, worst_of
from rosec.harness.fitting import fitted, in_order
from rosec.harness.manifest import Manifest
from rosec.harness.program import Checks, ExecutionError, Program
from rosec.harness.samples import affordable_batch, random_inputs
from rosec.options import Options

BATCH_SIZES = (1, 37, 512)
"""One sample, a batch that fills no tile evenly, and a batch of many tiles."""
CALLS_IN_A_ROW = 8
"""For a model that keeps state."""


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
) -> Report:
    """Compare with stored outputs. Where shapes must be fixed, they are those of the data."""
    model, options = _load(source, options)
    case = case.for_micro() if isinstance(model, LiteModel) else case
    fix_shapes = options.is_mcu or case.needs_fixed_shapes
    programs: dict[tuple[tuple[int, ...], ...], Program] = {}
    results = {}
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
                programs[key] = builds.enter_context(built(artifact, fixed, place, checks))
            trial = Trial(model, fixed, [[*inputs.values()]], data.outputs, case.rule, place)
            results[data.label] = _check(programs[key], trial)
    descriptions = "; ".join(dict.fromkeys(each.description for each in programs.values()))
    return _report(descriptions, "the stored outputs", results, case.sets_that_may_miss)


def verify_on_random_inputs(source: Source, options: Options) -> Report:
    return _verify_on(source, options, _random_streams)


def verify_on_inputs(
    source: Source, options: Options, inputs_for: Callable[[Sequence[str]], Mapping[str, Array]]
) -> Report:
    """`inputs_for` is told the names of the compiled function's inputs."""

    def streams(_: Model, manifest: Manifest) -> dict[str, Stream]:
        given = inputs_for([argument.name for argument in manifest.inputs])
        inputs, _lacking = fitted(manifest, in_order(manifest, (), given))
        return {"the given inputs": [manifest.call_with(inputs).inputs]}

    return _verify_on(source, options, streams)


def _verify_on(
    source: Source, options: Options, streams_for: Callable[[Model, Manifest], dict[str, Stream]]
) -> Report:
    """Compare with the format's own runtime or, where that cannot be had, with the interpreter."""
    model, options = _load(source, options)
    with built(compile_model(model, options), options) as program:
        streams = streams_for(model, program.manifest)
        reference, wanted = expected_outputs(model, options, [*streams.values()])
        results = {
            label: _check(program, Trial(model, options, calls, last, Rule()), earlier)
            for (label, calls), (*earlier, last) in zip(streams.items(), wanted, strict=True)
        }
    return _report(program.description, reference, results)


def stored_inputs(source: Source, options: Options, data: DataSet) -> dict[str, Array]:
    """The inputs of a data set by name, less those that are bound."""
    names = [*input_types(_load(source, options)[0])]
    if len(data.inputs) != len(names):
        raise RosecError(f"{data.label} has {len(data.inputs)} inputs, but the model's are {names}")
    pairs = zip(names, data.inputs, strict=True)
    return {name: array for name, array in pairs if name not in options.bind}


def _load(source: Source, options: Options) -> tuple[Model, Options]:
    if isinstance(source, Path):
        return load_model(source), replace(options, name=name_for(source.stem, options))
    return source, options


def _check(program: Program, trial: Trial, earlier: Stream = ()) -> tuple[Comparison, Trial]:
    """Up to the first call that fails. `earlier` is what the calls before the last should give."""
    names = [output.name for output in program.manifest.outputs]
    rule = replace(trial.rule, floats_may_change_type=trial.options.precision is not None)
    try:
        results = program.stream(trial.calls)
    except ExecutionError as error:
        raise CrashError(error, replace(trial, rule=rule)) from error
    comparisons = []
    for outputs, wanted in zip(results, [*earlier, trial.wanted], strict=True):
        comparisons.append(compare(names, outputs, wanted, rule))
        if not comparisons[-1].passed:
            break
    calls = trial.calls[: len(comparisons)]
    return worst_of(comparisons), replace(trial, calls=calls, wanted=wanted, rule=rule)


def _report(
    program: str, reference: str, results: Mapping[str, tuple[Comparison, Trial]], misses: int = 0
) -> Report:
    comparisons = {label: comparison for label, (comparison, _) in results.items()}
    failures = {label: trial for label, (found, trial) in results.items() if not found.passed}
    return Report(program, reference, comparisons, misses, failures)


def _random_streams(model: Model, manifest: Manifest) -> dict[str, Stream]:
    types, length = input_types(model), CALLS_IN_A_ROW if manifest.state_bytes else 1

    def call(batch: int, seed: int) -> list[Array]:
        pairs = zip(manifest.inputs, random_inputs(manifest, batch, seed), strict=True)
        # Through the model's own type, so that under --precision both sides get the same values.
        return [each.converted(array.astype(types[each.name])) for each, array in pairs]

    streams: dict[str, Stream] = {}
    for number, wanted in enumerate(BATCH_SIZES):
        batch = affordable_batch(manifest, wanted)
        label = f"{manifest.batch}={batch}" if manifest.batch else f"sample {number}"
        label += f", {length} calls in a row" if length > 1 else ""
        streams[label] = [call(batch, number * length + step) for step in range(length)]
    return streams
