// RUN: rosec-opt %s -p merge-functions | filecheck %s

builtin.module attributes {lib.name = "net"} {
  // CHECK: lib.func private @first(
  lib.func private @first(%y : !loop.buffer<f32[2]>) {
    %v = loop.load %y[0]
    loop.store %v, %y[1]
    lib.return
  }

  // Only its names differ.
  // CHECK-NOT: @twin
  lib.func private @twin(%z : !loop.buffer<f32[2]>) {
    %w = loop.load %z[0]
    loop.store %w, %z[1]
    lib.return
  }

  // CHECK: lib.func private @other_indices(
  lib.func private @other_indices(%y : !loop.buffer<f32[2]>) {
    %v = loop.load %y[1]
    loop.store %v, %y[0]
    lib.return
  }

  // A function with a role is looked up later, so it stays.
  // CHECK: lib.func private @clear(
  lib.func private @clear(%y : !loop.buffer<f32[2]>) attributes {roles = ["clear"]} {
    %v = loop.load %y[0]
    loop.store %v, %y[1]
    lib.return
  }

  // CHECK:      lib.func public @net_run(
  // CHECK-NEXT:   lib.call @first(%y)
  // CHECK-NEXT:   lib.call @first(%y)
  // CHECK-NEXT:   lib.call @other_indices(%y)
  lib.func public @net_run(%y : !loop.buffer<f32[2]>) {
    lib.call @first(%y)
    lib.call @twin(%y)
    lib.call @other_indices(%y)
    lib.return
  }
}
