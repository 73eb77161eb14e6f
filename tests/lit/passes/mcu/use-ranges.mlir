// RUN: rosec-opt %s --split-input-file -p legalize-types,use-ranges | filecheck %s

// A byte plus 128 is inside the table, and the index never needs 64 bits.
// CHECK-LABEL: @look_up
// CHECK:         %[[AT:.*]] = scalar.apply unchecked_add({{.*}}) : i32
// CHECK-NOT:     {{min|max}}
// CHECK:         %[[WIDE:.*]] = scalar.apply cast(%[[AT]]) : i64
// CHECK-NEXT:    scalar.to_index %[[WIDE]]
func.func @look_up(%x: !loop.buffer<i8[1]>, %table: !loop.buffer<i32[256]>) {
  %byte = loop.load %x[0]
  %a = scalar.apply cast(%byte) : i32
  %middle = scalar.constant 128 : i32
  %b = scalar.apply add(%a, %middle) : i32
  %c = scalar.apply cast(%b) : i64
  %first = scalar.constant 0 : i64
  %last = scalar.constant 255 : i64
  %d = scalar.apply max(%c, %first) : i64
  %e = scalar.apply min(%d, %last) : i64
  %at = scalar.to_index %e < 256
  %y = loop.load %table[%at]
  loop.store %y, %table[0]
  func.return
}

// -----

// After a saturation, there is nothing to wrap.
// CHECK-LABEL: @saturate
// CHECK:         %[[Y:.*]] = scalar.apply unchecked_clamp(%a, %low, %high) : i32
// CHECK-NEXT:    scalar.apply unchecked_cast(%[[Y]]) : i8
func.func @saturate(%x: !loop.buffer<i32[1]>, %y: !loop.buffer<i8[1]>) {
  %a = loop.load %x[0]
  %low = scalar.constant -128 : i32
  %high = scalar.constant 127 : i32
  %b = scalar.apply max(%a, %low) : i32
  %c = scalar.apply min(%b, %high) : i32
  %d = scalar.apply cast(%c) : i8
  loop.store %d, %y[0]
  func.return
}

// -----

// The lowest int32 is its own magnitude, so the guard, the wrapping sum and the wrap all stay.
// CHECK-LABEL: @may_overflow
// CHECK:         scalar.apply max(%{{.*}}, %floor)
// CHECK:         scalar.apply add(
// CHECK:         scalar.apply unchecked_shl(
func.func @may_overflow(%x: !loop.buffer<i32[1]>, %y: !loop.buffer<i8[1]>) {
  %a = loop.load %x[0]
  %floor = scalar.constant 0 : i32
  %b = scalar.apply abs(%a) : i32
  %c = scalar.apply max(%b, %floor) : i32
  %d = scalar.apply add(%c, %c) : i32
  %e = scalar.apply cast(%d) : i8
  loop.store %e, %y[0]
  func.return
}
