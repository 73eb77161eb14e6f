// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,fold-views,fuse,shrink-sequences{cpu=x86-64-v3}' | filecheck %s

// CHECK-LABEL: @last_state
// CHECK:       kernel.empty : f32[1, 4]
// CHECK-NEXT:  kernel.loop %t < 5
// CHECK-NEXT:    %[[ROW:.*]] = kernel.generic ({{.*}}) : f32[1, 4]
// CHECK-NEXT:      kernel.reduce add
// CHECK-NEXT:        kernel.load %x[%t, %k]
// CHECK:           kernel.load %[[ROW]][0,
// CHECK:           kernel.store {{.*}} at [0,
func.func @last_state(%x: !nn.tensor<f32[5, 3]>, %h0: !nn.tensor<f32[4]>) -> !nn.tensor<f32[1, 4]> {
  %w = nn.constant [0.5] : f32[3, 4]
  %projected = nn.contract %x, %w equation "tk,kn->tn" : f32[5, 4]
  %last, %all = nn.scan %t < 5 carry(%h = %h0) {
    %step = nn.index [%t]
    %columns = nn.iota : i64[4]
    %row = nn.gather %projected, %step, %columns : f32[4]
    %next = nn.map add %h, %row : f32[4]
    nn.yield %next, %next
  }
  %y = nn.slice %all starts [4, 0] steps [1, 1] : f32[1, 4]
  func.return %y : !nn.tensor<f32[1, 4]>
}

// -----

// The weights outgrow L1, and an earlier row is wanted.
// CHECK-LABEL: @large_weights
// CHECK:       kernel.generic ({{.*}}) : f32[5, 4]
// CHECK:       kernel.empty : f32[5, 4]
// CHECK-NEXT:  kernel.loop
func.func @large_weights(%x: !nn.tensor<f32[5, 3000]>, %h0: !nn.tensor<f32[4]>) -> !nn.tensor<f32[1, 4]> {
  %w = nn.constant [0.5] : f32[3000, 4]
  %projected = nn.contract %x, %w equation "tk,kn->tn" : f32[5, 4]
  %last, %all = nn.scan %t < 5 carry(%h = %h0) {
    %step = nn.index [%t]
    %columns = nn.iota : i64[4]
    %row = nn.gather %projected, %step, %columns : f32[4]
    %next = nn.map add %h, %row : f32[4]
    nn.yield %next, %next
  }
  %y = nn.slice %all starts [3, 0] steps [1, 1] : f32[1, 4]
  func.return %y : !nn.tensor<f32[1, 4]>
}
