"""What generated code says of its origin."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from rosec.dialects.interface import Interface
from rosec.driver.sources import Quantized, Source
from rosec.frontend import LiteModel
from rosec.options import Options

_FLAGS = {
    "dims": "dim",
    "shapes": "shape",
    "disabled_passes": "disable-pass",
    "winograd": "no-winograd",
    "self_test_inputs": "self-test-input",
}
_WITHOUT_EFFECT = ("name", "dump_ir")


def add_extras(module: ModuleOp, **entries: object) -> None:
    """For `NAME.json`."""
    interface = Interface.of(module)
    replace(interface, extras=json.dumps(json.loads(interface.extras) | entries)).attach(module)


def sha256_of(source: Source) -> str:
    """Of the model's file, or of what saving a model in memory would write."""
    if isinstance(source, Quantized):
        return sha256_of(source.origin)
    if isinstance(source, Path):
        with source.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    content = source.content if isinstance(source, LiteModel) else source.SerializeToString()
    return hashlib.sha256(content).hexdigest()


def command_line(options: Options) -> str:
    """The options that are not defaults. An array stands there as the start of its digest."""
    words, defaults = [f"--target={options.target}"], Options(options.target)
    for name in (each.name for each in fields(options) if each.name not in _WITHOUT_EFFECT):
        value, flag = getattr(options, name), f"--{_FLAGS.get(name, name.replace('_', '-'))}"
        if name == "quantize":
            value = {key: np.asarray(value[key]) for key in sorted(value)}
        if isinstance(value, Mapping):
            words += (f"{flag} {key}={_spelled(each)}" for key, each in value.items())
        elif isinstance(value, tuple | list):
            words += (f"{flag}={each}" for each in value)
        elif value != getattr(defaults, name):
            words.append(flag if isinstance(value, bool) else f"{flag}={value}")
    return " ".join(words)


def _spelled(value: object) -> str:
    if isinstance(value, np.ndarray | np.generic):
        return f"sha256:{hashlib.sha256(value.tobytes()).hexdigest()[:16]}"
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
