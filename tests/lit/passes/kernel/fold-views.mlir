// RUN: rosec-opt %s --split-input-file -p lower-to-kernels,fold-views | filecheck %s

// CHECK-LABEL: @views
// CHECK-NEXT:  kernel.generic (%i < 3, %i_1 < 2) : f32[3, 2] {
// CHECK-NEXT:    kernel.load %x[6*%i_1 + %i + 6]
// CHECK-NEXT:    scalar.apply exp
// CHECK-NOT:   kernel.generic
func.func @views(%x: !nn.tensor<f32[18]>) -> !nn.tensor<f32[3, 2]> {
  %a = nn.reshape %x : f32[3, 6]
  %b = nn.slice %a starts [1, 0] steps [1, 1] : f32[2, 3]
  %c = nn.transpose %b permutation [1, 0] : f32[3, 2]
  %y = nn.map exp %c : f32[3, 2]
  func.return %y : !nn.tensor<f32[3, 2]>
}

// -----

// Coordinates that are provably in range lose their clamp.
// CHECK-LABEL: @affine_gather
// CHECK-NEXT:  kernel.generic (%i < n) : f32[n] {
// CHECK-NEXT:    kernel.load %x[n - %i - 1]
// CHECK-NEXT:    kernel.store
func.func @affine_gather(%x: !nn.tensor<f32[n]>) -> !nn.tensor<f32[n]> {
  %last = nn.index [n - 1]
  %up = nn.iota : i64[n]
  %down = nn.map sub %last, %up : i64[n]
  %y = nn.gather %x, %down : f32[n]
  func.return %y : !nn.tensor<f32[n]>
}

// -----

// Arithmetic is no view, and neither is a gather by data.
// CHECK-LABEL: @not_views
// CHECK-COUNT-3: kernel.generic
func.func @not_views(%x: !nn.tensor<f32[4]>, %c: !nn.tensor<i64[4]>) -> !nn.tensor<f32[4]> {
  %a = nn.map neg %x : f32[4]
  %b = nn.gather %a, %c : f32[4]
  %y = nn.map exp %b : f32[4]
  func.return %y : !nn.tensor<f32[4]>
}
