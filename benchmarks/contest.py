"""Checking the contenders on one workload, and timing them in turns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import onnx

from rosec.dialects.syntax import DType
from rosec.errors import RosecError
from rosec.harness.arrays import Array
from rosec.harness.compare import Rule, compare
from rosec.harness.manifest import Manifest
from rosec.onnx_runtime import OnnxRuntime

_STEPS = 3.5
"""Each runtime breaks a quantised layer's ties its own way, and later layers spread that."""


class Contender(Protocol):
    def run(self, inputs: Sequence[Array]) -> list[Array]: ...

    def time(self, inputs: Sequence[Array], seconds: float) -> float:
        """Nanoseconds a call, in the best of the rounds that fit in `seconds`."""


class Peer(Protocol):
    """Another runtime."""

    description: str
    times_single_samples: bool

    def contender(self, model: Path, manifest: Manifest, inputs: Sequence[Array]) -> Contender:
        """For inputs of these shapes."""


def faults(
    model: Path,
    manifest: Manifest,
    contenders: Mapping[str, Contender],
    inputs: Sequence[Array],
    products: Mapping[str, DType | None],
) -> dict[str, str]:
    """What is wrong with each contender that fails, or differs from the unoptimised graph.

    `products` has the type to which some of them round their operands.
    """
    feed = {each.name: array for each, array in zip(manifest.inputs, inputs, strict=True)}
    wanted = OnnxRuntime(proto := onnx.load(model)).run(feed)
    names = [output.name for output in manifest.outputs]
    rule = Rule(floats_may_change_type=True, allowed_error=_STEPS * _last_step(proto.graph))
    found = {}
    for name, contender in contenders.items():
        try:
            own = replace(rule, products=products.get(name))
            fault = compare(names, contender.run(inputs), wanted, own).fault
        except RosecError as error:
            fault = str(error)
        if fault:
            found[name] = fault
    return found


def _last_step(graph: onnx.GraphProto) -> float:
    """Between two values of the last tensor that is quantised, or 0."""
    scales = [node.input[1] for node in graph.node if node.op_type == "QuantizeLinear"]
    found = (each for each in graph.initializer if [each.name] == scales[-1:])
    return max((float(onnx.numpy_helper.to_array(each).max()) for each in found), default=0.0)


def best_times(
    contenders: Mapping[str, Contender], inputs: Sequence[Array], turns: int, seconds: float
) -> dict[str, float]:
    """They take turns, so that a disturbance on the machine does not fall on one alone."""
    rounds = [
        {name: contender.time(inputs, seconds) for name, contender in contenders.items()}
        for _ in range(turns)
    ]
    return {name: min(times[name] for times in rounds) for name in contenders}
