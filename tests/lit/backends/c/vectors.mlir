// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels{guard_padding=true},fold-views,fuse{saves_memory=true},insert-copies,tile-registers{cpu="cortex-m55"},lower-to-loops,legalize-types,use-ranges,plan-memory{alignment=4 arena=true}' --cpu=cortex-m55 -t c | filecheck %s

// A rescaling is a high product, one sum and one shift.
// CHECK:     #include "rosec-lanes.h"
// CHECK:     rosec_mul_high_n_i32x4(rosec_load_i32_i32x4(&x[4*i]), 1234567891)
// CHECK:     rosec_add_n_i32x4({{.*}}, 28)
// CHECK:     rosec_store_i8_i32x4(&y[4*i],
func.func @run(%x: !nn.tensor<i32[64]>) -> !nn.tensor<i8[64]> {
  %multiplier = nn.constant [1234567891] : i32[]
  %shift = nn.constant [35] : i32[]
  %y = nn.requantize %x, %multiplier, %shift rounding "up" zero 3 low -128 high 127 : i8[64]
  func.return %y : !nn.tensor<i8[64]>
}

// -----

// A maximum repeats the edge in place of its padding, and takes sixteen bytes at a time.
// CHECK:     #include "rosec-bytes.h"
// CHECK-NOT: fill
// CHECK:     rosec_load_i8x16(&x[16*min32(4, max32(0, i + k - 1))])
func.func @run(%x: !nn.tensor<i8[5, 16]>) -> !nn.tensor<i8[5, 16]> {
  %lowest = nn.constant [-128] : i8[]
  %padded = nn.pad %x, %lowest before [1, 0] after [1, 0] : i8[7, 16]
  %y = nn.pool max %padded window [3, 1] strides [1, 1] dilations [1, 1] : i8[5, 16]
  func.return %y : !nn.tensor<i8[5, 16]>
}

// -----

// Floats have no lanes.
// CHECK-NOT: rosec-lanes.h
// CHECK:     y[i] = -x[i];
func.func @run(%x: !nn.tensor<f32[64]>) -> !nn.tensor<f32[64]> {
  %y = nn.map neg %x : f32[64]
  func.return %y : !nn.tensor<f32[64]>
}
