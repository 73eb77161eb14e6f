"""Usage: closure.py make MODEL, or closure.py check MODEL

`make` writes a network from one slow variable to what its fast ones take from it. It is fitted
offline, to a damping that is about twice as strong as that of the coupled system.
`check` runs a model in ONNX Runtime, and compares it with the solver's table in closure.txt.
"""

import sys

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

from rosec.onnx_runtime import OnnxRuntime

UNITS = 8
GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
closure (float[n, 1] x) => (float[n, 1] y) {
    a = Gemm(x, hidden_weight, hidden_bias)
    h = Tanh(a)
    y = Gemm(h, output_weight, output_bias)
}"""


def make(path: str) -> None:
    x = np.linspace(-12, 18, 200)[:, None]
    weight, bias = np.full((1, UNITS), 0.15), np.linspace(-2.5, 1.5, UNITS)
    features = np.hstack([np.tanh(x @ weight + bias), np.ones_like(x)])
    fit = np.linalg.lstsq(features, 2 * x, rcond=1e-3)[0]
    model = onnx.parser.parse_model(GRAPH)
    tensors = {"hidden_weight": weight, "hidden_bias": bias}
    for name, values in (tensors | {"output_weight": fit[:-1], "output_bias": fit[-1]}).items():
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    onnx.save(model, path)


def check(path: str) -> None:
    x, y = np.loadtxt("closure.txt", np.float32).T
    (found,) = OnnxRuntime(onnx.load(path)).run({"x": x[:, None]})
    error = np.abs(found[:, 0] - y).max() / np.abs(y).max()
    if not error < 1e-5:
        sys.exit(f"ONNX Runtime differs from the solver by {error:.1e}")
    print(f"ONNX Runtime agrees with the solver to {error:.1e}")


if __name__ == "__main__":
    {"make": make, "check": check}[sys.argv[1]](sys.argv[2])
