// RUN: rosec-opt %s --split-input-file -p 'form-functions,form-state' | filecheck %s
// RUN: rosec-opt %s --split-input-file -p 'form-functions,form-state{always-reset=true}' | filecheck %s --check-prefix=ALWAYS

// The network takes the state as an argument, and each variable is a field of it.
// CHECK:      lib.func private @stateful_layers(%state : !lib.object<state>)
// CHECK-NEXT:   lib.member %state "count_0"
// CHECK-NEXT:   lib.member %state "h_1"

// Bytes are padded to a whole word.
// CHECK:      lib.record @state {
// CHECK-NEXT:   lib.field h_1 = [0.5, 1.5] : f32[2]
// CHECK-NEXT:   lib.field count_0 = [7{{(, 7)*}}] : i8[4]

// Different first values are copied from a constant, and equal ones need none.
// CHECK:      lib.constant @first_h_1 [0.5, 1.5]
// CHECK-NEXT: lib.func private @clear_state(%state : !lib.object<state> written)
// CHECK:        lib.get @first_h_1
// CHECK:        scalar.constant 7 : i8

// One export resets the library's own state, and one the caller's.
// CHECK:      lib.func public @net_reset()
// CHECK-NEXT:   %[[OWN:.*]] = lib.own : !lib.object<state>
// CHECK-NEXT:   lib.call @clear_state(%[[OWN]])
// CHECK:      lib.func public @net_state_reset(%state : !lib.object<state> written)
// CHECK-NEXT:   lib.call @clear_state(%state)
func.func @stateful() {
  %count = loop.variable [7, 7, 7] : i8[3] loc("count")
  %h = loop.variable [0.5, 1.5] : f32[2] loc("h")
  func.return
}

// -----

// Without variables there is no state. On request there is a reset that does nothing.
// CHECK-LABEL: @stateless_layers()
// CHECK-NOT:   reset

// ALWAYS-LABEL: @stateless_layers()
// ALWAYS:       lib.func public @net_reset()
// ALWAYS-NEXT:    lib.return
func.func @stateless() {
  func.return
}
