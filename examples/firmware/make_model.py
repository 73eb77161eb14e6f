"""Fit a classifier of vibrations, and write samples to quantise it with and to try it on.

Usage: make_model.py FOLDER. It writes vibration.onnx, readings.npy and samples.h there.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from numpy.typing import NDArray

import rosec

Floats = NDArray[np.float32]

LENGTH, FILTERS, TAPS = 128, 16, 9
FAULT_FREQUENCIES = (0.0, 0.12, 0.3)
"""In cycles a reading, of a healthy shaft, a bent one and a worn bearing."""

GRAPH = f"""
<ir_version: 9, opset_import: ["" : 19]>
vibration (float[1, 1, {LENGTH}] readings) => (float[1, 3] scores) {{
    filtered = Conv<strides = [2]>(readings, filters)
    rectified = Relu(filtered)
    pooled = GlobalAveragePool(rectified)
    levels = Flatten(pooled)
    scores = Gemm(levels, weights, bias)
}}
"""


def simulate(generator: np.random.Generator, classes: NDArray[np.int64]) -> Floats:
    """The shaft's own turning, the tone of a fault, and noise."""
    count, time = len(classes), np.arange(LENGTH)
    speed = generator.uniform(0.9, 1.1, (count, 1))
    fault = np.array(FAULT_FREQUENCIES)[classes, None]
    phases = generator.random((2, count, 1))
    turning = np.sin(2 * np.pi * (0.03 * speed * time + phases[0]))
    tone = 0.7 * (fault > 0) * np.sin(2 * np.pi * (fault * speed * time + phases[1]))
    return np.asarray(turning + tone + generator.normal(0, 0.2, (count, LENGTH)), np.float32)


def fit(generator: np.random.Generator, x: Floats, classes: NDArray[np.int64]) -> onnx.ModelProto:
    """The filters are random, and the last layer is fitted by ridge regression."""
    filters = generator.normal(0, TAPS**-0.5, (FILTERS, 1, TAPS))
    windows = np.lib.stride_tricks.sliding_window_view(x, TAPS, axis=1)[:, ::2]
    levels = np.maximum(windows @ filters[:, 0].T, 0).mean(axis=1)
    centred, wanted = levels - levels.mean(axis=0), np.eye(3)[classes]
    weights = np.linalg.solve(centred.T @ centred + np.eye(FILTERS), centred.T @ wanted)
    bias = wanted.mean(axis=0) - levels.mean(axis=0) @ weights
    model = onnx.parser.parse_model(GRAPH)
    for name, array in {"filters": filters, "weights": weights, "bias": bias}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype("f"), name))
    return model


def c_array(name: str, rows: Floats) -> str:
    lines = ("    {" + ", ".join(f"{value:.9e}f" for value in row) + "}," for row in rows)
    declaration = f"static const float {name}[{rows.shape[0]}][{rows.shape[1]}]"
    return "\n".join([f"{declaration} = {{", *lines, "};\n"])


def main(folder: Path) -> None:
    generator = np.random.default_rng(0)
    classes = np.arange(600) % 3
    x = simulate(generator, classes)
    model, readings = fit(generator, x, classes), x[:, None]
    onnx.save(model, folder / "vibration.onnx")
    np.save(folder / "readings.npy", readings)

    # The firmware checks itself against the int8 model, which --quantize makes just as this does.
    int8 = rosec.quantize_model(model, rosec.Options("mcu", quantize={"readings": readings})).model
    samples = simulate(generator, classes[:6])
    # ONNX Runtime's fused int8 kernels saturate on some processors; the plain graph does not.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(int8.SerializeToString(), options)
    scores = np.vstack([session.run(None, {"readings": each[None, None]})[0] for each in samples])
    constants = int8.graph.initializer
    (step,) = (onnx.numpy_helper.to_array(c) for c in constants if c.name == "scores_scale")
    arrays = c_array("samples", samples) + c_array("expected", scores)
    (folder / "samples.h").write_text(f"{arrays}static const float step = {step:.9e}f;\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
