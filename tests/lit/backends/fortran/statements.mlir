// RUN: rosec-opt %s -t fortran | filecheck %s

// Only the constants and helpers that are used are there.
// CHECK:       real(real32), parameter :: minus_infinity32 = transfer(-8388608_int32, 0.0_real32)
// CHECK-NEXT:  integer(int64), parameter :: lowest64 = ibset(0_int64, 63)
// CHECK-NOT:   parameter :: {{nan|infinity|lowest}}

// CHECK-LABEL: subroutine run_layers(
// CHECK:         do while (logical(more(0)))
// CHECK-NEXT:      call layer_reals(y, more)
// CHECK-NEXT:    end do
// CHECK-NEXT:    if (logical(more(0))) then
// CHECK-NEXT:      call layer_integers(n)
// CHECK-NEXT:    else
// CHECK-NEXT:      call layer_swap(y)
// CHECK-NEXT:    end if

// CHECK-LABEL: subroutine layer_reals(
func.func @reals(%y: !loop.buffer<f32[4]>, %flag: !loop.buffer<i1[1]>) {
  %a = loop.load %y[0]
  %minus = scalar.constant -2.0 : f32
  // Parentheses forbid regrouping, and no operator follows another.
  // CHECK: y(1) = (t1 + t1) - t1 * (-2.0_real32)
  %sum = scalar.apply add(%a, %a) : f32
  %product = scalar.apply mul(%a, %minus) : f32
  %difference = scalar.apply sub(%sum, %product) : f32
  loop.store %difference, %y[1]
  // As a constant expression this would be an error.
  // CHECK-NEXT: t2 = -2.0_real32
  // CHECK-NEXT: y(2) = root32(t2)
  %root = scalar.apply sqrt(%minus) : f32
  loop.store %root, %y[2]
  // CHECK-NEXT: flag(0) = logical(less32(minus_infinity32, t1), c_bool)
  %lowest = scalar.constant -inf : f32
  %above = scalar.apply lt(%lowest, %a) : i1
  loop.store %above, %flag[0]
  func.return
}

// CHECK-LABEL: subroutine layer_integers(
func.func @integers(%y: !loop.buffer<i64[4]>) {
  loop.for %i < 4 {
    // CHECK: y(min(2_int64, i)) = wrapping_add64(10000000000_int64*i, t1 + t1)
    %a = loop.load %y[floordiv(%i, 3)]
    %large = scalar.from_index [10000000000*%i]
    %twice = scalar.apply unchecked_add(%a, %a) : i64
    %sum = scalar.apply add(%large, %twice) : i64
    loop.store %sum, %y[min(%i, 2)]
    // CHECK-NEXT: y(shiftr(i, 1)) = floor_divide(1 - i, 2_int64)
    %rounded_down = scalar.from_index [floordiv(1 - %i, 2)]
    loop.store %rounded_down, %y[floordiv(%i, 2)]
    loop.yield
  }
  func.return
}

// A carried value that another one reads is not overwritten before that.
// CHECK-LABEL: subroutine layer_swap(
// CHECK:         do i = 0, 2
// CHECK-NEXT:      t1 = acc1
// CHECK-NEXT:      acc1 = acc1 + acc2
// CHECK-NEXT:      acc2 = t1
// CHECK-NEXT:    end do
func.func @swap(%y: !loop.buffer<f32[4]>) {
  %one = scalar.constant 1.0 : f32
  %p, %q = loop.for %i < 3 carry(%a = %one, %b = %one) {
    %sum = scalar.apply add(%a, %b) : f32
    loop.yield %sum, %a
  }
  loop.store %p, %y[0]
  func.return
}

// CHECK-NOT: wrapping_add32
// CHECK:     function wrapping_add64(a, b)
// CHECK-NOT: wrapping_sub
// CHECK:     function index_quotient(a, b)
func.func @run(%y: !loop.buffer<f32[4]>, %n: !loop.buffer<i64[4]>, %more: !loop.buffer<i1[1]>) attributes {interface = #nn.interface<dims [] inputs [] outputs ["y" f32[4], "n" i64[4], "more" i1[1]]>} {
  loop.while %more {
    func.call @reals(%y, %more) : (!loop.buffer<f32[4]>, !loop.buffer<i1[1]>) -> ()
  }
  loop.if %more {
    func.call @integers(%n) : (!loop.buffer<i64[4]>) -> ()
  } else {
    func.call @swap(%y) : (!loop.buffer<f32[4]>) -> ()
  }
  func.return
}
