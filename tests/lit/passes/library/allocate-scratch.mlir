// RUN: rosec-opt %s --split-input-file -p 'form-functions,allocate-scratch' | filecheck %s
// RUN: not rosec-opt %s --split-input-file -p 'form-functions,allocate-scratch{arena=true}' 2>&1 | filecheck %s --check-prefix=ARENA

// Small pools lie on the stack, in one allocation. One that nothing uses gets no memory.
// CHECK:      %scratch_f32, %scratch_i8 = lib.allocate stack : f32[8], i8[3]
// CHECK-NOT:  loop.pool
// CHECK:      loop.view %scratch_f32[4] : f32[4]

// In an arena each pool is a field of the library's own object.
// ARENA:      %[[OWN:.*]] = lib.own : !lib.object<arena>
// ARENA-NEXT: %floats = lib.member %[[OWN]] "f32"
// ARENA:      loop.view %floats[4] : f32[4]
// ARENA:      lib.retype
// ARENA-NEXT: lib.return
// ARENA:      lib.record @arena union {
// ARENA-NEXT:   lib.field i64 : i64[100]
// ARENA-NEXT:   lib.field f32 : f32[8]
// ARENA-NEXT:   lib.field i8 : i8[3]
func.func @small() {
  %floats = loop.pool : f32[8]
  %bytes = loop.pool : i8[3]
  %unused = loop.pool : i64[100]
  %a = loop.view %floats[4] : f32[4]
  %b = loop.view %bytes[0] : i8[3]
  func.return
}

// -----

// A thread's stack may be small.
// CHECK: lib.allocate heap : f32[16385]
func.func @large() {
  %pool = loop.pool : f32[16385]
  %a = loop.view %pool[0] : f32[4]
  func.return
}

// -----

// CHECK: lib.allocate heap : f32[n]
// ARENA: error: an arena needs fixed shapes
func.func @open(%x: !loop.buffer<f32[n]>) {
  %pool = loop.pool : f32[n]
  %a = loop.view %pool[0] : f32[1]
  func.return
}
