// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,narrow-weights{cpu=x86-64-v3},tile-registers{cpu=x86-64-v3}' | filecheck %s

// The lanes are those of float32, so that no compiler has to mix two lengths of vector.
// CHECK-LABEL: @exact
// CHECK-NEXT:  %[[W:.*]] = nn.constant {{.*}} : f32[100, 64]
// CHECK-NEXT:  kernel.generic ({{.*}}%lane < 8 lanes)
// CHECK:         %[[NARROW:.*]] = kernel.load %[[W]]
// CHECK-NEXT:    scalar.apply cast(%[[NARROW]]) : f64
func.func @exact(%x: !nn.tensor<f64[100]>) -> !nn.tensor<f64[64]> {
  %w = nn.constant [0.5] : f64[100, 64]
  %y = nn.contract %x, %w equation "k,kn->n" : f64[64]
  func.return %y : !nn.tensor<f64[64]>
}

// -----

// CHECK-LABEL: @inexact_or_reused
// CHECK-NOT:   f32
func.func @inexact_or_reused(%x: !nn.tensor<f64[100]>, %many: !nn.tensor<f64[4, 100]>) -> (!nn.tensor<f64[64]>, !nn.tensor<f64[4, 64]>) {
  %tenth = nn.constant [0.1] : f64[100, 64]
  %half = nn.constant [0.5] : f64[100, 64]
  %y = nn.contract %x, %tenth equation "k,kn->n" : f64[64]
  %z = nn.contract %many, %half equation "mk,kn->mn" : f64[4, 64]
  func.return %y, %z : !nn.tensor<f64[64]>, !nn.tensor<f64[4, 64]>
}

// -----

// CHECK-LABEL: @small
// CHECK-NOT:   f32
func.func @small(%x: !nn.tensor<f64[10]>) -> !nn.tensor<f64[64]> {
  %w = nn.constant [0.5] : f64[10, 64]
  %y = nn.contract %x, %w equation "k,kn->n" : f64[64]
  func.return %y : !nn.tensor<f64[64]>
}
