// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,fold-views,fuse,shrink-sequences{cpu="cortex-m4" fuse_reductions=true}' | filecheck %s

// The loop carries the two sums in place of the five rows, and the weights move before it.
// CHECK-LABEL: @dense_on_all_steps
// CHECK-NOT:     f32[5, 4]
// CHECK:         %w = nn.constant
// CHECK:         kernel.loop %t < 5
// CHECK:           kernel.reduce add (%{{.*}} < 4)
// CHECK:             kernel.load %w[%t,
// CHECK-NOT:     kernel.reduce
func.func @dense_on_all_steps(%h0: !nn.tensor<f32[4]>) -> !nn.tensor<f32[2]> {
  %last, %all = nn.scan %t < 5 carry(%h = %h0) {
    %next = nn.map tanh %h : f32[4]
    nn.yield %next, %next
  }
  %w = nn.constant [0.5] : f32[5, 4, 2]
  %y = nn.contract %all, %w equation "tk,tkn->n" : f32[2]
  func.return %y : !nn.tensor<f32[2]>
}

// -----

// The other factor is only known after the last step.
// CHECK-LABEL: @attention
// CHECK:         kernel.empty : f32[5, 4]
func.func @attention(%h0: !nn.tensor<f32[4]>) -> !nn.tensor<f32[]> {
  %last, %all = nn.scan %t < 5 carry(%h = %h0) {
    %next = nn.map tanh %h : f32[4]
    nn.yield %next, %next
  }
  %y = nn.contract %all, %last equation "tk,k->" : f32[]
  func.return %y : !nn.tensor<f32[]>
}
