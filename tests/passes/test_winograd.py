"""Winograd's convolutions give the direct form's numbers, beside fill values too."""

from dataclasses import replace

import numpy as np
import pytest
from networks_in_text import model, normal, stage
from numpy.lib.stride_tricks import sliding_window_view

from rosec import api
from rosec.harness.build import built


def residual_block(channels, space, groups=1):
    shape, rank = ",".join(map(str, (channels, *space))), len(space)
    conv = f"Conv<pads={[1] * 2 * rank}, group={groups}>"
    taps = (channels, channels // groups, *[3] * rank)
    return model(
        f"""g (float[n,{shape}] x) => (float[n,{shape}] y) {{
            a = {conv}(x, w, b)  r = Relu(a)  c = {conv}(r, w)  y = Add(c, r)
        }}""",
        w=normal(*taps) / 12,
        b=normal(channels),
    )


@pytest.mark.parametrize(
    ("channels", "space", "groups", "way"),
    [
        (17, (7, 9), 1, "jit"),
        (17, (7, 9), 1, "fortran"),
        (16, (5, 71), 1, "jit"),
        (20, (41, 2), 1, "jit"),
        (33, (45,), 1, "jit"),
        (32, (6, 6), 2, "jit"),
        (16, (2, 7, 6), 1, "jit"),
    ],
)
def test_winograd(check_model, tmp_path, channels, space, groups, way):
    proto = residual_block(channels, space, groups)
    assert "kernel.pick" in stage(proto, "winograd", tmp_path)
    check_model(proto, [normal(3, channels, *space)], way)


DENSE = normal(16, 16, 3, 3) / 12
CROSS = np.float32([[0, 1, 0], [1, 1, 1], [0, 1, 0]])
LARGEST = np.finfo(np.float32).max


def convolution(w):
    return model("g (float[n,16,12,12] x) => (float[n,16,10,10] y) { y = Conv(x, w) }", w=w)


def field(fill, scale=1):
    """Three samples, of which the second has one cell of land in one channel."""
    x = normal(3, 16, 12, 12) * np.float32(scale)
    x[1, 3, 5, 6] = fill
    return x


def assert_as_direct(y, x, w):
    """Each output is right on the scale of its own terms."""
    windows = sliding_window_view(x.astype(np.float64), (3, 3), (2, 3))
    with np.errstate(invalid="ignore"):
        exact = np.einsum("ncyxij,fcij->nfyx", windows, w)
        scale = np.einsum("ncyxij,fcij->nfyx", abs(windows), abs(w))
    finite = np.isfinite(exact)
    np.testing.assert_array_equal(y[~finite], exact[~finite])
    assert (abs(y[finite] - exact[finite]) <= 2e-6 * scale[finite]).all()


@pytest.mark.parametrize("way", ["jit", "fortran"])
def test_a_fill_value_takes_the_direct_form(build_model, way):
    w = DENSE.copy()
    w[:, 3, 0, 0] = 1e-6
    fast, direct = (build_model(convolution(w), way, winograd=each) for each in (True, False))
    ordinary = [field(1)]
    assert (fast.run(ordinary)[0] != direct.run(ordinary)[0]).any(), "Winograd did not run"
    for fill in (1, -9999, 1e20, 9.97e36, LARGEST, -LARGEST, np.inf, -np.inf, np.nan):
        assert_as_direct(fast.run([field(fill)])[0], field(fill), w)


def test_small_weights_do_not_let_the_transform_overflow(build_model):
    w, x = np.full_like(DENSE, 1e-37), np.full((1, 16, 12, 12), LARGEST / 2, np.float32)
    assert_as_direct(build_model(convolution(w)).run([x])[0], x, w)


@pytest.mark.parametrize("corners", [0, 1e-9])
def test_nothing_leaks_through_a_negligible_tap_at_any_scale(build_model, corners):
    w = DENSE * np.maximum(CROSS, corners)
    program = build_model(convolution(w))
    for x in (field(1e20), field(-99, scale=1e-8)):
        assert_as_direct(program.run([x])[0], x, w)


@pytest.mark.parametrize("host", ["llvm", "fortran"])
def test_retrained_weights_may_gain_taps_of_zero(host):
    options = api.Options(host, name="net", weights="file")
    dense, stencil = (api.compile_model(convolution(w), options) for w in (DENSE, DENSE * CROSS))
    files = {**dense.files, "net.weights": stencil.files["net.weights"]}
    with built(replace(dense, files=files), options) as program:
        for x in (field(1e20), field(-99, scale=1e-8)):
            assert_as_direct(program.run([x])[0], x, DENSE * CROSS)


def test_both_versions_store_into_padding_and_samples_stay_apart(check_model, tmp_path):
    proto = residual_block(16, (8, 8))
    assert "kernel.loop %tile" in stage(proto, "tile-batch", tmp_path)
    x = normal(19, 16, 8, 8)
    x[[4, 18]] *= 1e4
    (y,), (ordinary,) = check_model(proto, [x]), check_model(proto, [x[5:18]])
    np.testing.assert_allclose(y[5:18], ordinary, atol=1e-5)
