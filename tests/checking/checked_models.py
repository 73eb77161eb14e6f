"""Small models that random inputs near zero, or one tolerance for a whole output, do not check."""

import ctypes
import tempfile
from pathlib import Path

import numpy as np
import onnx.parser

from rosec import api
from rosec.harness.tools import find_tool, run_tool

MEAN, SPREAD = np.array([280, 9e4, 5e-3]), np.array([15, 8e3, 2e-3])
"""Of a temperature, a pressure and a humidity."""


def model(text, **weights):
    """A shape stands for random weights."""
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}')
    dice = np.random.default_rng(0)
    for name, value in weights.items():
        array = dice.standard_normal(value) / 2 if isinstance(value, tuple) else np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return proto


def kelvins(temperature=1):
    first = np.random.default_rng(1).standard_normal((3, 8)) * [[temperature], [1], [1]]
    return model(
        """g (float[n, 3] x) => (float[n, 2] y) {
            centred = Sub(x, mean)  scaled = Div(centred, spread)
            a = Gemm(scaled, w, b)  h = Tanh(a)  y = MatMul(h, v) }""",
        **{"mean": MEAN, "spread": SPREAD, "w": first, "b": (8,), "v": (8, 2)},
    )


def folded_kelvins(temperature=1):
    """The scaling is in the first weights, and the offsets are in the bias."""
    first = np.random.default_rng(1).standard_normal((3, 8)) * [[temperature], [1], [1]]
    first /= SPREAD[:, None]
    return model(
        "g (float[n, 3] x) => (float[n, 2] y) { a = Gemm(x, w, b)  h = Tanh(a)  y = MatMul(h, v) }",
        **{"w": first, "b": -MEAN @ first, "v": (8, 2)},
    )


def flux_and_tendency(batch="n"):
    return model(
        f"""g (float[{batch}, 3] x) => (float[{batch}, 2] y) {{
            a = MatMul(x, w)  h = Tanh(a)
            f = MatMul(h, u)  [flux] big = Add(f, hundred)
            t = MatMul(h, v)  [tendency] small = Mul(t, tiny)
            y = Concat<axis = 1>(big, small) }}""",
        **{"w": (3, 8), "u": (8, 1), "v": (8, 1), "hundred": 100.0, "tiny": 1e-8},
    )


def embedding():
    """With tables of two lengths, of which the first rows are padding."""
    table = np.random.default_rng(1).standard_normal((12, 4)) * (np.arange(12) > 1)[:, None]
    return model(
        """g (int64[n, 3] ids) => (float[n, 3, 4] y) {
            a = Gather(table, ids)  b = Gather(gains, ids)  y = Mul(a, b) }""",
        **{"table": table, "gains": (7, 4)},
    )


def detector():
    """An int8 network whose output is 0 for white noise, which its wide window averages out."""
    dice = np.random.default_rng(1)
    return model(
        """g (int8[1, 1, 8, 24] x) => (uint8[1, 1] y) {
            real = DequantizeLinear(x, step, zero)
            filters = DequantizeLinear(w, step, zero)
            c = Conv(real, filters)  r = Relu(c)
            q = QuantizeLinear(r, coarse, zero)  d = DequantizeLinear(q, coarse, zero)
            flat = Flatten(d)  dense = DequantizeLinear(v, fine, zero)
            logit = Gemm(flat, dense, bias)  p = Sigmoid(logit)
            y = QuantizeLinear(p, fraction) }""",
        w=dice.integers(20, 128, (2, 1, 6, 8), np.int8),
        v=dice.integers(20, 128, (2 * 3 * 17, 1), np.int8),
        zero=np.int8(0),
        **{"step": 1 / 128, "coarse": 0.25, "fine": 2e-4, "fraction": 1 / 256, "bias": [-12.0]},
    )


def self_test_status(source, **options):
    artifact = api.compile_model(source, api.Options("llvm", "net", self_test=True, **options))
    with tempfile.TemporaryDirectory() as folder:
        artifact.write(folder)
        run_tool("cc", [find_tool("cc"), "-shared", "net.o", "-lm", "-o", "net.so"], Path(folder))
        return ctypes.CDLL(f"{folder}/net.so").net_self_test()
