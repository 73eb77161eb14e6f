// RUN: rosec-opt %s -p 'lower-to-kernels,insert-copies,tile-grid,tile-threads,lower-to-loops,guard-tails' | filecheck %s

// The copy of an input fills the whole tile, and that of an output stops with the batch.
// CHECK:     func.func private @{{.*}}copy_128x2
// CHECK-NOT:   loop.if
// CHECK:     func.func private @{{.*}}copy_nx2
// CHECK:       %[[INSIDE:.*]] = scalar.apply le(
// CHECK-NEXT:  loop.if %[[INSIDE]] {
// CHECK-NEXT:    loop.store
func.func @run(%x: !nn.tensor<f32[n, 2]>) -> !nn.tensor<f32[n, 2]> {
  %w = nn.constant [0.5] : f32[2, 2]
  %y = nn.contract %x, %w equation "mk,kn->mn" : f32[n, 2]
  func.return %y : !nn.tensor<f32[n, 2]>
}
