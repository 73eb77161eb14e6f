// RUN: rosec-opt %s --split-input-file -p fold-constants | filecheck %s

// CHECK-LABEL: @weights
// CHECK-NEXT:  %[[W:.*]] = nn.constant [2.0, 6.0, 4.0, 8.0] : f32[2, 2]
// CHECK-NEXT:  nn.map add %x, %[[W]]
func.func @weights(%x: !nn.tensor<f32[2, 2]>) -> !nn.tensor<f32[2, 2]> {
  %w = nn.constant [1.0, 2.0, 3.0, 4.0] : f32[2, 2]
  %t = nn.transpose %w permutation [1, 0] : f32[2, 2]
  %d = nn.map add %t, %t : f32[2, 2]
  %y = nn.map add %x, %d : f32[2, 2]
  func.return %y : !nn.tensor<f32[2, 2]>
}

// -----

// Coordinates stay arithmetic, but a table of floats made from them is stored.
// CHECK-LABEL: @coordinates
// CHECK:       %i = nn.iota
// CHECK-NEXT:  %twice = nn.map add %i, %i
// CHECK-NEXT:  nn.constant [0.0, 2.0, 4.0] : f32[3]
func.func @coordinates() -> (!nn.tensor<i64[3]>, !nn.tensor<f32[3]>) {
  %i = nn.iota : i64[3]
  %twice = nn.map add %i, %i : i64[3]
  %table = nn.map cast %twice : f32[3]
  func.return %twice, %table : !nn.tensor<i64[3]>, !nn.tensor<f32[3]>
}

// -----

// CHECK-LABEL: @too_large
// CHECK:       nn.contract
func.func @too_large() -> !nn.tensor<f32[1000, 1000]> {
  %v = nn.constant [2.0] : f32[1000]
  %outer = nn.contract %v, %v equation "i,j->ij" : f32[1000, 1000]
  func.return %outer : !nn.tensor<f32[1000, 1000]>
}

// -----

// CHECK-LABEL: @symbolic
// CHECK:       nn.slice %v starts [min(3, n)]
func.func @symbolic(%x: !nn.tensor<f32[n]>) -> !nn.tensor<f32[1]> {
  %v = nn.constant [1.0, 2.0, 3.0, 4.0] : f32[4]
  %s = nn.slice %v starts [min(n, 3)] steps [1] : f32[1]
  func.return %s : !nn.tensor<f32[1]>
}
