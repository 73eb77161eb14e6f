"""`NAME_run_parallel` gives what `NAME_run` does, however the batch lies."""

import numpy as np
import pytest
from callers import HOSTS, affine, library, link, model, run

from rosec import api
from rosec.errors import RosecError

on_hosts = pytest.mark.parametrize("host", HOSTS)

# The batch leads, lies inside and lies last; one input and one output are without it.
MIXED = model("""
    g (float[batch, 3] x, double[steps, batch, 3] series, bool[2, batch] flags, float[3] shift)
        => (float[batch, 3] y, double[steps, batch, 3] scaled, bool[2, batch] flipped, float[3] t)
    { y = Add(x, shift)
      wide = Cast<to = 11>(y)
      scaled = Mul(series, wide)
      flipped = Not(flags)
      t = Tanh(shift) }""")


@on_hosts
def test_the_batch_may_lie_on_any_axis(build_model, monkeypatch, host):
    program, random = build_model(MIXED, host, parallel=True), np.random.default_rng(0)
    for threads, batch, steps in [(1, 5, 2), (2, 1, 3), (3, 2, 1), (3, 100, 4), (4, 5, 2)]:
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        x, shift = random.random((batch, 3), np.float32), random.random(3, np.float32)
        series, flags = random.random((steps, batch, 3)), random.random((2, batch)) < 0.5
        y, scaled, flipped, t = program.run([x, series, flags, shift])
        np.testing.assert_array_equal(y, x + shift)
        np.testing.assert_array_equal(scaled, series * (x + shift))
        np.testing.assert_array_equal(flipped, ~flags)
        np.testing.assert_allclose(t, np.tanh(shift), rtol=1e-6)


@pytest.mark.parametrize(
    ("host", "compiler"), [("llvm", "cc"), ("llvm", "clang"), ("fortran", "cc")]
)
def test_statuses_and_nesting_with_each_openmp_library(tmp_path, host, compiler):
    caller = """
    static void check_a_batch(void) {
        float x[77][2], y[78][3];
        int i;
        for (i = 0; i < 77; i++) x[i][0] = i, x[i][1] = 1;
        y[77][0] = -1;
        CHECK(net_run_parallel(77, x[0], y[0]) == NET_OK && y[77][0] == -1);
        for (i = 0; i < 77; i++) CHECK(y[i][0] == i + 4 && y[i][2] == 3 * i + 6);
    }
    int main(void) {
        CHECK(net_run_parallel(8, NULL, NULL) == NET_ERROR_NOT_LOADED);
        CHECK(net_init("net/net.weights") == NET_OK);
        CHECK(net_run_parallel(-1, NULL, NULL) == NET_ERROR_SIZE);
        CHECK(net_run_parallel(INT64_MAX, NULL, NULL) == NET_ERROR_SIZE);
        CHECK(net_run_parallel(0, NULL, NULL) == NET_OK);
        check_a_batch();
    #pragma omp parallel num_threads(3)
        check_a_batch();
    }"""
    net = library(tmp_path, affine(), host, parallel=True, weights="file")
    run(link([net], caller, "-fopenmp", compiler=compiler))


@on_hosts
def test_each_thread_works_and_its_failure_is_reported(tmp_path, host):
    source = model("""
        g (float[batch, n, n] x) => (float[batch, n, n] y)
        { square = MatMul(x, x)
          y = MatMul(square, square) }""")
    caller = """
    #include <omp.h>
    static int starved = -1;
    void *__real_malloc(size_t), *__real_aligned_alloc(size_t, size_t);
    void *__wrap_malloc(size_t n) {
        return omp_get_thread_num() == starved ? NULL : __real_malloc(n);
    }
    void *__wrap_aligned_alloc(size_t alignment, size_t n) {
        return omp_get_thread_num() == starved ? NULL : __real_aligned_alloc(alignment, n);
    }
    int main(void) {
        float x[3] = {1, 2, 3}, y[3];
        omp_set_num_threads(3);
        CHECK(net_run_parallel(3, 1, x, y) == NET_OK && y[0] == 1 && y[1] == 16 && y[2] == 81);
        for (starved = 0; starved < 3; starved++)
            CHECK(net_run_parallel(3, 1, x, y) == NET_ERROR_MEMORY);
    }"""
    net = library(tmp_path, source, host, parallel=True)
    run(link([net], caller, "-fopenmp", "-Wl,--wrap=malloc,--wrap=aligned_alloc"))


@on_hosts
def test_a_model_that_mixes_its_samples_is_refused(host):
    source = model("g (float[n, 3] x) => (float[n, 3] y) { y = Softmax<axis = 0>(x) }")
    with pytest.raises(RosecError, match=r"needs a batch.*; along n, 'Softmax y' is not shown"):
        api.compile_model(source, api.Options(host, parallel=True))
