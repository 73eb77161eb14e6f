// RUN: rosec-opt %s --split-input-file -p 'sum-gradient{frozen="gain"}' | filecheck %s

// The gradient leaves the outputs. Each share is added as soon as it exists and no check is left,
// and a frozen parameter has no place in the sum.
// CHECK:      func.func @run({{.*}}%[[SUM:.*]]: !nn.tensor<f32[4]>, %[[WEIGHT:.*]]: !nn.tensor<f32[1]>)
// CHECK-SAME:   outputs ["y" i64[], "values" f32[4] in gradient_sum, "weight" f32[1] in gradient_sum]
// CHECK-NOT:    nn.scatter
// CHECK:        nn.map checked_index
// CHECK:        nn.constant [2]
// CHECK:        %[[FIRST:.*]] = nn.scatter add %[[SUM]], %u,
// CHECK-NEXT:   %dw = nn.map mul
// CHECK:        %[[BOTH:.*]] = nn.scatter add %[[FIRST]], %dw,
// CHECK-NOT:    nn.concat
// CHECK:        %[[COUNTED:.*]] = nn.scatter add %[[WEIGHT]],
// CHECK-NEXT:   func.return %y, %[[BOTH]], %[[COUNTED]]
func.func @run(%x: !nn.tensor<f32[2]>, %i: !nn.tensor<i64[]>, %u: !nn.tensor<f32[2]>) -> (!nn.tensor<i64[]>, !nn.tensor<f32[6]>)
    attributes {interface = #nn.interface<inputs ["x" f32[2], "i" i64[], "u" f32[2]] outputs ["y" i64[], "gradient" f32[6]]
    parameters ["w" [1.0, 2.0] : f32[2], "gain" [3.0, 4.0] : f32[2], "b" [5.0, 6.0] : f32[2]] [0, 1, 2] 42 []>} {
  %y = nn.map checked_index %i, %i, %i : i64[]
  %dw = nn.map mul %x, %u : f32[2]
  %none = nn.constant [0.0, 0.0] : f32[2]
  %gradient = nn.concat %dw, %none, %u axis 0 : f32[6]
  func.return %y, %gradient : !nn.tensor<i64[]>, !nn.tensor<f32[6]>
}

// -----

// A model that lists no parameters has no gradient by them.
// CHECK:      func.func @plain(%x: !nn.tensor<f32[2]>) -> !nn.tensor<f32[2]> {
// CHECK-NEXT:   func.return %x
func.func @plain(%x: !nn.tensor<f32[2]>) -> !nn.tensor<f32[2]> {
  func.return %x : !nn.tensor<f32[2]>
}
