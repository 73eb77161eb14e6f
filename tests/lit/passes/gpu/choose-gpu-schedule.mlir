// RUN: rosec-opt %s --split-input-file -p 'form-functions,allocate-scratch,choose-gpu-schedule' | filecheck %s

// Little scratch: only the schedule for threads stays.
// CHECK-NOT: @run_layers
// CHECK:     @run_sample_layers
// CHECK:       loop.for unrolled %i < 8
func.func @run(%y: !loop.buffer<f32[n]>) attributes {interface = #nn.interface<dims [n] inputs [] outputs ["y" f32[n]] batch n>} {
  func.return
}
func.func @run_sample(%y: !loop.buffer<f32[n]>) attributes {interface = #nn.interface<dims [n] inputs [] outputs ["y" f32[n]] batch n>} {
  %pool = loop.pool : f32[8]
  loop.for %i < 8 {
    %zero = scalar.constant 0.0 : f32
    loop.store %zero, %pool[%i]
    loop.yield
  }
  func.return
}

// -----

// Past the registers, a batch takes blocks, and the other stays for the caller's kernels.
// CHECK: @run_layers
// CHECK: @run_sample_layers
// CHECK:   loop.for %i < 800
func.func @run(%y: !loop.buffer<f32[n]>) attributes {interface = #nn.interface<dims [n] inputs [] outputs ["y" f32[n]] batch n>} {
  func.return
}
func.func @run_sample(%y: !loop.buffer<f32[n]>) attributes {interface = #nn.interface<dims [n] inputs [] outputs ["y" f32[n]] batch n>} {
  %pool = loop.pool : f32[800]
  loop.for %i < 800 {
    %zero = scalar.constant 0.0 : f32
    loop.store %zero, %pool[%i]
    loop.yield
  }
  func.return
}
