// RUN: rosec-opt %s --split-input-file -p sum-in-floats | filecheck %s

// CHECK-LABEL: @bytes
// CHECK:       %[[X:.*]] = nn.map cast %x : f32[n, 4]
// CHECK:       %[[SUM:.*]] = nn.contract %[[X]], {{.*}} : f32[n, 3]
// CHECK-NEXT:  nn.map unchecked_cast %[[SUM]] : i32[n, 3]
func.func @bytes(%x: !nn.tensor<i8[n, 4]>) -> !nn.tensor<i32[n, 3]> {
  %w = nn.constant [127] : i32[4, 3]
  %wide = nn.map cast %x : i32[n, 4]
  %y = nn.contract %wide, %w equation "mk,kn->mn" : i32[n, 3]
  func.return %y : !nn.tensor<i32[n, 3]>
}

// -----

// 128 * 127 * 1033 is past 2**24.
// CHECK-LABEL: @long
// CHECK:       nn.contract {{.*}} : i32[n, 3]
func.func @long(%x: !nn.tensor<i8[n, 1033]>) -> !nn.tensor<i32[n, 3]> {
  %w = nn.constant [127] : i32[1033, 3]
  %wide = nn.map cast %x : i32[n, 1033]
  %y = nn.contract %wide, %w equation "mk,kn->mn" : i32[n, 3]
  func.return %y : !nn.tensor<i32[n, 3]>
}

// -----

// CHECK-LABEL: @words
// CHECK:       nn.contract {{.*}} : i32[n, 3]
func.func @words(%x: !nn.tensor<i32[n, 4]>) -> !nn.tensor<i32[n, 3]> {
  %w = nn.constant [1] : i32[4, 3]
  %y = nn.contract %x, %w equation "mk,kn->mn" : i32[n, 3]
  func.return %y : !nn.tensor<i32[n, 3]>
}
