// RUN: rosec-opt %s -p 'form-functions,add-layer-hooks,remove-dead-code' | filecheck %s

// A kernel has none inside.
// CHECK:       lib.func private @layer_clear(
// CHECK-NOT:     lib.hook
func.func @clear(%y: !loop.buffer<f32[2]>) {
  loop.for %i < 2 {
    %zero = scalar.constant 0.0 : f32
    loop.store %zero, %y[%i]
    loop.yield
  }
  func.return
}

// One follows each kernel and microkernel, at each step of a loop.
// CHECK-LABEL: lib.func private @run_layers(
// CHECK-NOT:     lib.hook
// CHECK:         lib.call @layer_clear
// CHECK-NEXT:    lib.hook
// CHECK-NEXT:    loop.for
// CHECK-NEXT:      loop.call <add_f32
// CHECK-NEXT:      lib.hook
// CHECK-NEXT:      loop.yield
// CHECK-NOT:     lib.hook
func.func @run(%x: !loop.buffer<f32[2]>, %y: !loop.buffer<f32[2]>) attributes {interface = #nn.interface<dims [] inputs ["x" f32[2]] outputs ["y" f32[2]]>} {
  func.call @clear(%y) : (!loop.buffer<f32[2]>) -> ()
  loop.for %t < 3 {
    loop.call <add_f32 [count 2, has_relu false]> %x, %y into %y
    loop.yield
  }
  func.return
}
