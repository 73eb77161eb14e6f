// RUN: rosec-opt %s --split-input-file -p lower-to-kernels,fold-views,fuse,fuse-pools | filecheck %s

// CHECK-LABEL: @pooled
// CHECK-NEXT:  kernel.generic ({{.*}} < 3, %[[W:[a-z_0-9]*]] < 2) : f32[1, 4, 3]
// CHECK-NEXT:    kernel.reduce add
// CHECK:         %[[V:.*]] = scalar.apply tanh
// CHECK-NEXT:    %[[A:.*]] = kernel.peek %[[V]] where %[[W]] = 0
// CHECK-NEXT:    %[[B:.*]] = kernel.peek %[[V]] where %[[W]] = 1
// CHECK-NEXT:    scalar.apply max(%[[A]], %[[B]])
// CHECK-NOT:   kernel.generic
func.func @pooled(%x: !nn.tensor<f32[1, 2, 9]>, %w: !nn.tensor<f32[4, 2, 3]>) -> !nn.tensor<f32[1, 4, 3]> {
  %c = nn.conv %x, %w strides [1] dilations [1] groups 1 : f32[1, 4, 7]
  %a = nn.map tanh %c : f32[1, 4, 7]
  %y = nn.pool max %a window [1, 1, 2] strides [1, 1, 2] dilations [1, 1, 1] : f32[1, 4, 3]
  func.return %y : !nn.tensor<f32[1, 4, 3]>
}

// -----

// Overlapping windows would repeat the convolution.
// CHECK-LABEL: @overlapping
// CHECK-NOT:   kernel.peek
func.func @overlapping(%x: !nn.tensor<f32[1, 2, 9]>, %w: !nn.tensor<f32[4, 2, 3]>) -> !nn.tensor<f32[1, 4, 3]> {
  %c = nn.conv %x, %w strides [1] dilations [1] groups 1 : f32[1, 4, 7]
  %y = nn.pool max %c window [1, 1, 3] strides [1, 1, 2] dilations [1, 1, 1] : f32[1, 4, 3]
  func.return %y : !nn.tensor<f32[1, 4, 3]>
}

// -----

// CHECK-LABEL: @needed_whole
// CHECK-NOT:   kernel.peek
func.func @needed_whole(%x: !nn.tensor<f32[1, 2, 9]>, %w: !nn.tensor<f32[4, 2, 3]>) -> (!nn.tensor<f32[1, 4, 3]>, !nn.tensor<f32[1, 4, 7]>) {
  %c = nn.conv %x, %w strides [1] dilations [1] groups 1 : f32[1, 4, 7]
  %y = nn.pool max %c window [1, 1, 2] strides [1, 1, 2] dilations [1, 1, 1] : f32[1, 4, 3]
  func.return %y, %c : !nn.tensor<f32[1, 4, 3]>, !nn.tensor<f32[1, 4, 7]>
}
