"""A gradient's sum from threads, in place, and from Fortran's other kind and index order."""

import fortran_callers
import numpy as np
import pytest
from callers import library, link, model, run

# Wide enough for a block to be a few hundred samples.
WIDTH = 67
WEIGHTS = np.random.default_rng(0).standard_normal((2, 3, WIDTH)).astype(np.float32) / 4
NETWORK = model(
    f"""
    g (float[n, 3] x, float[3] shift) => (float[n, 3] y)
        <float[3, {WIDTH}] w = {{{str(WEIGHTS[0].ravel().tolist())[1:-1]}}},
         float[3, {WIDTH}] v = {{{str(WEIGHTS[1].ravel().tolist())[1:-1]}}}>
    {{ s = Add(x, shift)  a = MatMul(s, w)  h = Tanh(a)  y = Gemm<transB = 1>(h, v) }}"""
)
SAMPLES = 20_011
X = (np.arange(3 * SAMPLES).reshape(-1, 3) % 17 - 8) / 8
U = (np.arange(3 * SAMPLES).reshape(-1, 3) % 13 - 5) / 8
SHIFT = np.array([0.5, 0, -0.25])


def gradient_of(count):
    (w, v), x, u = WEIGHTS.astype(float), X[:count] + SHIFT, U[:count]
    h = np.tanh(x @ w)
    return np.concatenate([(x.T @ (u @ v * (1 - h * h))).ravel(), (u.T @ h).ravel()])


CALLER = f"""
#include <omp.h>
enum {{ N = {SAMPLES}, P = NET_PARAMETERS }};
static float x[3 * N], u[3 * N], y[3 * N], z[3 * N], dx[3 * N], dz[3 * N], serial[P], other[P];
static const float shift[3] = {{0.5f, 0, -0.25f}};
static void fill(void) {{
    int i;
    for (i = 0; i < 3 * N; i++) x[i] = (i % 17 - 8) / 8.0f, u[i] = (i % 13 - 5) / 8.0f;
    memset(other, 0x7f, sizeof other);
}}
#define SAME(a, b, count) CHECK(!memcmp(a, b, (count) * sizeof(float)))
int main(void) {{
    const int counts[] = {{0, 45, N}};
    int c, threads, i;
    for (c = 0; c < 3; c++) {{
        const int n = counts[c];
        fill();
        memset(serial, 0x7f, sizeof serial);
        CHECK(net_gradient(n, x, shift, u, y, serial) == NET_OK);
        for (i = 0; i < P; i++) printf("%.9g ", serial[i]);
        for (threads = 1; threads <= 7; threads += threads < 3 ? 1 : 4) {{
            omp_set_num_threads(threads);
            fill();
            CHECK(net_gradient_parallel(n, x, shift, u, z, other) == NET_OK);
            SAME(other, serial, P);
            SAME(z, y, 3 * n);
            fill();
            CHECK(net_gradient_parallel(n, x, shift, u, u, other) == NET_OK);
            SAME(other, serial, P);
            SAME(u, y, 3 * n);
        }}
        fill();
        CHECK(net_gradient(n, x, shift, u, x, other) == NET_OK);
        SAME(other, serial, P);
    }}
    /* The gradient may be an input too, where they have one size. */
    fill();
    CHECK(net_gradient(P / 3, x, shift, u, y, serial) == NET_OK);
    CHECK(net_gradient_parallel(P / 3, x, shift, u, y, x) == NET_OK);
    SAME(x, serial, P);
    CHECK(net_gradient_parallel(N, x, shift, u, y, y) == NET_ERROR_OVERLAP);
    fill();
    CHECK(net_vjp(N, x, shift, u, y, dx) == NET_OK);
    CHECK(net_vjp_parallel(N, x, shift, u, z, dz) == NET_OK);
    SAME(dz, dx, 3 * N);
    return 0;
}}"""


@pytest.mark.parametrize("host", ["llvm", pytest.param("c", marks=pytest.mark.thorough)])
def test_the_bits_are_the_same_for_any_threads_and_in_place(tmp_path, host):
    options = {"derivatives": ("vjp", "gradient"), "derivatives_by": ("x",)}
    net = library(tmp_path, NETWORK, host, parallel=True, reproducible=True, **options)
    printed = np.array(run(link([net], CALLER, "-fopenmp")).split(), float).reshape(3, -1)
    for got, count in zip(printed, (0, 45, SAMPLES), strict=True):
        want = gradient_of(count)
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * abs(want).max())


@pytest.mark.parametrize("layout", ["onnx", pytest.param("reversed", marks=pytest.mark.thorough)])
def test_fortran_sums_in_both_kinds(tmp_path, layout):
    options = {"derivatives": ("gradient",), "layout": layout, "parallel": True}
    fortran_callers.library(tmp_path, NETWORK, "gfortran", flags="-O0 -fopenmp", **options)
    gradient_of(SAMPLES).tofile(tmp_path / "want")
    order = 1 if layout == "onnx" else -1
    shape, at = (", ".join(each[::order]) for each in (["n", "3"], ["i / 3 + 1", "mod(i, 3) + 1"]))
    body = f"""
        integer, parameter :: n = {SAMPLES}
        real(real64), dimension({shape}), save :: x, u, y
        real, save :: y4({shape})
        real(real64) :: shift(3) = [0.5d0, 0d0, -0.25d0], want(NET_PARAMETERS), got(NET_PARAMETERS)
        real :: got4(NET_PARAMETERS)
        integer :: i, unit
        open (newunit=unit, file="want", access="stream")
        read (unit) want
        do i = 0, 3 * n - 1
          x({at}) = (mod(i, 17) - 8) / 8d0
          u({at}) = (mod(i, 13) - 5) / 8d0
        end do
        call net_gradient(x, shift, u, y, got)
        call check(all(abs(got - want) < 1e-5 * maxval(abs(want))), "real64")
        call net_gradient_parallel(real(x), real(shift), real(u), y4, got4)
        call check(all(got4 == got) .and. all(y4 == y), "real32, from threads")
        call net_gradient_parallel(x, shift, u, y, want)
        call check(all(want == got), "real64, from threads")"""
    fortran_callers.call(tmp_path, "gfortran", body, "-fopenmp")
