// RUN: rosec-opt %s --split-input-file -p skip-unselected | filecheck %s

// Both layers move under the branch, and the select reads its result.
// CHECK-LABEL: @heavy
// CHECK:       %[[ANY:.*]] = nn.reduce or
// CHECK-NEXT:  %[[F:.*]] = nn.if %[[ANY]] sparse {
// CHECK-NEXT:    nn.contract
// CHECK-NEXT:    nn.contract
// CHECK-NEXT:    nn.yield
// CHECK:       nn.map select %m, %[[F]], %x
func.func @heavy(%m: !nn.tensor<i1[n, 1]>, %x: !nn.tensor<f32[n, 3]>, %w: !nn.tensor<f32[3, 64]>) -> !nn.tensor<f32[n, 3]> {
  %h = nn.contract %x, %w equation "ik,kj->ij" : f32[n, 64]
  %f = nn.contract %h, %w equation "ik,jk->ij" : f32[n, 3]
  %y = nn.map select %m, %f, %x : f32[n, 3]
  func.return %y : !nn.tensor<f32[n, 3]>
}

// -----

// CHECK-LABEL: @light
// CHECK-NOT:   nn.if
func.func @light(%m: !nn.tensor<i1[n, 1]>, %x: !nn.tensor<f32[n, 3]>, %w: !nn.tensor<f32[3, 3]>) -> !nn.tensor<f32[n, 3]> {
  %f = nn.contract %x, %w equation "ik,kj->ij" : f32[n, 3]
  %y = nn.map select %m, %f, %x : f32[n, 3]
  func.return %y : !nn.tensor<f32[n, 3]>
}

// -----

// Every row of the layers is an output too.
// CHECK-LABEL: @needed
// CHECK-NOT:   nn.if
func.func @needed(%m: !nn.tensor<i1[n, 1]>, %x: !nn.tensor<f32[n, 3]>, %w: !nn.tensor<f32[3, 64]>) -> (!nn.tensor<f32[n, 3]>, !nn.tensor<f32[n, 3]>) {
  %h = nn.contract %x, %w equation "ik,kj->ij" : f32[n, 64]
  %f = nn.contract %h, %w equation "ik,jk->ij" : f32[n, 3]
  %y = nn.map select %m, %f, %x : f32[n, 3]
  func.return %y, %f : !nn.tensor<f32[n, 3]>, !nn.tensor<f32[n, 3]>
}
