// RUN: rosec-opt %s -p remove-dead-channels | filecheck %s

// The second hidden channel is always 7, which the next biases take in. The first one stays.
// CHECK:      nn.constant [1, 2] : i8[1, 2]
// CHECK:      nn.requantize {{.*}} : i8[1, 1]
// CHECK:      nn.constant [5, 7] : i8[2, 1]
// CHECK:      nn.constant [142, 256] : i32[2]
// CHECK:      nn.requantize {{.*}} : i8[1, 2]
// CHECK-NEXT: func.return
func.func @layers(%x: !nn.tensor<i8[1, 2]>) -> !nn.tensor<i8[1, 2]> {
  %multiplier = nn.constant [1234567891] : i32[]
  %shift = nn.constant [35] : i32[]
  %bias = nn.constant [100, 200] : i32[2]
  %first = nn.constant [1, 2, 0, 0] : i8[2, 2]
  %second = nn.constant [5, 6, 7, 8] : i8[2, 2]
  %v = nn.map cast %first : i32[2, 2]
  %w = nn.map cast %second : i32[2, 2]
  %a = nn.map cast %x : i32[1, 2]
  %b = nn.contract %a, %v equation "Ak,nk->An" : i32[1, 2]
  %c = nn.map add %b, %bias : i32[1, 2]
  %h = nn.requantize %c, %multiplier, %shift rounding "up" zero 0 low -128 high 127 : i8[1, 2]
  %d = nn.map cast %h : i32[1, 2]
  %e = nn.contract %d, %w equation "Ak,nk->An" : i32[1, 2]
  %f = nn.map add %e, %bias : i32[1, 2]
  %y = nn.requantize %f, %multiplier, %shift rounding "up" zero 0 low -128 high 127 : i8[1, 2]
  func.return %y : !nn.tensor<i8[1, 2]>
}
