// RUN: rosec-opt %s -p 'form-functions,form-weights' | filecheck %s

// A constant with a recipe becomes a view of the weights that are passed. Any other stays.
// CHECK:      lib.func private @run_layers(%weights : !lib.object<weights>)
// CHECK:        %[[POOL:.*]] = lib.member %weights "f32"
// Each starts on a cache line, wherever the object lies.
// CHECK:        %start = scalar.to_index {{.*}} < 16
// CHECK-NEXT:   %w = loop.view %[[POOL]][%start] : f32[2]
// CHECK-NEXT:   %reversed = loop.view %[[POOL]][%start + 16] : f32[2]
// CHECK-NEXT:   %fixed = loop.constant [3.0] : f32[1]
// CHECK:      lib.record @weights {
func.func @run() attributes {interface = #nn.interface<dims [] inputs [] outputs [] parameters ["w" [1.0, 2.0] : f32[2]] [0] 42 []>} {
  %w = loop.constant [1.0, 2.0] : f32[2] from <given 0 : f32[2]>
  %reversed = loop.constant [2.0, 1.0] : f32[2] from <picked <given 0 : f32[2]> [[1, 0] : i64[2]] : f32[2]>
  %fixed = loop.constant [3.0] : f32[1]
  func.return
}

// The set is filled from a flat vector, by a function for each way of packing.
// CHECK:      lib.func private @pack_parameter(
// CHECK-COUNT-2: lib.call @pack_2
// CHECK:      lib.func private @pack_weights(%weights : !lib.object<weights> written, %parameters : !loop.buffer<f32[2]>,
// CHECK:        lib.call @pack_parameter(

// Files go through the C library.
// CHECK:      lib.func external @fopen(
// CHECK:      lib.func private @load_weights(
// CHECK:        lib.call @fopen(

// CHECK:      lib.func public @net_init(
// CHECK:      lib.func public @net_weights_load(%weights : !lib.handle<weights> written,
// CHECK:      lib.func public @net_weights_save(
// CHECK:      lib.func public @net_weights_get(
// CHECK:      lib.func public @net_weights_set(
// CHECK:      lib.func public @net_weights_free(
