"""The float model in the form that quantises best: each layer one node, with constant weights."""

from collections import Counter
from collections.abc import Container, Mapping
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
from onnx import helper, numpy_helper

from rosec.errors import RosecError
from rosec.frontend.onnx.loading import all_nodes
from rosec.harness.arrays import Array
from rosec.onnx_runtime import NEWEST_IR_VERSION, OnnxRuntime
from rosec.quantizing.running import Runner
from rosec.quantizing.samples import Feed

_OLDEST_OPSET, _NEWEST_OPSET = 13, 26
"""From the first that has a scale for each filter to the last that ONNX Runtime can dequantise."""


def folded(
    model: onnx.ModelProto,
    bound: Mapping[str, Array],
    trained: Container[str],
    call: Feed,
    folder: Path,
) -> onnx.ModelProto:
    """A copy whose nodes have unique names, and whose tensors have their types.

    The `trained` initializers become inputs with a default, into which nothing is folded.
    """
    model = _converted(model)
    model.ir_version = NEWEST_IR_VERSION
    make_constants(model.graph, bound)
    for each in (x for x in model.graph.initializer if x.name in trained):
        model.graph.input.append(
            helper.make_tensor_value_info(each.name, each.data_type, each.dims)
        )
    _name_nodes(model.graph)
    # Exporters leave stale shapes, which ONNX Runtime would believe or complain of.
    del model.graph.value_info[:]
    for output in model.graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    _declare_types(model, call)
    # ONNX Runtime folds constants, padding, and the biases and normalisations after a convolution.
    OnnxRuntime(model, folded_into=(path := folder / "folded.onnx"))
    model = onnx.load(path)
    _name_nodes(model.graph)
    _fold_into_dense_layers(model.graph, trained)
    _drop_unused(model)
    return onnx.shape_inference.infer_shapes(model)


def readers_of(graph: onnx.GraphProto) -> Counter[str]:
    """How often each tensor is an operand or an output, in subgraphs too."""
    nodes = [*all_nodes(graph.node)]
    graphs = (graph, *(each.g for node in nodes for each in node.attribute))
    operands = Counter(name for node in nodes for name in node.input)
    return operands + Counter(output.name for each in graphs for output in each.output)


def attributes_of(node: onnx.NodeProto) -> dict[str, float]:
    """Those that are single numbers."""
    values = ((each.name, helper.get_attribute_value(each)) for each in node.attribute)
    return {name: value for name, value in values if isinstance(value, int | float)}


def _converted(original: onnx.ModelProto) -> onnx.ModelProto:
    (model := onnx.ModelProto()).CopyFrom(original)
    versions = (each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    version = min(versions, default=_OLDEST_OPSET)
    if (wanted := min(max(version, _OLDEST_OPSET), _NEWEST_OPSET)) == version:
        return model
    try:
        inlined = onnx.inliner.inline_local_functions(model)
        return onnx.version_converter.convert_version(inlined, wanted)
    except Exception as error:  # its exception types share no base class
        raise RosecError(
            f"onnx cannot convert the model from opset {version} to {wanted}; "
            f"export it with that ({error})"
        ) from error


def make_constants(graph: onnx.GraphProto, bound: Mapping[str, Array]) -> None:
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


def _declare_types(model: onnx.ModelProto, call: Feed) -> None:
    """Of results that onnx cannot infer, such as scikit-learn's Scaler's: a call shows them."""
    inferred = onnx.shape_inference.infer_shapes(model).graph
    known = {x.name for x in inferred.value_info if x.type.tensor_type.HasField("shape")}
    known.update(each.name for each in inferred.output)
    foreign = (name for node in model.graph.node if node.domain for name in node.output)
    if names := [name for name in foreign if name and name not in known]:
        tensors = Runner(model, names).run(call)
        for name in names:
            dtype, shape = tensors[name].dtype, [None] * tensors[name].ndim
            element = helper.np_dtype_to_tensor_dtype(dtype)
            model.graph.value_info.append(helper.make_tensor_value_info(name, element, shape))


def _fold_into_dense_layers(graph: onnx.GraphProto, trained: Container[str]) -> None:
    """Give each Gemm its factors and the batch normalisation after it, and its filters as rows.

    ONNX Runtime does not. Its quantiser ignores `beta`, and trips over a bias that broadcasts.
    """
    reals = {x.name: x for x in graph.initializer if x.data_type == onnx.TensorProto.FLOAT}
    reals, readers = {k: x for k, x in reals.items() if k not in trained}, readers_of(graph)
    norms = {
        node.input[0]: node
        for node in graph.node
        if node.op_type == "BatchNormalization" and len(node.output) == 1
        if readers[node.input[0]] == 1 and reals.keys() >= {*node.input[1:]}
    }
    taken = {*reals, *readers}

    def value(name: str) -> Array:
        return numpy_helper.to_array(reals[name]).astype(np.float64)

    def added(name: str, array: Array) -> str:
        graph.initializer.append(numpy_helper.from_array(array.astype("f"), _unused(name, taken)))
        return str(graph.initializer[-1].name)

    for node in [each for each in graph.node if each.op_type == "Gemm"]:
        settings, (weights, *biases) = attributes_of(node), filter(None, node.input[1:])
        if not reals.keys() >= {*biases} or not (biases or weights in reals):
            continue
        bias = settings.pop("beta", 1) * (value(biases[0]) if biases else np.zeros(1))
        if weights in reals:
            weight = value(weights) if settings.get("transB") else value(weights).T
            weight, settings["transB"] = settings.pop("alpha", 1) * weight, 1
            bias = bias + np.zeros(len(weight))
            if norm := norms.get(node.output[0]):
                gain, shift, mean, variance = map(value, norm.input[1:])
                factor = gain / np.sqrt(variance + attributes_of(norm).get("epsilon", 1e-5))
                weight, bias = weight * factor[:, None], (bias - mean) * factor + shift
                node.output[0] = norm.output[0]
                graph.node.remove(norm)
            weights = added(f"{node.name}_weight", weight)
            bias = bias.ravel() if bias.size == len(weight) else bias
        node.input[1:] = weights, added(f"{node.name}_bias", np.asarray(bias))
        del node.attribute[:]
        node.attribute.extend(helper.make_attribute(*each) for each in settings.items())


def _drop_unused(model: onnx.ModelProto) -> None:
    """The rest is sorted, since ONNX Runtime saves it in the order of a hash table."""
    graph, readers = model.graph, readers_of(model.graph)
    constants = sorted((x for x in graph.initializer if x.name in readers), key=lambda x: x.name)
    domains = {"", *(node.domain for node in all_nodes(graph.node))}
    opsets = sorted((x for x in model.opset_import if x.domain in domains), key=lambda x: x.domain)
    del graph.initializer[:], model.opset_import[:]
    graph.initializer.extend(constants)
    model.opset_import.extend(opsets)
