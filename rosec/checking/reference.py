"""ONNX Runtime as the reference, and the inputs that it takes."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from rosec.dialects.interface import Interface
from rosec.harness.arrays import Array
from rosec.onnx_runtime import NoReferenceError as NoReferenceError


def has_strings(array: Array) -> bool:
    return array.dtype.kind in "OU"


def with_indices(outputs: Sequence[Array], interface: Interface) -> list[Array]:
    """Strings become their places among their output's labels, or -1 if they are none of them."""
    labels = json.loads(interface.extras or "{}").get("labels", {})
    converted = [*outputs]
    for number, (argument, array) in enumerate(zip(interface.outputs, outputs, strict=False)):
        if has_strings(array):
            places = {name: place for place, name in enumerate(labels.get(argument.name, ()))}
            indices = [places.get(name, -1) for name in array.flat]
            converted[number] = np.array(indices, np.int64).reshape(array.shape)
    return converted


def input_types(model: onnx.ModelProto) -> dict[str, np.dtype[Any]]:
    """What a caller has to provide, in order: the graph's inputs that are not initialisers."""
    constants = {tensor.name for tensor in model.graph.initializer}
    return {
        value.name: onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        for value in model.graph.input
        if value.name not in constants and value.type.tensor_type.elem_type
    }
