// RUN: rosec-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: the number of lanes is fixed
func.func @f() {
  loop.lanes %l < n {
    %c = scalar.constant 0 : i32
  }
  func.return
}

// -----

// CHECK: the view ends too late
func.func @f() {
  %p = loop.pool : f32[8]
  %y = loop.view %p[4] : f32[5]
  func.return
}

// -----

// CHECK: a variable has an element
func.func @f() {
  %y = loop.variable [] : f32[0]
  func.return
}

// -----

// CHECK: a buffer has one axis
func.func @f() {
  %y = loop.alloc : f32[2, 2]
  func.return
}

// -----

// CHECK: a local array has a fixed size
func.func @f() {
  %y = loop.local : f32[n]
  func.return
}

// -----

// CHECK: index 4 is outside an extent of 4
func.func @f(%b: !loop.buffer<f32[4]>) {
  %y = loop.load %b[4]
  func.return
}

// -----

// CHECK: wrong element type
func.func @f(%b: !loop.buffer<f32[4]>, %whole: i64) {
  loop.store %whole, %b[0]
  func.return
}

// -----

// CHECK: only loop.for may nest in lanes
func.func @f() {
  loop.lanes %l < 4 {
    loop.lanes %m < 4 {
    }
  }
  func.return
}

// -----

// CHECK: the flag is boolean
func.func @f(%b: !loop.buffer<f32[4]>) {
  loop.while %b {
  }
  func.return
}

// -----

// CHECK: a loop needs an index
func.func @f() {
  "loop.for"() ({
    loop.yield
  }) : () -> ()
  func.return
}

// -----

// CHECK: a loop's first argument is its index
func.func @f() {
  "loop.for"() ({
  ^body(%k: i64):
    loop.yield
  }) : () -> ()
  func.return
}

// -----

// CHECK: arguments differ from operands
func.func @f(%real: f32) {
  %y = "loop.for"(%real) ({
  ^body(%k: !scalar.index<2>):
    loop.yield %real
  }) : (f32) -> f32
  func.return
}

// -----

// CHECK: there is no microkernel 'mul'
func.func @f(%b: !loop.buffer<f32[4]>) {
  loop.call <mul []> %b into %b
  func.return
}

// -----

// CHECK: add_f32 lacks the setting has_relu
func.func @f(%b: !loop.buffer<f32[4]>) {
  loop.call <add_f32 [count 4]> %b, %b into %b
  func.return
}

// -----

// CHECK: add_f32 has no setting 'rows'
func.func @f(%b: !loop.buffer<f32[4]>) {
  loop.call <add_f32 [rows 4]> %b, %b into %b
  func.return
}

// -----

// CHECK: add_f32.has_relu is one of false, true
func.func @f(%b: !loop.buffer<f32[4]>) {
  loop.call <add_f32 [count 4, has_relu 1]> %b, %b into %b
  func.return
}

// -----

// CHECK: dense.output.rounding is one of quick, quick_away, ties_up
func.func @f(%b: !loop.buffer<f32[4]>) {
  loop.call <dense [output [rounding down]]> %b into %b
  func.return
}

// -----

// CHECK: slide: bytes is 4294967296, which int32 cannot hold
func.func @f(%b: !loop.buffer<f32[4]>) {
  loop.call <slide [bytes 4294967296]> %b into %b at [0, 0]
  func.return
}

// -----

// CHECK: dense_f32: filters come in fours
func.func @f(%b: !loop.buffer<f32[4]>) {
  loop.call <dense_f32 [inputs 1, filters 3]> %b, %b into %b
  func.return
}

// -----

// CHECK: add_f32 reads a, b and writes y
func.func @f(%b: !loop.buffer<f32[4]>) {
  loop.call <add_f32 [count 4, has_relu true]> %b into %b, %b
  func.return
}

// -----

// CHECK: add_f32's a needs 5 elements, and has 4
func.func @f(%b: !loop.buffer<f32[4]>) {
  loop.call <add_f32 [count 5, has_relu true]> %b, %b into %b
  func.return
}

// -----

// CHECK: each buffer has one start
func.func @f(%b: !loop.buffer<f32[4]>) {
  loop.call <add_f32 [count 4, has_relu true]> %b, %b into %b at [0]
  func.return
}

// -----

// CHECK: only a setting that is a number can be replaced
func.func @f(%b: !loop.buffer<f32[4]>) {
  loop.call <add_f32 [count 4, has_relu true]> %b, %b into %b at [0, 0, 0] with rows [2]
  func.return
}

// -----

// CHECK: only a trained setting can be set at run time
func.func @f(%b: !loop.buffer<f32[4]>, %count: i32) {
  loop.call <add_f32 [count 4, has_relu true]> %b, %b into %b set count %count
  func.return
}
