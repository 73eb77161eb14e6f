// RUN: rosec-opt %s --split-input-file -p use-integers | filecheck %s

// The input's zero point of 3 goes into the bias, and the ReLU into the bounds.
// CHECK-LABEL: @dense
// CHECK-NOT:   f32
// CHECK:       nn.contract {{.*}} equation "Ak,nk->An" : i32[1, 2]
// CHECK-NEXT:  nn.constant [-12, -18] : i32[2]
// CHECK:       nn.requantize {{.*}} rounding "up" zero 5 low 5 high 127 : i8[1, 2]
// CHECK-NEXT:  func.return
func.func @dense(%x: !nn.tensor<i8[1, 2]>) -> !nn.tensor<i8[1, 2]> {
  %zero = nn.constant [0.0] : f32[]
  %three = nn.constant [3.0] : f32[]
  %five = nn.constant [5.0] : f32[]
  %low = nn.constant [-128.0] : f32[]
  %high = nn.constant [127.0] : f32[]
  %scale = nn.constant [0.01] : f32[]
  %bytes = nn.constant [1, 2, 3, 4] : i8[2, 2]
  %w = nn.map cast %bytes : f32[2, 2]
  %a = nn.map cast %x : f32[1, 2]
  %b = nn.map sub %a, %three : f32[1, 2]
  %c = nn.map mul %b, %scale : f32[1, 2]
  %d = nn.contract %c, %w equation "mk,kn->mn" : f32[1, 2]
  %e = nn.map max %d, %zero : f32[1, 2]
  %f = nn.map round %e : f32[1, 2]
  %g = nn.map add %f, %five : f32[1, 2]
  %h = nn.map max %g, %low : f32[1, 2]
  %i = nn.map min %h, %high : f32[1, 2]
  %y = nn.map cast %i : i8[1, 2]
  func.return %y : !nn.tensor<i8[1, 2]>
}

// -----

// CHECK-LABEL: @table
// CHECK-NOT:   f32
// CHECK:       nn.constant {{.*}} : i8[256]
// CHECK:       nn.gather
// CHECK-NEXT:  func.return
func.func @table(%x: !nn.tensor<i8[n]>) -> !nn.tensor<i8[n]> {
  %a = nn.map cast %x : f32[n]
  %b = nn.map sqrt %a : f32[n]
  %y = nn.map cast %b : i8[n]
  func.return %y : !nn.tensor<i8[n]>
}

// -----

// CHECK-LABEL: @real_input
// CHECK:       nn.map mul {{.*}} : f32[n]
// CHECK-NEXT:  nn.map cast
func.func @real_input(%x: !nn.tensor<i8[n]>, %scale: !nn.tensor<f32[]>) -> !nn.tensor<i8[n]> {
  %a = nn.map cast %x : f32[n]
  %b = nn.map mul %a, %scale : f32[n]
  %y = nn.map cast %b : i8[n]
  func.return %y : !nn.tensor<i8[n]>
}
