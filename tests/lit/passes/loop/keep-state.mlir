// RUN: rosec-opt %s --split-input-file -p keep-state | filecheck %s

// The old value is read for the last time before the new one is written.
// CHECK:      func.func @apart(%x: !loop.buffer<f32[2]>, %y: !loop.buffer<f32[2]>)
// CHECK-SAME:   inputs ["x" f32[2]] outputs ["y" f32[2]]>
// CHECK-NEXT:   %[[H:.*]] = loop.variable [1.0, 2.0] : f32[2]
// CHECK-NEXT:   loop.call <add_f32 [count 2, has_relu false]> %x, %[[H]] into %y
// CHECK-NEXT:   loop.call <add_f32 [count 2, has_relu false]> %x, %y into %[[H]]
// CHECK-NEXT:   func.return
func.func @apart(%x: !loop.buffer<f32[2]>, %h: !loop.buffer<f32[2]>, %y: !loop.buffer<f32[2]>, %next: !loop.buffer<f32[2]>)
    attributes {interface = #nn.interface<inputs ["x" f32[2], "h" f32[2]] outputs ["y" f32[2], "next" f32[2]] states [[1.0, 2.0] : f32[2]]>} {
  loop.call <add_f32 [count 2, has_relu false]> %x, %h into %y
  loop.call <add_f32 [count 2, has_relu false]> %x, %y into %next
  func.return
}

// -----

// One call reads the old value and writes the new one, which therefore waits in a temporary.
// CHECK:      func.func @together(%x: !loop.buffer<f32[2]>, %y: !loop.buffer<f32[2]>)
// CHECK-NEXT:   %[[NEXT:.*]] = loop.alloc : f32[2]
// CHECK-NEXT:   %[[H:.*]] = loop.variable [0.0, 0.0] : f32[2]
// CHECK-NEXT:   loop.call <add_f32 [count 2, has_relu false]> %x, %[[H]] into %[[NEXT]]
// CHECK-NEXT:   loop.for %i < 2
// CHECK-NEXT:     %[[V:.*]] = loop.load %[[NEXT]][%i]
// CHECK-NEXT:     loop.store %[[V]], %[[H]][%i]
// CHECK:        loop.call <add_f32 [count 2, has_relu false]> %x, %[[H]] into %y
func.func @together(%x: !loop.buffer<f32[2]>, %h: !loop.buffer<f32[2]>, %y: !loop.buffer<f32[2]>, %next: !loop.buffer<f32[2]>)
    attributes {interface = #nn.interface<inputs ["x" f32[2], "h" f32[2]] outputs ["y" f32[2], "next" f32[2]] states [[0.0] : f32[2]]>} {
  loop.call <add_f32 [count 2, has_relu false]> %x, %h into %next
  loop.call <add_f32 [count 2, has_relu false]> %x, %next into %y
  func.return
}

// -----

// What begins as a copy of the state is the state, so one element is all that is written.
// CHECK-NOT:  @copy
// CHECK:      func.func @scattered(%x: !loop.buffer<f32[2]>)
// CHECK-NEXT:   %[[H:.*]] = loop.variable [1.0, 2.0] : f32[2]
// CHECK-NEXT:   loop.call <add_f32 [count 1, has_relu false]> %x, %x into %[[H]]
// CHECK-NEXT:   func.return
func.func @copy(%from: !loop.buffer<f32[2]>, %to: !loop.buffer<f32[2]>) {
  loop.for %i < 2 {
    %element = loop.load %from[%i]
    loop.store %element, %to[%i]
    loop.yield
  }
  func.return
}
func.func @scattered(%x: !loop.buffer<f32[2]>, %h: !loop.buffer<f32[2]>, %next: !loop.buffer<f32[2]>)
    attributes {interface = #nn.interface<inputs ["x" f32[2], "h" f32[2]] outputs ["next" f32[2]] states [[1.0, 2.0] : f32[2]]>} {
  %between = loop.alloc : f32[2]
  func.call @copy(%h, %between) : (!loop.buffer<f32[2]>, !loop.buffer<f32[2]>) -> ()
  loop.call <add_f32 [count 1, has_relu false]> %x, %x into %between
  func.call @copy(%between, %next) : (!loop.buffer<f32[2]>, !loop.buffer<f32[2]>) -> ()
  func.return
}

// -----

// The old value is read after the copy has been changed, so both are needed until then.
// CHECK:      func.func @both(
// CHECK-NEXT:   %[[NEXT:.*]] = loop.alloc : f32[2]
// CHECK-NEXT:   %[[H:.*]] = loop.variable
// CHECK-NEXT:   func.call @copy(%[[H]], %[[NEXT]])
func.func @copy(%from: !loop.buffer<f32[2]>, %to: !loop.buffer<f32[2]>) {
  loop.for %i < 2 {
    %element = loop.load %from[%i]
    loop.store %element, %to[%i]
    loop.yield
  }
  func.return
}
func.func @both(%x: !loop.buffer<f32[2]>, %h: !loop.buffer<f32[2]>, %y: !loop.buffer<f32[2]>, %next: !loop.buffer<f32[2]>)
    attributes {interface = #nn.interface<inputs ["x" f32[2], "h" f32[2]] outputs ["y" f32[2], "next" f32[2]] states [[1.0, 2.0] : f32[2]]>} {
  func.call @copy(%h, %next) : (!loop.buffer<f32[2]>, !loop.buffer<f32[2]>) -> ()
  loop.call <add_f32 [count 1, has_relu false]> %x, %x into %next
  loop.call <add_f32 [count 2, has_relu false]> %x, %h into %y
  func.return
}

// -----

// CHECK:      func.func @none(%x: !loop.buffer<f32[2]>, %y: !loop.buffer<f32[2]>)
// CHECK-NEXT:   loop.call <add_f32 [count 2, has_relu false]> %x, %x into %y
// CHECK-NEXT:   func.return
func.func @none(%x: !loop.buffer<f32[2]>, %y: !loop.buffer<f32[2]>) attributes {interface = #nn.interface<inputs ["x" f32[2]] outputs ["y" f32[2]]>} {
  loop.call <add_f32 [count 2, has_relu false]> %x, %x into %y
  func.return
}
