"""The weights for which the quantiser's own choice of scales would be wrong or slow."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np
import onnx
from onnx import numpy_helper

from rosec.quantizing.folding import attributes_of

Overrides: TypeAlias = dict[str, list[dict[str, object]]]
"""As its `TensorQuantOverrides` takes them."""

_LARGEST_BIAS = 2**30
"""The rest of int32 is for the sum of products. A layer that might overflow runs in float."""


def overrides(
    graph: onnx.GraphProto, chosen: Iterable[onnx.NodeProto], peaks: Mapping[str, float]
) -> Overrides:
    """`peaks` has the largest magnitude of each tensor on the calibration samples."""
    constants = {each.name: each for each in graph.initializer}
    found: Overrides = {}
    for node in chosen:
        operands = [constants.get(name) for name in node.input]
        if names := _of_one_scale(node, operands):
            found |= {name: [{"symmetric": True}] for name in names if name in constants}
        elif node.op_type in ("Conv", "Gemm") and (peak := peaks.get(node.input[0])):
            match operands:
                case [_, onnx.TensorProto() as weight, onnx.TensorProto() as bias]:
                    found |= _with_room_for_bias(weight, bias, peak)
    return found


def _of_one_scale(node: onnx.NodeProto, operands: list[onnx.TensorProto | None]) -> list[str]:
    """Where the filters, or their biases, do not lie along the axis that it takes for them."""
    ranks = [None if each is None else len(each.dims) for each in operands]
    match node.op_type, ranks:
        case "MatMul", [_, rank] if rank != 2:
            return [*node.input]
        case "Gemm", [_, _, 0 | 2]:
            return [node.input[1]]
        case "ConvTranspose", _ if attributes_of(node).get("group", 1) > 1:
            return [node.input[1]]
    return []


def _with_room_for_bias(weight: onnx.TensorProto, bias: onnx.TensorProto, peak: float) -> Overrides:
    """Batch normalisation leaves dead filters with tiny weights, and so a bias of many steps."""
    filters = numpy_helper.to_array(weight)
    own = np.abs(filters.reshape(len(filters), -1)).max(axis=1, initial=0)
    least = 127 * np.abs(numpy_helper.to_array(bias)) / (peak / 255 * _LARGEST_BIAS)
    if (own >= least).all():
        return {}
    return {weight.name: [{"axis": 0, "rmin": -x, "rmax": x} for x in np.maximum(own, least)]}
