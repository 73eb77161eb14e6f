"""The float model in the form that quantises best: each layer one node, with constant weights."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
from onnx import helper, numpy_helper

from rosec.errors import RosecError
from rosec.frontend.onnx.loading import all_nodes
from rosec.harness.arrays import Array
from rosec.onnx_runtime import NEWEST_IR_VERSION, OnnxRuntime

_OLDEST_OPSET = 13
"""The first that has a scale for each filter."""


def folded(model: onnx.ModelProto, bound: Mapping[str, Array], folder: Path) -> onnx.ModelProto:
    """A copy whose nodes have unique names, and whose tensors have their types."""
    model = _upgraded(model)
    model.ir_version = NEWEST_IR_VERSION
    _make_constants(model.graph, bound)
    _name_nodes(model.graph)
    # Exporters leave stale shapes, which ONNX Runtime would believe or complain of.
    del model.graph.value_info[:]
    for output in model.graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    # It folds constants, padding, and the biases and normalisations after a convolution.
    OnnxRuntime(model, folded_into=(path := folder / "folded.onnx"))
    model = onnx.load(path)
    _name_nodes(model.graph)
    _fold_into_dense_layers(model.graph)
    return onnx.shape_inference.infer_shapes(model)


def attributes_of(node: onnx.NodeProto) -> dict[str, float]:
    """Those that are single numbers."""
    values = ((each.name, helper.get_attribute_value(each)) for each in node.attribute)
    return {name: value for name, value in values if isinstance(value, int | float)}


def _upgraded(original: onnx.ModelProto) -> onnx.ModelProto:
    (model := onnx.ModelProto()).CopyFrom(original)
    versions = (each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    if (version := min(versions, default=_OLDEST_OPSET)) >= _OLDEST_OPSET:
        return model
    try:
        inlined = onnx.inliner.inline_local_functions(model)
        return onnx.version_converter.convert_version(inlined, _OLDEST_OPSET)
    except Exception as error:  # its exception types share no base class
        raise RosecError(
            f"onnx cannot convert the model from opset {version} to {_OLDEST_OPSET}; "
            f"export it with a later one ({error})"
        ) from error


def _make_constants(graph: onnx.GraphProto, bound: Mapping[str, Array]) -> None:
    """Of bound inputs, and of those with a default, which is how old exporters list weights."""
    constants = [each for each in graph.initializer if each.name not in bound]
    for value in (each for each in graph.input if each.name in bound):
        dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        constants.append(numpy_helper.from_array(np.asarray(bound[value.name], dtype), value.name))
    names = {each.name for each in constants}
    inputs = [each for each in graph.input if each.name not in names]
    del graph.initializer[:], graph.input[:]
    graph.initializer.extend(constants)
    graph.input.extend(inputs)


def _name_nodes(graph: onnx.GraphProto) -> None:
    taken: set[str] = set()
    for node in graph.node:
        name = node.name.removesuffix("/MatMulAddFusion")
        node.name = _unused(name or next(filter(None, node.output), node.op_type), taken)


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _fold_into_dense_layers(graph: onnx.GraphProto) -> None:
    """Give each Gemm one bias a filter, and the batch normalisation that follows it.

    ONNX Runtime does neither, and its quantiser takes no other bias.
    """
    constants = {each.name: each for each in graph.initializer}
    uses = Counter(name for node in all_nodes(graph.node) for name in node.input)
    uses.update(each.name for each in graph.output)
    norms = {
        node.input[0]: node
        for node in graph.node
        if node.op_type == "BatchNormalization" and len(node.output) == 1
        if uses[node.input[0]] == 1 and constants.keys() >= {*node.input[1:]}
    }
    taken = {*constants, *uses}

    def added(name: str, array: Array) -> str:
        graph.initializer.append(numpy_helper.from_array(array.astype("f"), _unused(name, taken)))
        return str(graph.initializer[-1].name)

    for node in [each for each in graph.node if each.op_type == "Gemm"]:
        operands = [constants.get(name) for name in node.input[1:] if name]
        if any(each is None or each.data_type != onnx.TensorProto.FLOAT for each in operands):
            continue
        weight, *rest = (numpy_helper.to_array(each).astype("d") for each in operands if each)
        settings = attributes_of(node)
        weight = settings.get("alpha", 1) * (weight if settings.get("transB") else weight.T)
        bias = settings.get("beta", 1) * rest[0] if rest else np.zeros(1)
        if bias.ndim == 2 and len(bias) > 1:
            continue
        bias = np.broadcast_to(bias.ravel(), len(weight))
        if norm := norms.get(node.output[0]):
            gain, shift, mean, variance = (
                numpy_helper.to_array(constants[x]) for x in norm.input[1:]
            )
            factor = gain / np.sqrt(variance + attributes_of(norm).get("epsilon", 1e-5))
            weight, bias = weight * factor[:, None], (bias - mean) * factor + shift
            node.output[0] = norm.output[0]
            graph.node.remove(norm)
        node.input[1:] = added(f"{node.name}_weight", weight), added(f"{node.name}_bias", bias)
        del node.attribute[:]
        node.attribute.append(helper.make_attribute("transA", settings.get("transA", 0)))
        node.attribute.append(helper.make_attribute("transB", 1))
    _drop_unused_constants(graph)


def _drop_unused_constants(graph: onnx.GraphProto) -> None:
    """The rest are sorted, since ONNX Runtime saves them in the order of a hash table."""
    nodes = [*all_nodes(graph.node)]
    graphs = (graph, *(each.g for node in nodes for each in node.attribute))
    used = {name for node in nodes for name in node.input}
    used.update(output.name for each in graphs for output in each.output)
    kept = sorted((each for each in graph.initializer if each.name in used), key=lambda x: x.name)
    del graph.initializer[:]
    graph.initializer.extend(kept)
