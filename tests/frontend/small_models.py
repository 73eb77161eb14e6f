"""Models made on the spot, and their comparison with ONNX Runtime through the interpreter."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from rosec.dialects.interpreter import interpret
from rosec.errors import RosecError
from rosec.frontend import ImportOptions, import_model
from rosec.harness.compare import Rule, compare
from rosec.onnx_runtime import OnnxRuntime


class Input:
    """An operand that is given at run time. `shape` may name symbolic extents."""

    def __init__(self, array, shape=None):
        self.array = np.asarray(array)
        self.shape = self.array.shape if shape is None else shape


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def floats(*values):
    return np.array(values, np.float32)


def one_node(op_type, *operands, outputs=1, opset=22, domain="", **attributes):
    """The model and its inputs. An operand is an `Input`, a constant, or None to leave it out."""
    names = ["" if operand is None else f"x{k}" for k, operand in enumerate(operands)]
    inputs, weights, arrays = [], [], []
    for name, operand in zip(names, operands, strict=True):
        if isinstance(operand, Input):
            code = helper.np_dtype_to_tensor_dtype(operand.array.dtype)
            inputs.append(helper.make_tensor_value_info(name, code, operand.shape))
            arrays.append(operand.array)
        elif operand is not None:
            weights.append(numpy_helper.from_array(np.asarray(operand), name))
    results = [f"y{k}" for k in range(outputs)]
    node = helper.make_node(op_type, names, results, "it", domain=domain, **attributes)
    declared = [helper.make_empty_tensor_value_info(name) for name in results]
    graph = helper.make_graph([node], "graph", inputs, declared, weights)
    opsets = {"": 22, domain: opset}
    imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10), arrays


def parse(text, opset=18):
    """A graph, and perhaps functions, in ONNX's text syntax."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.ml": 3, "local": 1]>'
    return onnx.parser.parse_model(header + text)


def imported(model, **options):
    module = import_model(model, ImportOptions(**options))
    module.verify()
    return module


def reference(model, inputs):
    names = [value.name for value in model.graph.input]
    return OnnxRuntime(model).run(dict(zip(names, map(np.asarray, inputs), strict=True)))


def agrees(model, inputs, expected=None, *, allowed_error=0.0, **options):
    """Assert that the import gives `expected`, or by default what ONNX Runtime does."""
    expected = reference(model, inputs) if expected is None else [*map(np.asarray, expected)]
    module = imported(model, **options)
    outputs = interpret(module, [*map(np.asarray, inputs)])
    names = [value.name for value in model.graph.output]
    comparison = compare(names, outputs, expected, Rule(allowed_error=allowed_error))
    assert comparison.passed, comparison.fault
    return module


def refusal(model, **options):
    with pytest.raises(RosecError) as caught:
        import_model(model, ImportOptions(**options))
    return str(caught.value)


def operations(module):
    return [op.name for op in module.walk()]
