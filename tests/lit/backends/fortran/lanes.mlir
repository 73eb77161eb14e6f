// RUN: rosec-opt %s -t fortran | filecheck %s --check-prefixes CHECK,GFORTRAN
// RUN: rosec-opt %s -t fortran --fortran-compiler flang | filecheck %s --check-prefixes CHECK,FLANG
// RUN: rosec-opt %s -t fortran --fortran-compiler generic | filecheck %s --check-prefixes CHECK,GENERIC

// CHECK-LABEL:   pure recursive subroutine layer_product(x, y)
// gfortran may be given any of the three, and mistranslates constant bounds.
// CHECK-NEXT:      real(real32), intent(in) :: x(0:last_of(64_int64))
// CHECK-NEXT:      real(real32), intent(inout) :: y(0:last_of(16_int64))
// GENERIC-NOT:     $
// GFORTRAN:        !GCC$ unroll 1
// GFORTRAN-NEXT:   !GCC$ ivdep
// FLANG:           !DIR$ VECTOR ALWAYS
// CHECK:           do lane = 0, 7
// CHECK-NEXT:        acc1 = 0.0_real32
// CHECK-NEXT:        acc2 = 0.0_real32
// Only the lanes get a directive, and each accumulator is updated as soon as its terms are loaded.
// CHECK-NEXT:        do k = 0, 7
// CHECK-NEXT:          t1 = x(8*k + lane)
// CHECK-NEXT:          acc1 = acc1 + t1 * t1
// CHECK-NEXT:          t2 = x(k)
// CHECK-NEXT:          acc2 = acc2 + t2 * t2
// CHECK-NEXT:        end do
// CHECK-NEXT:        y(lane) = acc1
// GFORTRAN-NEXT:     y(lane + 8) = transfer(transfer(acc2, 0_int32), 0.0_real32)
// GENERIC-NEXT:      y(lane + 8) = transfer(transfer(acc2, 0_int32), 0.0_real32)
// FLANG-NEXT:        y(lane + 8) = float_from_bits(float_bits(acc2))
func.func @product(%x: !loop.buffer<f32[64]>, %y: !loop.buffer<f32[16]>) {
  %zero = scalar.constant 0.0 : f32
  loop.lanes %lane < 8 {
    %p, %q = loop.for %k < 8 carry(%a = %zero, %b = %zero) {
      %u = loop.load %x[8*%k + %lane]
      %uu = scalar.apply mul(%u, %u) : f32
      %c = scalar.apply add(%a, %uu) : f32
      %v = loop.load %x[%k]
      %vv = scalar.apply mul(%v, %v) : f32
      %d = scalar.apply add(%b, %vv) : f32
      loop.yield %c, %d
    }
    loop.store %p, %y[%lane]
    %bits = scalar.apply bitcast(%q) : i32
    %back = scalar.apply bitcast(%bits) : f32
    loop.store %back, %y[%lane + 8]
  }
  func.return
}

func.func @run(%x: !loop.buffer<f32[64]>, %y: !loop.buffer<f32[16]>) attributes {interface = #nn.interface<dims [] inputs ["x" f32[64]] outputs ["y" f32[16]]>} {
  func.call @product(%x, %y) : (!loop.buffer<f32[64]>, !loop.buffer<f32[16]>) -> ()
  func.return
}
