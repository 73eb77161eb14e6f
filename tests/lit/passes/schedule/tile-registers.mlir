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
