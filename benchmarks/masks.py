"""Time `y[m] = f(x[m])` from Python, beside ONNX Runtime, with more and fewer rows selected."""

import argparse
from functools import partial
from itertools import pairwise

import numpy as np
import onnx
from onnx import numpy_helper, parser

import rosec
from benchmarks.python_calls import microseconds, one_thread_session

_SHARES, _CALLS = (1.0, 0.5, 0.1, 0.01), 3
_NETWORKS = ((3, 8, 3), (3, 32, 3), (3, 24, 24, 3), (3, 64, 64, 3), (16, 256, 256, 16))
_ASSIGNMENT = """<ir_version: 10, opset_import: ["" : 18]>
masked (float[batch, {width}] x) => (float[batch, {width}] y)
    <float zero = {{0}}, int64 first = {{0}}> {{
    lead = Gather <axis = 1> (x, first)  m = Greater(lead, zero)
    found = NonZero(m)  at = Transpose(found)  h0 = GatherND(x, at)
    {layers}
    y = ScatterND(x, at, z{last})
}}"""


def masked_network(widths: tuple[int, ...]) -> onnx.ModelProto:
    """Dense layers with tanh between them, on the rows that start with a positive number."""
    count, generator = len(widths) - 1, np.random.default_rng(0)
    layers = (f"z{k} = Gemm(h{k}, w{k}, b{k})  h{k + 1} = Tanh(z{k})" for k in range(count))
    text = _ASSIGNMENT.format(width=widths[0], layers=" ".join(layers), last=count - 1)
    model = parser.parse_model(text.replace(f"h{count} = Tanh(z{count - 1})", ""))
    for k, shape in enumerate(pairwise(widths)):
        for name, extents in ((f"w{k}", shape), (f"b{k}", shape[1:])):
            values = generator.normal(0, shape[0] ** -0.5, extents).astype(np.float32)
            model.graph.initializer.append(numpy_helper.from_array(values, name))
    return model


def main() -> None:
    arguments = argparse.ArgumentParser(prog="python -m benchmarks.masks", description=__doc__)
    arguments.add_argument("--rows", type=int, nargs="+", default=[4096])
    counts, generator = arguments.parse_args().rows, np.random.default_rng(0)
    print("| Layers | Rows | Selected | rosec, µs | ONNX Runtime, µs | Gain |")
    print("|---|--:|--:|--:|--:|--:|")
    for widths in _NETWORKS:
        model = masked_network(widths)
        function, session = rosec.jit(model), one_thread_session(model.SerializeToString())
        for rows, share in ((rows, share) for rows in counts for share in _SHARES):
            x = generator.standard_normal((rows, widths[0]), np.float32)
            x[:, 0] = abs(x[:, 0]) * np.where(generator.random(rows) < share, 1, -1)
            calls = [partial(function, x), partial(session.run, None, {"x": x})]
            np.testing.assert_allclose(calls[0](), calls[1]()[0], rtol=1e-3, atol=1e-4)
            own, peer = microseconds(calls, _CALLS)
            cells = f"{rows:,} | {share:.0%} | {own:,.0f} | {peer:,.0f} | {peer / own:.2f}×"
            print(f"| {'-'.join(map(str, widths))} | {cells} |")


if __name__ == "__main__":
    main()
