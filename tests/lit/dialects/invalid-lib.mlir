// RUN: rosec-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: a function ends by returning a value of its type
lib.func private @f() -> i32 {
  lib.return
}

// -----

// CHECK: there is no function @absent
lib.func private @f() {
  lib.call @absent()
  lib.return
}

// -----

// A buffer's length may differ, but not its elements.
// CHECK: the arguments do not fit @g
lib.func private @g(%x : !loop.buffer<f32[2]>) {
  lib.return
}
lib.func private @f(%x : !loop.buffer<f64[2]>) {
  lib.call @g(%x)
  lib.return
}

// -----

// CHECK: the arguments do not fit @sized
lib.func private @sized(%n : !lib.size<n>) {
  lib.return
}
lib.func private @f() {
  lib.call @sized()
  lib.return
}

// -----

// CHECK: a field has a fixed size, and an element
lib.record @state {
  lib.field h : f32[n]
}

// -----

// CHECK: scratch on the stack has a fixed size
lib.func private @f(%n : !lib.size<n>) {
  %scratch = lib.allocate stack : f32[n]
  lib.return
}
