// RUN: rosec-opt %s --split-input-file -p form-functions,allocate-scratch,grow-rooms | filecheck %s

// A room that would overflow the scratch's size ends the tries.
// CHECK:      lib.func private @run_layers(%n : !lib.size<n>, %room : !lib.size<room>
// CHECK:        lib.exit
// CHECK:        lib.allocate heap
// CHECK:      lib.func private @run_growing(%n : !lib.size<n>, %y
// CHECK:        loop.for
// CHECK:          lib.call @run_layers
// CHECK:          scalar.constant 15 : i32
// CHECK:            lib.return
// CHECK:          unchecked_add
// CHECK:        scalar.constant 3 : i32
func.func @run(%y: !loop.buffer<f32[1]>) attributes {interface = #nn.interface<dims [n] inputs [] outputs ["y" f32[1]] growing [room = n]>} {
  %pool = loop.pool : f32[room]
  %v = loop.load %pool[0]
  loop.store %v, %y[0]
  func.return
}

// -----

// CHECK:      lib.func private @run_layers()
// CHECK-NOT:  growing
func.func @run() attributes {interface = #nn.interface<dims [] inputs [] outputs []>} {
  func.return
}
