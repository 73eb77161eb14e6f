// RUN: rosec-opt %s -p 'form-functions,form-weights{train=true}' | filecheck %s

// The set starts with the flat vector, which a layer reads where that order suits it.
// CHECK:      %w = loop.view %[[POOL:.*]][%start] : f32[2]
// CHECK-NEXT: %reversed = loop.view %[[POOL]][%start + 16] : f32[2]
// CHECK-NEXT: %frozen = loop.view %[[POOL]][%start + 32] : f32[3]
func.func @run() attributes {interface = #nn.interface<dims [] inputs [] outputs [] parameters ["w" [1.0, 2.0] : f32[2], "f" [3.0, 4.0, 5.0] : f32[3]] [0, 1] 42 [] unlearned 1 "it is frozen">} {
  %w = loop.constant [1.0, 2.0] : f32[2] from <given 0 : f32[2]>
  %reversed = loop.constant [2.0, 1.0] : f32[2] from <picked <given 0 : f32[2]> [[1, 0] : i64[2]] : f32[2]>
  %frozen = loop.constant [5.0, 4.0, 3.0] : f32[3] from <picked <given 1 : f32[3]> [[2, 1, 0] : i64[3]] : f32[3]>
  func.return
}

// A step repacks only what it has changed, and what is frozen has no moments.
// CHECK:      lib.func private @repack_weights(
// CHECK:        %start = scalar.to_index
// CHECK-NEXT:   lib.call @pack_2{{.*}}[%start + 16])
// CHECK-NOT:    lib.call
// CHECK:      lib.record @optimizer {
// CHECK:        lib.field moments : f32[4]
// CHECK:      lib.func private @take_step(
// CHECK-NOT:    lib.allocate
// CHECK:        lib.call @repack_weights(
