// RUN: rosec-opt %s --split-input-file -p lower-to-kernels,fold-views,split-axes | filecheck %s

// The batch gets its axis back, in the intermediate tensor too.
// CHECK-LABEL: @merged_batch
// CHECK-NEXT:  %[[E:.*]] = kernel.generic (%i < n, %i_1 < 4, %i_2 < 3) : f32[n, 4, 3] {
// CHECK-NEXT:    kernel.load %x[%i, %i_1, %i_2]
// CHECK:       kernel.generic (%i_3 < n, %i_4 < 4, %i_5 < 3) : f32[n, 4, 3] {
// CHECK-NEXT:    kernel.load %[[E]][%i_3, %i_4, %i_5]
func.func @merged_batch(%x: !nn.tensor<f32[n, 4, 3]>) -> !nn.tensor<f32[n, 4, 3]> {
  %rows = nn.reshape %x : f32[4*n, 3]
  %e = nn.map exp %rows : f32[4*n, 3]
  %y = nn.reshape %e : f32[n, 4, 3]
  func.return %y : !nn.tensor<f32[n, 4, 3]>
}

// -----

// CHECK-LABEL: @flatten
// CHECK:       kernel.reduce add (%k < 2, %k_1 < 5) {
// CHECK-NEXT:    kernel.load %x[%k, %k_1]
// CHECK-NEXT:    kernel.load %w[5*%k + %k_1]
func.func @flatten(%x: !nn.tensor<f32[2, 5]>, %w: !nn.tensor<f32[10]>) -> !nn.tensor<f32[]> {
  %flat = nn.reshape %x : f32[10]
  %y = nn.contract %flat, %w equation "k,k->" : f32[]
  func.return %y : !nn.tensor<f32[]>
}

// -----

// An output keeps its shape.
// CHECK-LABEL: @output
// CHECK-NEXT:  kernel.generic (%i < 2, %i_1 < 5) : f32[10] {
// CHECK:         kernel.store %{{.*}} at [5*%i + %i_1]
func.func @output(%x: !nn.tensor<f32[2, 5]>) -> !nn.tensor<f32[10]> {
  %y = nn.reshape %x : f32[10]
  func.return %y : !nn.tensor<f32[10]>
}

// -----

// CHECK-LABEL: @no_factor
// CHECK-NEXT:  kernel.generic (%i < 7) : f32[7] {
// CHECK-NEXT:    kernel.load %x[floordiv(%i, 5), %i - 5*floordiv(%i, 5)]
func.func @no_factor(%x: !nn.tensor<f32[2, 5]>) -> !nn.tensor<f32[7]> {
  %flat = nn.reshape %x : f32[10]
  %y = nn.slice %flat starts [0] steps [1] : f32[7]
  func.return %y : !nn.tensor<f32[7]>
}
