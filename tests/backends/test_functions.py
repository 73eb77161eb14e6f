"""Several functions in one library: their interfaces, and what they share."""

import json

import numpy as np
import pytest
from callers import model
from fortran_callers import call, library, on_compilers
from onnx import numpy_helper

from rosec.driver.compilation import compile_model
from rosec.harness.build import built_together
from rosec.harness.program import Checks
from rosec.options import FIRST_DERIVATIVES, Options

W = np.arange(1, 7, dtype=np.float32).reshape(3, 2)


def squares(rows="n", weights=W):
    """y = (x * x) W, so that dy(o)/dx(i) = 2 x(i) W(i, o)."""
    inputs, outputs = weights.shape
    source = model(
        f"g (float[{rows}, {inputs}] x) => (float[{rows}, {outputs}] y) "
        "{ s = Mul(x, x)  y = MatMul(s, w) }"
    )
    source.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    return source


@on_compilers
@pytest.mark.parametrize("layout", ["reversed", "onnx"])
def test_fortran_has_the_outputs_index_first(tmp_path, compiler, layout):
    library(tmp_path, squares(), compiler, layout=layout, derivatives=FIRST_DERIVATIVES)

    def at(indices, sample):
        return f"{sample}, {indices}" if layout == "onnx" else f"{indices}, {sample}"

    body = "".join(
        f"""
        block
          real({kind}) :: x({at(3, 700)}), y({at(2, 700)}), j({at("2, 3", 700)})
          real({kind}) :: one(3), two(2), more(2), back(3), small(2, 3), w(2, 3)
          integer :: n, i
          w = reshape([1, 2, 3, 4, 5, 6], [2, 3])
          x = reshape([(mod(i, 11), i = 1, size(x))], shape(x))
          call net_jacobian(x, y, j)
          do n = 1, 700
            one = x({at(":", "n")})
            call check(all(j({at(":, :", "n")}) == 2 * spread(one, 1, 2) * w), "a batch")
          end do
          do concurrent (n = 1:1)
            call net_jacobian(one, two, small)
          end do
          call check(all(small == 2 * spread(one, 1, 2) * w), "a sample")
          call net_jvp(one, w(1, :), two, more)
          call check(all(more == matmul(small, w(1, :))), "jvp")
          call net_vjp(one, w(:, 2), two, back)
          call check(all(back == matmul(w(:, 2), small)), "vjp")
          call net_jacobian(one, two, w(:, :2), stat, message)
          call check(index(message, "(2, 2), but must be (2, 3)") > 0, message)
        end block"""
        for kind in ("real32", "real64")
    )
    call(tmp_path, compiler, body)


def test_a_model_of_one_fixed_sample_takes_a_plain_matrix(tmp_path):
    library(tmp_path, squares(1), "gfortran", derivatives=("jacobian",))
    body = """
        real :: y(2), j(2, 3), whole(2, 1, 3, 1), ys(2, 1)
        call net_jacobian([1.0, 1.0, 2.0], y, j)
        call check(all(nint([j]) == [2, 4, 6, 8, 20, 24]), "a matrix")
        call net_jacobian(reshape([1.0, 1.0, 2.0], [3, 1]), ys, whole)
        call check(all([whole] == [j]), "all indices")"""
    call(tmp_path, "gfortran", body)


def test_a_gradient_that_sums_over_the_batch_takes_a_field(tmp_path):
    source = model("g (float[n, 2] x, float dt) => (float[n, 2] y) { y = Mul(x, dt) }")
    library(tmp_path, source, "gfortran", derivatives=("vjp",))
    body = """
        real(real64), dimension(2, 90, 80) :: x, u, y, by_x
        real(real64) :: by_dt
        x = 2
        u = 3
        call net_vjp(x, 5d0, u, y, by_x, by_dt)
        call check(all(by_x == 15) .and. by_dt == 6 * size(x), "a sum")"""
    call(tmp_path, "gfortran", body)


@pytest.mark.parametrize(
    ("target", "weights"), [("fortran", "file"), ("llvm", "file"), ("mcu", "embed")]
)
def test_each_function_finds_its_weights(target, weights):
    options = Options(target, weights=weights, derivatives=FIRST_DERIVATIVES)
    x, u = np.float32([[1, 2, 3]]), np.float32([[1, -2]])
    artifact, checks = compile_model(squares(), options), Checks(strict=True)
    with built_together(artifact, options, ["run", *FIRST_DERIVATIVES], checks=checks) as programs:
        jacobian = 2 * x * W.T
        np.testing.assert_array_equal(programs["run"].run([x])[0], x * x @ W)
        np.testing.assert_array_equal(programs["jvp"].run([x, x])[1], x @ jacobian.T)
        np.testing.assert_array_equal(programs["vjp"].run([x, u])[1], u @ jacobian)
        np.testing.assert_array_equal(programs["jacobian"].run([x])[1].reshape(2, 3), jacobian)


def test_a_tangent_adds_no_weights_to_a_firmware():
    weights = np.random.default_rng(0).standard_normal((40, 32), np.float32)
    artifact = compile_model(squares(weights=weights), Options("mcu", derivatives=("jvp",)))
    assert json.loads(artifact.files["net.json"])["weight_bytes"] == weights.nbytes
