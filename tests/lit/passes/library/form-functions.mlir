// RUN: rosec-opt %s -p 'form-functions{library=tiny}' | filecheck %s

// CHECK: builtin.module attributes {lib.name = "tiny"}

// A kernel is passed the sizes that it used to see by name, and returns nothing.
// CHECK:      lib.func private @layer_fill(%n : !lib.size<n>, %at : !scalar.index<2>, %y : !loop.buffer<f32[2*n]>) {
// CHECK:        lib.return{{$}}
func.func private @fill(%at: !scalar.index<2>, %y: !loop.buffer<f32[2*n]>) {
  %one = scalar.constant 1.0 : f32
  loop.store %one, %y[n*%at]
  func.return
}

// A network keeps its interface, and gets a role by which later passes find it.
// CHECK:      lib.func private @run_layers(%n : !lib.size<n>, {{.*}}) -> i32 attributes {interface = {{.*}}, roles = ["network run"]} {
func.func @run(%ok: !loop.buffer<i1[n]>, %y: !loop.buffer<f32[2*n]>) attributes {interface = #nn.interface<dims [n] inputs ["ok" i1[n]] outputs ["y" f32[n, 2]]>} {
  // A requirement becomes a loop over its flags, and a return with a status.
  // CHECK:      %[[ALL:.*]] = loop.for %[[I:.*]] < n carry(
  // CHECK-NEXT:   loop.load %ok[%[[I]]]
  // CHECK:      %[[BAD:.*]] = scalar.apply not(%[[ALL]])
  // CHECK-NEXT: lib.exit_if %[[BAD]] ERROR_INDEX
  loop.require %ok : !loop.buffer<i1[n]>
  loop.for %half < 2 {
    // CHECK: lib.call @layer_fill([n], [%half], %y)
    func.call @fill(%half, %y) : (!scalar.index<2>, !loop.buffer<f32[2*n]>) -> ()
    loop.yield
  }
  // CHECK:      %[[OK:.*]] = scalar.constant 0 : i32
  // CHECK-NEXT: lib.return %[[OK]] : i32
  func.return
}
