"""Sets of weights and states that the caller owns."""

import json

import numpy as np
import pytest
from callers import HOSTS, affine, library, link, model, run
from fortran_callers import call, on_compilers
from fortran_callers import library as fortran_library

from rosec import api, weights_file

on_hosts = pytest.mark.parametrize("host", HOSTS)

COUNTER = """g (float[1, 2] x, float[1, 2] h) => (float[1, 2] y, float[1, 2] next)
    <float[2] gain = {2, 3}> { next = Add(x, h) y = Mul(next, gain) }"""


def save(path, source):
    options = api.Options("llvm", name="net", weights="file")
    path.write_bytes(api.compile_model(source, options).files["net.weights"])


@on_hosts
def test_sets_live_side_by_side_and_go_through_files(tmp_path, host):
    save(tmp_path / "twice.weights", affine(2))
    folder = library(tmp_path, affine(), host, weights="file", derivatives=["jacobian"])
    run(
        link(
            [folder],
            """
int main(void) {
    const float x[2] = {1, 1}, thrice[NET_PARAMETERS] = {3, 6, 9, 12, 15, 18};
    float y[3], slopes[6], parameters[NET_PARAMETERS];
    char content[4096];
    FILE *file = fopen("twice.weights", "rb");
    const int64_t size = (int64_t)fread(content, 1, sizeof content, file);
    net_weights *one = NULL, *two = NULL, *kept;
    fclose(file);
    CHECK(net_weights_load(&one, "net/net.weights") == NET_OK);
    CHECK(net_weights_from_bytes(&two, content, size) == NET_OK);
    memset(content, 0, sizeof content);
    CHECK(net_run_with(one, NULL, 1, x, y) == NET_OK && y[2] == 9);
    CHECK(net_run_with(two, NULL, 1, x, y) == NET_OK && y[2] == 18);
    CHECK(net_jacobian_with(two, NULL, 1, x, y, slopes) == NET_OK && slopes[5] == 12);
    CHECK(net_run_with(NULL, NULL, 1, x, y) == NET_ERROR_NOT_LOADED);
    CHECK(net_weights_get(two, parameters) == NET_OK && parameters[1] == 4 && parameters[5] == 12);

    kept = one;
    CHECK(net_weights_load(&one, "absent") == NET_ERROR_FILE && one == kept);
    CHECK(net_weights_set(one, thrice) == NET_OK);
    CHECK(net_weights_save(one, "absent/thrice.weights") == NET_ERROR_FILE);
    CHECK(net_weights_save(one, "thrice.weights") == NET_OK);
    CHECK(net_init("thrice.weights") == NET_OK);
    CHECK(net_run_with(NULL, NULL, 1, x, y) == NET_OK && y[2] == 27);
    net_weights_free(one), net_weights_free(two), net_weights_free(NULL);
}""",
        )
    )
    save(tmp_path / "expected.weights", affine(3))
    assert (tmp_path / "thrice.weights").read_bytes() == (
        tmp_path / "expected.weights"
    ).read_bytes()
    listed = json.loads((folder / "net.json").read_text())["parameters"]
    assert listed == [{"name": "w", "shape": [2, 3], "offset": 0}]


@on_hosts
def test_a_save_that_fails_leaves_the_old_file_whole(tmp_path, host):
    save(tmp_path / "old.weights", affine(2))
    before = (tmp_path / "old.weights").read_bytes()
    run(
        link(
            [library(tmp_path, affine(), host, weights="file")],
            """
#include <signal.h>
#include <sys/resource.h>
int main(void) {
    const struct rlimit as_a_full_disk = {100, 100};
    CHECK(net_init("net/net.weights") == NET_OK);
    signal(SIGXFSZ, SIG_IGN);
    CHECK(setrlimit(RLIMIT_FSIZE, &as_a_full_disk) == 0);
    CHECK(net_weights_save(NULL, "old.weights") == NET_ERROR_FILE);
}""",
        )
    )
    assert [each.read_bytes() for each in tmp_path.glob("old.*")] == [before]


