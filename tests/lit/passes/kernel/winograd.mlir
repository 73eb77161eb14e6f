// RUN: rosec-opt %s --split-input-file -p 'fold-constants,lower-to-kernels,fold-views,fuse,winograd{cpu=x86-64-v3}' | filecheck %s

// CHECK-LABEL: @image
// The bits of 256 / 0.5.
// CHECK:       %[[LIMIT:.*]] = nn.constant [1140850688] : i32[]
// CHECK:       %[[FILTERS:.*]] = nn.constant {{.*}} : f32[4, 4, 16, 16]
// CHECK:       %[[PEAKS:.*]] = kernel.generic ({{.*}} < n, {{.*}} < 16) : i32[n, 16]
// CHECK-NEXT:    kernel.reduce max ({{.*}} < 18, {{.*}} < 18)
// CHECK:       %[[SAFE:.*]] = kernel.generic () : i1[]
// CHECK:         kernel.load %[[PEAKS]]
// CHECK:         kernel.load %[[LIMIT]][]
// CHECK:       nn.if %[[SAFE]] versioned
// CHECK:       kernel.loop %block < 4
// CHECK-NEXT:    %origin = scalar.let [4*%block]
// CHECK-NEXT:    %[[IMAGE:.*]] = kernel.generic ({{.*}} < 4, {{.*}} < 4, {{.*}} < 2, {{.*}} < 8,
// CHECK-COUNT-16:  kernel.load %x
// CHECK:           kernel.pick
// CHECK:         %[[PRODUCTS:.*]] = kernel.generic
// CHECK-NEXT:      kernel.reduce add ({{[^,]*}} < 16)
// CHECK-NEXT:        kernel.load %[[IMAGE]]
// CHECK-NEXT:        kernel.load %[[FILTERS]]
// CHECK:         kernel.generic ({{.*}}) into
// CHECK-COUNT-16:  kernel.load %[[PRODUCTS]]
// CHECK:           scalar.apply tanh
// CHECK-NEXT:      kernel.store
// CHECK:       } else {
// CHECK:         kernel.reduce add ({{.*}} < 16, {{.*}} < 3, {{.*}} < 3)
func.func @image(%x: !nn.tensor<f32[n, 16, 18, 18]>) -> !nn.tensor<f32[n, 16, 16, 16]> {
  %w = nn.constant [0.5] : f32[16, 16, 3, 3]
  %c = nn.conv %x, %w strides [1, 1] dilations [1, 1] groups 1 : f32[n, 16, 16, 16]
  %y = nn.map tanh %c : f32[n, 16, 16, 16]
  func.return %y : !nn.tensor<f32[n, 16, 16, 16]>
}

// -----

// The last tile of an odd length moves back by one.
// CHECK-LABEL: @odd_line
// CHECK:       nn.constant {{.*}} : f64[4, 32, 32]
// CHECK:       versioned
// CHECK:       kernel.load %x[0, {{.*}}, min({{.*}}19{{.*}})]
func.func @odd_line(%x: !nn.tensor<f64[1, 32, 23]>) -> !nn.tensor<f64[1, 32, 21]> {
  %w = nn.constant [0.5] : f64[32, 32, 3]
  %y = nn.conv %x, %w strides [1] dilations [1] groups 1 : f64[1, 32, 21]
  func.return %y : !nn.tensor<f64[1, 32, 21]>
}

// -----

// A large pixel would leak through these taps.
// CHECK-LABEL: @taps_of_zero
// CHECK-NOT:   nn.if
func.func @taps_of_zero(%x: !nn.tensor<f32[1, 32, 22]>) -> !nn.tensor<f32[1, 32, 20]> {
  %taps = nn.constant [-1.0, 0.0, 1.0] : f32[3]
  %w = nn.broadcast %taps : f32[32, 32, 3]
  %y = nn.conv %x, %w strides [1] dilations [1] groups 1 : f32[1, 32, 20]
  func.return %y : !nn.tensor<f32[1, 32, 20]>
}

// -----

// Weights that may be replaced bring their own limit.
// CHECK-LABEL: @replaceable
// CHECK:       %[[LIMIT:.*]] = nn.constant [1140850688] : i32[] from {{.*}}<given 0
// CHECK:       nn.constant {{.*}} : f32[4, 32, 32] from {{.*}}<given 0
// CHECK:       kernel.load %[[LIMIT]][]
// CHECK:       nn.if {{.*}} versioned
func.func @replaceable(%x: !nn.tensor<f32[1, 32, 22]>) -> !nn.tensor<f32[1, 32, 20]> {
  %w = nn.constant [0.5] : f32[32, 32, 3] from <given 0 : f32[32, 32, 3]>
  %y = nn.conv %x, %w strides [1] dilations [1] groups 1 : f32[1, 32, 20]
  func.return %y : !nn.tensor<f32[1, 32, 20]>
}

// -----

// CHECK-LABEL: @unsuitable
// CHECK-NOT:   kernel.pick
func.func @unsuitable(%x: !nn.tensor<f32[1, 32, 20, 20]>, %given: !nn.tensor<f32[32, 32, 3, 3]>, %i: !nn.tensor<i32[1, 32, 20, 20]>) -> (!nn.tensor<f32[1, 32, 9, 9]>, !nn.tensor<f32[1, 32, 16, 16]>, !nn.tensor<f32[1, 4, 18, 18]>, !nn.tensor<f32[1, 32, 18, 18]>, !nn.tensor<i32[1, 32, 18, 18]>) {
  %w = nn.constant [0.5] : f32[32, 32, 3, 3]
  %strided = nn.conv %x, %w strides [2, 2] dilations [1, 1] groups 1 : f32[1, 32, 9, 9]
  %dilated = nn.conv %x, %w strides [1, 1] dilations [2, 2] groups 1 : f32[1, 32, 16, 16]
  %few = nn.constant [0.5] : f32[4, 32, 3, 3]
  %narrow = nn.conv %x, %few strides [1, 1] dilations [1, 1] groups 1 : f32[1, 4, 18, 18]
  %unknown = nn.conv %x, %given strides [1, 1] dilations [1, 1] groups 1 : f32[1, 32, 18, 18]
  %whole = nn.constant [3] : i32[32, 32, 3, 3]
  %integer = nn.conv %i, %whole strides [1, 1] dilations [1, 1] groups 1 : i32[1, 32, 18, 18]
  func.return %strided, %dilated, %narrow, %unknown, %integer : !nn.tensor<f32[1, 32, 9, 9]>, !nn.tensor<f32[1, 32, 16, 16]>, !nn.tensor<f32[1, 4, 18, 18]>, !nn.tensor<f32[1, 32, 18, 18]>, !nn.tensor<i32[1, 32, 18, 18]>
}
