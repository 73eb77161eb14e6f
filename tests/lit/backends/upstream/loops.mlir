// RUN: rosec-opt %s -t upstream | filecheck %s

// What `math` lacks comes from the C library.
// CHECK:       func.func private @erfcf(f32) -> f32

// Sizes are arguments, lanes are a parallel loop, and addresses are plain arithmetic.
// CHECK-LABEL: func.func private @layer_rows(%n: index, %x: memref<?xf32, strided<[1], offset: ?>>,
// CHECK:         scf.parallel
// CHECK:           %sum = scf.for %k = %{{.*}} to %n step %{{.*}} iter_args(%acc = %zero) -> (f32) {
// CHECK-NEXT:        %[[ROW:.*]] = arith.muli %k,
// CHECK-NEXT:        %[[AT:.*]] = arith.addi %lane, %[[ROW]] : index
// CHECK-NEXT:        %v = memref.load %x[%[[AT]]]
// CHECK-NEXT:        %more = arith.addf %acc, %v : f32
// CHECK:           math.copysign
// CHECK-NEXT:      math.tanh
// CHECK-NEXT:      func.call @erfcf(
func.func private @rows(%x: !loop.buffer<f32[8*n]>, %w: !loop.buffer<f32[2]>, %y: !loop.buffer<f32[8]>) {
  %zero = scalar.constant 0.0 : f32
  loop.lanes %lane < 8 {
    %sum = loop.for %k < n carry(%acc = %zero) {
      %v = loop.load %x[8*%k + %lane]
      %more = scalar.apply add(%acc, %v) : f32
      loop.yield %more
    }
    %sign = loop.load %w[floordiv(%lane, 4)]
    %signed = scalar.apply copysign(%sum, %sign) : f32
    %squashed = scalar.apply tanh(%signed) : f32
    %tail = scalar.apply erfc(%squashed) : f32
    loop.store %tail, %y[%lane]
  }
  func.return
}

// CHECK-LABEL: func.func private @run_layers({{.*}}%ok: memref<1xi8,{{.*}} -> i32 {
// CHECK:         %scratch_f32 = memref.alloc(
// CHECK:         %head = memref.subview %scratch_f32[%{{.*}}] [8] [1]
// CHECK:         func.call @layer_rows(
// A bad index gives a status, under which nothing more runs. The scratch is freed either way.
// CHECK:         %[[BAD_INDEX:.*]] = arith.constant 11 : i32
// CHECK:         %[[STATUS:.*]] = arith.select %{{.*}}, %[[BAD_INDEX]],
// CHECK-NEXT:    %[[RUNNING:.*]] = arith.cmpi eq, %[[STATUS]],
// CHECK-NEXT:    scf.if %[[RUNNING]] {
// CHECK:           func.call @layer_rows(
// CHECK-NEXT:    }
// CHECK:         memref.dealloc %scratch_f32
// CHECK-NEXT:    func.return

// The export takes plain memrefs, and a zero keeps its sign.
// CHECK:       func.func @net_run(%n: index, %x: memref<?xf32>, %ok: memref<1xi8>, %y: memref<8xf32>) -> i32 {
// CHECK:       memref.global{{.*}}w_constant{{.*}} dense<"0x0000000000000080">
func.func @run(%x: !loop.buffer<f32[8*n]>, %ok: !loop.buffer<i1[1]>, %y: !loop.buffer<f32[8]>) attributes {interface = #nn.interface<dims [n] inputs ["x" f32[n, 8], "ok" i1[1]] outputs ["y" f32[8]]>} {
  %w = loop.constant [0.0, -0.0] : f32[2]
  %pool = loop.pool : f32[8*n + 16]
  %part = loop.view %pool[16] : f32[8*n]
  %head = loop.view %pool[16] : f32[8]
  func.call @rows(%x, %w, %head) : (!loop.buffer<f32[8*n]>, !loop.buffer<f32[2]>, !loop.buffer<f32[8]>) -> ()
  loop.require %ok : !loop.buffer<i1[1]>
  func.call @rows(%part, %w, %y) : (!loop.buffer<f32[8*n]>, !loop.buffer<f32[2]>, !loop.buffer<f32[8]>) -> ()
  func.return
}
