// RUN: rosec-opt %s --split-input-file -p 'form-functions,form-parameters,add-firmware-optimizers' | rosec-opt --split-input-file | filecheck %s

// Each family has as many moments as it needs, and functions of its own.
// CHECK:      lib.record @plain_sgd_optimizer {
// CHECK-NOT:    moments
// CHECK:      lib.func public @net_plain_sgd_step(
// CHECK:      lib.record @sgd_optimizer {
// CHECK:        lib.field moments = {{.*}} : f32[3]
// CHECK:      lib.record @adam_optimizer {
// CHECK:        lib.field moments = {{.*}} : f32[6]
// CHECK:      lib.func public @net_adamw(

// The powers are taken once, by squaring, and one loop then updates all three in place.
// CHECK:      lib.func public @net_adam_step(%optimizer : !lib.object<adam_optimizer>) -> i32
// CHECK-COUNT-2: loop.for %{{.*}} < 31
// CHECK:        loop.for %{{.*}} < 3 {
// CHECK-NOT:      {{pow|loop.for}}
// CHECK-COUNT-3:  loop.store
// CHECK-NEXT:     loop.yield
// CHECK:        lib.call @net_gradient_reset()
func.func @run() attributes {interface = #nn.interface<extras "{%22ram_parameters%22: {%22fingerprint%22: 99}}">} {
  %trained = loop.variable [0.5, 1.5, 2.5] : f32[3] in parameters loc("values")
  func.return
}

// -----

// CHECK-LABEL: @untrained_layers()
// CHECK-NOT:   optimizer
func.func @untrained() {
  func.return
}
