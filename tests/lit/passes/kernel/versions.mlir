// RUN: rosec-opt %s -p 'lower-to-kernels,fold-views,fuse,winograd{cpu=x86-64-v3},insert-copies,tile-batch{sizes=4}' | filecheck %s

// The guard looks at a whole tile of samples, and both versions store into one padded tensor.
// CHECK:      kernel.loop %tile
// CHECK:        %[[PADDED:.*]] = kernel.generic ({{.*}}) into {{.*}} : f32[4, 32, 42]
// CHECK:        kernel.generic () : i1[]
// CHECK-NEXT:     kernel.reduce max ({{.*}} < 4, {{.*}} < 32)
// CHECK:        nn.if {{.*}} versioned {
// CHECK-NEXT:     kernel.loop {{.*}} carry({{.*}} = %[[PADDED]])
// CHECK:        } else {
// CHECK-NEXT:     kernel.generic ({{.*}}) into %[[PADDED]]
func.func @padded(%x: !nn.tensor<f32[n, 32, 42]>) -> !nn.tensor<f32[n, 32, 42]> {
  %w = nn.constant [0.5] : f32[32, 32, 3]
  %zero = nn.constant [0.0] : f32[]
  %c = nn.conv %x, %w strides [1] dilations [1] groups 1 : f32[n, 32, 40]
  %y = nn.pad %c, %zero before [0, 0, 1] after [0, 0, 1] : f32[n, 32, 42]
  func.return %y : !nn.tensor<f32[n, 32, 42]>
}
