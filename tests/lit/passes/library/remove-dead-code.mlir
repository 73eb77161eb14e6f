// RUN: rosec-opt %s -p remove-dead-code | filecheck %s --check-prefixes=CHECK,PLAIN
// RUN: rosec-opt %s -p 'remove-dead-code{keep-bounds=true}' | filecheck %s --check-prefixes=CHECK,BOUNDS

builtin.module attributes {lib.name = "net"} {
  // A constant that is only passed to an unused argument goes, and so does what nothing calls.
  // CHECK-NOT: @unread
  // CHECK-NOT: @uncalled
  // CHECK-NOT: @idle
  lib.constant @unread [1.0] : f32[1]
  lib.func private @uncalled(%y : !loop.buffer<f32[1]>) {
    %one = scalar.constant 1.0 : f32
    loop.store %one, %y[0]
    lib.return
  }

  // Nothing loads what it stores, so it does nothing and its calls go too.
  lib.func private @idle() {
    %tile = loop.local : f32[1]
    %one = scalar.constant 1.0 : f32
    loop.store %one, %tile[0]
    lib.return
  }

  // The size is needed only by a language that declares its arrays' bounds.
  // PLAIN:  lib.func private @sum(%y : !loop.buffer<f32[n]>)
  // BOUNDS: lib.func private @sum(%n : !lib.size<n>, %y : !loop.buffer<f32[n]>)
  lib.func private @sum(%n : !lib.size<n>, %w : !loop.buffer<f32[1]>, %y : !loop.buffer<f32[n]>) {
    %one = scalar.constant 1.0 : f32
    // The second value only feeds itself.
    // CHECK:      loop.for %i < 4 carry(%a = %one) {
    // CHECK-NEXT:   %twice = scalar.apply add(%a, %a)
    // CHECK-NEXT:   loop.yield %twice
    %used, %unused = loop.for %i < 4 carry(%a = %one, %b = %one) {
      %twice = scalar.apply add(%a, %a) : f32
      %square = scalar.apply mul(%b, %b) : f32
      loop.yield %twice, %square
    }
    loop.store %used, %y[0]
    lib.return
  }

  // An export keeps every argument.
  // CHECK:       lib.func public @net_run(%n : !lib.size<n>, %x : !loop.buffer<f32[n]>, %y : !loop.buffer<f32[n]>)
  // PLAIN-NEXT:    lib.call @sum(%y)
  // BOUNDS-NEXT:   lib.call @sum([n], %y)
  // CHECK-NEXT:    lib.return
  lib.func public @net_run(%n : !lib.size<n>, %x : !loop.buffer<f32[n]>, %y : !loop.buffer<f32[n]>) {
    %w = lib.get @unread : !loop.buffer<f32[1]>
    %scratch = lib.allocate heap : f32[n]
    lib.call @idle()
    lib.call @sum([n], %w, %y)
    lib.return
  }
}
