"""A case in ONNX's text form. Its inputs and options are the model's metadata."""

import json

import numpy as np
import onnx
from onnx import helper, parser, printer

from tests.fuzz.cases import Case


def to_text(case):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    feeds = [{name: array.tolist() for name, array in feed.items()} for feed in case.feeds]
    fields = {name: value for name, value in vars(case).items() if name != "model"}
    fields["feeds"] = feeds
    helper.set_model_props(model, {key: json.dumps(value) for key, value in fields.items()})
    return printer.to_text(model) + "\n"


def load(path):
    model = parser.parse_model(path.read_text())
    fields = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    types = {
        value.name: helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        for value in model.graph.input
    }
    feeds = [
        {name: np.array(values, types.get(name, np.int64)) for name, values in feed.items()}
        for feed in fields["feeds"]
    ]
    return Case(model, **fields | {"feeds": feeds})


def summary(case):
    """The options and the graph, with only the shapes of large constants."""
    constants = [
        f"{tensor.name} = {array.dtype} {array.tolist() if array.size < 9 else array.shape}"
        for tensor in case.model.graph.initializer
        for array in [onnx.numpy_helper.to_array(tensor)]
    ]
    graph = onnx.GraphProto()
    graph.CopyFrom(case.model.graph)
    graph.ClearField("initializer")
    options = f"opset {case.model.opset_import[0].version} {case.host_options} {case.mcu_options}"
    return "\n".join([options, "; ".join(constants), printer.to_text(graph)])
