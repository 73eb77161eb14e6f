// RUN: rosec-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: index %j + 2 is outside an extent of 2
func.func @f(%v: !nn.tensor<f32[2]>) {
  %y = kernel.generic (%j < 2) : f32[2] {
    %a = kernel.load %v[%j + 2]
    kernel.store %a at [%j]
  }
  func.return
}

// -----

// CHECK: wrong element type
func.func @f(%i: !nn.tensor<i64[2]>) {
  %y = kernel.generic (%j < 2) : f32[2] {
    %a = kernel.load %i[%j]
    kernel.store %a at [%j]
  }
  func.return
}

// -----

// CHECK: lanes axes are fixed
func.func @f(%v: !nn.tensor<f32[2]>) {
  %y = kernel.generic (%j < n lanes) : f32[n] {
    %a = kernel.load %v[0]
    kernel.store %a at [%j]
  }
  func.return
}

// -----

// CHECK: `into` is updated in place, so it has one use
func.func @f(%v: !nn.tensor<f32[2]>) {
  %y = kernel.generic (%j < 2) into %v : f32[2] {
    %a = kernel.load %v[0]
    kernel.store %a at [%j]
  }
  func.return
}

// -----

// CHECK: one value for each point of the axis
func.func @f() {
  %y = kernel.generic (%i < 3) : f32[3] {
    %c = scalar.constant 1.0 : f32
    %v = kernel.pick %i (%c, %c)
    kernel.store %v at [%i]
  }
  func.return
}

// -----

// CHECK: no such point
func.func @f() {
  %y = kernel.generic (%w < 2) : f32[] {
    %c = scalar.constant 1.0 : f32
    %v = kernel.peek %c where %w = 2
    kernel.store %v at []
  }
  func.return
}

// -----

// CHECK: 2 indices for rank 1
func.func @f(%v: !nn.tensor<f32[2]>) {
  %y = kernel.generic (%j < 2) : f32[2] {
    %a = kernel.load %v[%j, 0]
    kernel.store %a at [%j]
  }
  func.return
}

// -----

// CHECK: a kernel ends in a store
func.func @f(%real: f32) {
  %y = kernel.generic (%j < 2) : f32[2] {
    kernel.yield %real
  }
  func.return
}

// -----

// CHECK: axes are indices
func.func @f() {
  %y = "kernel.generic"() <{role_names = ["parallel"]}> ({
  ^body(%j: f32):
    kernel.store %j at []
  }) : () -> !nn.tensor<f32[]>
  func.return
}

// -----

// CHECK: one role for each axis
func.func @f(%real: f32) {
  %y = "kernel.generic"() <{role_names = ["parallel"]}> ({
    kernel.store %real at []
  }) : () -> !nn.tensor<f32[]>
  func.return
}

// -----

// CHECK: only one axis can run across lanes
func.func @f(%real: f32) {
  %y = kernel.generic (%j < 2 lanes, %k < 2 lanes) : f32[2, 2] {
    kernel.store %real at [%j, %k]
  }
  func.return
}

// -----

// CHECK: lanes only set elements, unless each has its own
func.func @f(%v: !nn.tensor<f32[2]>, %real: f32) {
  %y = kernel.generic (%i < 2 serial, %j < 2 lanes) into %v : f32[2] {
    kernel.store add %real at [%i]
  }
  func.return
}

// -----

// CHECK: there is nothing to combine with
func.func @f(%real: f32) {
  %y = kernel.generic (%j < 2) : f32[2] {
    kernel.store add %real at [%j]
  }
  func.return
}

// -----

// CHECK: the result has the type of `into`
func.func @f(%i: !nn.tensor<i64[2]>, %real: f32) {
  %y = kernel.generic (%j < 2) into %i : f32[2] {
    kernel.store %real at [%j]
  }
  func.return
}

// -----

// CHECK: a pick goes by an axis of its kernel
func.func @f(%real: f32) {
  %y = kernel.generic (%j < 2) : f32[2] {
    %k = scalar.let [1 - %j] < 2
    %a = kernel.pick %k (%real, %real)
    kernel.store %a at [%j]
  }
  func.return
}

// -----

// CHECK: the types differ
func.func @f(%real: f32, %whole: i64) {
  %y = kernel.generic (%j < 2) : f32[2] {
    %a = kernel.pick %j (%real, %whole)
    kernel.store %a at [%j]
  }
  func.return
}

// -----

// CHECK: a peek goes along an axis of its kernel
func.func @f(%real: f32) {
  %y = kernel.generic (%j < 2) : f32[2] {
    %k = scalar.let [1 - %j] < 2
    %a = kernel.peek %real where %k = 0
    kernel.store %a at [%j]
  }
  func.return
}

// -----

// CHECK: a reduction yields one value
func.func @f(%real: f32) {
  %y = kernel.reduce add (%k < 2) {
    kernel.yield %real, %real
  }
  func.return
}

// -----

// CHECK: a reduction yields a scalar
func.func @f(%v: !nn.tensor<f32[2]>) {
  %y = kernel.reduce add (%k < 2) {
    kernel.yield %v
  }
  func.return
}

// -----

// CHECK: add_f32's y is float32, and not int8
func.func @f(%v: !nn.tensor<f32[4]>) {
  %y = kernel.call <add_f32 [count 4, has_relu true]> %v, %v : i8[4]
  func.return
}
