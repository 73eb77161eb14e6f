// RUN: rosec-opt %s -p infer-effects | filecheck %s

builtin.module attributes {lib.name = "net"} {
  lib.record @state {
    lib.field h : f32[1]
  }

  // A store through a view writes the whole argument, and one to a field its object.
  // CHECK: @copy(%x : !loop.buffer<f32[1]>, %y : !loop.buffer<f32[2]> written, %s : !lib.object<state> written) {
  lib.func private @copy(%x : !loop.buffer<f32[1]>, %y : !loop.buffer<f32[2]>, %s : !lib.object<state>) {
    %v = loop.load %x[0]
    %last = loop.view %y[1] : f32[1]
    loop.store %v, %last[0]
    %h = lib.member %s "h" : !lib.object<state> -> !loop.buffer<f32[1]>
    loop.store %v, %h[0]
    lib.return
  }

  // An argument whose address is taken may not be promised to be apart.
  // CHECK: @locate(%x : !loop.buffer<f32[1]> aliased) -> i64 {
  lib.func private @locate(%x : !loop.buffer<f32[1]>) -> i64 {
    %at = lib.address %x : !loop.buffer<f32[1]>
    lib.return %at : i64
  }

  // Both pass to the caller. It writes the library's own object, which no argument shows.
  // CHECK: @on_own_state(%x : !loop.buffer<f32[1]> aliased, %y : !loop.buffer<f32[2]> written) attributes {impure} {
  lib.func private @on_own_state(%x : !loop.buffer<f32[1]>, %y : !loop.buffer<f32[2]>) {
    %at = lib.call @locate(%x) : i64
    %own = lib.own : !lib.object<state>
    lib.call @copy(%x, %y, %own)
    lib.return
  }

  // CHECK: @net_run({{.*}}) attributes {impure} {
  lib.func public @net_run(%x : !loop.buffer<f32[1]>, %y : !loop.buffer<f32[2]>) {
    lib.call @on_own_state(%x, %y)
    lib.return
  }
}
