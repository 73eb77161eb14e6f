// RUN: rosec-opt %s --split-input-file -p legalize-types | filecheck %s

// Memory holds signed bytes, and the carried sum is an int32 that wraps at every step.
// CHECK-LABEL: @sum(%x: !loop.buffer<i8[4]>)
// CHECK-NEXT:    %start = scalar.constant 200 : i32
// CHECK-NEXT:    %total = loop.for %i < 4 carry(%acc = %start)
// CHECK-NEXT:      %[[BYTE:.*]] = loop.load %x[%i]
// CHECK-NEXT:      %[[SIGNED:.*]] = scalar.apply cast(%[[BYTE]]) : i32
// CHECK-NEXT:      %[[MASK:.*]] = scalar.constant 255 : i32
// CHECK-NEXT:      %[[A:.*]] = scalar.apply and(%[[SIGNED]], %[[MASK]])
// CHECK-NEXT:      %[[SUM:.*]] = scalar.apply unchecked_add(%acc, %[[A]]) : i32
// CHECK-NEXT:      %[[NEXT:.*]] = scalar.apply and(%[[SUM]], %[[MASK]])
// CHECK-NEXT:      loop.yield %[[NEXT]]
// CHECK:         %[[STORED:.*]] = scalar.apply unchecked_cast(%{{.*}}) : i8
// CHECK-NEXT:    loop.store %[[STORED]]
func.func @sum(%x: !loop.buffer<ui8[4]>) {
  %start = scalar.constant 200 : ui8
  %total = loop.for %i < 4 carry(%acc = %start) {
    %a = loop.load %x[%i]
    %next = scalar.apply add(%acc, %a) : ui8
    loop.yield %next
  }
  loop.store %total, %x[0]
  func.return
}

// -----

// A constant keeps its bits, and a copy converts nothing.
// CHECK-LABEL: @copy(%y: !loop.buffer<i16[1]>)
// CHECK-NEXT:    %w = loop.constant [15360, -16384] : i16[2]
// CHECK-NEXT:    %[[BITS:.*]] = loop.load %w[1]
// CHECK-NEXT:    loop.store %[[BITS]], %y[0]
func.func @copy(%y: !loop.buffer<f16[1]>) {
  %w = loop.constant [1.0, -2.0] : f16[2]
  %a = loop.load %w[1]
  loop.store %a, %y[0]
  func.return
}

// -----

// CHECK-LABEL: @half
// CHECK-NOT:     f16
// CHECK:         scalar.apply tanh(%{{.*}}) : f32
// CHECK-NOT:     f16
// CHECK:         scalar.apply unchecked_cast(%{{.*}}) : i16
func.func @half(%x: !loop.buffer<f16[1]>) {
  %a = loop.load %x[0]
  %b = scalar.apply tanh(%a) : f16
  loop.store %b, %x[0]
  func.return
}

// -----

// A variable divisor is made safe first. A constant one needs no guard.
// CHECK-LABEL: @divide
// CHECK:         %[[SAFE:.*]] = scalar.apply select(%{{.*}}, %{{.*}}, %b)
// CHECK-NEXT:    scalar.apply unchecked_div(%a, %[[SAFE]])
// CHECK:         %seven = scalar.constant 7
// CHECK-NEXT:    %[[SEVEN:.*]] = scalar.constant 7
// CHECK-NEXT:    %[[REST:.*]] = scalar.apply unchecked_rem(%q, %[[SEVEN]])
// CHECK-NEXT:    loop.store %[[REST]]
func.func @divide(%x: !loop.buffer<i32[2]>) {
  %a = loop.load %x[0]
  %b = loop.load %x[1]
  %q = scalar.apply div(%a, %b) : i32
  %seven = scalar.constant 7 : i32
  %r = scalar.apply rem(%q, %seven) : i32
  loop.store %r, %x[0]
  func.return
}

// -----

// CHECK-LABEL: @saturate
// CHECK:         scalar.constant -128.0 : f32
// CHECK:         scalar.constant 127.0 : f32
// CHECK:         %[[SAFE:.*]] = scalar.apply select(
// CHECK-NEXT:    %[[KEPT:.*]] = scalar.apply fence(%[[SAFE]])
// CHECK-NEXT:    scalar.apply unchecked_cast(%[[KEPT]]) : i32
func.func @saturate(%x: !loop.buffer<f32[1]>, %y: !loop.buffer<i8[1]>) {
  %a = loop.load %x[0]
  %b = scalar.apply cast(%a) : i8
  loop.store %b, %y[0]
  func.return
}

// -----

// CHECK-LABEL: @untouched
// CHECK-NEXT:    %n = loop.load
// CHECK-NEXT:    %square = scalar.apply mul(%n, %n) : i32
// CHECK-NEXT:    %real = scalar.apply cast(%square) : f32
// CHECK-NEXT:    %e = scalar.apply exp(%real) : f32
// CHECK-NEXT:    loop.store %e
func.func @untouched(%x: !loop.buffer<i32[1]>, %y: !loop.buffer<f32[1]>) {
  %n = loop.load %x[0]
  %square = scalar.apply mul(%n, %n) : i32
  %real = scalar.apply cast(%square) : f32
  %e = scalar.apply exp(%real) : f32
  loop.store %e, %y[0]
  func.return
}
