"""Derivatives as a solver calls them: with `--batch`, from threads, and in fixed memory."""

import json

import pytest
from callers import model
from fortran_callers import call, library

from rosec import api
from rosec.machine import STACK_SCRATCH_LIMIT
from rosec.options import FIRST_DERIVATIVES

SQUARE = "g (float[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {1, 2, 3, 4}> "
SQUARE += "{ s = Mul(x, x)  y = MatMul(s, w) }"


@pytest.mark.parametrize("layout", ["reversed", "onnx"])
def test_a_square_jacobian_over_a_field_that_batch_adds(tmp_path, layout):
    """A transposed one would have the right shape."""
    options = {"batch": True, "layout": layout, "derivatives": ("jacobian",)}
    library(tmp_path, model(SQUARE), "gfortran", **options)

    def at(indices, cell):
        return f"{cell}, {indices}" if layout == "onnx" else f"{indices}, {cell}"

    body = f"""
        real :: x({at(2, "9, 5")}), y({at(2, "9, 5")}), j({at("2, 2", "9, 5")})
        integer :: i
        x = reshape([(i, i = 1, size(x))], shape(x))
        call net_jacobian(x, y, j)
        call check(all(j({at("1, 2", ":, :")}) == 6 * x({at(2, ":, :")})), "dy(1)/dx(2)")
        call check(all(j({at("2, 1", ":, :")}) == 4 * x({at(1, ":, :")})), "dy(2)/dx(1)")"""
    call(tmp_path, "gfortran", body)


PAIR = """g (float[n, 2] a, float[n, 2] b) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}>
    { h = MatMul(a, w)  y = Mul(h, b) }"""


@pytest.mark.parametrize("layout", ["reversed", pytest.param("onnx", marks=pytest.mark.thorough)])
def test_second_derivatives_and_the_gradient_in_the_other_kind(tmp_path, layout):
    """y(o) = b(o) * sum(a(i) * w(i, o)), so each order of a block's indices gives other values."""
    options = {"layout": layout, "derivatives": ("gradient", "hvp", "hessian")}
    library(tmp_path, model(PAIR), "gfortran", **options)

    def at(indices, cell):
        return f"{cell}, {indices}" if layout == "onnx" else f"{indices}, {cell}"

    body = f"""
        real(real64), dimension({at(2, "3, 5")}) :: a = 1, b = 2, u = 1, y, by_a, by_b
        real(real64), dimension({at("2, 2, 2", "3, 5")}) :: aa, ab, ba, bb
        real(real64) :: gradient(NET_PARAMETERS)
        real :: one(2) = [1, 2], result(2), blocks(2, 2, 2, 4)
        integer :: i
        call net_hessian(a, b, y, aa, ab, ba, bb)
        call check(all(aa == 0) .and. all(bb == 0), "linear in each input")
        call check(all(ab({at("1, 2, 1", ":, :")}) == 3), "d2y(1)/da(2)db(1)")
        call check(all(ba({at("2, 2, 1", ":, :")}) == 2), "d2y(2)/db(2)da(1)")
        call check(count(ab /= 0) == 4 * 15, "nothing else")
        do concurrent (i = 1:1)  ! Only pure procedures may be called here.
          call net_hessian(one, one, result, blocks(:, :, :, 1), blocks(:, :, :, 2), &
                           blocks(:, :, :, 3), blocks(:, :, :, 4))
          call net_hvp(a, b, u, a, b, y, by_a, by_b)
          call net_gradient(a, b, u, y, gradient)
        end do
        call check(blocks(1, 2, 1, 2) == 3, "one sample")
        call check(all(by_a({at(2, ":, :")}) == 14) .and. all(by_b({at(1, ":, :")}) == 4), "hvp")
        call check(all(gradient == 30), "summed over the field")"""
    call(tmp_path, "gfortran", body)


WIDE = """
g (float[n, 2] x) => (float[n, 2] y)
    <int64[1] second = {1}, float one = {1}, float many = {9000}> {
    k = Range(one, many, one)
    column = Unsqueeze(k, second)
    row = Unsqueeze(x, second)
    scores = Div(row, column)
    shares = Softmax <axis = 1> (scores)
    y = ReduceL2 <axes = [1], keepdims = 0> (shares)
}"""


def test_threads_share_no_scratch(tmp_path):
    library(tmp_path, model(WIDE), "gfortran", derivatives=FIRST_DERIVATIVES)
    functions = json.loads((tmp_path / "net.json").read_text())["functions"]
    # Large enough for gfortran to make it static, were the code careless.
    assert functions["jacobian"]["scratch_bytes"] > STACK_SCRATCH_LIMIT
    body = """
        integer, parameter :: n = 200
        real :: x(2, n), y(2, n), alone(2, 4, n), together(2, 4, n)
        integer :: i
        x = reshape([(sin(real(i)), i = 1, size(x))], shape(x))
        do concurrent (i = 1:n)  ! Only pure procedures may be called here.
          call net_jvp(x(:, i), x(:, i), y(:, i), alone(:, 1, i))
          call net_vjp(x(:, i), x(:, i), y(:, i), alone(:, 2, i))
          call net_jacobian(x(:, i), y(:, i), alone(:, 3:, i))
        end do
        !$omp parallel do num_threads(4) schedule(static, 1)
        do i = 1, n
          call net_jvp(x(:, i), x(:, i), y(:, i), together(:, 1, i))
          call net_vjp(x(:, i), x(:, i), y(:, i), together(:, 2, i))
          call net_jacobian(x(:, i), y(:, i), together(:, 3:, i))
        end do
        call check(all(together == alone) .and. any(alone /= 0), "the same bits")"""
    call(tmp_path, "gfortran", body, "-fopenmp")


def test_stored_activations_do_not_grow_with_the_batch():
    source = model("""
        g (float[5, n, 2] x) => (float[5, 1, n, 1] y)
            <float[1, 1, 2] w = {1, 2}, float[1, 1, 1] r = {0.5}>
        { y = RNN <hidden_size = 1> (x, w, r) }""")
    artifact = api.compile_model(source, api.Options("fortran", derivatives=FIRST_DERIVATIVES))
    for function in json.loads(artifact.files["net.json"])["functions"].values():
        assert function["batch"] == "n"
        assert isinstance(function["scratch_bytes"], int)
