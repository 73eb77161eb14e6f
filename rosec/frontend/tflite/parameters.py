"""Which tensors of a TensorFlow Lite model are its parameters. It depends on the file alone."""

import hashlib
from collections.abc import Iterator

import numpy as np

from rosec.dialects.arrays import Blob
from rosec.dialects.parameters import Parameters, architecture_of
from rosec.frontend.tflite.file import Declared, LiteModel
from rosec.frontend.tflite.reader import stored_array


def _is_parameter(tensor: Declared) -> bool:
    is_stored = len(tensor.data) > 0 and not tensor.is_variable
    return is_stored and tensor.type_name.startswith("float") and len(tensor.shape) > 0


def trained_tensors(model: LiteModel) -> set[Declared]:
    """The parameters, and all that is quantised."""
    reads = (tensor for node in model.nodes for tensor in node.inputs)
    return {tensor for tensor in reads if tensor and (_is_parameter(tensor) or tensor.is_quantized)}


def parameters_of(model: LiteModel) -> tuple[Parameters, dict[Declared, int]]:
    """With the number of each."""
    reads = [tensor for node in model.nodes for tensor in node.inputs]
    reads += (tensor for graph in model.subgraphs for tensor in graph.outputs)
    uses = [tensor for tensor in reads if tensor and _is_parameter(tensor)]
    numbers = {tensor: number for number, tensor in enumerate(dict.fromkeys(uses))}
    parameters = Parameters(
        tuple(tensor.name or f"tensor_{tensor.number}" for tensor in numbers),
        tuple(Blob(stored_array(tensor)) for tensor in numbers),
        tuple(numbers[tensor] for tensor in uses),
        architecture_of(_description(model)),
    )
    return parameters, numbers


def _description(model: LiteModel) -> Iterator[object]:
    numbers: dict[Declared, int] = {}

    def label(tensor: Declared | None) -> object:
        if tensor is None or _is_parameter(tensor):
            return tensor and "parameter"
        grid = tensor.type_name, tensor.scales.tolist(), tensor.zeros.tolist()
        if len(tensor.data):
            return grid, tensor.shape, hashlib.sha256(tensor.data.tobytes()).hexdigest()
        return grid, numbers.setdefault(tensor, len(numbers))

    for graph in model.subgraphs:
        yield [*map(label, graph.inputs)]
        for node in graph.nodes:
            yield node.operator, [*map(label, node.inputs)], [*map(label, node.outputs)]
            yield [(key, np.asarray(value).tolist()) for key, value in sorted(node.options.items())]
        yield [*map(label, graph.outputs)]
