"""ONNX Runtime as the reference, and the inputs that it takes."""

from typing import Any

import numpy as np
import onnx

from rosec.onnx_runtime import NoReferenceError as NoReferenceError


def input_types(model: onnx.ModelProto) -> dict[str, np.dtype[Any]]:
    """What a caller has to provide, in order: the graph's inputs that are not initialisers."""
    constants = {tensor.name for tensor in model.graph.initializer}
    return {
        value.name: onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        for value in model.graph.input
        if value.name not in constants and value.type.tensor_type.elem_type
    }
