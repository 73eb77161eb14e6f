// RUN: rosec-opt %s -p lower-to-kernels,fold-views,fuse | filecheck %s
// RUN: rosec-opt %s -p 'lower-to-kernels,fold-views,fuse{saves_memory=true}' | filecheck %s --check-prefix=STORED

// Each of the eight rows compares again, unless memory counts for more than vectors.
// CHECK-NOT:  i1[4]
// CHECK:      kernel.generic (%{{.*}} < 8, %{{.*}} < 4)
// CHECK:        scalar.apply lt
// STORED:     kernel.generic (%{{.*}} < 4) : i1[4]
func.func @rows(%x: !nn.tensor<f32[4]>, %t: !nn.tensor<f32[8, 4]>) -> !nn.tensor<f32[8, 4]> {
  %zero = nn.constant [0.0] : f32[]
  %is_flat = nn.map lt %x, %zero : i1[4]
  %y = nn.map select %is_flat, %zero, %t : f32[8, 4]
  func.return %y : !nn.tensor<f32[8, 4]>
}
