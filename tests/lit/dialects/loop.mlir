// RUN: rosec-opt %s | rosec-opt | filecheck %s

func.func @run(%flag: !loop.buffer<i1[1]>, %y: !loop.buffer<f32[4*n]>) {
  // CHECK: loop.constant [1.0, 2.0] : f32[2] from <given 0 : f32[2]> note "packed"
  %w = loop.constant [1.0, 2.0] : f32[2] from <given 0 : f32[2]> note "packed"
  // CHECK-NEXT: loop.alloc : f32[n]
  %temporary = loop.alloc : f32[n]
  // CHECK-NEXT: %pool = loop.pool : f32[32]
  %pool = loop.pool : f32[32]
  // CHECK-NEXT: loop.view %pool[16] : f32[8] argument 1
  %view = loop.view %pool[16] : f32[8] argument 1
  // CHECK-NEXT: loop.local : f32[4]
  %local = loop.local : f32[4]
  // CHECK-NEXT: loop.variable [3, 4] : i8[2]
  %state = loop.variable [3, 4] : i8[2]
  // CHECK-NEXT: loop.variable [0.5] : f32[1] in parameters
  %trained = loop.variable [0.5] : f32[1] in parameters
  // CHECK-NEXT: loop.require %flag : !loop.buffer<i1[1]>
  loop.require %flag : !loop.buffer<i1[1]>
  // CHECK-NEXT: loop.probe 7
  loop.probe 7
  // CHECK-NEXT: loop.call <add_f32 [count 2, has_relu true]> %w, %view into %pool
  loop.call <add_f32 [count 2, has_relu true]> %w, %view into %pool
  %zero = scalar.constant 0.0 : f32
  // CHECK: loop.lanes %lane < 4 {
  loop.lanes %lane < 4 {
    // CHECK-NEXT: %sum = loop.for %k < n carry(%acc = %zero) {
    %sum = loop.for %k < n carry(%acc = %zero) {
      // CHECK-NEXT: %v = loop.load %y[4*%k + %lane]
      %v = loop.load %y[4*%k + %lane]
      %more = scalar.apply add(%acc, %v) : f32
      // CHECK: loop.yield %more
      loop.yield %more
    }
    // CHECK: loop.store %sum, %local[%lane]
    loop.store %sum, %local[%lane]
  }
  // CHECK: loop.for transposing %column < 4 {
  loop.for transposing %column < 4 {
    loop.yield
  }
  // CHECK: loop.while %flag {
  loop.while %flag {
    // CHECK-NEXT: loop.if %flag {
    // CHECK:      } else {
    loop.if %flag {
      loop.store %zero, %view[0]
    } else {
    }
  }
  func.return
}
