// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,fold-views,fuse,insert-copies,choose-layouts{cpu=x86-64-v3}' | filecheck %s

// Three outputs fill no vector, so samples go across the lanes, and the input is transposed once.
// CHECK-LABEL: @samples_innermost
// CHECK:       %[[STAGED:.*]] = kernel.generic ({{.*}}) : f32[5, 16]
// CHECK-NEXT:    kernel.load %x
// CHECK:       %[[HIDDEN:.*]] = kernel.generic ({{.*}}) : f32[3, 16]
// CHECK:         kernel.load %[[STAGED]][%k,
// CHECK:       kernel.generic ({{.*}}) : f32[16, 1]
// CHECK:         kernel.load %[[HIDDEN]][%k_1,
func.func @samples_innermost(%x: !nn.tensor<f32[16, 5]>) -> !nn.tensor<f32[16, 1]> {
  %w = nn.constant [0.5] : f32[5, 3]
  %v = nn.constant [0.5] : f32[3, 1]
  %m = nn.contract %x, %w equation "mk,kn->mn" : f32[16, 3]
  %h = nn.map tanh %m : f32[16, 3]
  %y = nn.contract %h, %v equation "mk,kn->mn" : f32[16, 1]
  func.return %y : !nn.tensor<f32[16, 1]>
}

// -----

// CHECK-LABEL: @channels_last
// CHECK:       kernel.generic ({{.*}}) : f32[1, 3, 3, 32]
// CHECK:       kernel.generic ({{.*}}) : f32[1, 32, 1, 1]
func.func @channels_last(%x: !nn.tensor<f32[1, 2, 5, 5]>) -> !nn.tensor<f32[1, 32, 1, 1]> {
  %w = nn.constant [0.5] : f32[32, 2, 3, 3]
  %c = nn.conv %x, %w strides [1, 1] dilations [1, 1] groups 1 : f32[1, 32, 3, 3]
  %y = nn.pool max %c window [1, 1, 3, 3] strides [1, 1, 1, 1] dilations [1, 1, 1, 1] : f32[1, 32, 1, 1]
  func.return %y : !nn.tensor<f32[1, 32, 1, 1]>
}

// -----

// Wide layers put their outputs across the lanes, which needs no change and no copy.
// CHECK-LABEL: @already_best
// CHECK-NEXT:  nn.constant
// CHECK-NEXT:  kernel.generic ({{.*}}) : f32[4, 64]
// CHECK-NEXT:    kernel.reduce
// CHECK-NEXT:      kernel.load %x
func.func @already_best(%x: !nn.tensor<f32[4, 64]>) -> !nn.tensor<f32[4, 64]> {
  %w = nn.constant [0.5] : f32[64, 64]
  %h = nn.contract %x, %w equation "mk,kn->mn" : f32[4, 64]
  %y = nn.contract %h, %w equation "mk,kn->mn" : f32[4, 64]
  func.return %y : !nn.tensor<f32[4, 64]>
}

// -----

// A sum across the caller's rows, which are n apart, reads a copy of its own columns.
// CHECK-LABEL: @across_rows
// CHECK:       %[[COPY:.*]] = kernel.generic ({{.*}}) : f32[64, 8]
// CHECK:       kernel.reduce
// CHECK-NEXT:    kernel.load %[[COPY]]
func.func @across_rows(%x: !nn.tensor<f32[64, n]>) -> !nn.tensor<f32[8]> {
  %first = nn.slice %x starts [0, 0] steps [1, 1] : f32[64, 8]
  %y = nn.reduce add %first axes [0] : f32[8]
  func.return %y : !nn.tensor<f32[8]>
}
