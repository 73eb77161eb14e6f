// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,insert-copies,tile-batch-reproducibly{cpu=x86-64-v3}' | filecheck %s

// A sum over one axis has one order, so the batch keeps its tiles.
// CHECK-LABEL: func.func @one_axis
// CHECK: scalar.let [min(16*%tile, batch - 16)]
func.func @one_axis(%x: !nn.tensor<f32[batch, 8]>, %w: !nn.tensor<f32[8, 3]>) -> !nn.tensor<f32[batch, 3]> {
  %y = nn.contract %x, %w equation "mk,kn->mn" : f32[batch, 3]
  func.return %y : !nn.tensor<f32[batch, 3]>
}

// -----

// A sum over two follows the layout, so every sample runs alone.
// CHECK-LABEL: func.func @two_axes
// CHECK: kernel.loop %{{.*}} < batch
// CHECK-NOT: kernel.loop
func.func @two_axes(%x: !nn.tensor<f32[batch, 4, 2]>, %w: !nn.tensor<f32[4, 2, 3]>) -> !nn.tensor<f32[batch, 3]> {
  %y = nn.contract %x, %w equation "mjk,jkn->mn" : f32[batch, 3]
  func.return %y : !nn.tensor<f32[batch, 3]>
}
