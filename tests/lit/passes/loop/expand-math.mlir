// RUN: rosec-opt %s --split-input-file -p expand-math | filecheck %s --check-prefixes CHECK,WIDE
// RUN: rosec-opt %s --split-input-file -p 'expand-math{inline_pow=false}' | filecheck %s --check-prefixes CHECK,NARROW

// A clamp that keeps NaN, the square, two polynomials and one division.
// CHECK-LABEL: @tanh
// CHECK:       loop.lanes
// CHECK:         %[[LOW:.*]] = scalar.apply lt(%a, %[[LIMIT:.*]])
// CHECK-NEXT:    scalar.apply select(%[[LOW]], %[[LIMIT]], %a)
// CHECK:         %[[X:.*]] = scalar.apply select(
// CHECK-NEXT:    scalar.apply mul(%[[X]], %[[X]])
// CHECK-COUNT-7: scalar.apply add(
// CHECK-NEXT:    %[[P:.*]] = scalar.apply fence(
// CHECK-NEXT:    scalar.apply mul(%[[X]], %[[P]])
// CHECK-NEXT:    %[[Y:.*]] = scalar.apply div(
// CHECK-NEXT:    loop.store %[[Y]]
func.func @tanh(%x: !loop.buffer<f32[8]>) {
  loop.lanes %i < 8 {
    %a = loop.load %x[%i]
    %b = scalar.apply tanh(%a) : f32
    loop.store %b, %x[%i]
  }
  func.return
}

// -----

// The power of two comes from bits, and float64 stays float64.
// CHECK-LABEL: @sigmoid
// CHECK-NOT:     f32
// CHECK:         %[[BITS:.*]] = scalar.apply bitcast(%{{.*}}) : i64
// CHECK:         scalar.apply unchecked_shl(%[[BITS]],
// CHECK-NOT:     f32
// CHECK:         scalar.apply div(
// CHECK-NEXT:    loop.store
func.func @sigmoid(%x: !loop.buffer<f64[1]>) {
  %a = loop.load %x[0]
  %b = scalar.apply sigmoid(%a) : f64
  loop.store %b, %x[0]
  func.return
}

// -----

// Against a constant, on either side, one comparison passes NaN on. Two variables need two.
// CHECK-LABEL: @maxima
// CHECK:         %[[NEGATIVE:.*]] = scalar.apply lt(%a, %zero)
// CHECK-NEXT:    %[[RELU:.*]] = scalar.apply select(%[[NEGATIVE]], %zero, %a)
// CHECK-NEXT:    scalar.apply lt(%[[RELU]], %b)
// CHECK-NEXT:    %[[NUMBER:.*]] = scalar.apply le(%b, %b)
// CHECK-NEXT:    %[[LARGER:.*]] = scalar.apply select(
// CHECK-NEXT:    scalar.apply select(%[[NUMBER]], %[[LARGER]], %b)
// CHECK-NEXT:    loop.store
func.func @maxima(%x: !loop.buffer<f32[2]>) {
  %zero = scalar.constant 0.0 : f32
  %a = loop.load %x[0]
  %b = loop.load %x[1]
  %relu = scalar.apply max(%zero, %a) : f32
  %c = scalar.apply max(%relu, %b) : f32
  loop.store %c, %x[0]
  func.return
}

// -----

// CHECK-LABEL: @power
// WIDE:          scalar.apply cast(%{{.*}}) : f64
// WIDE-NOT:      pow(
// NARROW-NOT:    f64
// NARROW:        scalar.apply unchecked_pow({{.*}}) : f32
// CHECK:         loop.store
func.func @power(%x: !loop.buffer<f32[1]>) {
  %a = loop.load %x[0]
  %b = scalar.apply pow(%a, %a) : f32
  loop.store %b, %x[0]
  func.return
}

// -----

// CHECK-LABEL: @constant
// CHECK:         %[[INFINITY:.*]] = scalar.constant inf : f32
// CHECK-NEXT:    loop.store %[[INFINITY]]
func.func @constant(%x: !loop.buffer<f32[1]>) {
  %a = scalar.constant 100.0 : f32
  %b = scalar.apply exp(%a) : f32
  loop.store %b, %x[0]
  func.return
}

// -----

// Primitives, integers and float16 are not this pass's concern.
// CHECK-LABEL: @untouched
// CHECK:         %root = scalar.apply sqrt(%a) : f64
// CHECK-NEXT:    %sine = scalar.apply sin(%root) : f64
// CHECK-NEXT:    %larger = scalar.apply max(%n, %n) : i32
// CHECK-NEXT:    %half = scalar.apply exp(%h) : f16
func.func @untouched(%x: !loop.buffer<f64[1]>, %y: !loop.buffer<i32[1]>, %z: !loop.buffer<f16[1]>) {
  %a = loop.load %x[0]
  %n = loop.load %y[0]
  %h = loop.load %z[0]
  %root = scalar.apply sqrt(%a) : f64
  %sine = scalar.apply sin(%root) : f64
  %larger = scalar.apply max(%n, %n) : i32
  %half = scalar.apply exp(%h) : f16
  func.return
}

// -----

// An infinity is concealed where it meets arithmetic, also from a constant array, but not as a bound.
// CHECK-LABEL: @masked
// CHECK:         %[[HIDDEN:.*]] = scalar.apply conceal(%m, %a)
// CHECK-NEXT:    %b = scalar.apply add(%a, %[[HIDDEN]])
// CHECK-NEXT:    %c = scalar.apply mul(%b, %s)
// CHECK-NEXT:    %d = scalar.apply lt(%c, %infinity)
func.func private @masked(%x: !loop.buffer<f32[2]>, %mask: !loop.buffer<f32[2]>, %scale: !loop.buffer<f32[2]>) {
  %infinity = scalar.constant inf : f32
  %a = loop.load %x[0]
  %m = loop.load %mask[0]
  %s = loop.load %scale[0]
  %b = scalar.apply add(%a, %m) : f32
  %c = scalar.apply mul(%b, %s) : f32
  %d = scalar.apply lt(%c, %infinity) : i1
  func.return
}
func.func @main(%x: !loop.buffer<f32[2]>) {
  %mask = loop.constant [0.0, -inf] : f32[2]
  %scale = loop.constant [2.0, 3.0] : f32[2]
  func.call @masked(%x, %mask, %scale) : (!loop.buffer<f32[2]>, !loop.buffer<f32[2]>, !loop.buffer<f32[2]>) -> ()
  func.return
}
