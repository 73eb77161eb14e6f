// RUN: rosec-opt %s --split-input-file -p 'form-functions,form-parameters' | rosec-opt --split-input-file | filecheck %s

// The variables of training are fields of the library's own objects. The model's state is left.
// CHECK:      lib.func private @run_layers()
// CHECK-NEXT:   %[[OWN:.*]] = lib.own : !lib.object<parameters>
// CHECK-NEXT:   lib.member %[[OWN]] "values"
// CHECK-NEXT:   %[[SUM:.*]] = lib.own : !lib.object<gradient_sum>
// CHECK-NEXT:   lib.member %[[SUM]] "weight"
// CHECK-NEXT:   loop.variable [7] : i8[1]
// CHECK:      lib.record @parameters {
// CHECK-NEXT:   lib.field values = [0.5, 1.5] : f32[2]
// CHECK-NEXT:   lib.field fingerprint = [99] : i32[1]
// CHECK:      lib.record @gradient_sum {
// CHECK-NEXT:   lib.field values = [0.0, 0.0] : f32[2]
// CHECK-NEXT:   lib.field weight = [0.0] : f32[1]
// CHECK:      lib.func public @net_parameters_get() -> !lib.object<parameters>

// Both checks come before the first store.
// CHECK:      lib.func public @net_parameters_set(
// CHECK-NOT:    loop.store
// CHECK:        ERROR_OTHER_MODEL
// CHECK-NOT:    loop.store
// CHECK:        ERROR_DAMAGED
// CHECK:      lib.func public @net_parameters_reset()
// CHECK:      lib.func public @net_gradient_reset()
func.func @run() attributes {interface = #nn.interface<extras "{%22ram_parameters%22: {%22fingerprint%22: 99}}">} {
  %trained = loop.variable [0.5, 1.5] : f32[2] in parameters loc("values")
  %weight = loop.variable [0.0] : f32[1] in gradient_sum loc("weight")
  %count = loop.variable [7] : i8[1]
  func.return
}

// -----

// CHECK-LABEL: @untrained_layers()
// CHECK-NOT:   lib.record
func.func @untrained() {
  %count = loop.variable [7] : i8[1]
  func.return
}
