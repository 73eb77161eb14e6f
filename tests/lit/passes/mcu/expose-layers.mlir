// RUN: rosec-opt %s --split-input-file -p expose-layers | filecheck %s

// Padding before a transpose joins the window's own, and int16 is padded before it is widened.
// CHECK-LABEL: @padding
// CHECK:       %[[MOVED:.*]] = nn.transpose %x
// CHECK:       %[[PADDED:.*]] = nn.pad %[[MOVED]], {{.*}} before [0, 0, 2] after [0, 0, 1] : i16[1, 2, 7]
// CHECK-NEXT:  nn.map cast %[[PADDED]]
func.func @padding(%x: !nn.tensor<i16[1, 4, 2]>, %w: !nn.tensor<i32[1, 2, 3]>) -> !nn.tensor<i32[1, 1, 5]> {
  %zero = nn.constant [0] : i16[]
  %a = nn.pad %x, %zero before [0, 1, 0] after [0, 0, 0] : i16[1, 5, 2]
  %b = nn.transpose %a permutation [0, 2, 1] : i16[1, 2, 5]
  %c = nn.map cast %b : i32[1, 2, 5]
  %none = nn.constant [0] : i32[]
  %d = nn.pad %c, %none before [0, 0, 1] after [0, 0, 1] : i32[1, 2, 7]
  %y = nn.conv %d, %w strides [1] dilations [1] groups 1 : i32[1, 1, 5]
  func.return %y : !nn.tensor<i32[1, 1, 5]>
}

// -----

// Paddings of two values stay two.
// CHECK-LABEL:   @unlike
// CHECK-COUNT-2: nn.pad
func.func @unlike(%x: !nn.tensor<i8[4]>) -> !nn.tensor<i8[6]> {
  %zero = nn.constant [0] : i8[]
  %one = nn.constant [1] : i8[]
  %a = nn.pad %x, %zero before [1] after [0] : i8[5]
  %y = nn.pad %a, %one before [1] after [0] : i8[6]
  func.return %y : !nn.tensor<i8[6]>
}

// -----

// A zero point that is only known at run time leaves the sum.
// CHECK-LABEL: @zero_point
// CHECK:       nn.constant [4, 6] : i32[1, 2]
// CHECK:       %[[SUMS:.*]] = nn.contract %a, %w
// CHECK-NEXT:  nn.map sub %[[SUMS]],
func.func @zero_point(%x: !nn.tensor<i8[1, 2]>, %zero: !nn.tensor<i32[]>) -> !nn.tensor<i32[1, 2]> {
  %w = nn.constant [1, 2, 3, 4] : i32[2, 2]
  %a = nn.map cast %x : i32[1, 2]
  %b = nn.map sub %a, %zero : i32[1, 2]
  %y = nn.contract %b, %w equation "mk,kn->mn" : i32[1, 2]
  func.return %y : !nn.tensor<i32[1, 2]>
}

// -----

// One that varies within a sum stays.
// CHECK-LABEL: @zero_points
// CHECK:       nn.contract %b, %w
func.func @zero_points(%x: !nn.tensor<i8[1, 2]>, %zero: !nn.tensor<i32[2]>) -> !nn.tensor<i32[1, 2]> {
  %w = nn.constant [1, 2, 3, 4] : i32[2, 2]
  %a = nn.map cast %x : i32[1, 2]
  %b = nn.map sub %a, %zero : i32[1, 2]
  %y = nn.contract %b, %w equation "mk,kn->mn" : i32[1, 2]
  func.return %y : !nn.tensor<i32[1, 2]>
}

// -----

// CHECK-LABEL: @groups
// CHECK:       nn.conv {{.*}} groups 1 : i32[1, 1, 3]
// CHECK:       nn.conv {{.*}} groups 1 : i32[1, 1, 3]
// CHECK:       nn.concat {{.*}} : i8[1, 3, 2]
// A depth multiplier becomes a plain depthwise layer.
// CHECK:       nn.conv {{.*}} groups 4 : i32[1, 4, 3]
func.func @groups(%x: !nn.tensor<i8[1, 4, 3]>) -> !nn.tensor<i8[1, 4, 3]> {
  %multiplier = nn.constant [1234567891] : i32[]
  %shift = nn.constant [35] : i32[]
  %v = nn.constant [1, 20, 3, 4] : i32[2, 2, 1]
  %a = nn.map cast %x : i32[1, 4, 3]
  %b = nn.conv %a, %v strides [1] dilations [1] groups 2 : i32[1, 2, 3]
  %h = nn.requantize %b, %multiplier, %shift rounding "up" zero 0 low -128 high 127 : i8[1, 2, 3]
  %w = nn.constant [1, 20, 3, 4] : i32[4, 1, 1]
  %c = nn.map cast %h : i32[1, 2, 3]
  %d = nn.conv %c, %w strides [1] dilations [1] groups 2 : i32[1, 4, 3]
  %y = nn.requantize %d, %multiplier, %shift rounding "up" zero 0 low -128 high 127 : i8[1, 4, 3]
  func.return %y : !nn.tensor<i8[1, 4, 3]>
}
