// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,fold-views,fuse,choose-dense-microkernels{cpu="cortex-m4"}' | filecheck %s
// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,fold-views,fuse,choose-dense-microkernels{cpu="cortex-m3"}' | filecheck %s --check-prefix=SOFT

// SOFT-NOT:    kernel.call

// 17 filters are filled up to 20. Both layers use one copy of the weights, and read `x` in place or
// copy their part of it.
// CHECK-LABEL: @shared
// CHECK-NEXT:    %[[W:.*]] = nn.constant {{.*}} : f32[80]
// CHECK-NEXT:    kernel.call <dense_f32 [inputs 4, filters 20]> %x, %[[W]] : f32[20]
// CHECK:         %[[ROW:.*]] = kernel.generic ({{.*}} < 4) : f32[4]
// CHECK:         kernel.call <dense_f32 [inputs 4, filters 20]> %[[ROW]], %[[W]]
// CHECK-NOT:     kernel.reduce
func.func @shared(%x: !nn.tensor<f32[2, 4]>) -> (!nn.tensor<f32[1, 17]>, !nn.tensor<f32[1, 17]>) {
  %w = nn.constant [0.5] : f32[4, 17]
  %first = nn.slice %x starts [0, 0] steps [1, 1] : f32[1, 4]
  %second = nn.slice %x starts [1, 0] steps [1, 1] : f32[1, 4]
  %y = nn.contract %first, %w equation "mk,kn->mn" : f32[1, 17]
  %z = nn.contract %second, %w equation "mk,kn->mn" : f32[1, 17]
  func.return %y, %z : !nn.tensor<f32[1, 17]>, !nn.tensor<f32[1, 17]>
}

// -----

// Several rows share their loads in a register tile, and a narrow layer fills no tile.
// CHECK-LABEL: @others
// CHECK-NOT:     kernel.call
func.func @others(%x: !nn.tensor<f32[2, 4]>, %v: !nn.tensor<f32[1, 4]>) -> (!nn.tensor<f32[2, 16]>, !nn.tensor<f32[1, 15]>) {
  %w = nn.constant [0.5] : f32[4, 16]
  %narrow = nn.constant [0.5] : f32[4, 15]
  %y = nn.contract %x, %w equation "mk,kn->mn" : f32[2, 16]
  %z = nn.contract %v, %narrow equation "mk,kn->mn" : f32[1, 15]
  func.return %y, %z : !nn.tensor<f32[2, 16]>, !nn.tensor<f32[1, 15]>
}
