// RUN: rosec-opt %s -p 'lower-to-kernels,tile-registers{cpu=x86-64-v3 reproducible=true}' | filecheck %s

// Merged, the last two axes would go innermost in this layout, but not in another.
// CHECK-LABEL: @longest_innermost
// CHECK:       kernel.reduce add (%k < 9, %k_1 < 4)
func.func @longest_innermost(%x: !nn.tensor<f32[4, 8, 3, 3]>) -> !nn.tensor<f32[8]> {
  %y = nn.reduce add %x axes [0, 2, 3] : f32[8]
  func.return %y : !nn.tensor<f32[8]>
}
