// RUN: rosec-opt %s --split-input-file -p shorten-requantize | filecheck %s

// CHECK-LABEL: @small_factor
// CHECK:       nn.map unchecked_mul {{.*}} : i64[8]
// CHECK:       nn.map unchecked_cast {{.*}} : i32[8]
// CHECK-NOT:   i64[8]
// CHECK:       nn.map unchecked_cast {{.*}} : i8[8]
func.func @small_factor(%x: !nn.tensor<i32[8]>) -> !nn.tensor<i8[8]> {
  %m = nn.constant [1500000000] : i32[]
  %s = nn.constant [40] : i32[]
  %y = nn.requantize %x, %m, %s rounding "up" zero 3 low -128 high 127 : i8[8]
  func.return %y : !nn.tensor<i8[8]>
}

// -----

// CHECK-LABEL: @fixed_point
// CHECK-NOT:   {{i64|nn.requantize}}
// CHECK:       func.return
func.func @fixed_point(%x: !nn.tensor<i32[8]>) -> !nn.tensor<i8[8]> {
  %m = nn.constant [1] : i32[]
  %s = nn.constant [20] : i32[]
  %y = nn.requantize %x, %m, %s rounding "even" zero 3 low -128 high 127 : i8[8]
  func.return %y : !nn.tensor<i8[8]>
}

// -----

// The product's low word decides a tie.
// CHECK-LABEL: @ties_to_even
// CHECK:       nn.requantize
func.func @ties_to_even(%x: !nn.tensor<i32[8]>) -> !nn.tensor<i8[8]> {
  %m = nn.constant [1073741824] : i32[]
  %s = nn.constant [40] : i32[]
  %y = nn.requantize %x, %m, %s rounding "even" zero 3 low -128 high 127 : i8[8]
  func.return %y : !nn.tensor<i8[8]>
}
