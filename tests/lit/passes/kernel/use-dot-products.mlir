// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels{bf16=true},fold-views,use-dot-products{dots="dot_u8_i8","dot_i16","dot_bf16"}' | filecheck %s
// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,fold-views,use-dot-products' | filecheck %s --check-prefix=NONE

// NONE-NOT: dot_

// The bytes become unsigned, and 128 times the sum of the weights is taken off again.
// CHECK-LABEL: @bytes
// CHECK-DAG:   nn.constant [-1024, -1024, -1024] : i32[3]
// CHECK-DAG:   nn.constant [16843009, {{.*}} : i32[3, 2]
// CHECK:       kernel.reduce add ({{[^,]*}} < 2)
// CHECK:         scalar.apply dot_u8_i8
func.func @bytes(%x: !nn.tensor<i8[n, 8]>) -> !nn.tensor<i32[n, 3]> {
  %w = nn.constant [1] : i32[8, 3]
  %wide = nn.map cast %x : i32[n, 8]
  %y = nn.contract %wide, %w equation "mk,kn->mn" : i32[n, 3]
  func.return %y : !nn.tensor<i32[n, 3]>
}

// -----

// CHECK-LABEL: @large_weights
// CHECK:       kernel.reduce add ({{[^,]*}} < 4)
// CHECK:         scalar.apply dot_i16
func.func @large_weights(%x: !nn.tensor<i8[n, 7]>) -> !nn.tensor<i32[n, 3]> {
  %w = nn.constant [200] : i32[7, 3]
  %wide = nn.map cast %x : i32[n, 7]
  %y = nn.contract %wide, %w equation "mk,kn->mn" : i32[n, 3]
  func.return %y : !nn.tensor<i32[n, 3]>
}

// -----

// CHECK-LABEL: @floats
// CHECK:       scalar.apply round_bf16
// CHECK:       kernel.reduce add ({{[^,]*}} < 4)
// CHECK:         scalar.apply dot_bf16
func.func @floats(%x: !nn.tensor<f32[n, 8]>) -> !nn.tensor<f32[n, 3]> {
  %w = nn.constant [0.5] : f32[8, 3]
  %y = nn.contract %x, %w equation "mk,kn->mn" : f32[n, 3]
  func.return %y : !nn.tensor<f32[n, 3]>
}

// -----

// CHECK-LABEL: @words
// CHECK-NOT:   dot_
// CHECK:       func.return
func.func @words(%x: !nn.tensor<i32[n, 8]>) -> !nn.tensor<i32[n, 3]> {
  %w = nn.constant [1] : i32[8, 3]
  %y = nn.contract %x, %w equation "mk,kn->mn" : i32[n, 3]
  func.return %y : !nn.tensor<i32[n, 3]>
}
