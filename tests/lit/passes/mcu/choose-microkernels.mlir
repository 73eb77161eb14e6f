// RUN: rosec-opt %s --split-input-file -p 'choose-microkernels{cpu="cortex-m4"}' | filecheck %s
// RUN: rosec-opt %s --split-input-file -p 'choose-microkernels{cpu="cortex-m3"},lower-to-kernels,insert-copies,lower-to-loops' | filecheck %s --check-prefix=M3

// The second filter always gives 7, so it gets the bias 28 and the factor 1/4.
// CHECK:      nn.constant [1, 20, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0] : i8[16]
// CHECK-NEXT: nn.constant [100, 28, 0, 0] : i32[4]
// CHECK-NEXT: nn.constant [1234567891, 16, 5, 1073741824, 2, 2] : i32[6]
// CHECK-NEXT: kernel.call <dense [sums [inputs 2, {{.*}} rounding quick], {{.*}}]> %x,
// CHECK:      kernel.call <dense {{.*}} rounding quick_away], {{.*}}]>
// CHECK-NEXT: func.return

// M3:         loop.call <dense [sums [inputs 2, {{.*}} into
func.func @layers(%x: !nn.tensor<i8[1, 2]>) -> !nn.tensor<i8[1, 2]> {
  %multiplier = nn.constant [1234567891] : i32[]
  %shift = nn.constant [35] : i32[]
  %bias = nn.constant [100, 200] : i32[2]
  %first = nn.constant [1, 20, 0, 0] : i8[2, 2]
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
  %y = nn.requantize %f, %multiplier, %shift rounding "double" zero 0 low -128 high 127 : i8[1, 2]
  func.return %y : !nn.tensor<i8[1, 2]>
}

// -----

// Sums that stay wide. With the DSP extension the weights are paired, and the sums 256 times too large.
// CHECK:      nn.constant [2, 1, -40, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0] : i8[16]
// CHECK:      kernel.call <dense_sums [inputs 4, filters 1, has_weight_zeros false, interleave by_word, is_paired true, has_nibbles false]>
// CHECK:      nn.map shr

// M3:         loop.call <dense_sums {{.*}} is_paired false, has_nibbles false]>
func.func @sums(%x: !nn.tensor<i8[1, 4]>) -> !nn.tensor<i32[1, 1]> {
  %weight = nn.constant [1, 2, 3, -40] : i8[1, 4]
  %w = nn.map cast %weight : i32[1, 4]
  %a = nn.map cast %x : i32[1, 4]
  %y = nn.contract %a, %w equation "Ak,nk->An" : i32[1, 1]
  func.return %y : !nn.tensor<i32[1, 1]>
}

// -----

// A sum that may wrap stays a kernel.
// CHECK-LABEL: @wraps
// CHECK-NOT:   kernel.call
func.func @wraps(%x: !nn.tensor<i8[1, 2]>) -> !nn.tensor<i32[1, 1]> {
  %weight = nn.constant [1, 2] : i8[1, 2]
  %bias = nn.constant [2147483600] : i32[1]
  %w = nn.map cast %weight : i32[1, 2]
  %a = nn.map cast %x : i32[1, 2]
  %b = nn.contract %a, %w equation "Ak,nk->An" : i32[1, 1]
  %y = nn.map add %b, %bias : i32[1, 1]
  func.return %y : !nn.tensor<i32[1, 1]>
}

// -----

// int16, whose windows are read where they lie.
// CHECK-LABEL: @wide
// CHECK:       kernel.call <conv_16 [{{.*}} rounding quick, interleave by_word, copies_windows false, filters 1, depth 4]> %x,
func.func @wide(%x: !nn.tensor<i16[1, 4]>) -> !nn.tensor<i16[1, 1]> {
  %multiplier = nn.constant [1234567891] : i32[]
  %shift = nn.constant [35] : i32[]
  %stored = nn.constant [1, 20, 3, 4] : i8[1, 4]
  %w = nn.map cast %stored : i32[1, 4]
  %a = nn.map cast %x : i32[1, 4]
  %b = nn.contract %a, %w equation "mk,nk->mn" : i32[1, 1]
  %y = nn.requantize %b, %multiplier, %shift rounding "up" zero 0 low -32768 high 32767 : i16[1, 1]
  func.return %y : !nn.tensor<i16[1, 1]>
}

// -----

// Weights from -8 to 7 take half a byte.
// CHECK-LABEL: @nibbles
// CHECK:      nn.constant {{.*}} : i8[8]
// CHECK:      kernel.call <dense_sums [inputs 4, {{.*}} has_nibbles true]>
func.func @nibbles(%x: !nn.tensor<i8[1, 4]>) -> !nn.tensor<i32[1, 1]> {
  %stored = nn.constant [1, -8, 7, 4] : i8[1, 4]
  %w = nn.map cast %stored : i32[1, 4]
  %a = nn.map cast %x : i32[1, 4]
  %y = nn.contract %a, %w equation "mk,nk->mn" : i32[1, 1]
  func.return %y : !nn.tensor<i32[1, 1]>
}

// -----

// A product of two tensors goes row by row, with what follows it. One factor is packed, once.
// CHECK-LABEL: @matrices
// CHECK:       nn.transpose {{.*}} : i8[2, 4, 4, 4]
// CHECK:       nn.scan %t < 3
// CHECK:         kernel.call <dense_sums [inputs 16, filters 8,
// CHECK:         nn.map neg {{.*}} : i32[1, 8]
func.func @matrices(%x: !nn.tensor<i8[3, 16]>, %z: !nn.tensor<i8[16, 8]>) -> !nn.tensor<i32[3, 8]> {
  %a = nn.map cast %x : i32[3, 16]
  %b = nn.map cast %z : i32[16, 8]
  %c = nn.contract %a, %b equation "mk,kn->mn" : i32[3, 8]
  %y = nn.map neg %c : i32[3, 8]
  func.return %y : !nn.tensor<i32[3, 8]>
}
