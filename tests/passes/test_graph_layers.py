"""Message passing, whose products move before its gathers and whose scatters take lanes."""

import numpy as np
import pytest
from networks_in_text import model, normal, stage

_PASSING = """g (float[{nodes},24] h, int64[{edges}] a, int64[{edges}] b, float[{edges},3] e)
    => (float[{nodes},24] y) {{
    ha = Gather(h, a)  hb = Gather(h, b)  x = Concat<axis=1>(ha, e, hb)
    m = Gemm<transB=1>(x, w)  own = MatMul(h, v)
    size = Shape(m)  column = Unsqueeze(b, one)  at = Expand(column, size)
    y = ScatterElements<reduction="{reduction}">(own, at, m)
}}"""


@pytest.mark.parametrize(
    ("way", "nodes", "edges", "reduction", "options"),
    [
        ("jit", "nodes", "edges", "add", {}),
        ("jit", 7, 41, "max", {"weights": "file"}),
        ("fortran", 7, 41, "add", {}),
    ],
)
def test_message_passing(build_model, tmp_path, way, nodes, edges, reduction, options):
    w, v = normal(24, 51), normal(24, 24)
    text = _PASSING.format(nodes=nodes, edges=edges, reduction=reduction)
    proto = model(text, w=w, v=v, one=np.array([1]))
    assert "nn.concat" not in stage(proto, "multiply-before-gather", tmp_path, **options)
    assert "serial, %lane" in next(tmp_path.glob("*-tile-registers.mlir")).read_text()
    h, e = normal(7, 24), normal(41, 3)
    a, b = np.random.default_rng(0).integers(-7, 7, (2, 41))
    expected = h.astype(np.float64) @ v
    combine = {"add": np.add, "max": np.maximum}[reduction]
    combine.at(expected, b, np.hstack([h[a], e, h[b]]) @ w.T.astype(np.float64))
    (y,) = build_model(proto, way, **options).run([h, a, b, e])
    np.testing.assert_allclose(y, expected, atol=5e-5)
