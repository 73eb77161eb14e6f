"""Inputs with the outputs that they should give, from a folder in ONNX's backend-test layout."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from rosec.errors import RosecError
from rosec.harness.arrays import Array
from rosec.harness.compare import Rule


@dataclass(frozen=True)
class DataSet:
    label: str
    inputs: Sequence[Array]
    """In the graph's order, leaving out initialisers."""
    outputs: Sequence[Array]
    micro_outputs: Sequence[Array] = ()
    """TensorFlow Lite Micro's, where a folder serves a `.tflite` file and its ONNX twin."""


@dataclass(frozen=True)
class Case:
    data_sets: Sequence[DataSet]
    rule: Rule = field(default_factory=Rule)
    sets_that_may_miss: int = 0
    """In a quantised model, one tie rounded the other way can grow past any allowance."""
    needs_fixed_shapes: bool = False

    def for_micro(self) -> "Case":
        """Against TensorFlow Lite Micro's outputs, if it has them, nothing is excused."""
        if not all(data.micro_outputs for data in self.data_sets):
            return self
        data_sets = [replace(data, outputs=data.micro_outputs) for data in self.data_sets]
        return Case(data_sets, needs_fixed_shapes=self.needs_fixed_shapes)


def load_case(folder: Path) -> Case:
    """`test_data_set_N/input_K.pb`, `output_K.pb` and `tflm_K.pb`, and any `case.json`."""
    data_sets = [
        DataSet(path.name, *(_tensors(path, kind) for kind in ("input", "output", "tflm")))
        for path in _numbered(folder, r"test_data_set_(\d+)")
    ]
    if not data_sets:
        raise RosecError(f"{folder} holds no test_data_set_N folder")
    path = folder / "case.json"
    try:
        settings = json.loads(path.read_bytes()) if path.exists() else {}
        if not isinstance(settings, dict):
            raise ValueError("it is not an object")
        for key, value in settings.items():
            _check_setting(key, value)
        rule = Rule(settings.get("exact", False), float(settings.get("allowed_error", 0)))
    except (ValueError, OverflowError, RecursionError) as error:
        raise RosecError(f"{path} is not a valid case description: {error}") from error
    misses = settings.get("sets_that_may_miss", 0)
    return Case(data_sets, rule, misses, settings.get("needs_fixed_shapes", False))


def _check_setting(key: str, value: object) -> None:
    """Other keys are notes."""
    if key in ("exact", "needs_fixed_shapes") and type(value) is not bool:
        raise ValueError(f"{key} is {json.dumps(value)}, and not true or false")
    if key == "allowed_error" and type(value) not in (int, float):
        raise ValueError(f"{key} is {json.dumps(value)}, and not a number")
    if key == "sets_that_may_miss" and not (type(value) is int and value >= 0):
        raise ValueError(f"{key} is {json.dumps(value)}, and not a whole number")


def _numbered(folder: Path, pattern: str) -> list[Path]:
    found = [(re.fullmatch(pattern, path.name), path) for path in folder.iterdir()]
    return [path for _, path in sorted((int(match[1]), path) for match, path in found if match)]


def _tensors(folder: Path, kind: str) -> list[Array]:
    return [_tensor(path) for path in _numbered(folder, kind + r"_(\d+)\.pb")]


def _tensor(path: Path) -> Array:
    try:
        tensor = onnx.load_tensor_from_string(path.read_bytes())
        return onnx.numpy_helper.to_array(tensor, str(path.parent))
    except (DecodeError, ValueError, TypeError, KeyError) as error:
        raise RosecError(f"{path} is not an ONNX tensor: {error}") from error
