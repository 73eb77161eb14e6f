// RUN: rosec-opt %s -p 'lower-to-kernels,pad-rows' | filecheck %s

// Rows of 128 bytes would all start in one bank. Those of 96 do not, and an output keeps its own.
// CHECK: kernel.generic {{.*}} : f32[8, 36]
// CHECK: kernel.generic {{.*}} : f32[8, 24]
// CHECK: kernel.generic {{.*}} : f32[8, 32]
func.func @dense(%x: !nn.tensor<f32[8, 32]>) -> !nn.tensor<f32[8, 32]> {
  %u = nn.constant [0.5] : f32[32, 32]
  %v = nn.constant [0.5] : f32[32, 24]
  %w = nn.constant [0.5] : f32[24, 32]
  %g = nn.contract %x, %u equation "mk,kn->mn" : f32[8, 32]
  %h = nn.contract %g, %v equation "mk,kn->mn" : f32[8, 24]
  %y = nn.contract %h, %w equation "mk,kn->mn" : f32[8, 32]
  func.return %y : !nn.tensor<f32[8, 32]>
}
