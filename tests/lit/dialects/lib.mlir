// RUN: rosec-opt %s | rosec-opt | filecheck %s

builtin.module attributes {lib.name = "net"} {
  // CHECK: lib.constant @w [1.0, 2.0] : f32[2] of_model
  lib.constant @w [1.0, 2.0] : f32[2] of_model

  // The widest field comes first.
  // CHECK-NEXT: lib.record @state {
  // CHECK-NEXT:   lib.field h = [0.5, 1.5] : f32[2]
  // CHECK-NEXT:   lib.field bytes : i8[4]
  lib.record @state {
    lib.field bytes : i8[4]
    lib.field h = [0.5, 1.5] : f32[2]
  }

  // CHECK: lib.func external @remove(%path : !loop.buffer<i8[0]> as "char") -> i32 {
  lib.func external @remove(%path : !loop.buffer<i8[0]> as "char") -> i32 {
  }

  // CHECK: lib.func private @part(%i : !scalar.index<n>, %n : !lib.size<n>, %y : !loop.buffer<f32[n]> written aliased) -> i32 {
  lib.func private @part(%i : !scalar.index<n>, %n : !lib.size<n>, %y : !loop.buffer<f32[n]> written aliased) -> i32 {
    // CHECK-NEXT: %a, %b = lib.allocate heap : f32[n], i64[8]
    %a, %b = lib.allocate heap : f32[n], i64[8]
    // CHECK-NEXT: %c = lib.allocate stack : f32[4]
    %c = lib.allocate stack : f32[4]
    // CHECK-NEXT: %d = lib.allocate shared : f32[4]
    %d = lib.allocate shared : f32[4]
    // CHECK-NEXT: %e = lib.allocate slots 16 : f32[4]
    %e = lib.allocate slots 16 : f32[4]
    // CHECK-NEXT: lib.barrier
    lib.barrier
    // CHECK-NEXT: %term = loop.load %d[0]
    %term = loop.load %d[0]
    // CHECK-NEXT: lib.accumulate %term, %e[1]
    lib.accumulate %term, %e[1]
    // CHECK-NEXT: %w = lib.get @w : !loop.buffer<f32[2]>
    %w = lib.get @w : !loop.buffer<f32[2]>
    // CHECK-NEXT: %at = lib.address %y : !loop.buffer<f32[n]>
    %at = lib.address %y : !loop.buffer<f32[n]>
    // CHECK-NEXT: %apart = lib.distance %w, %y : !loop.buffer<f32[2]>, !loop.buffer<f32[n]>
    %apart = lib.distance %w, %y : !loop.buffer<f32[2]>, !loop.buffer<f32[n]>
    // CHECK-NEXT: lib.return %apart : i32
    lib.return %apart : i32
  }

  // CHECK: lib.func public @net_run({{.*}}) -> i32 attributes {roles = ["C run"]} {
  lib.func public @net_run(%n : !lib.size<n>, %y : !loop.buffer<f32[n]> written) -> i32 attributes {roles = ["C run"]} {
    // CHECK-NEXT: %missing = lib.is_null %y : !loop.buffer<f32[n]>
    %missing = lib.is_null %y : !loop.buffer<f32[n]>
    // CHECK-NEXT: lib.exit_if %missing ERROR_SHAPE "no array"
    lib.exit_if %missing ERROR_SHAPE "no array"
    // CHECK-NEXT: %threads = lib.threads
    %threads = lib.threads
    // CHECK-NEXT: %suits = lib.supports "x86-64-v3"
    %suits = lib.supports "x86-64-v3"
    // CHECK-NEXT: lib.hook
    lib.hook
    // CHECK-NEXT: %stream = lib.null : !lib.object<stream>
    %stream = lib.null : !lib.object<stream>
    // CHECK-NEXT: %queued = lib.grid @part([4], %stream, [0], [n], %y) : i32
    %queued = lib.grid @part([4], %stream, [0], [n], %y) : i32
    // An argument is an expression, a value, or a buffer from some element on.
    // CHECK-NEXT: %status = lib.call @part([0], [n - 1], %y[1]) : i32
    %status = lib.call @part([0], [n - 1], %y[1]) : i32
    // CHECK-NEXT: lib.check %status
    lib.check %status
    // CHECK-NEXT: %worst = lib.launch threads @part(%threads, [n], %y) : i32
    %worst = lib.launch threads @part(%threads, [n], %y) : i32
    // CHECK-NEXT: lib.launch device @part([n], [n], %y) : i32
    %again = lib.launch device @part([n], [n], %y) : i32
    // CHECK-NEXT: lib.launch device in_place @part([n], [n], %y) : i32
    %over = lib.launch device in_place @part([n], [n], %y) : i32
    lib.return %worst : i32
  }

  lib.func private @objects(%place : !lib.handle<state>, %old : !lib.object<state>) {
    // CHECK: %own = lib.own : !lib.object<state>
    %own = lib.own : !lib.object<state>
    // CHECK-NEXT: %h = lib.member %own "h" : !lib.object<state> -> !loop.buffer<f32[2]>
    %h = lib.member %own "h" : !lib.object<state> -> !loop.buffer<f32[2]>
    // CHECK-NEXT: %none = lib.null : !lib.object<FILE>
    %none = lib.null : !lib.object<FILE>
    // CHECK-NEXT: %new = lib.new : !lib.object<state>
    %new = lib.new : !lib.object<state>
    // CHECK-NEXT: lib.publish %new to %place : !lib.object<state>, !lib.handle<state>
    lib.publish %new to %place : !lib.object<state>, !lib.handle<state>
    %bytes = lib.member %own "bytes" : !lib.object<state> -> !loop.buffer<i8[4]>
    // CHECK: %inside = lib.overlay %bytes : !loop.buffer<i8[4]> -> !lib.object<weights>
    %inside = lib.overlay %bytes : !loop.buffer<i8[4]> -> !lib.object<weights>
    // CHECK-NEXT: lib.publish %inside : !lib.object<weights>
    lib.publish %inside : !lib.object<weights>
    // CHECK-NEXT: lib.delete %old : !lib.object<state>
    lib.delete %old : !lib.object<state>
    // CHECK-NEXT: lib.retype %own : !lib.object<state>
    lib.retype %own : !lib.object<state>
    // CHECK-NEXT: lib.return
    lib.return
  }
}
