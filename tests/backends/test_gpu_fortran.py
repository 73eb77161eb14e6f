"""The Fortran module of the gpu target, on the emulator."""

from callers import affine

from rosec import api
from rosec.harness.gpu import emulating_compiler
from rosec.harness.program import Checks
from rosec.harness.tools import find_tool, make_command, run_tool

HELPERS = """\
#include <cuda_runtime.h>
extern "C" {
void *on_device(const float *host, int count) {
    void *data;
    cudaMalloc(&data, 4 * count);
    cudaMemcpy(data, host, 4 * count, cudaMemcpyHostToDevice);
    return data;
}
void fetch(float *host, const void *data, int count) {
    cudaMemcpy(host, data, 4 * count, cudaMemcpyDeviceToHost);
}
void *new_stream() {
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    return stream;
}
}
"""

CALLER = """\
program caller
  use, intrinsic :: iso_c_binding
  use net
  implicit none
  interface
    type(c_ptr) function on_device(host, count) bind(c)
      import
      real(c_float) :: host(*)
      integer(c_int), value :: count
    end function
    subroutine fetch(host, data, count) bind(c)
      import
      real(c_float) :: host(*)
      type(c_ptr), value :: data
      integer(c_int), value :: count
    end subroutine
    type(c_ptr) function new_stream() bind(c)
      import
    end function
  end interface
  real :: host(12) = 0, values(NET_PARAMETERS)
  real, pointer :: x(:, :), y(:, :), d(:, :, :), x3(:, :, :), y3(:, :, :)
  type(c_ptr) :: at_x, at_y, at_d, stream
  type(net_weights) :: w
  character(100) :: message
  integer :: stat

  at_x = on_device([1., 0., 1., 1.], 4)
  at_y = on_device(host, 6)
  at_d = on_device(host, 12)
  call c_f_pointer(at_x, x, [2, 2])
  call c_f_pointer(at_y, y, [3, 2])
  call c_f_pointer(at_d, d, [2, 3, 2])
  call c_f_pointer(at_x, x3, [2, 1, 2])
  call c_f_pointer(at_y, y3, [3, 1, 2])
  call net_init("net.weights")

  stream = new_stream()
  call net_run_device(x(:, 2), y(:, 1), stream=stream)
  call show(at_y, 3)
  call net_device_status(stream=stream)
  call show(at_y, 3)
  call net_run_device(x3, y3)
  call show(at_y, 6)
  call net_jacobian_device(x, y, d)
  call show(at_d, 6)

  call net_run_device(x, y, stat, message, weights=w)
  call tell(NET_ERROR_NOT_LOADED)
  call net_weights_load(w, "net.weights")
  call net_weights_get(w, values)
  call net_weights_set(w, 2 * values)
  call net_weights_load(w, "missing", stat, message)
  call tell(NET_ERROR_FILE)
  call net_run_device(2, at_x, at_y, weights=w)
  call show(at_y, 6)
  call net_weights_free(w)

  call net_run_device(x, y(:, :1), stat, message)
  call tell(NET_ERROR_SHAPE)
  call net_run_device(x(1, :), y(:, 1), stat, message)
  call tell(NET_ERROR_SHAPE)
  call net_run_device(host(1:2), y(:, 1))
  call net_device_status(stat)
  if (stat == NET_OK) error stop "an array on the host went unnoticed"
contains
  subroutine show(address, count)
    type(c_ptr), intent(in) :: address
    integer, intent(in) :: count
    call fetch(host, address, count)
    print "(*(i0, :, ' '))", nint(host(:count))
  end subroutine
  subroutine tell(expected)
    integer, intent(in) :: expected
    if (stat /= expected) error stop "another status"
    print "(a)", trim(message)
  end subroutine
end program
"""

EXPECTED = """\
0 0 0
5 7 9
1 2 3 5 7 9
1 4 2 5 3 6
net_run_device: the weights have not been loaded
net_weights_load: missing: the weights file cannot be opened or written
2 4 6 10 14 18
net_run_device: y: the shape is (3, 1), but must be (3, 2)
net_run_device: an array is not contiguous
"""


def test_fortran_calls_on_device_arrays_and_addresses(tmp_path):
    options = api.Options("gpu", name="net", weights="file", derivatives=("jacobian",))
    api.compile_model(affine(), options).write(tmp_path)
    (tmp_path / "helpers.cpp").write_text(HELPERS)
    (tmp_path / "caller.f90").write_text(CALLER)
    fortran = find_tool("gfortran")
    strict = {"FC": [fortran], "FFLAGS": ["-std=f2018", "-Wall", "-Wextra", "-Werror"]}
    for command in (
        [*emulating_compiler(Checks(flags=())), "-c", "helpers.cpp", "-x", "c++", "net.cu"],
        [*make_command(strict), "libnet_fortran.a"],
        [fortran, "caller.f90", "libnet_fortran.a", "helpers.o", "net.o", "-lstdc++"],
    ):
        run_tool("the build", command, tmp_path)
    assert run_tool("the caller", [tmp_path / "a.out"], tmp_path).decode() == EXPECTED