@on_hosts
def test_sets_are_loaded_while_others_run(tmp_path, host):
    for scale in range(1, 5):
        save(tmp_path / f"{scale}.weights", affine(scale))
    run(
        link(
            [library(tmp_path, affine(), host, weights="file")],
            """
int main(void) {
    int round;
    #pragma omp parallel for num_threads(4) schedule(static, 1)
    for (round = 0; round < 2000; round++) {
        const float x[2] = {1, 1};
        float y[3];
        char path[32];
        net_weights *weights;
        sprintf(path, "%d.weights", 1 + round % 4);
        CHECK(net_weights_load(&weights, path) == NET_OK);
        CHECK(net_run_with(weights, NULL, 1, x, y) == NET_OK && (int)y[2] == 9 + round % 4 * 9);
        net_weights_free(weights);
    }
}""",
            "-fopenmp",
        )
    )


@on_hosts
def test_states_are_apart_and_a_copy_of_the_bytes_saves_one(tmp_path, host):
    run(
        link(
            [library(tmp_path, model(COUNTER), host, state={"h": "next"})],
            """
int main(void) {
    const float x[2] = {1, 1};
    float y[2];
    net_state left, right, saved;
    net_state_reset(&left), net_state_reset(&right);
    CHECK(net_run_with(NULL, &left, x, y) == NET_OK && y[1] == 3);
    memcpy(&saved, &left, sizeof saved);
    CHECK(net_run_with(NULL, &left, x, y) == NET_OK && y[1] == 6);
    CHECK(net_run_with(NULL, &right, x, y) == NET_OK && y[1] == 3);
    CHECK(net_run_with(NULL, &saved, x, y) == NET_OK && y[1] == 6);
    CHECK(net_run(x, y) == NET_OK && y[1] == 3);
    CHECK(net_run_with(NULL, NULL, x, y) == NET_OK && y[1] == 6);
}""",
        )
    )


@on_compilers
def test_fortran_assignment_copies_a_set_and_a_state(tmp_path, compiler):
    fortran_library(tmp_path, model(COUNTER), compiler, weights="file", state={"h": "next"})
    call(
        tmp_path,
        compiler,
        """\
  type(net_weights) :: w, copy
  type(net_state) :: s(4), saved
  real(real32) :: x(2, 1) = 1, y(2, 4), p(NET_PARAMETERS)
  integer :: i
  call net_run(x, y(:, 1:1), stat=stat, weights=w, state=saved)
  call check(stat == NET_ERROR_NOT_LOADED, "an empty set")
  call net_weights_load(w, "net.weights")
  copy = w
  call net_weights_set(w, [20.0_real32, 30.0_real32])
  call net_weights_get(copy, p)
  call check(all(nint(p) == [2, 3]), "the copy")
  do i = 1, 4
    call net_state_reset(s(i))
  end do
  call net_run(x, y(:, 1:1), weights=w, state=s(1))
  saved = s(1)
  do concurrent (i = 1:4)
    call net_run(x, y(:, i:i), weights=w, state=s(i))
  end do
  call check(all(nint(y(2, :)) == [60, 30, 30, 30]), "four streams")
  call net_run(x, y(:, 1:1), weights=copy, state=saved)
  call check(nint(y(2, 1)) == 6, "the saved state")
  call net_weights_save(w, "saved.weights")
  call net_weights_load(w, "caller.f90", stat, message)
  call check(stat == NET_ERROR_FORMAT .and. index(message, "caller.f90") > 0, message)
  call net_weights_get(w, p)
  call check(all(nint(p) == [20, 30]), "after a failure")""",
    )
    saved = weights_file.decoded((tmp_path / "saved.weights").read_bytes())
    assert saved.flat(np.float32).tolist() == [20, 30]
