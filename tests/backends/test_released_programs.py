"""Programs as the manual of 0.1.0 had people write them. They may never need a change."""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from callers import link, run

from rosec.cli.main import main
from rosec.harness.tools import STRICT_C, find_tool, run_tool
from rosec.onnx_runtime import OnnxRuntime

MODEL = Path(__file__).parents[2] / "examples" / "chemistry.onnx"
START = np.float32([[0.75, 2e-5, 0.25]])

SOLVER = """\
program old_solver
  use net
  implicit none
  real :: field(3, 2, 2, 2), next(3, 2, 2, 2), cell(3), slopes(3, 3), dy(3)
  double precision :: precise(3)
  integer :: stat, k
  character(80) :: errmsg

  field = reshape([([0.75, 2e-5, 0.25], k = 1, 8)], shape(field))
  call net_run(field, next, stat)
  if (stat /= NET_ERROR_NOT_LOADED .or. stat /= 4) error stop 1
  call net_init("absent.weights", stat, errmsg)
  if (stat /= NET_ERROR_FILE) error stop 2
  call net_init("net.weights")
  call net_self_test(stat, errmsg)
  if (stat /= NET_OK) error stop 3
  call net_run(field(:2, :, 1, 1), next(:, :, 1, 1), stat=stat, errmsg=errmsg)
  if (stat /= NET_ERROR_SHAPE) error stop 4
  do concurrent (k = 1:2)
    call net_run(field(:, :, :, k), next(:, :, :, k))
  end do
  call net_run(dble(field(:, 1, 1, 1)), precise)
  call net_jacobian(field(:, 1, 1, 1), cell, slopes)
  call net_jvp(field(:, 1, 1, 1), [1.0, 0.0, 0.0], cell, dy)
  if (any(abs(dy - slopes(:, 1)) > 1e-4) .or. any(abs(precise - cell) > 1e-6)) error stop 5
  print *, next(:, 2, 2, 2)
end program old_solver
"""

HOST = """
int main(void) {
    float x[2 * NET_INPUT_0_DIM_1] = {0, 0, 0, 0.75f, 2e-5f, 0.25f}, y[2 * NET_OUTPUT_0_DIM_1];
    CHECK(NET_INPUT_0_DIM_0 == -1 && net_run(-2, x, y) == NET_ERROR_SIZE && NET_ERROR_SIZE == 1);
    CHECK(net_run(0, x, y) == NET_OK && net_run_parallel(2, x, y) == NET_OK);
    printf("%.9g %.9g %.9g", (double)y[3], (double)y[4], (double)y[5]);
}"""

FIRMWARE = """\
#include <stdio.h>
#include "net.h"

int main(void) {
    static const float start[] = {0.75f, 2e-5f, 0.25f};
    float *sensors = net_input_0(), *result = net_output_0();
    int i;
    for (i = 0; i < NET_INPUT_0_DIM_1; i++) sensors[i] = start[i];
    if (NET_ARENA_BYTES < sizeof start || net_run(sensors, result) != NET_OK) return 1;
    for (i = 0; i < 3; i++) printf("%.9g ", (double)result[i]);
    return 0;
}
"""

SCRIPT = """\
from rosec import Options, RosecError, UsageError, compile_model, inspect_model, jit

assert issubclass(UsageError, RosecError)
compile_model("net.onnx", Options("mcu", cpu="cortex-m7", dims={"batch": 2})).write("firmware")
assert inspect_model("net.onnx", "mcu").multiply_adds == 1216
print(*jit("net.onnx", Options("llvm", winograd=False))(species=[0.75, 2e-5, 0.25]))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(MODEL, "net.onnx")
    return tmp_path


def assert_right(printed):
    (wanted,) = OnnxRuntime(onnx.load(MODEL)).run({"species": START})
    np.testing.assert_allclose(np.float32(printed.split()), wanted[0], rtol=1e-4)


def test_a_solver_that_compiles_only_the_module(folder):
    options = ["--weights=file", "--derivatives=jvp,jacobian", "--self-test"]
    assert main(["net.onnx", "--target=fortran", "-o", ".", *options]) == 0
    Path("solver.f90").write_text(SOLVER)
    run_tool("the build", [find_tool("gfortran"), "net.f90", "solver.f90", "-o", "solver"], folder)
    assert_right(run(folder / "solver"))


def test_a_host_program(folder):
    assert main(["net.onnx", "--target=llvm", "-o", "net", "--parallel"]) == 0
    run_tool("make", [find_tool("make")], folder / "net")
    assert_right(run(link([folder / "net"], HOST, "-fopenmp")))


def test_firmware_that_compiles_every_c_file(folder):
    assert main(["net.onnx", "--target=mcu"]) == 0
    Path("main.c").write_text(FIRMWARE)
    sources = ["main.c", *Path("net_mcu").glob("*.c")]
    run_tool("the build", [find_tool("cc"), *STRICT_C, "-Inet_mcu", *sources, "-lm"], folder)
    assert_right(run(folder / "a.out"))


def test_a_script(folder):
    assert_right(run_tool("the script", [sys.executable, "-c", SCRIPT], folder).decode())
