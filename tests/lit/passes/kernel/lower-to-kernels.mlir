// RUN: rosec-opt %s --split-input-file -p lower-to-kernels | filecheck %s

// CHECK-LABEL: @dense
// CHECK:       kernel.generic (%[[M:.*]] < n, %[[N:.*]] < 8) : f32[n, 8] {
// CHECK-NEXT:    %[[SUM:.*]] = kernel.reduce add (%k < 3) {
// CHECK-NEXT:      %[[A:.*]] = kernel.load %x[%[[M]], %k]
// CHECK-NEXT:      %[[B:.*]] = kernel.load %w[%[[N]], %k]
// CHECK-NEXT:      scalar.apply mul(%[[A]], %[[B]])
// CHECK:         kernel.store %[[SUM]] at [%[[M]], %[[N]]]
func.func @dense(%x: !nn.tensor<f32[n, 3]>, %w: !nn.tensor<f32[8, 3]>) -> !nn.tensor<f32[n, 8]> {
  %y = nn.contract %x, %w equation "mk,nk->mn" : f32[n, 8]
  func.return %y : !nn.tensor<f32[n, 8]>
}

// -----

// CHECK-LABEL: @grouped_convolution
// CHECK:       kernel.reduce add (%k < 2, %k_1 < 3)
// CHECK-NEXT:    kernel.load %x[0, 2*floordiv(%i_1, 3) + %k, 3*%k_1 + 2*%i_2]
// CHECK-NEXT:    kernel.load %w[%i_1, %k, %k_1]
func.func @grouped_convolution(%x: !nn.tensor<f32[1, 4, 11]>, %w: !nn.tensor<f32[6, 2, 3]>) -> !nn.tensor<f32[1, 6, 3]> {
  %y = nn.conv %x, %w strides [2] dilations [3] groups 2 : f32[1, 6, 3]
  func.return %y : !nn.tensor<f32[1, 6, 3]>
}

// -----

// Padding needs no guard: it fills, and then stores the inside.
// CHECK-LABEL: @pad
// CHECK:       %[[FILL:.*]] = kernel.generic (%i < n + 3)
// CHECK:         kernel.load %v[]
// CHECK:       kernel.generic (%i_1 < n) into %[[FILL]]
// CHECK:         kernel.store %{{.*}} at [%i_1 + 1]
func.func @pad(%x: !nn.tensor<f32[n]>, %v: !nn.tensor<f32[]>) -> !nn.tensor<f32[n + 3]> {
  %y = nn.pad %x, %v before [1] after [2] : f32[n + 3]
  func.return %y : !nn.tensor<f32[n + 3]>
}

// -----

// CHECK-LABEL: @scatter
// CHECK:       kernel.generic (%i_1 < 2 serial) into
// CHECK:         scalar.apply max
// CHECK:         scalar.apply min
// CHECK-NEXT:    %[[AT:.*]] = scalar.to_index %{{.*}} < 5
// CHECK:         kernel.store add %{{.*}} at [%[[AT]]]
func.func @scatter(%x: !nn.tensor<f32[5]>, %u: !nn.tensor<f32[2]>, %c: !nn.tensor<i64[2]>) -> !nn.tensor<f32[5]> {
  %y = nn.scatter add %x, %u, %c : f32[5]
  func.return %y : !nn.tensor<f32[5]>
}

// -----

// CHECK-LABEL: @scan
// CHECK-NEXT:  %[[EMPTY:.*]] = kernel.empty : f32[n, 3]
// CHECK-NEXT:  kernel.loop %t < n carry(%h = %x, %[[ROWS:.*]] = %[[EMPTY]]) {
// CHECK-NEXT:    kernel.generic (%i < 3) into %[[ROWS]]
// CHECK:           kernel.store %{{.*}} at [%t, %i]
func.func @scan(%x: !nn.tensor<f32[3]>, %s: !nn.tensor<f32[n]>) -> !nn.tensor<f32[n, 3]> {
  %last, %all = nn.scan %t < n carry(%h = %x) {
    nn.yield %h, %h
  }
  func.return %all : !nn.tensor<f32[n, 3]>
}

// -----

// CHECK-LABEL: @nothing_to_compute
// CHECK-NEXT:  kernel.empty : f32[0, 3]
// CHECK-NEXT:  func.return
func.func @nothing_to_compute(%x: !nn.tensor<f32[0, 3]>) -> !nn.tensor<f32[0, 3]> {
  %y = nn.map exp %x : f32[0, 3]
  func.return %y : !nn.tensor<f32[0, 3]>
}

// -----

// Only the borders of a large tensor are filled, and the pieces go straight inside them.
// CHECK-LABEL: @borders
// CHECK-NEXT:  kernel.empty : f32[1, 80, 32]
// CHECK-NEXT:  kernel.generic (%[[SIDE:.*]] < 2, {{.*}} < 1, {{.*}} < 80, {{.*}} < 1) into
// CHECK:         kernel.store {{.*}} 31*%[[SIDE]]]
// CHECK:         kernel.load %a
// CHECK:         kernel.load %b
// CHECK-NEXT:    kernel.store {{.*}} + 40, {{.*}} + 1]
// CHECK-NOT:   kernel.generic
func.func @borders(%a: !nn.tensor<f32[1, 40, 30]>, %b: !nn.tensor<f32[1, 40, 30]>, %zero: !nn.tensor<f32[]>) -> !nn.tensor<f32[1, 80, 32]> {
  %both = nn.concat %a, %b axis 1 : f32[1, 80, 30]
  %y = nn.pad %both, %zero before [0, 0, 1] after [0, 0, 1] : f32[1, 80, 32]
  func.return %y : !nn.tensor<f32[1, 80, 32]>
}

// -----

// CHECK-LABEL: @long_sum
// CHECK:       kernel.reduce add (%k < 5000)
// CHECK-NEXT:    kernel.load
// CHECK-NEXT:    scalar.apply cast({{.*}}) : f64
// CHECK:       scalar.apply cast({{.*}}) : f32
func.func @long_sum(%x: !nn.tensor<f32[5000]>) -> !nn.tensor<f32[]> {
  %y = nn.reduce add %x axes [0] : f32[]
  func.return %y : !nn.tensor<f32[]>
}
