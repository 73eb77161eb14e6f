// RUN: not rosec-opt %s --split-input-file -p 'differentiate,fold-constants,canonicalize' 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=REFUSED < %t
// Kinks and refusals. Whole layers, in all three functions, are in differentiate-models.onnxtxt.

// By default a tie goes to the second operand. The test is on the result, so `x` need not be kept.
// CHECK-LABEL: func.func
// CHECK:       %[[Y:.*]] = nn.map max
// CHECK-NEXT:  %[[FLAT:.*]] = nn.map le %[[Y]], %[[ZERO:.*]] :
// CHECK-NEXT:  nn.map select %[[FLAT]], %[[ZERO]], %1
func.func @relu(%x: !nn.tensor<f32[4]>) -> !nn.tensor<f32[4]> {
  %zero = nn.constant [0.0] : f32[]
  %y = nn.map max %x, %zero : f32[4]
  func.return %y : !nn.tensor<f32[4]>
}

// -----

// CHECK-LABEL: func.func
// CHECK:       %[[INSIDE:.*]] = nn.map le %[[ZERO:.*]], %0 :
// CHECK-NEXT:  nn.map select %[[INSIDE]], %1, %[[ZERO]]
func.func @clip(%x: !nn.tensor<f32[4]>) -> !nn.tensor<f32[4]> {
  %zero = nn.constant [0.0] : f32[]
  %y = nn.map max %x, %zero kink "first" : f32[4]
  func.return %y : !nn.tensor<f32[4]>
}

// -----

// What only a comparison reads gets no tangent.
// CHECK-LABEL: func.func
// CHECK:       nn.map sin
// CHECK-NOT:   cos
// CHECK:       func.return
func.func @only_compared(%x: !nn.tensor<f32[4]>) -> !nn.tensor<f32[4]> {
  %wave = nn.map sin %x : f32[4]
  %is_less = nn.map lt %wave, %x : i1[4]
  %minus = nn.map neg %x : f32[4]
  %y = nn.map select %is_less, %x, %minus : f32[4]
  func.return %y : !nn.tensor<f32[4]>
}

// -----

// REFUSED: node 'coarse' has no derivative: it quantises real numbers to int8
func.func @quantised(%x: !nn.tensor<f32[4]>) -> !nn.tensor<f32[4]> {
  %q = nn.map cast %x : i8[4] loc("coarse")
  %y = nn.map cast %q : f32[4]
  func.return %y : !nn.tensor<f32[4]>
}
