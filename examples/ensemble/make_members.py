"""Usage: make_members.py MODEL

Writes member1.onnx to member5.onnx: the model with its weights disturbed, as five trainings would
differ. cells.bin has three float32 arrays of [cells, 3]: the fractions of three species, and the
mean and the standard deviation of what ONNX Runtime makes of them with each member.
"""

import sys

import numpy as np
import onnx
from onnx import numpy_helper

from rosec.onnx_runtime import OnnxRuntime

MEMBERS, CELLS = 5, 10_007


def main(path: str) -> None:
    generator, results = np.random.default_rng(0), []
    b, c = 4e-5 * generator.random(CELLS), 0.999 * generator.random(CELLS)
    species = np.stack([1 - b - c, b, c], axis=-1).astype(np.float32)
    for member in range(1, MEMBERS + 1):
        model = onnx.load(path)
        for tensor in model.graph.initializer:
            weights = numpy_helper.to_array(tensor)
            disturbed = weights * generator.normal(1, 0.02, weights.shape)
            tensor.CopyFrom(numpy_helper.from_array(disturbed.astype(weights.dtype), tensor.name))
        onnx.save(model, f"member{member}.onnx")
        results += OnnxRuntime(model).run({model.graph.input[0].name: species})
    statistics = np.mean(results, 0, np.float64), np.std(results, 0, np.float64, ddof=1)
    np.stack([species, *statistics]).astype(np.float32).tofile("cells.bin")


if __name__ == "__main__":
    main(*sys.argv[1:])
