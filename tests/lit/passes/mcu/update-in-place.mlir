// RUN: rosec-opt %s --split-input-file -p lower-to-kernels,insert-copies,lower-to-loops,update-in-place | filecheck %s

// Both middle kernels work in the first one's buffer. The arguments are the caller's.
// CHECK-LABEL: @chain
// CHECK-NEXT:    %[[T:.*]] = loop.alloc
// CHECK-NEXT:    func.call @{{.*}}(%x0, %[[T]])
// CHECK-NEXT:    func.call @{{.*}}(%[[T]])
// CHECK-NEXT:    func.call @{{.*}}(%x0, %[[T]])
// CHECK-NEXT:    func.call @{{.*}}(%[[T]], %y0)
func.func @chain(%x: !nn.tensor<f32[2, 3]>) -> !nn.tensor<f32[2, 3]> {
  %a = nn.map exp %x : f32[2, 3]
  %b = nn.map sin %a : f32[2, 3]
  %c = nn.map add %b, %x : f32[2, 3]
  %y = nn.map neg %c : f32[2, 3]
  func.return %y : !nn.tensor<f32[2, 3]>
}

// -----

// `a` is needed again after the sine, and the transposition reads other elements than it writes.
// CHECK-LABEL: @kept
// CHECK-COUNT-3: loop.alloc
func.func @kept(%x: !nn.tensor<f32[3, 3]>) -> !nn.tensor<f32[3, 3]> {
  %a = nn.map exp %x : f32[3, 3]
  %b = nn.map sin %a : f32[3, 3]
  %c = nn.transpose %b permutation [1, 0] : f32[3, 3]
  %y = nn.map add %a, %c : f32[3, 3]
  func.return %y : !nn.tensor<f32[3, 3]>
}

// -----

// Every step reads `a`, although the last use in the text is the product.
// CHECK-LABEL: @from_outside_a_loop
// CHECK:         %[[A:.*]] = loop.alloc
// CHECK:         loop.for
// CHECK-NEXT:      %[[P:.*]] = loop.alloc
// CHECK-NEXT:      func.call @{{.*}}(%[[A]], %{{.*}}, %[[P]])
func.func @from_outside_a_loop(%x: !nn.tensor<f32[4]>) -> !nn.tensor<f32[4]> {
  %a = nn.map exp %x : f32[4]
  %last = nn.scan %t < 5 carry(%h = %x) {
    %p = nn.map mul %a, %h : f32[4]
    %next = nn.map tanh %p : f32[4]
    nn.yield %next
  }
  func.return %last : !nn.tensor<f32[4]>
}
