// RUN: rosec-opt %s -p run-by-rows --split-input-file | rosec-opt --split-input-file | filecheck %s

// The wide image between two layers shrinks to the three rows of a window.
// CHECK-LABEL: func.func @run
// CHECK: %[[ROWS:.*]] = loop.alloc : i8[192]
// CHECK: loop.for %band < 17 {
// CHECK-NEXT: loop.call <slide [bytes 128]> %[[ROWS]] into %[[ROWS]] at [64, 0]
// CHECK: loop.call <conv [{{.*}}]> %x into %[[ROWS]] at [0, 128] with window.y.positions {{.*}} with window.y.before
// CHECK: loop.call <conv [{{.*}}]> %[[ROWS]] into %y at {{.*}} with window.y.extent
// CHECK-NEXT: loop.yield
// CHECK-NOT: loop.call
func.func @run(%x: !loop.buffer<i8[64]>, %y: !loop.buffer<i8[64]>) attributes {interface = #nn.interface<inputs ["x" i8[64]] outputs ["y" i8[64]]>} {
  %wide = loop.alloc : i8[1024]
  loop.call <conv [window.y.extent 16, window.y.positions 16, window.y.taps 1, window.y.stride 1, window.y.dilation 1, window.y.before 0] leads [960]> %x into %wide
  loop.call <conv [window.y.extent 16, window.y.positions 16, window.y.taps 3, window.y.stride 1, window.y.dilation 1, window.y.before 1] leads [64]> %wide into %y
  func.return
}

// -----

// A sum takes its rows in turn too, and a stride of 2 makes all before it take two a trip.
// CHECK-LABEL: func.func @run
// CHECK: loop.for %band < 8 {
// CHECK-NEXT: %[[A:.*]] = loop.alloc : i8[128]
// CHECK: %[[SUM:.*]] = loop.alloc : i8[128]
// CHECK: loop.call <add [count 1024]> %[[A]], %[[A]] into %[[SUM]] at [0, 0, 0] with count
// CHECK: loop.call <conv [{{.*}}]> %[[SUM]] into %y
func.func @run(%x: !loop.buffer<i8[64]>, %y: !loop.buffer<i8[32]>) attributes {interface = #nn.interface<inputs ["x" i8[64]] outputs ["y" i8[32]]>} {
  %a = loop.alloc : i8[1024]
  loop.call <conv [window.y.extent 16, window.y.positions 16, window.y.taps 1, window.y.stride 1, window.y.dilation 1, window.y.before 0] leads [960]> %x into %a
  %sum = loop.alloc : i8[1024]
  loop.call <add [count 1024] leads [0, 0]> %a, %a into %sum
  loop.call <conv [window.y.extent 16, window.y.positions 8, window.y.taps 2, window.y.stride 2, window.y.dilation 1, window.y.before 0] leads [32]> %sum into %y
  func.return
}

// -----

// The image is an output, so all of it must stay.
// CHECK-LABEL: func.func @run
// CHECK-NOT: loop.for
func.func @run(%x: !loop.buffer<i8[64]>, %wide: !loop.buffer<i8[1024]>, %y: !loop.buffer<i8[64]>) attributes {interface = #nn.interface<inputs ["x" i8[64]] outputs ["wide" i8[1024], "y" i8[64]]>} {
  loop.call <conv [window.y.extent 16, window.y.positions 16, window.y.taps 1, window.y.stride 1, window.y.dilation 1, window.y.before 0] leads [960]> %x into %wide
  loop.call <conv [window.y.extent 16, window.y.positions 16, window.y.taps 3, window.y.stride 1, window.y.dilation 1, window.y.before 1] leads [64]> %wide into %y
  func.return
}

// -----

// The second layer divides the image into other rows.
// CHECK-LABEL: func.func @run
// CHECK-NOT: loop.for
func.func @run(%x: !loop.buffer<i8[64]>, %y: !loop.buffer<i8[64]>) attributes {interface = #nn.interface<inputs ["x" i8[64]] outputs ["y" i8[64]]>} {
  %wide = loop.alloc : i8[1024]
  loop.call <conv [window.y.extent 16, window.y.positions 16, window.y.taps 1, window.y.stride 1, window.y.dilation 1, window.y.before 0] leads [960]> %x into %wide
  loop.call <conv [window.y.extent 32, window.y.positions 32, window.y.taps 3, window.y.stride 1, window.y.dilation 1, window.y.before 1] leads [64]> %wide into %y
  func.return
}

// -----

// Each result already grows over its input, and the ends of the run would both have to be whole.
// CHECK-LABEL: func.func @run
// CHECK-NOT: loop.for
func.func @run(%x: !loop.buffer<i8[1024]>, %y: !loop.buffer<i8[1024]>) attributes {interface = #nn.interface<inputs ["x" i8[1024]] outputs ["y" i8[1024]]>} {
  %h = loop.alloc : i8[1024]
  loop.call <conv [window.y.extent 16, window.y.positions 16, window.y.taps 3, window.y.stride 1, window.y.dilation 1, window.y.before 1] leads [80]> %x into %h
  loop.call <conv [window.y.extent 16, window.y.positions 16, window.y.taps 3, window.y.stride 1, window.y.dilation 1, window.y.before 1] leads [80]> %h into %y
  func.return
}
