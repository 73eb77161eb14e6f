// RUN: rosec-opt %s --split-input-file -p lower-to-kernels,insert-copies | filecheck %s

// CHECK-LABEL: @outputs
// CHECK-NEXT:  %y = kernel.generic
// CHECK:       %[[X:.*]] = kernel.generic
// CHECK-NEXT:    kernel.load %x
// CHECK:       %[[Y:.*]] = kernel.generic
// CHECK-NEXT:    kernel.load %y
// CHECK:       func.return %[[X]], %y, %[[Y]]
func.func @outputs(%x: !nn.tensor<f32[2]>) -> (!nn.tensor<f32[2]>, !nn.tensor<f32[2]>, !nn.tensor<f32[2]>) {
  %y = nn.map neg %x : f32[2]
  func.return %x, %y, %y : !nn.tensor<f32[2]>, !nn.tensor<f32[2]>, !nn.tensor<f32[2]>
}

// -----

// Both values are saved before either is overwritten.
// CHECK-LABEL: @swap
// CHECK:       kernel.loop
// CHECK-NEXT:    %[[B:.*]] = kernel.generic
// CHECK-NEXT:      kernel.load %b
// CHECK:         %[[A:.*]] = kernel.generic
// CHECK-NEXT:      kernel.load %a
// CHECK:         %[[NEXT:.*]] = kernel.generic
// CHECK-NEXT:      kernel.load %[[B]]
// CHECK:         kernel.yield %[[NEXT]], %[[A]]
func.func @swap(%x: !nn.tensor<f32[2]>, %z: !nn.tensor<f32[2]>) -> !nn.tensor<f32[2]> {
  %p, %q = nn.scan %t < 3 carry(%a = %x, %b = %z) {
    nn.yield %b, %a
  }
  func.return %p : !nn.tensor<f32[2]>
}

// -----

// The state is last read before the next one is written, and nothing else needs the first.
// CHECK-LABEL: @in_place
// CHECK:       kernel.loop %t < 3 carry(%h = %first)
// CHECK:         kernel.yield %next
func.func @in_place(%x: !nn.tensor<f32[2]>) -> !nn.tensor<f32[2]> {
  %first = nn.map neg %x : f32[2]
  %y = nn.scan %t < 3 carry(%h = %first) {
    %e = nn.map exp %h : f32[2]
    %next = nn.map neg %e : f32[2]
    nn.yield %next
  }
  func.return %y : !nn.tensor<f32[2]>
}
