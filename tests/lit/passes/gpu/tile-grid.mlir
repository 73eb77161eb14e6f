// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,insert-copies,tile-grid' | filecheck %s

// A sample takes 384 bytes, so 64 of them fit. Only the two copies see the batch.
// CHECK-LABEL: @dense
// CHECK:       kernel.loop blocks %tile < floordiv(n + 63, 64)
// CHECK:         kernel.generic {{.*}} : f32[64, 32]
// CHECK-NEXT:      kernel.load %x[min(
// CHECK:         kernel.generic {{.*}} : f32[64, 64]
// CHECK-NOT:       min(
// CHECK:         kernel.generic {{.*}} into {{.*}} : f32[n, 64]
// CHECK:           kernel.store {{.*}} at [min(
func.func @dense(%x: !nn.tensor<f32[n, 32]>) -> !nn.tensor<f32[n, 64]> {
  %w = nn.constant [0.5] : f32[32, 64]
  %y = nn.contract %x, %w equation "mk,kn->mn" : f32[n, 64]
  func.return %y : !nn.tensor<f32[n, 64]>
}

// -----

// CHECK-LABEL: @mixes_samples
// CHECK-NOT:   kernel.loop
func.func @mixes_samples(%x: !nn.tensor<f32[n, 4]>) -> !nn.tensor<f32[4, 4]> {
  %y = nn.contract %x, %x equation "ki,kj->ij" : f32[4, 4]
  func.return %y : !nn.tensor<f32[4, 4]>
}
