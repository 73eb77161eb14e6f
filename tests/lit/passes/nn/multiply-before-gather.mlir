// RUN: rosec-opt %s --split-input-file -p multiply-before-gather | filecheck %s

// Each piece takes its own rows of the weights. Only the gathered one moves.
// CHECK-LABEL: @joined
// CHECK:       %[[W0:.*]] = nn.constant [1.0, 2.0, 3.0, 4.0, 5.0, 6.0] : f32[2, 3]
// CHECK-NEXT:  %[[NODES:.*]] = nn.contract %h, %[[W0]] {{.*}} : f32[2, 3]
// CHECK:       %[[EDGES:.*]] = nn.gather %[[NODES]], %at, {{.*}} : f32[4, 3]
// CHECK-NEXT:  %[[W1:.*]] = nn.constant [7.0, 8.0, 9.0] : f32[1, 3]
// CHECK-NEXT:  %[[OWN:.*]] = nn.contract %e, %[[W1]]
// CHECK-NEXT:  nn.map add %[[EDGES]], %[[OWN]]
// CHECK-NEXT:  func.return
func.func @joined(%h: !nn.tensor<f32[2, 2]>, %e: !nn.tensor<f32[4, 1]>) -> !nn.tensor<f32[4, 3]> {
  %w = nn.constant [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0] : f32[3, 3]
  %at = nn.constant [0, 1, 1, 0] : i64[4, 1]
  %columns = nn.iota : i64[2]
  %g = nn.gather %h, %at, %columns : f32[4, 2]
  %x = nn.concat %g, %e axis 1 : f32[4, 3]
  %y = nn.contract %x, %w equation "mk,kn->mn" : f32[4, 3]
  func.return %y : !nn.tensor<f32[4, 3]>
}

// -----

// CHECK-LABEL: @any_graph
// CHECK:       %[[NODES:.*]] = nn.contract %h, {{.*}} : f32[nodes, 3]
// CHECK:       nn.gather %[[NODES]], %at, {{.*}} : f32[edges, 3]
func.func @any_graph(%h: !nn.tensor<f32[nodes, 2]>, %at: !nn.tensor<i64[edges, 1]>) -> (!nn.tensor<f32[edges, 3]>, !nn.tensor<f32[nodes, 3]>) {
  %w = nn.constant [0.5] : f32[3, 2]
  %columns = nn.iota : i64[2]
  %g = nn.gather %h, %at, %columns : f32[edges, 2]
  %y = nn.contract %g, %w equation "mk,nk->mn" : f32[edges, 3]
  %z = nn.contract %h, %w equation "mk,nk->mn" : f32[nodes, 3]
  func.return %y, %z : !nn.tensor<f32[edges, 3]>, !nn.tensor<f32[nodes, 3]>
}

// -----

// CHECK-LABEL: @few_rows
// CHECK:       nn.contract %g,
func.func @few_rows(%h: !nn.tensor<f32[3, 2]>) -> !nn.tensor<f32[4, 3]> {
  %w = nn.constant [0.5] : f32[2, 3]
  %at = nn.constant [0, 1, 2, 0] : i64[4, 1]
  %columns = nn.iota : i64[2]
  %g = nn.gather %h, %at, %columns : f32[4, 2]
  %y = nn.contract %g, %w equation "mk,kn->mn" : f32[4, 3]
  func.return %y : !nn.tensor<f32[4, 3]>
}

// -----

// The model never computes with row 1, which may hold infinities.
// CHECK-LABEL: @unread_row
// CHECK:       nn.contract %g,
func.func @unread_row(%h: !nn.tensor<f32[3, 2]>) -> !nn.tensor<f32[6, 3]> {
  %w = nn.constant [0.5] : f32[2, 3]
  %at = nn.constant [0, 2, 2, 0, 0, 2] : i64[6, 1]
  %columns = nn.iota : i64[2]
  %g = nn.gather %h, %at, %columns : f32[6, 2]
  %y = nn.contract %g, %w equation "mk,kn->mn" : f32[6, 3]
  func.return %y : !nn.tensor<f32[6, 3]>
}

// -----

// The row changes from column to column.
// CHECK-LABEL: @elements
// CHECK:       nn.contract %g,
func.func @elements(%h: !nn.tensor<f32[2, 2]>) -> (!nn.tensor<f32[4, 3]>, !nn.tensor<f32[2, 3]>) {
  %w = nn.constant [0.5] : f32[2, 3]
  %at = nn.constant [0, 1, 1, 0, 0, 0, 1, 1] : i64[4, 2]
  %columns = nn.iota : i64[2]
  %g = nn.gather %h, %at, %columns : f32[4, 2]
  %y = nn.contract %g, %w equation "mk,kn->mn" : f32[4, 3]
  %z = nn.contract %h, %w equation "mk,kn->mn" : f32[2, 3]
  func.return %y, %z : !nn.tensor<f32[4, 3]>, !nn.tensor<f32[2, 3]>
}
