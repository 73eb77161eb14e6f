"""rosec from Python. The command line is a thin layer over this, and `rosec` exports it.

Whatever is refused raises `RosecError`. Nothing heavy is loaded until a function is called.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from rosec.artifact import Artifact
from rosec.driver import compilation
from rosec.driver.compilation import Source as Source
from rosec.driver.compilation import emit_module as emit_module
from rosec.driver.compilation import import_module as import_module
from rosec.driver.compilation import name_for as name_for
from rosec.driver.compilation import quantized
from rosec.driver.sources import Quantized
from rosec.errors import UsageError
from rosec.harness.function import Function
from rosec.inspection.report import Inspection
from rosec.options import Options as Options
from rosec.quantizing.report import Quantization

if TYPE_CHECKING:
    from onnx import ModelProto

Model: TypeAlias = "str | os.PathLike[str] | ModelProto"
"""The path of a model file, or an ONNX model in memory, which is left as it is."""


def compile_model(model: Model, options: Options | str) -> Artifact:
    """The files that `rosec MODEL` writes, in memory. A target's name stands for its defaults."""
    return compilation.compile_model(_source(model), _options(options))


def jit(model: Model, options: Options | str = "llvm") -> Function:
    """Compile for this processor and into this process. It needs no system compiler."""
    options = _options(options)
    if options.target != "llvm" or options.cpu not in (None, "native") or options.parallel:
        raise UsageError("jit takes the llvm target, for the native processor and one thread")
    return Function(compile_model(model, options))


def inspect_model(model: Model, options: Options | str = "fortran") -> Inspection:
    """What `rosec inspect` shows. Why a model cannot be compiled is in its `unsupported`."""
    from rosec.inspection.collect import inspect

    return inspect(_source(model), _options(options))


def quantize_model(model: Model, options: Options) -> Quantization:
    """The int8 model that these options compile, and its error against the float one."""
    source = quantized(_source(model), _options(options))
    if not isinstance(source, Quantized):
        raise UsageError(
            'give the samples in the options, as Options("mcu", quantize={"x": array})'
        )
    return source.quantization


def _source(model: Model | Quantized) -> compilation.Source:
    if isinstance(model, Quantized):
        return model
    if isinstance(model, str | os.PathLike):
        return Path(model)
    from rosec import frontend

    if not isinstance(model, frontend.Model):
        raise UsageError(
            "a model is a file's path or an onnx.ModelProto, and this is of type "
            f"{type(model).__name__}; save or export it first"
        )
    return model


def _options(options: Options | str) -> Options:
    return options if isinstance(options, Options) else Options(options)
