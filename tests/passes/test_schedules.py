"""Each way of scheduling a layer, on shapes that fill no tile, against ONNX Runtime or numpy."""

import numpy as np
import pytest
from networks_in_text import model, normal, stage


@pytest.mark.parametrize("way", ["jit", "fortran"])
def test_every_remainder_of_a_batch(build_model, way):
    """Large enough for tiles of several sizes, and narrow at the end for a split reduction."""
    w, v = normal(131, 150) / 11, normal(150, 5) / 12
    proto = model(
        "g (float[n,131] x) => (float[n,5] y) { h = MatMul(x, w) a = Tanh(h) y = MatMul(a, v) }",
        w=w,
        v=v,
    )
    program = build_model(proto, way)
    for batch in [*range(1, 10), 15, 31, 32, 33, 47, 70]:
        x = normal(batch, 131)
        expected = np.tanh(x.astype(np.float64) @ w) @ v
        np.testing.assert_allclose(program.run([x])[0], expected, atol=1e-5)


@pytest.mark.parametrize("way", ["jit", "fortran"])
def test_narrowed_weights_lose_nothing(build_model, tmp_path, way):
    w, x = normal(131, 70), normal(1, 131, dtype=np.float64)
    proto = model("g (float[1,131] x) => (float[1,70] y) { y = MatMul(x, w) }", w=w)
    assert "scalar.apply cast" in stage(proto, "narrow-weights", tmp_path, precision="f64")
    (y,) = build_model(proto, way, precision="f64").run([x])
    np.testing.assert_allclose(y, x @ w.astype(np.float64), rtol=0, atol=1e-13)


@pytest.mark.parametrize("way", ["jit", "fortran"])
def test_lanes_along_a_size_of_any_length(build_model, way):
    program = build_model(model("g (float[n] x) => (float[n] y) { y = Softmax(x) }"), way)
    for length in [1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 100]:
        powers = np.exp(x := normal(length))
        np.testing.assert_allclose(program.run([x])[0], powers / powers.sum(), rtol=1e-5)


def test_a_long_sum_keeps_its_digits(build_model):
    program = build_model(model("g (float[n] x) => (float[1] y) { y = ReduceMean(x) }"))
    assert program.run([np.full(3_000_000, 0.1, np.float32)])[0] == pytest.approx(0.1, rel=1e-6)


def test_every_tile_counts_its_own_steps(check_model, target):
    proto = model(
        """g (float[n,3] x, int64 steps) => (float[n,3] y) {
            y = Loop(steps, "", x) <
                body = b (int64 i, bool go, float[n,3] v) => (bool on, float[n,3] w) {
                    on = Identity(go)  w = Sin(v)
                }>
        }"""
    )
    check_model(proto, [normal(70, 3), np.array(4)], target)


@pytest.mark.parametrize(
    "pool",
    [
        "MaxPool<kernel_shape=[2,2], strides=[2,2]>",
        "AveragePool<kernel_shape=[3,2], strides=[3,3]>",
    ],
)
def test_pooling_fused_with_its_convolution(check_model, target, tmp_path, pool):
    proto = model(
        f"""g (float[n,3,13,11] x) => (float[n,10,h,w] y) {{
            c = Conv(x, k)  r = Relu(c)  y = {pool}(r)
        }}""",
        k=normal(10, 3, 3, 3),
    )
    assert "kernel.peek" in stage(proto, "fuse-pools", tmp_path)
    check_model(proto, [normal(2 if target == "mcu" else 35, 3, 13, 11)], target)


@pytest.mark.parametrize("way", ["jit", "fortran"])
def test_reproducible_bits_do_not_depend_on_how_a_field_is_cut_up(build_model, way):
    proto = model(
        """g (float[n,16,h,w] x) => (float[n,2,a,b] y) {
            c = Conv(x, k)  r = Tanh(c)  d = Conv(r, l)
            y = AveragePool<kernel_shape=[2,2]>(d)
        }""",
        k=normal(16, 16, 3, 3) / 12,
        l=normal(2, 16, 3, 3),
    )
    x, halo = normal(17, 16, 25, 38), 5
    (whole,) = build_model(proto, way, reproducible=True).run([x])
    for samples, top, left, height, width in [
        (1, 0, 0, 25, 38),
        (17, 1, 3, 6, 6),
        (2, 2, 1, 9, 30),
    ]:
        tile = x[:samples, :, top : top + height, left : left + width]
        program = build_model(proto, way, reproducible=True, shapes={"x": tile.shape})
        same = whole[:samples, :, top : top + height - halo, left : left + width - halo]
        np.testing.assert_array_equal(program.run([tile.copy()])[0], same)
