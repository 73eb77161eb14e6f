// RUN: rosec-opt %s -p bound-stack | filecheck %s

// Each frame has 112 bytes of registers, and is rounded up to 16. A library routine adds 320.
builtin.module attributes {lib.name = "net"} {
  lib.record @state {
    lib.field h : f32[1000]
  }

  // 112. Only an exported function states a bound.
  // CHECK: @empty() {
  lib.func private @empty() {
    lib.return
  }

  // 112, the array's 400, and a slot for its address: 528.
  lib.func private @tile() {
    %tile = loop.local : f32[100]
    lib.return
  }

  // 112, 256 for a loop, and slots of 4, 4 and 8: 384.
  lib.func private @fill(%y : !loop.buffer<f64[2]>) {
    loop.for %i < 2 {
      %zero = scalar.constant 0.0 : f64
      loop.store %zero, %y[%i]
      loop.yield
    }
    lib.return
  }

  // 112 + 112 + 320, however often it is called.
  // CHECK: @net_twice() attributes {stack = #builtin.int<544>}
  lib.func public @net_twice() {
    lib.call @empty()
    lib.call @empty()
    lib.return
  }

  // 128 + 528 + 384 + 320: the two deepest of three.
  // CHECK: @net_layers({{.*}}) attributes {stack = #builtin.int<1360>}
  lib.func public @net_layers(%y : !loop.buffer<f64[2]>) {
    lib.call @empty()
    lib.call @tile()
    lib.call @fill(%y)
    lib.return
  }

  // 128 + 4000 + 320
  // CHECK: @net_on_a_state() attributes {stack = #builtin.int<4448>}
  lib.func public @net_on_a_state() {
    %state = lib.new {on_stack} : !lib.object<state>
    lib.return
  }
}
