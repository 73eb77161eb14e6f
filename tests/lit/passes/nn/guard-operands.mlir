// RUN: rosec-opt %s --split-input-file -p guard-operands | filecheck %s
// RUN: rosec-opt %s --split-input-file -p 'guard-operands{for_slopes=true}' | filecheck %s --check-prefix=SLOPES

// The condition moves up, and the divisor alone becomes 1, by its bits.
// CHECK-LABEL: @quotient
// CHECK:       %c = nn.map lt
// CHECK:       nn.map cast %c : i32[n]
// CHECK:       nn.constant [1065353216] : i32[]
// CHECK:       nn.map bitcast %d : i32[n]
// CHECK:       %[[SAFE:.*]] = nn.map bitcast {{.*}} : f32[n]
// CHECK-NEXT:  %q = nn.map div %a, %[[SAFE]]
// CHECK-NEXT:  nn.map select %c, %q, %zero

// A NaN in the dividend would reach the slope by the divisor.
// SLOPES-LABEL: @quotient
// SLOPES:       %[[SAFE:.*]] = nn.map select %c, %d, {{.*}} kink "guard"
// SLOPES:       %[[FINITE:.*]] = nn.map select %c, %a, {{.*}} kink "guard"
// SLOPES-NEXT:  nn.map div %[[FINITE]], %[[SAFE]]
func.func @quotient(%a: !nn.tensor<f32[n]>, %d: !nn.tensor<f32[n]>) -> !nn.tensor<f32[n]> {
  %zero = nn.constant [0.0] : f32[]
  %q = nn.map div %a, %d : f32[n]
  %c = nn.map lt %zero, %d : i1[n]
  %y = nn.map select %c, %q, %zero : f32[n]
  func.return %y : !nn.tensor<f32[n]>
}

// -----

// After one guard, the rest of a chain sees harmless numbers. The mask follows the transpose.
// CHECK-LABEL: @chain
// CHECK:       nn.transpose %c
// CHECK:       %r = nn.map sqrt
// CHECK-NEXT:  %e = nn.map exp %r
// CHECK-NEXT:  %t = nn.transpose %e
func.func @chain(%x: !nn.tensor<f32[2, 3]>, %c: !nn.tensor<i1[3, 2]>) -> !nn.tensor<f32[3, 2]> {
  %zero = nn.constant [0.0] : f32[]
  %r = nn.map sqrt %x : f32[2, 3]
  %e = nn.map exp %r : f32[2, 3]
  %t = nn.transpose %e permutation [1, 0] : f32[3, 2]
  %y = nn.map select %c, %t, %zero : f32[3, 2]
  func.return %y : !nn.tensor<f32[3, 2]>
}

// -----

// This root cannot trap, but its slope can.
// CHECK-LABEL: @steep
// CHECK-NOT:   bitcast

// SLOPES-LABEL: @steep
// SLOPES:       nn.map select %c, %x, {{.*}} kink "guard"
// SLOPES-NEXT:  nn.map abs
// SLOPES:       kink "guard"
// SLOPES-NEXT:  nn.map sqrt
func.func @steep(%x: !nn.tensor<f32[n]>) -> !nn.tensor<f32[n]> {
  %zero = nn.constant [0.0] : f32[]
  %size = nn.map abs %x : f32[n]
  %r = nn.map sqrt %size : f32[n]
  %c = nn.map lt %zero, %size : i1[n]
  %y = nn.map select %c, %r, %zero : f32[n]
  func.return %y : !nn.tensor<f32[n]>
}

// -----

// The first root is an output, and the second is needed under either condition.
// CHECK-LABEL: @needed
// CHECK-NOT:   bitcast
func.func @needed(%x: !nn.tensor<f32[n]>, %z: !nn.tensor<f32[n]>, %c: !nn.tensor<i1[n]>) -> (!nn.tensor<f32[n]>, !nn.tensor<f32[n]>, !nn.tensor<f32[n]>) {
  %r = nn.map sqrt %x : f32[n]
  %y = nn.map select %c, %r, %x : f32[n]
  %s = nn.map sqrt %z : f32[n]
  %minus = nn.map neg %s : f32[n]
  %w = nn.map select %c, %s, %minus : f32[n]
  func.return %r, %y, %w : !nn.tensor<f32[n]>, !nn.tensor<f32[n]>, !nn.tensor<f32[n]>
}

// -----

// An operator's formula answers for its own sides.
// CHECK-LABEL: @inside_an_operator
// CHECK-NOT:   bitcast
func.func @inside_an_operator(%x: !nn.tensor<f32[n]>, %slope: !nn.tensor<f32[n]>) -> !nn.tensor<f32[n]> {
  %zero = nn.constant [0.0] : f32[]
  %c = nn.map le %x, %zero : i1[n] loc("prelu")
  %s = nn.map mul %x, %slope : f32[n] loc("prelu")
  %y = nn.map select %c, %s, %x : f32[n] loc("prelu")
  func.return %y : !nn.tensor<f32[n]>
}

// -----

// A mark carries its flags past a gather, and is then dropped.
// CHECK-LABEL: @padding
// CHECK:       nn.map bitcast %x
// CHECK:       %r = nn.map sqrt
// CHECK-NEXT:  nn.gather %r, %at

// SLOPES-LABEL: @padding
// SLOPES:       nn.map select %c, %x, {{.*}} kink "guard"
// SLOPES-NEXT:  %r = nn.map sqrt
// SLOPES-NEXT:  nn.gather %r, %at
func.func @padding(%x: !nn.tensor<f32[8]>, %c: !nn.tensor<i1[8]>, %at: !nn.tensor<i64[3]>) -> !nn.tensor<f32[3]> {
  %r = nn.map sqrt %x : f32[8]
  %marked = nn.map select %c, %r, %r kink "padding" : f32[8]
  %y = nn.gather %marked, %at : f32[3]
  func.return %y : !nn.tensor<f32[3]>
}

// -----

// Each row of a fixed triangle is needed, so the product's slopes need no guard.
// SLOPES-LABEL: @triangle
// SLOPES-NOT:   kink "guard"
// SLOPES:       func.return
func.func @triangle(%q: !nn.tensor<f32[n, 2, 4]>) -> !nn.tensor<f32[n, 2, 2]> {
  %zero = nn.constant [0.0] : f32[]
  %c = nn.constant [true, false, true, true] : i1[2, 2]
  %s = nn.contract %q, %q equation "nik,njk->nij" : f32[n, 2, 2]
  %y = nn.map select %c, %s, %zero : f32[n, 2, 2]
  func.return %y : !nn.tensor<f32[n, 2, 2]>
}
