// RUN: rosec-opt %s -p stage-transposes | filecheck %s

builtin.module attributes {lib.name = "net"} {
  // Each lane reads along a row. The rows are transposed first, and the loop reads whole vectors.
  // CHECK-LABEL: @strided_load
  // CHECK-NEXT:  %columns = loop.local : f32[32]
  // CHECK-NEXT:  loop.for transposing %column < 4 {
  // CHECK-NEXT:    loop.lanes %lane < 8 {
  // CHECK-NEXT:      %[[V:.*]] = loop.load %x[{{.*}}12*%lane{{.*}}]
  // CHECK-NEXT:      loop.store %[[V]], %columns[8*%column + %lane]
  // CHECK:       loop.for %c < 4 {
  // CHECK:           loop.load %columns[8*%c + %l]
  lib.func private @strided_load(%x : !loop.buffer<f32[96]>, %y : !loop.buffer<f32[32]>) {
    loop.for %c < 4 {
      loop.lanes %l < 8 {
        %v = loop.load %x[12*%l + %c]
        %negated = scalar.apply neg(%v) : f32
        loop.store %negated, %y[8*%c + %l]
      }
      loop.yield
    }
    lib.return
  }

  // Stores are collected, and transposed after the loop.
  // CHECK-LABEL: @strided_store
  // CHECK:           loop.store %one, %columns[8*%c + %l]
  // CHECK:       loop.for transposing %column < 3 {
  // CHECK:           loop.store {{.*}}, %y[{{.*}}3*%lane{{.*}}]
  lib.func private @strided_store(%y : !loop.buffer<f32[24]>) {
    %one = scalar.constant 1.0 : f32
    loop.for %c < 3 {
      loop.lanes %l < 8 {
        loop.store %one, %y[3*%l + %c]
      }
      loop.yield
    }
    lib.return
  }

  // A loop that only copies needs no local array.
  // CHECK-LABEL: @copy
  // CHECK-NEXT:  loop.for transposing
  // CHECK-NOT:   loop.for
  lib.func private @copy(%x : !loop.buffer<f32[96]>, %y : !loop.buffer<f32[32]>) {
    loop.for %c < 4 {
      loop.lanes %l < 8 {
        %v = loop.load %x[12*%l + %c]
        loop.store %v, %y[8*%c + %l]
      }
      loop.yield
    }
    lib.return
  }

  // Where rows overlap, the order of the stores matters.
  // CHECK-LABEL: @overlapping
  // CHECK-NOT:   transposing
  lib.func private @overlapping(%x : !loop.buffer<f32[64]>, %y : !loop.buffer<f32[36]>) {
    loop.for %c < 8 {
      loop.lanes %l < 8 {
        %v = loop.load %x[8*%c + %l]
        loop.store %v, %y[4*%l + %c]
      }
      loop.yield
    }
    lib.return
  }
}
