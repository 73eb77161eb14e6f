"""`--layout=onnx`, and the conversion of a batch a chunk at a time."""

import re

import pytest
from callers import affine, model
from fortran_callers import call, library, on_compilers

from rosec import api

WEIGHTS = "transpose(reshape([1, 2, 3, 4, 5, 6], [3, 2]))"


@on_compilers
def test_the_batch_comes_first_in_every_form(tmp_path, compiler):
    library(tmp_path, affine(), compiler, layout="onnx")
    blocks = (
        f"""
        block
          real({kind}) :: x(7, 20, 30, 2), y(7, 20, 30, 3), want(7, 20, 30, 3)
          integer :: i
          x = reshape([(mod(i, 1009), i = 1, size(x))], shape(x))
          want = reshape(matmul(reshape(x, [4200, 2]), {WEIGHTS}), shape(want))
          y = -1
          call net_run(x(2, 1, 1, :), y(2, 1, 1, :))
          call check(all(y(2, 1, 1, :) == want(2, 1, 1, :)) .and. count(y /= -1) == 3, "sample")
          call net_run(x(:, 1, 1, :), y(:, 1, 1, :))
          call check(all(y(:, 1, 1, :) == want(:, 1, 1, :)), "batch")
          call net_run(x(:, :, 2, :), y(:, :, 2, :))
          call check(all(y(:, :, 2, :) == want(:, :, 2, :)), "two indices")
          call net_run(x, y)
          call check(all(y == want), "three indices")
          call net_run(x(1:0, 1, 1, :), y(1:0, 1, 1, :), stat)
          call check(stat == NET_OK, "no samples")
          call net_run(transpose(x(:, 1, 1, :)), y(:, 1, 1, :), stat, message)
          call check(message == "net_run: x: the shape is (2, 7), but must be (2, 2)", message)
        end block"""
        for kind in ("real32", "real64")
    )
    call(tmp_path, compiler, "".join(blocks))


MIXED = model("""
    g (float[steps, batch, 300] x, float[2, 300] shift, int32[batch, 2] k)
        => (float[steps, batch, 300] y, int32[batch, 2] twice, float[2, 300] negated)
        <int64 one = {1}>
    { row = Gather(shift, one)
      y = Add(x, row)
      twice = Add(k, k)
      negated = Neg(shift) }""")


@pytest.mark.parametrize("layout", ["onnx", "reversed"])
def test_an_inner_batch_shared_arrays_and_threads(tmp_path, layout):
    library(tmp_path, MIXED, "gfortran", layout=layout, parallel=True, dims={"steps": 3})

    def at(*indices):
        return ", ".join(map(str, indices if layout == "onnx" else indices[::-1]))

    plane = at(":", ":", "i")
    body = f"""
        real(real64) :: x({at(3, 75, 300)}), y({at(3, 75, 300)})
        real(real64) :: shift({at(2, 300)}), negated({at(2, 300)})
        integer :: k({at(75, 2)}), twice({at(75, 2)}), i, threads
        x = reshape([(i, i = 1, size(x))], shape(x))
        shift = reshape([(7 * i, i = 1, size(shift))], shape(shift))
        k = reshape([(i, i = 1, size(k))], shape(k))
        do threads = 0, 1
          y = 0; twice = 0; negated = 0
          if (threads == 0) call net_run(x, shift, k, y, twice, negated)
          if (threads == 1) call net_run_parallel(x, shift, k, y, twice, negated)
          do i = 1, 300
            call check(all(y({plane}) == x({plane}) + shift({at(2, "i")})), "y")
          end do
          call check(all(twice == 2 * k) .and. all(negated == -shift), "the others")
        end do"""
    call(tmp_path, "gfortran", body, "-fopenmp")
    # A chunk is 32 samples of x and of y, beside the two arrays that all samples share.
    ends = re.findall(r"allocate \(float32_copies\(0:(\d+)\)", (tmp_path / "net.f90").read_text())
    assert 2 * 32 * 900 < max(map(int, ends)) < 2 * 33 * 900 + 2 * 600


def test_threads_take_a_leading_batch_of_the_other_kind(tmp_path):
    library(tmp_path, affine(), "gfortran", parallel=True)
    body = f"""
        real(real64) :: x(2, 5001), y(3, 5001)
        integer :: i
        x = reshape([(i, i = 1, size(x))], shape(x))
        call net_run_parallel(x, y)
        call check(all(y == matmul(transpose({WEIGHTS}), x)), "y")"""
    call(tmp_path, "gfortran", body, "-fopenmp")


def test_without_a_batch_every_axis_is_in_onnx_order(tmp_path):
    source = model(
        "g (float[2, 3, 4] x) => (float[4, 2, 3] y) { y = Transpose<perm = [2, 0, 1]>(x) }"
    )
    library(tmp_path, source, "gfortran", layout="onnx")
    body = """
        real :: x(2, 3, 4), y(4, 2, 3)
        integer :: i
        x = reshape([(i, i = 1, size(x))], shape(x))
        call net_run(x, y)
        call check(all([(all(y(i, :, :) == x(:, :, i)), i = 1, 4)]), "y")"""
    call(tmp_path, "gfortran", body)


def test_c_does_not_change():
    plain, onnx = (
        api.compile_model(affine(), api.Options("fortran", layout=layout)).files
        for layout in ("reversed", "onnx")
    )
    entry = re.compile(rb"function run_from_c.*end function run_from_c", re.DOTALL)
    assert plain["net.h"] == onnx["net.h"].replace(b" --layout=onnx", b"")
    assert entry.search(plain["net.f90"])[0] == entry.search(onnx["net.f90"])[0]


ROWS = model("""
    g (float[batch, 40] x, float[batch] scale) => (float[batch, 40] y)
        <int64[1] one = {1}>
    { zeros = Sub(x, x)
      total = ReduceSum(x, one)
      column = Unsqueeze(scale, one)
      scaled = Mul(x, column)
      shift = Add(zeros, total)
      y = Add(scaled, shift) }""")


@pytest.mark.parametrize("options", [{}, {"parallel": True, "reproducible": True}])
def test_columns_of_a_padded_array(tmp_path, options):
    library(tmp_path, ROWS, "gfortran", flags=None, layout="onnx", **options)
    assert "run_columns_layers" in (tmp_path / "net.f90").read_text()
    blocks = (
        f"""
        block
          real({kind}) :: x(1024, 40), y(1024, 40), scale(1024), want(1024, 40)
          real({kind}), allocatable :: own(:, :)
          integer :: i, n
          x = reshape([(mod(i, 101), i = 1, size(x))], shape(x))
          scale = [(mod(i, 7), i = 1, 1024)]
          want = x * spread(scale, 2, 40) + spread(sum(x, 2), 2, 40)
          do n = 1, 1000, 37
            y = -1
            call net_run{"_parallel" * bool(options)}(x(:n, :), scale(:n), y(:n, :))
            call check(all(y(:n, :) == want(:n, :)) .and. all(y(n + 1:, :) == -1), "padded")
            own = x(:n, :)
            call net_run{"_parallel" * bool(options)}(own, scale(:n), own)
            call check(all(own == want(:n, :)), "in place")
          end do
        end block"""
        for kind in ("real32", "real64")
    )
    call(tmp_path, "gfortran", "".join(blocks), *["-fopenmp"] * bool(options))
