"""`--offload`. Where gfortran has its nvptx compiler, the device code is compiled and linked too.

Without a GPU, the directives then run on the host.
"""

import shutil

import pytest
from callers import affine, model
from fortran_callers import call, library

from rosec import api
from rosec.errors import RosecError

HAS_NVPTX = shutil.which("x86_64-linux-gnu-accel-nvptx-none-gcc-12") is not None

DIRECTIVES = {
    "openmp": (
        "!$omp target data map(to: x) map(from: y)",
        "!$omp end target data",
        "!$omp target teams distribute parallel do map(to: x) map(from: y)",
    ),
    "openacc": (
        "!$acc data copyin(x) copyout(y)",
        "!$acc end data",
        "!$acc parallel loop copyin(x) copyout(y)",
    ),
}


@pytest.mark.parametrize(("offload", "layout"), [("openmp", "reversed"), ("openacc", "onnx")])
def test_a_batch_and_the_users_own_loop(tmp_path, offload, layout):
    strict = "-O2 -std=f2018 -Wall -Wextra"
    library(tmp_path, affine(), "gfortran", "net", strict, False, offload=offload, layout=layout)
    begin, end, loop = DIRECTIVES[offload]
    order = slice(None, None, 1 if layout == "onnx" else -1)
    x, y, cell = (", ".join(pair[order]) for pair in (("50", "2"), ("50", "3"), ("i", ":")))
    blocks = (
        f"""
        block
          real({kind}) :: x({x}), y({y}), want({y}), one(2), three(3), wide(12)
          integer :: i
          x = reshape([(i, i = 1, size(x))], shape(x))
          do i = 1, 50
            want({cell}) = matmul(reshape([1, 2, 3, 4, 5, 6], [3, 2]), x({cell}))
          end do
          y = 0
          {begin}
          call net_run_device(x, y)
          {end}
          call check(all(y == want), "a batch")
          y = 0
          {loop} private(one, three)
          do i = 1, 50
            one = x({cell})
            call net_run(one, three)
            y({cell}) = three
          end do
          call check(all(y == want), "a loop")
          call net_run(wide, three, stat, message)
          call check(message == "net_run: x: the shape is (12), but must be (2)", message)
          call net_run_device(x, y(:2, :2), stat, message)
          call check(index(message, "is (2, 2), but must be ({y})") > 0, message)
        end block"""
        for kind in ("real32", "real64")
    )
    device = ["-foffload=nvptx-none", "-foffload-options=-misa=sm_80 -lgfortran -lm"]
    device = device if HAS_NVPTX else ["-foffload=disable"]
    call(tmp_path, "gfortran", "".join(blocks), f"-f{offload}", *device)
    assert (b".visible .func" in (tmp_path / "caller").read_bytes()) == HAS_NVPTX


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("g (float[2] x) => (float[2] y) { y = Neg(x) }", "--batch"),
        ("g (float[n, 40000] x) => (float[n, 40000] y) { y = Softmax(x) }", "64 KiB"),
    ],
)
@pytest.mark.parametrize("target", ["fortran", "c"])
def test_what_does_not_suit_a_thread_is_refused(text, cause, target):
    with pytest.raises(RosecError, match=cause):
        api.compile_model(model(text), api.Options(target, offload="openmp"))
