// RUN: rosec-opt %s -p 'form-functions,add-barriers' | filecheck %s

// CHECK:     lib.func private @layer_clear(
// CHECK-NOT:   lib.barrier
func.func @clear(%y: !loop.buffer<i1[1]>) {
  func.return
}

// No thread may change a flag before all have read it.
// CHECK-LABEL: lib.func private @run_layers(
// CHECK-NEXT:    lib.call @layer_clear
// CHECK-NEXT:    lib.barrier
// CHECK-NEXT:    loop.while
// CHECK-NEXT:      lib.barrier
// CHECK-NEXT:      lib.call @layer_clear
// CHECK-NEXT:      lib.barrier
// CHECK-NEXT:    }
// CHECK-NEXT:    lib.barrier
func.func @run(%y: !loop.buffer<i1[1]>) attributes {interface = #nn.interface<dims [] inputs [] outputs ["y" i1[1]]>} {
  func.call @clear(%y) : (!loop.buffer<i1[1]>) -> ()
  loop.while %y {
    func.call @clear(%y) : (!loop.buffer<i1[1]>) -> ()
  }
  func.return
}
