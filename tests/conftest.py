"""Fixtures for any test that wants to know whether a model gives the right numbers."""

import gc
import os
import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from rosec import api
from rosec.checking.reference import input_types
from rosec.harness.build import WAYS, built
from rosec.harness.compare import Rule, compare
from rosec.harness.program import Checks
from rosec.harness.tools import MissingToolError
from rosec.onnx_runtime import OnnxRuntime

# As the command does: the IR is many small objects, which the collector would walk over and over.
gc.set_threshold(100_000, 10, 10)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    lines = Path(__file__).with_name("thorough.txt").read_text().splitlines()
    repeats = re.compile("|".join(line for line in lines if line and not line.startswith("#")))
    for item in items:
        if repeats.search(item.nodeid):
            item.add_marker(pytest.mark.thorough)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A test that needs a missing compiler or emulator is skipped, except in CI."""
    try:
        return (yield)
    except MissingToolError as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(error))


@pytest.fixture(params=["fortran", "llvm", "c", "mcu"])
def target(request):
    """Runs the test once for each target."""
    return request.param


@pytest.fixture
def build_model():
    """`build_model(model, target, **options)`: a strictly built program, with `run(inputs)`.

    `target` is one of `WAYS`. `jit` is the quickest; `mcu-host` and `gpu-host` have sanitizers.
    """
    with ExitStack() as builds:

        def build(model, target="jit", thread_order=None, **options):
            target, place = WAYS[target]
            options = api.Options(target, **options)
            artifact = api.compile_model(model, options)
            checks = Checks(strict=True, sanitize=True, thread_order=thread_order)
            return builds.enter_context(built(artifact, options, place, checks))

        yield build


@pytest.fixture
def check_model(build_model):
    """`check_model(model, inputs, target, expected=None, exact=False, **options)`.

    Asserts that the generated code agrees with `expected`, or by default with ONNX Runtime, and
    returns its outputs. `inputs` is a list in the graph's order, or a dict by name. For `mcu`,
    the shapes are fixed to those of the inputs.
    """

    def check(model, inputs, target="jit", *, expected=None, exact=False, **options):
        bound = options.get("bind", {})
        names = [name for name in input_types(model) if name not in bound]
        given = inputs if isinstance(inputs, dict) else dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(given[name]) for name in names}
        if expected is None:
            expected = OnnxRuntime(model).run({**arrays, **bound})
        if target.startswith("mcu"):
            options.setdefault("shapes", {name: array.shape for name, array in arrays.items()})
        program = build_model(model, target, **options)
        outputs = program.run([*arrays.values()])
        rule = Rule(exact=exact, floats_may_change_type="precision" in options)
        output_names = [output.name for output in program.manifest.outputs]
        comparison = compare(output_names, outputs, [*map(np.asarray, expected)], rule)
        assert comparison.passed, comparison.fault
        return outputs

    return check
