// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,tile-registers{cpu=x86-64-v3}' | filecheck %s --check-prefixes=CHECK,AVX2
// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,tile-registers{cpu=neoverse-v1}' | filecheck %s --check-prefix=NEON
// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,tile-registers{cpu=cortex-m4}' | filecheck %s --check-prefix=M4

// CHECK-LABEL: @dense
// AVX2:        kernel.generic (%i < 2, %row < 6 unrolled, %row_1 < 2 unrolled, %lane < 8 lanes)
// NEON:        kernel.generic (%i < 2, %row < 6 unrolled, %row_1 < 4 unrolled, %lane < 4 lanes)
// M4:          kernel.generic (%i < 4, %i_1 < 3, %row < 4 unrolled, %row_1 < 4 unrolled)
func.func @dense(%x: !nn.tensor<f32[12, 40]>) -> !nn.tensor<f32[12, 16]> {
  %w = nn.constant [0.5] : f32[40, 16]
  %y = nn.contract %x, %w equation "mk,kn->mn" : f32[12, 16]
  func.return %y : !nn.tensor<f32[12, 16]>
}

// -----

// CHECK-LABEL: @last_vector_moves_back
// CHECK:       kernel.generic (%i < 3, %lane < 4 lanes)
// CHECK-NEXT:    kernel.load %x[%lane + min({{4\*%i, 7|7, 4\*%i}})]
func.func @last_vector_moves_back(%x: !nn.tensor<f64[11]>) -> !nn.tensor<f64[11]> {
  %y = nn.map exp %x : f64[11]
  func.return %y : !nn.tensor<f64[11]>
}

// -----

// One of the three kernels runs, depending on which vector the size fills.
// CHECK-LABEL: @lanes_along_a_size
// CHECK:       %[[WIDE:.*]] = kernel.generic (%i < min(1, floordiv(n, 8)), {{.*}}, %lane < 8 lanes)
// CHECK:       %[[NARROW:.*]] = kernel.generic ({{.*}} < 4 lanes) into %[[WIDE]]
// CHECK:       kernel.generic ({{.*}} < 1 - min(1, floordiv(n, 4)), {{.*}} < n) into %[[NARROW]]
func.func @lanes_along_a_size(%x: !nn.tensor<f32[n]>) -> !nn.tensor<f32[n]> {
  %y = nn.map exp %x : f32[n]
  func.return %y : !nn.tensor<f32[n]>
}

// -----

// CHECK-LABEL: @contiguous_axes_merge
// CHECK:       kernel.reduce add (%k < 3, %k_1 < 20)
func.func @contiguous_axes_merge(%x: !nn.tensor<f32[3, 8, 4, 5]>) -> !nn.tensor<f32[8]> {
  %y = nn.reduce add %x axes [0, 2, 3] : f32[8]
  func.return %y : !nn.tensor<f32[8]>
}

// -----

// Two updates may meet in one element.
// CHECK-LABEL: @scatter
// CHECK:       kernel.generic ({{%[a-z_0-9]*}} < 16 serial) into
func.func @scatter(%x: !nn.tensor<f32[4]>, %u: !nn.tensor<f32[16]>, %at: !nn.tensor<i64[16]>) -> !nn.tensor<f32[4]> {
  %y = nn.scatter add %x, %u, %at : f32[4]
  func.return %y : !nn.tensor<f32[4]>
}

// -----

// No lane may add twice, so the vectors divide the row.
// CHECK-LABEL: @scatter_of_rows
// AVX2:        kernel.generic (%i < 16 serial, %i_1 < 3 serial, %lane < 4 lanes) into
func.func @scatter_of_rows(%x: !nn.tensor<f32[4, 12]>, %u: !nn.tensor<f32[16, 12]>, %at: !nn.tensor<i64[16]>) -> !nn.tensor<f32[4, 12]> {
  %y = kernel.generic (%i < 16 serial, %j < 12 serial) into %x : f32[4, 12] {
    %number = kernel.load %at[%i]
    %row = scalar.to_index %number < 4
    %v = kernel.load %u[%i, %j]
    kernel.store add %v at [%row, %j]
  }
  func.return %y : !nn.tensor<f32[4, 12]>
}

// -----

// Rows that start anywhere overlap.
// CHECK-LABEL: @scatter_of_windows
// CHECK:       kernel.generic (%i < 16 serial, %j < 8 serial) into
func.func @scatter_of_windows(%x: !nn.tensor<f32[12]>, %u: !nn.tensor<f32[16, 8]>, %at: !nn.tensor<i64[16]>) -> !nn.tensor<f32[12]> {
  %y = kernel.generic (%i < 16 serial, %j < 8 serial) into %x : f32[12] {
    %number = kernel.load %at[%i]
    %start = scalar.to_index %number < 5
    %v = kernel.load %u[%i, %j]
    kernel.store add %v at [%start + %j]
  }
  func.return %y : !nn.tensor<f32[12]>
}

// -----

// A tile lies along a row of the image, and the channels are the innermost loop.
// CHECK-LABEL: @depthwise
// AVX2:        kernel.generic (%i < 24, %i_1 < 2, %i_2 < 5, %row < 12 unrolled, %lane < 8 lanes)
// AVX2:          kernel.store {{.*}} at [%i, 12*%i_1 + %row, 8*%i_2 + %lane]
func.func @depthwise(%x: !nn.tensor<f32[26, 26, 40]>) -> !nn.tensor<f32[24, 24, 40]> {
  %w = nn.constant [0.5] : f32[40, 3, 3]
  %y = kernel.generic (%c < 40, %h < 24, %v < 24) : f32[24, 24, 40] {
    %sum = kernel.reduce add (%k < 3, %l < 3) {
      %a = kernel.load %x[%h + %k, %v + %l, %c]
      %b = kernel.load %w[%c, %k, %l]
      %p = scalar.apply mul(%a, %b) : f32
      kernel.yield %p
    }
    kernel.store %sum at [%h, %v, %c]
  }
  func.return %y : !nn.tensor<f32[24, 24, 40]>
}
