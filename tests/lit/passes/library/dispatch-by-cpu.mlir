// RUN: rosec-opt %s -p form-functions,dispatch-by-cpu | filecheck %s

// CHECK:      lib.func private @layer_wide() attributes {cpu = "znver4"}
// CHECK:      lib.func private @run_layers()
// CHECK-NEXT:   loop.pool : f32[32]
// CHECK-NEXT:   loop.variable
// CHECK-NEXT:   lib.supports "znver4"
// CHECK:          lib.call @layer_wide
// CHECK:          lib.return
// CHECK:        lib.supports "haswell"
// CHECK-NOT:      {{loop.pool|loop.variable}}
// CHECK:          lib.return
// CHECK:        scalar.constant 13 : i32
// CHECK-NOT:  lib.func
func.func private @wide() {
  func.return
}
func.func @run() attributes {interface = #nn.interface<dims [] inputs [] outputs [] cpu "znver4">} {
  %pool = loop.pool : f32[16]
  %h = loop.variable [0.5] : f32[2]
  func.call @wide() : () -> ()
  func.return
}
func.func @run_on_haswell() attributes {interface = #nn.interface<dims [] inputs [] outputs [] cpu "haswell">} {
  %pool = loop.pool : f32[32]
  %h = loop.variable [0.5] : f32[2]
  func.return
}
