// RUN: rosec-opt %s --split-input-file -p lower-to-kernels,fuse,drop-clamps | filecheck %s

// CHECK-LABEL: @inside
// CHECK-NOT:   {{min|max}}
// CHECK:       scalar.to_index
func.func @inside(%x: !nn.tensor<f32[4]>) -> !nn.tensor<f32[3]> {
  %at = nn.constant [3, 0, 2] : i64[3]
  %y = nn.gather %x, %at : f32[3]
  func.return %y : !nn.tensor<f32[3]>
}

// -----

// CHECK-LABEL: @past_the_end
// CHECK-NOT:   max
// CHECK:       scalar.apply min
func.func @past_the_end(%x: !nn.tensor<f32[4]>) -> !nn.tensor<f32[3]> {
  %at = nn.constant [4, 0, 2] : i64[3]
  %y = nn.gather %x, %at : f32[3]
  func.return %y : !nn.tensor<f32[3]>
}

// -----

// CHECK-LABEL: @given
// CHECK:       scalar.apply max
// CHECK:       scalar.apply min
func.func @given(%x: !nn.tensor<f32[4]>, %at: !nn.tensor<i64[3]>) -> !nn.tensor<f32[3]> {
  %y = nn.gather %x, %at : f32[3]
  func.return %y : !nn.tensor<f32[3]>
}

// -----

// A counter may reach any value.
// CHECK-LABEL: @carried
// CHECK:       scalar.apply min
func.func @carried(%x: !nn.tensor<f32[4]>) -> !nn.tensor<f32[1]> {
  %zero = nn.constant [0] : i64[1]
  %one = nn.constant [1] : i64[1]
  %at = nn.scan %t < 100 carry(%count = %zero) {
    %next = nn.map add %count, %one : i64[1]
    nn.yield %next
  }
  %y = nn.gather %x, %at : f32[1]
  func.return %y : !nn.tensor<f32[1]>
}
