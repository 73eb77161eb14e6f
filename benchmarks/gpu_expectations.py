"""The samples that `make gpu-check` stores: inputs, and what a workload should make of them.

They come from rosec's interpreter in float64, which shares no schedule with the GPU's code.
ONNX Runtime has to agree with its outputs.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from xdsl.dialects.builtin import ModuleOp

from rosec.checking.judging import Judge
from rosec.dialects import make_context
from rosec.dialects.interpreter import interpret
from rosec.driver import compilation
from rosec.driver.probing.draws import Source
from rosec.driver.probing.probe import Probe
from rosec.driver.probing.search import Search
from rosec.driver.probing.sizes import sizes_near
from rosec.driver.probing.subject import Subject
from rosec.errors import RosecError
from rosec.harness.arrays import Array
from rosec.harness.compare import RELATIVE_TOLERANCE, Rule, compare
from rosec.harness.manifest import Manifest
from rosec.onnx_runtime import OnnxRuntime
from rosec.options import Options
from rosec.targets import target_for

_MOST_SAMPLES, _LEAST_SAMPLES, _NUMBERS = 37, 3, 50_000
_KINK_REACH = 3e-6
"""Relative to an input. float32 may put a sample on the other side of a kink that is so near."""
_OPTIONS = Options("gpu", precision="f32")


def samples_of(path: Path, manifest: Manifest, has_derivatives: bool) -> dict[str, Array]:
    """`x` gives `y`; the tangent `v` gives `jvp`; the cotangent `u` gives `vjp`.

    Each result has a `_scale` too, which a type's relative tolerance turns into the error allowed.
    """
    model, random = onnx.load(path), np.random.default_rng(0)
    judge = Judge(model, _OPTIONS, manifest)
    style = Search(source := Source(judge.subject), judge.coverage).best()[0].style
    one = dict.fromkeys(manifest.dims, 1)
    numbers = sum(math.prod(x.shape_for(one)) for x in (*manifest.inputs, *manifest.outputs))
    count = min(_MOST_SAMPLES, max(2 * _LEAST_SAMPLES, _NUMBERS // numbers))
    (x,) = source.of_sizes(style, sizes_near(judge.subject.interface, count))[0]
    x = manifest.inputs[0].converted(x)

    y, y_scale = _Function(model, "run").expected([x])
    theirs = OnnxRuntime(model).run({manifest.inputs[0].name: x})
    if fault := compare(["y"], theirs, [y], Rule(floats_may_change_type=True)).fault:
        raise RosecError(f"ONNX Runtime differs from the interpreter: {fault}")
    samples = {"x": x, "y": y, "y_scale": y_scale}
    if not has_derivatives:
        return samples

    # In proportion, as inputs may differ by many orders of magnitude.
    samples["v"] = (random.standard_normal(x.shape) * x).astype(np.float32)
    samples["u"] = random.standard_normal(y.shape).astype(np.float32)
    step = _KINK_REACH * random.standard_normal(x.shape) * x
    is_smooth = np.ones(len(x), bool)
    for name, seed in (("jvp", samples["v"]), ("vjp", samples["u"])):
        function = _Function(model, name)
        want, scale = samples[name], samples[f"{name}_scale"] = function.expected([x, seed])
        for moved in (x + step, x - step):
            change = np.abs(function.at([moved, seed]) - want)
            is_near = change <= RELATIVE_TOLERANCE["float32"] * scale
            is_smooth &= is_near.reshape(len(x), -1).all(axis=1)
    if is_smooth.sum() < _LEAST_SAMPLES:
        raise RosecError(f"only {is_smooth.sum()} of {len(x)} samples lie away from every kink")
    return {name: array[is_smooth] for name, array in samples.items()}


class _Function:
    """The last result of the model or of a derivative."""

    def __init__(self, model: onnx.ModelProto, name: str) -> None:
        def module(options: Options) -> ModuleOp:
            imported = compilation.import_module(model, options)
            if name != "run":
                target_for(options).differentiation(name).apply(make_context(), imported)
            return imported

        self._narrow, self._wide = module(_OPTIONS), module(replace(_OPTIONS, precision="f64"))

    def at(self, inputs: Sequence[Array]) -> Array:
        return interpret(self._wide, [each.astype(np.float64) for each in inputs])[-1]

    def expected(self, inputs: Sequence[Array]) -> tuple[Array, Array]:
        """With the scale of each element, by the rule of `rosec verify`."""
        want = self.at(inputs)
        if not np.isfinite(want).all() or not want.any():
            raise RosecError("its results are all zero or not finite, and so would check nothing")
        own = Probe(Subject(self._narrow, 0), [inputs], None).scales(0)[-1]
        return want, np.abs(want) + np.minimum(own, np.abs(want).max()) / 4
