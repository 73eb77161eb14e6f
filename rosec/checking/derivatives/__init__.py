"""Build the derivatives of a model, run them, and check them against the model and each other."""

import json
from dataclasses import replace

from rosec.checking.cases import Case
from rosec.checking.derivatives.base import Check
from rosec.checking.derivatives.first import First
from rosec.checking.derivatives.gradient import Gradient
from rosec.checking.derivatives.second import Second
from rosec.checking.derivatives.training import Backward, Losses, Steps, training_functions
from rosec.checking.stored import stored_inputs, with_seed
from rosec.checking.verify import Report, loaded
from rosec.dialects.interface import Interface
from rosec.driver import compilation
from rosec.frontend import Model
from rosec.harness.arrays import Array
from rosec.harness.build import AS_USERS_DO, Place, built_together
from rosec.harness.compare import Comparison
from rosec.harness.program import Checks
from rosec.options import DERIVATIVES, FIRST_DERIVATIVES, Options
from rosec.targets import target_for

_CHECKS: tuple[type[Check], ...] = (First, Gradient, Second, Backward, Losses, Steps)


def verify_derivatives(
    source: compilation.Source,
    options: Options,
    case: Case | None = None,
    place: Place = Place.TARGET,
    checks: Checks = AS_USERS_DO,
) -> Report:
    """At the inputs of a case, or at random ones. `vjp` and `jacobian` are checked by `jvp`."""
    asked = {*options.derivatives}
    asked.update(["jvp"] * (not asked.isdisjoint(FIRST_DERIVATIVES)))
    functions = tuple(each for each in DERIVATIVES if each in asked)
    options = replace(options, derivatives=functions)
    functions += (*training_functions(options),)
    comparisons: dict[str, Comparison] = {}
    descriptions = []
    model, options = loaded(source, options)
    for fixed, points in _points(model, options, case):
        artifact = compilation.compile_model(model, fixed)
        manifest = json.loads(artifact.files[f"{artifact.name}.json"])
        with built_together(artifact, fixed, functions, place, checks) as programs:
            for kind in _CHECKS:
                if own := {key: programs[key] for key in kind.functions if key in programs}:
                    subject = kind(model, fixed, own, manifest)
                    for label, inputs in (points or subject.random_points()).items():
                        comparisons |= {f"{label}, {name}": x for name, x in subject.check(inputs)}
            descriptions += [program.description for program in programs.values()]
    reference = "central differences in float64, by rosec's interpreter"
    return Report("; ".join(dict.fromkeys(descriptions)), reference, comparisons)


def _points(
    model: Model, options: Options, case: Case | None
) -> list[tuple[Options, dict[str, list[Array]]]]:
    """Each compilation that is needed, with the inputs that it takes."""
    if case is None:
        return [(options, {})]
    groups: dict[tuple[tuple[str, tuple[int, ...]], ...], dict[str, list[Array]]] = {}
    for data in case.data_sets:
        inputs = stored_inputs(model, options, data)
        is_fixed = case.needs_fixed_shapes or not target_for(options).has_open_shapes
        shapes = tuple((name, array.shape) for name, array in inputs.items() if is_fixed)
        fixed = replace(options, shapes={**dict(shapes), **options.shapes})
        interface = Interface.of(compilation.import_module(model, fixed))
        call = with_seed(interface, model, data, [*inputs.values()])
        groups.setdefault(shapes, {})[data.label] = call
    return [(replace(options, shapes={**dict(s), **options.shapes}), x) for s, x in groups.items()]
