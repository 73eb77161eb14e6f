"""Model files in, `nn` out.

The modules here build tensors and know no file format. `onnx/` and `tflite/` read theirs with them.
"""

from pathlib import Path
from typing import TypeAlias

from onnx import ModelProto
from xdsl.dialects.builtin import ModuleOp

from rosec.dialects.parameters import Parameters
from rosec.frontend.files import read_file
from rosec.frontend.onnx import parameters as onnx_parameters
from rosec.frontend.onnx.loading import parse_onnx
from rosec.frontend.onnx.model import import_onnx
from rosec.frontend.onnx.separating import separated
from rosec.frontend.onnx.table import operator_names
from rosec.frontend.options import ImportOptions
from rosec.frontend.tflite import parameters as lite_parameters
from rosec.frontend.tflite.file import LiteModel
from rosec.frontend.tflite.model import import_lite
from rosec.frontend.tflite.reader import is_lite, read_model

__all__ = [
    "ImportOptions",
    "LiteModel",
    "Model",
    "import_model",
    "load_model",
    "operator_names",
    "parameters_of",
]

Model: TypeAlias = ModelProto | LiteModel


def load_model(path: Path) -> Model:
    """The model with all its weights. The file's content says which format it has."""
    path = Path(path)
    content = read_file(path)
    return read_model(content, str(path)) if is_lite(content) else parse_onnx(content, path)


def import_model(source: Path | Model, options: ImportOptions | None = None) -> ModuleOp:
    """The model as one function of `nn` operations, or a RosecError that lists every fault."""
    options = options or ImportOptions()
    model = source if isinstance(source, Model) else load_model(source)
    if isinstance(model, LiteModel):
        return import_lite(model, options)
    return import_onnx(model, options)


def parameters_of(model: Model) -> Parameters:
    """What its weights file holds. No option changes them."""
    if isinstance(model, LiteModel):
        return lite_parameters.parameters_of(model)[0]
    return onnx_parameters.parameters_of(separated(model))
