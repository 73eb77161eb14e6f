// RUN: rosec-opt %s --split-input-file -p 'form-functions,add-gpu-entries' | filecheck %s

// As many blocks as there are tiles.
// CHECK: lib.func grid @net_run_kernel(
// CHECK:   lib.call @run_layers(
// CHECK: lib.func private @run_checked(
// CHECK:   ERROR_OVERLAP
// CHECK:   lib.grid @net_run_kernel([min({{.*}}floordiv(n + 7, 8){{.*}})], %stream, [n], %x, %y)
// CHECK: lib.func public @net_run_device({{.*}} : !lib.object<stream> written) -> i32
// CHECK: lib.func public @net_device_status(
func.func @run(%x: !loop.buffer<f32[n]>, %y: !loop.buffer<f32[n]>) attributes {interface = #nn.interface<dims [n] inputs ["x" f32[n]] outputs ["y" f32[n]] batch n>} {
  loop.for blocks %tile < floordiv(n + 7, 8) {
    loop.yield
  }
  func.return
}

// -----

// With only a schedule for threads, samples are staged at an odd pitch.
// CHECK: lib.func device @net_run_sample(%x : !loop.buffer<f32[4]>, %y : !loop.buffer<f32[1]> written) attributes
// CHECK: lib.func grid @net_run_kernel(
// CHECK:   lib.allocate shared : f32[640], f32[128]
// CHECK:   loop.for grid
// CHECK:     loop.for threads %{{.*}} < 512
// CHECK:     lib.barrier
// CHECK:     loop.for threads %thread < 128
// CHECK:       lib.call @run_sample_layers([1], %x_tile[5*%thread], %y_tile[%thread])
// CHECK:     lib.barrier
// CHECK:       loop.if
func.func @run_sample(%x: !loop.buffer<f32[4*n]>, %y: !loop.buffer<f32[n]>) attributes {interface = #nn.interface<dims [n] inputs ["x" f32[n, 4]] outputs ["y" f32[n]] batch n>} {
  func.return
}

// -----

// A sum is cleared on the stream, and the blocks add to it atomically.
// CHECK:     lib.accumulate %{{.*}}, %total[0]
// CHECK:     lib.func private @run_layers(
// CHECK-NOT:   @fill
// CHECK:       loop.for blocks
// CHECK:     lib.call @rosec_clear(%y, [4], %stream)
// CHECK:     lib.grid @net_run_kernel(
func.func private @fill(%y: !loop.buffer<f32[1]>) {
  %zero = scalar.constant 0.0 : f32
  loop.store %zero, %y[0]
  func.return
}
func.func private @add(%total: !loop.buffer<f32[1]>) {
  %one = scalar.constant 1.0 : f32
  %old = loop.load %total[0]
  %new = scalar.apply add(%old, %one) : f32
  loop.store %new, %total[0]
  func.return
}
func.func @run(%x: !loop.buffer<f32[n]>, %y: !loop.buffer<f32[1]>) attributes {interface = #nn.interface<dims [n] inputs ["x" f32[n]] outputs ["y" f32[1] summed] batch n>} {
  func.call @fill(%y) : (!loop.buffer<f32[1]>) -> ()
  loop.for blocks %tile < n {
    func.call @add(%y) : (!loop.buffer<f32[1]>) -> ()
    loop.yield
  }
  func.return
}
