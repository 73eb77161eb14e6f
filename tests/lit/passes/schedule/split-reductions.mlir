// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,fold-views,fuse,split-reductions{cpu=x86-64-v3}' | filecheck %s
// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,fold-views,fuse,split-reductions{cpu=cortex-m4}' | filecheck %s --check-prefix=SCALAR

// 32 outputs fill four vectors, and the core has room for eight chains.
// CHECK-LABEL: @narrow_layer
// CHECK-NEXT:  %[[PARTS:.*]] = kernel.generic (%[[PART:.*]] < 2, {{.*}} < 32) : f32[2, 32]
// CHECK-NEXT:    kernel.reduce add (%k < 32)
// CHECK-NEXT:      kernel.load %x[2*%k + %[[PART]]]
// CHECK:       kernel.generic
// CHECK-NEXT:    kernel.load %[[PARTS]][0,
// CHECK-NEXT:    kernel.load %[[PARTS]][1,
// CHECK-NEXT:    scalar.apply add
// The odd term is left over.
// CHECK-NEXT:    kernel.load %x[64]
// CHECK:         scalar.apply tanh

// SCALAR-LABEL: @narrow_layer
// SCALAR:       kernel.reduce add (%k < 65)
func.func @narrow_layer(%x: !nn.tensor<f32[65]>, %w: !nn.tensor<f32[65, 32]>) -> !nn.tensor<f32[32]> {
  %m = nn.contract %x, %w equation "k,kn->n" : f32[32]
  %y = nn.map tanh %m : f32[32]
  func.return %y : !nn.tensor<f32[32]>
}

// -----

// With no axis to put across lanes, the parts become one.
// CHECK-LABEL: @one_result
// CHECK-NEXT:  kernel.generic (%i < 8) : f32[8]
// CHECK-NEXT:    kernel.reduce max (%k < 16)
// CHECK-COUNT-7: scalar.apply max
func.func @one_result(%x: !nn.tensor<f32[128]>) -> !nn.tensor<f32[]> {
  %y = nn.reduce max %x axes [0] : f32[]
  func.return %y : !nn.tensor<f32[]>
}

// -----

// CHECK-LABEL: @wide_or_short
// CHECK:       kernel.reduce add (%k < 64)
// CHECK:       kernel.reduce add (%k_1 < 12)
func.func @wide_or_short(%x: !nn.tensor<f32[64, 64]>, %s: !nn.tensor<f32[12]>) -> (!nn.tensor<f32[64]>, !nn.tensor<f32[]>) {
  %wide = nn.reduce add %x axes [0] : f32[64]
  %short = nn.reduce add %s axes [0] : f32[]
  func.return %wide, %short : !nn.tensor<f32[64]>, !nn.tensor<f32[]>
}
