// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,insert-copies,lower-to-loops,plan-memory{alignment=4 arena=true},check-memory,join-overlaps' | filecheck %s

// Element i is stored after 2 i and 2 i + 1 are loaded, so the result can start one lower.
// CHECK:       func.func private @{{.*}}(%y: !loop.buffer<f32[1025]>)
// CHECK:         loop.load %y[2*%i + %k + 1]
// CHECK:         loop.store %{{.*}}, %y[%i]
// CHECK-LABEL: func.func @pool
// CHECK-NEXT:    loop.pool : f32[1025]
func.func @pool(%x: !nn.tensor<f32[1024]>) -> !nn.tensor<f32[512]> {
  %y = nn.pool max %x window [2] strides [2] dilations [1] : f32[512]
  func.return %y : !nn.tensor<f32[512]>
}

// -----

// A reversal reads the first element last.
// CHECK:       func.func private @{{.*}}(%x: !loop.buffer<f32[512]>, %y: !loop.buffer<f32[512]>)
// CHECK-LABEL: func.func @reverse
// CHECK-NEXT:    loop.pool : f32[1024]
func.func @reverse(%x: !nn.tensor<f32[512]>) -> !nn.tensor<f32[512]> {
  %y = nn.slice %x starts [511] steps [-1] : f32[512]
  func.return %y : !nn.tensor<f32[512]>
}
