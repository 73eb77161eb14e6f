// RUN: rosec-opt %s -p run-by-rows --split-input-file --print-all-data | rosec-opt --split-input-file | filecheck %s

// The wide image between two layers shrinks to the three rows of a window.
// CHECK-LABEL: func.func @run
// CHECK: %[[ROWS:.*]] = loop.alloc : f32[192]
// CHECK: loop.for %band < 17 {
// CHECK-NEXT: loop.call <slide [bytes 512]> %[[ROWS]] into %[[ROWS]] at [64, 0]
// CHECK: loop.call <conv_f32 {{.*}}> %x, %w into %[[ROWS]],{{.*}} at [0, 0, 128, 0] with window.y.positions {{.*}} with window.y.before
// CHECK: loop.call <conv_f32 {{.*}}> %[[ROWS]], %w into %y,{{.*}} at {{.*}} with window.y.extent
// CHECK-NEXT: loop.yield
// CHECK-NOT: loop.call
func.func @run(%x: !loop.buffer<f32[64]>, %y: !loop.buffer<f32[64]>) attributes {interface = #nn.interface<inputs ["x" f32[64]] outputs ["y" f32[64]]>} {
  %w = loop.constant [0.0] : f32[1024]
  %wide = loop.alloc : f32[1024]
  %zeros0 = loop.alloc : f32[1]
  loop.call <conv_f32 [window [y [extent 16, positions 16, taps 1, stride 1, dilation 1, before 0], x [extent 4, positions 4, taps 1, stride 1, dilation 1, before 0], channels 1, padding 0], filters 16, has_relu false]> %x, %w into %wide, %zeros0
  %zeros1 = loop.alloc : f32[16]
  loop.call <conv_f32 [window [y [extent 16, positions 16, taps 3, stride 1, dilation 1, before 1], x [extent 4, positions 4, taps 1, stride 1, dilation 1, before 0], channels 16, padding 0], filters 1, has_relu false]> %wide, %w into %y, %zeros1
  func.return
}

// -----

// A sum takes its rows in turn too, and a stride of 2 makes all before it take two a trip.
// CHECK-LABEL: func.func @run
// CHECK: loop.for %band < 8 {
// CHECK-NEXT: %[[A:.*]] = loop.alloc : f32[128]
// CHECK: %[[SUM:.*]] = loop.alloc : f32[128]
// CHECK: loop.call <add_f32 [count 1024, has_relu false]> %[[A]], %[[A]] into %[[SUM]] at [0, 0, 0] with count
// CHECK: loop.call <conv_f32 {{.*}}> %[[SUM]], %w into %y,{{.*}}
func.func @run(%x: !loop.buffer<f32[64]>, %y: !loop.buffer<f32[32]>) attributes {interface = #nn.interface<inputs ["x" f32[64]] outputs ["y" f32[32]]>} {
  %w = loop.constant [0.0] : f32[1024]
  %a = loop.alloc : f32[1024]
  %zeros0 = loop.alloc : f32[1]
  loop.call <conv_f32 [window [y [extent 16, positions 16, taps 1, stride 1, dilation 1, before 0], x [extent 4, positions 4, taps 1, stride 1, dilation 1, before 0], channels 1, padding 0], filters 16, has_relu false]> %x, %w into %a, %zeros0
  %sum = loop.alloc : f32[1024]
  loop.call <add_f32 [count 1024, has_relu false]> %a, %a into %sum
  %zeros1 = loop.alloc : f32[16]
  loop.call <conv_f32 [window [y [extent 16, positions 8, taps 2, stride 2, dilation 1, before 0], x [extent 4, positions 4, taps 1, stride 1, dilation 1, before 0], channels 16, padding 0], filters 1, has_relu false]> %sum, %w into %y, %zeros1
  func.return
}

// -----

// The image is an output, so all of it must stay.
// CHECK-LABEL: func.func @run
// CHECK-NOT: loop.for
func.func @run(%x: !loop.buffer<f32[64]>, %wide: !loop.buffer<f32[1024]>, %y: !loop.buffer<f32[64]>) attributes {interface = #nn.interface<inputs ["x" f32[64]] outputs ["wide" f32[1024], "y" f32[64]]>} {
  %w = loop.constant [0.0] : f32[1024]
  %zeros0 = loop.alloc : f32[1]
  loop.call <conv_f32 [window [y [extent 16, positions 16, taps 1, stride 1, dilation 1, before 0], x [extent 4, positions 4, taps 1, stride 1, dilation 1, before 0], channels 1, padding 0], filters 16, has_relu false]> %x, %w into %wide, %zeros0
  %zeros1 = loop.alloc : f32[16]
  loop.call <conv_f32 [window [y [extent 16, positions 16, taps 3, stride 1, dilation 1, before 1], x [extent 4, positions 4, taps 1, stride 1, dilation 1, before 0], channels 16, padding 0], filters 1, has_relu false]> %wide, %w into %y, %zeros1
  func.return
}

// -----

// The second layer divides the image into other rows.
// CHECK-LABEL: func.func @run
// CHECK-NOT: loop.for
func.func @run(%x: !loop.buffer<f32[64]>, %y: !loop.buffer<f32[64]>) attributes {interface = #nn.interface<inputs ["x" f32[64]] outputs ["y" f32[64]]>} {
  %w = loop.constant [0.0] : f32[1024]
  %wide = loop.alloc : f32[1024]
  %zeros0 = loop.alloc : f32[1]
  loop.call <conv_f32 [window [y [extent 16, positions 16, taps 1, stride 1, dilation 1, before 0], x [extent 4, positions 4, taps 1, stride 1, dilation 1, before 0], channels 1, padding 0], filters 16, has_relu false]> %x, %w into %wide, %zeros0
  %zeros1 = loop.alloc : f32[8]
  loop.call <conv_f32 [window [y [extent 32, positions 32, taps 3, stride 1, dilation 1, before 1], x [extent 4, positions 2, taps 1, stride 1, dilation 1, before 0], channels 8, padding 0], filters 1, has_relu false]> %wide, %w into %y, %zeros1
  func.return
}

// -----

// Each result already grows over its input, and the ends of the run would both have to be whole.
// CHECK-LABEL: func.func @run
// CHECK-NOT: loop.for
func.func @run(%x: !loop.buffer<f32[1024]>, %y: !loop.buffer<f32[1024]>) attributes {interface = #nn.interface<inputs ["x" f32[1024]] outputs ["y" f32[1024]]>} {
  %w = loop.constant [0.0] : f32[1024]
  %h = loop.alloc : f32[1024]
  %zeros0 = loop.alloc : f32[16]
  loop.call <conv_f32 [window [y [extent 16, positions 16, taps 3, stride 1, dilation 1, before 1], x [extent 4, positions 4, taps 1, stride 1, dilation 1, before 0], channels 16, padding 0], filters 16, has_relu false]> %x, %w into %h, %zeros0
  %zeros1 = loop.alloc : f32[16]
  loop.call <conv_f32 [window [y [extent 16, positions 16, taps 3, stride 1, dilation 1, before 1], x [extent 4, positions 4, taps 1, stride 1, dilation 1, before 0], channels 16, padding 0], filters 16, has_relu false]> %h, %w into %y, %zeros1
  func.return
}
