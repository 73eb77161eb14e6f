// RUN: rosec-opt %s -p 'form-functions,allocate-scratch{arena=true},add-firmware-entries' | filecheck %s
// RUN: not rosec-opt %s -p 'form-functions,allocate-scratch{arena=true},add-firmware-entries{max-ram=23}' 2>&1 | filecheck %s --check-prefix=LIMIT

// LIMIT: error: the arena of all functions needs 24 bytes and the state 0, and --max-ram is 23
func.func @run() attributes {interface = #nn.interface<dims [] inputs ["x" ui8[4]] outputs ["y" f32[2]]>} {
  %bytes = loop.pool : i8[4]
  %floats = loop.pool : f32[6]
  %x = loop.view %bytes[0] : i8[4] argument 0
  %y = loop.view %floats[4] : f32[2] argument 1
  func.return
}

// An accessor gives each array's place in the arena, as the type that the model declares.
// CHECK:       lib.func public @net_input_0() -> !loop.buffer<i8[4]> attributes {result_c_type = "uint8_t"
// CHECK:       lib.func public @net_output_0() -> !loop.buffer<f32[2]>
// CHECK:         loop.view {{.*}}[4] : f32[2]

// An array is copied only if it is not in its place.
// CHECK-LABEL: lib.func private @run_in_arena(
// CHECK:         %[[X:.*]] = loop.view {{.*}}[0] : i8[4]
// CHECK:         %[[Y:.*]] = loop.view {{.*}}[4] : f32[2]
// CHECK:         lib.exit_if {{.*}} ERROR_OVERLAP
// CHECK:         lib.distance %[[X]], %x
// CHECK:         loop.if
// CHECK-NEXT:      lib.call @memcpy(%[[X]], %x, [4])
// CHECK:         lib.call @run_layers()
// CHECK:         lib.distance %[[Y]], %y
// CHECK:         loop.if
// CHECK-NEXT:      lib.call @memcpy(%y, %[[Y]], [8])

// CHECK:       lib.func public @net_run(%x : !loop.buffer<i8[4]> as "uint8_t", %y : !loop.buffer<f32[2]> written)
// CHECK-NEXT:    lib.call @run_in_arena(%x, %y)
