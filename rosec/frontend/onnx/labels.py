"""Strings as the classes that a model chooses among. At run time each is its index in a list."""

from collections.abc import Sequence

import numpy as np
from onnx import NodeProto, TensorProto

from rosec.building.builder import check
from rosec.building.tensor import constant
from rosec.frontend.onnx.tensors import stored_array
from rosec.frontend.onnx.values import Labels, Value

_MOVES = {
    *("ArrayFeatureExtractor", "Gather", "Identity"),
    *("Flatten", "Reshape", "Squeeze", "Unsqueeze"),
}
"""These pick or arrange the elements of their first input, whatever those are."""


def stored_labels(tensor: TensorProto) -> Labels:
    strings = stored_array(tensor)
    numbers = {name: number for number, name in enumerate(dict.fromkeys(strings.flat))}
    indices = np.reshape([numbers[name] for name in strings.flat], strings.shape)
    return Labels(constant(indices, np.int64), tuple(numbers))


def keeps_strings(node: NodeProto) -> bool:
    """Whether it is a cast to strings, which exporters put after labels that are strings."""
    return node.op_type == "Cast" and any(
        each.name == "to" and each.i == TensorProto.STRING for each in node.attribute
    )


def moved_labels(node: NodeProto, inputs: Sequence[Value]) -> Labels | None:
    """The labels that a node passes on. Any other use would take an index for its string."""
    if not any(isinstance(value, Labels) for value in inputs):
        return None
    first, *others = inputs
    check(
        (node.op_type in _MOVES or keeps_strings(node))
        and not any(isinstance(value, Labels) for value in others),
        "string tensors are not supported, except as labels on their way to an output",
    )
    assert isinstance(first, Labels)
    return first
