// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,fold-views,fuse,insert-copies,tile-batch{cpu=x86-64-v3}' | filecheck %s

// Only samples can fill the lanes of so narrow a layer.
// CHECK-LABEL: @narrow
// CHECK:       scalar.let [min(16*%tile, n - 16)]
// CHECK:       kernel.loop
// CHECK-NOT:   kernel.loop
func.func @narrow(%x: !nn.tensor<f32[n, 3]>) -> !nn.tensor<f32[n, 3]> {
  %w = nn.constant [0.5] : f32[3, 3]
  %h = nn.contract %x, %w equation "mk,kn->mn" : f32[n, 3]
  %a = nn.map tanh %h : f32[n, 3]
  %y = nn.contract %a, %w equation "mk,kn->mn" : f32[n, 3]
  func.return %y : !nn.tensor<f32[n, 3]>
}

// -----

// Even two samples should share one fetch of large weights.
// CHECK-LABEL: @wide
// CHECK:       kernel.generic ({{%[a-z_0-9]*}} < 2, {{.*}}) into
// CHECK:       kernel.generic ({{%[a-z_0-9]*}} < 1, {{.*}}) into
func.func @wide(%x: !nn.tensor<f32[n, 512]>) -> !nn.tensor<f32[n, 512]> {
  %w = nn.constant [0.5] : f32[512, 512]
  %y = nn.contract %x, %w equation "mk,kn->mn" : f32[n, 512]
  func.return %y : !nn.tensor<f32[n, 512]>
}

// -----

// One image keeps the core busy.
// CHECK-LABEL: @image
// CHECK-NEXT:  nn.constant
// CHECK-NEXT:  kernel.empty
// CHECK-NEXT:  kernel.loop %tile < n
// CHECK-NOT:   kernel.loop
func.func @image(%x: !nn.tensor<f32[n, 8, 50, 50]>) -> !nn.tensor<f32[n, 24, 48, 48]> {
  %w = nn.constant [0.5] : f32[24, 8, 3, 3]
  %y = nn.conv %x, %w strides [1, 1] dilations [1, 1] groups 1 : f32[n, 24, 48, 48]
  func.return %y : !nn.tensor<f32[n, 24, 48, 48]>
}
