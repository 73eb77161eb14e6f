// RUN: rosec-opt %s --split-input-file -p canonicalize | filecheck %s

// CHECK-LABEL: @identities
// CHECK-NEXT:  func.return %x
func.func @identities(%x: !nn.tensor<f32[n, 3]>) -> !nn.tensor<f32[n, 3]> {
  %one = nn.constant [1.0] : f32[]
  %a = nn.transpose %x permutation [1, 0] : f32[3, n]
  %b = nn.transpose %a permutation [1, 0] : f32[n, 3]
  %c = nn.reshape %b : f32[3*n]
  %d = nn.reshape %c : f32[n, 3]
  %e = nn.map mul %one, %d : f32[n, 3]
  %f = nn.map cast %e : f32[n, 3]
  %g = nn.slice %f starts [0, 0] steps [1, 1] : f32[n, 3]
  %dead = nn.map exp %g : f32[n, 3]
  func.return %g : !nn.tensor<f32[n, 3]>
}

// -----

// A square transpose and a reversal keep the type, and adding 0 changes -0.
// CHECK-LABEL: @not_identities
// CHECK:       nn.transpose
// CHECK-NEXT:  nn.slice
// CHECK-NEXT:  nn.map add
func.func @not_identities(%x: !nn.tensor<f32[3, 3]>) -> !nn.tensor<f32[3, 3]> {
  %zero = nn.constant [0.0] : f32[]
  %a = nn.transpose %x permutation [1, 0] : f32[3, 3]
  %b = nn.slice %a starts [2, 0] steps [-1, 1] : f32[3, 3]
  %c = nn.map add %b, %zero : f32[3, 3]
  func.return %c : !nn.tensor<f32[3, 3]>
}

// -----

// CHECK-LABEL: @repeats
// CHECK-NEXT:  %a = nn.map exp %x
// CHECK-NEXT:  nn.map add %a, %a
func.func @repeats(%x: !nn.tensor<f32[3]>) -> !nn.tensor<f32[3]> {
  %a = nn.map exp %x : f32[3]
  %b = nn.map exp %x : f32[3]
  %c = nn.map add %a, %b : f32[3]
  func.return %c : !nn.tensor<f32[3]>
}

// -----

// CHECK-LABEL: @known_branch
// CHECK-NEXT:  %b = nn.map neg %x
// CHECK-NEXT:  func.return %b
func.func @known_branch(%x: !nn.tensor<f32[3]>) -> !nn.tensor<f32[3]> {
  %no = nn.constant [false] : i1[]
  %y = nn.if %no {
    %a = nn.map exp %x : f32[3]
    nn.yield %a
  } else {
    %b = nn.map neg %x : f32[3]
    nn.yield %b
  }
  func.return %y : !nn.tensor<f32[3]>
}

// -----

// CHECK-LABEL: @unused_stack
// CHECK-NEXT:  nn.scan %t < 5 carry(%h = %x) {
// CHECK-NEXT:    %next = nn.map tanh %h
// CHECK-NEXT:    nn.yield %next{{$}}
func.func @unused_stack(%x: !nn.tensor<f32[3]>) -> !nn.tensor<f32[3]> {
  %last, %all = nn.scan %t < 5 carry(%h = %x) {
    %next = nn.map tanh %h : f32[3]
    %row = nn.map exp %next : f32[3]
    nn.yield %next, %row
  }
  func.return %last : !nn.tensor<f32[3]>
}

// -----

// Nothing needs %c. The result needs %b, although its own last value is unused.
// CHECK-LABEL: @unused_carried_value
// CHECK-NEXT:  nn.scan %t < 5 carry(%a = %x, %b = %x) {
// CHECK-NEXT:    %sum = nn.map add %a, %b
// CHECK-NEXT:    nn.yield %sum, %a{{$}}
func.func @unused_carried_value(%x: !nn.tensor<f32[3]>) -> !nn.tensor<f32[3]> {
  %last, %before, %idle = nn.scan %t < 5 carry(%a = %x, %b = %x, %c = %x) {
    %sum = nn.map add %a, %b : f32[3]
    %other = nn.map mul %c, %sum : f32[3]
    nn.yield %sum, %a, %other
  }
  func.return %last : !nn.tensor<f32[3]>
}

// -----

// The sum reads the padded tensor, so the unpadded one need never exist.
// CHECK-LABEL: @through_padding
// CHECK:       %[[PADDED:.*]] = nn.pad
// CHECK-NEXT:  %[[INSIDE:.*]] = nn.slice %[[PADDED]] starts [1] steps [1] : f32[4]
// CHECK:       nn.map add {{.*}}, %[[INSIDE]]
func.func @through_padding(%x: !nn.tensor<f32[4]>, %zero: !nn.tensor<f32[]>) -> !nn.tensor<f32[4]> {
  %a = nn.map exp %x : f32[4]
  %padded = nn.pad %a, %zero before [1] after [1] : f32[6]
  %pooled = nn.pool max %padded window [3] strides [1] dilations [1] : f32[4]
  %y = nn.map add %pooled, %a : f32[4]
  func.return %y : !nn.tensor<f32[4]>
}

// -----

// The size may be 0, and then no index is at fault.
// CHECK-LABEL: @repeated_indices
// CHECK:       nn.map checked_index {{.*}} : i64[n, 5, 1]
// CHECK:       nn.map add {{.*}} : i64[n, 5, 1]
// CHECK-NEXT:  nn.broadcast {{.*}} : i64[n, 5, 8]
func.func @repeated_indices(%x: !nn.tensor<f32[n]>, %at: !nn.tensor<i64[5, 1]>, %end: !nn.tensor<i64[]>) -> !nn.tensor<i64[n, 5, 8]> {
  %zero = nn.constant [0] : i64[]
  %wide = nn.broadcast %at : i64[n, 5, 8]
  %checked = nn.map checked_index %wide, %zero, %end : i64[n, 5, 8]
  %y = nn.map add %checked, %end : i64[n, 5, 8]
  func.return %y : !nn.tensor<i64[n, 5, 8]>
}

// -----

// CHECK-LABEL: @distinct_indices
// CHECK:       nn.map add {{.*}} : i64[5, 8]
func.func @distinct_indices(%at: !nn.tensor<i64[5, 1]>, %step: !nn.tensor<i64[8]>) -> !nn.tensor<i64[5, 8]> {
  %wide = nn.broadcast %at : i64[5, 8]
  %y = nn.map add %wide, %step : i64[5, 8]
  func.return %y : !nn.tensor<i64[5, 8]>
}
