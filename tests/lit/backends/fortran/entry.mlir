// RUN: rosec-opt %s -t fortran | filecheck %s

// CHECK:       module net
// CHECK:         private
// CHECK-NEXT:    public :: net_run{{$}}
// CHECK:         interface net_run
// CHECK-NEXT:      module procedure run_real32_sample, run_real32_batch, run_real32_grid2, run_real32_grid3, &
// CHECK-NEXT:          run_real64_sample, run_real64_batch, run_real64_grid2, run_real64_grid3, &
// CHECK:         include "net_weights.inc"

// A specific procedure takes the sizes from the shapes, and leaves all else to the library.
// CHECK-LABEL: pure recursive subroutine run_real32_batch(x, y, stat, errmsg)
// CHECK:         n = size(x, 2, int64)
// CHECK:         if (size(y, 1, int64) /= 3 .or. size(y, 2, int64) /= n) then
// CHECK:         call run_checked(n, x, y, run_status)

// CHECK-LABEL: recursive function run_from_c(n, x, y) result(run_status) bind(c, name="net_run")
// CHECK:         call run_checked(n, x, y, run_status)

// The other kind is converted in chunks that fit on the stack.
// CHECK-LABEL: subroutine run_real64_staged(
// CHECK-NOT:     allocat
// CHECK:         do chunk = 0, ((n + 1343)/1344_int64) - 1
// CHECK:       end subroutine

// Both arrays have slack, so that they can start on a cache line.
// CHECK-LABEL: subroutine run_layers(
// CHECK:         allocate (scratch_f32(0:16399), stat=run_status)
// CHECK-NEXT:    if (run_status /= 0) then
// CHECK-NEXT:      run_status = NET_ERROR_MEMORY
// CHECK:         start = aligned_start(c_loc(scratch_f32), 4)
// CHECK-NEXT:    allocate (scratch_f64(0:n + 7), stat=run_status)
// CHECK:         scratch_f32(i + start + 16) = w_constant(i) * x(i)
func.func @run(%x: !loop.buffer<f32[3*n]>, %y: !loop.buffer<f32[3*n]>) attributes {interface = #nn.interface<dims [n] inputs ["x" f32[n, 3]] outputs ["y" f32[n, 3]] batch n>} {
  %narrow = loop.pool : f32[16384]
  %wide = loop.pool : f64[n]
  %w = loop.constant [1.5, -0.0, 3.0] : f32[3]
  %part = loop.view %narrow[16] : f32[3]
  loop.for %i < 3 {
    %a = loop.load %w[%i]
    %b = loop.load %x[%i]
    %product = scalar.apply mul(%a, %b) : f32
    loop.store %product, %part[%i]
    %c = loop.load %wide[0]
    %d = scalar.apply cast(%c) : f32
    loop.store %d, %y[%i]
    loop.yield
  }
  func.return
}
